//! The nodes and pods of the trial cluster.

use crate::predict::{Label, Prediction};
use crate::rules::ShapeId;
use crate::{CsiNode, Machine, Name, Node, Pod, Pool, Resources, Shape, Taint, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum NodeState {
    Ready,
    /// Bought in an earlier pass, and not working yet.
    Booting,
    /// Away for a planned reboot, and soon back.
    Rebooting,
    /// Tainted while it waits to be removed, but put back into service rather than buy another.
    Recallable,
    /// Not bought yet.
    #[default]
    Planned,
    /// Leaving or not Ready: it takes no pod.
    Closed,
}

#[derive(Debug, Default)]
pub(crate) struct TrialNode<'a> {
    /// Made up, if it has not registered.
    pub name: Name,
    pub node: Option<&'a Node>,
    pub machine: Option<&'a Machine>,
    pub pool: Option<&'a Name>,
    pub state: NodeState,
    /// What it is expected to become. It fills the gaps of a node that is still new.
    pub prediction: Option<Prediction<'a>>,
    pub csi: Option<&'a CsiNode>,
    pub taints: Vec<&'a Taint>,
    pub cordoned: bool,
    pub allocatable: Resources,
    pub used: Resources,
    pub pods: Vec<TrialPod<'a>>,
    /// Until when it gets the benefit of the doubt for something that it lacks.
    pub settles_at: Option<Time>,
    /// A pending pod waits for it.
    pub nominated: bool,
}

impl TrialNode<'_> {
    pub fn label(&self, key: &str) -> Option<&Name> {
        self.node.and_then(|node| node.labels.get(key)).or_else(|| match self.prediction?.label(key) {
            Label::Is(value) => Some(value),
            Label::PerNode => Some(&self.name),
            Label::Absent | Label::Unknown => None,
        })
    }

    /// Whether nobody can tell yet if it will have this label.
    pub fn may_get_label(&self, key: &str) -> bool {
        self.prediction.is_some_and(|prediction| prediction.label(key) == Label::Unknown)
    }

    /// A name that it will still have in the next pass.
    pub fn lasting_name(&self) -> Option<&Name> {
        self.machine.map(|machine| &machine.name).or(self.node.map(|node| &node.name))
    }

    pub fn volume_limit(&self, driver: &str) -> Option<u32> {
        match self.csi.and_then(|csi| csi.drivers.get(driver)) {
            Some(reported) => *reported,
            None => self.prediction?.declared.volume_limits.get(driver).copied(),
        }
    }

    pub fn free(&self) -> Resources {
        let mut free = self.allocatable.clone();
        free -= &self.used;
        free
    }
}

/// A pod, a daemon that a new node will get, or a piece of headroom.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TrialPod<'a> {
    /// Absent unless it exists.
    pub pod: Option<&'a Pod>,
    pub shape: &'a Shape,
    pub shape_id: ShapeId,
    /// The shape's, except for headroom and for pods that are yet to come with a node.
    pub requests: &'a Resources,
    pub headroom_of: Option<&'a Pool>,
}

impl TrialPod<'_> {
    pub fn is_terminating(&self) -> bool {
        self.pod.is_some_and(|pod| pod.terminating.is_some())
    }

    /// Whether it belongs to its node, and so never moves and never causes a purchase.
    pub fn is_resident(&self) -> bool {
        self.shape.stays_with_node()
    }
}

impl PartialEq for TrialPod<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.shape_id == other.shape_id
            && self.pod.map(std::ptr::from_ref) == other.pod.map(std::ptr::from_ref)
    }
}
