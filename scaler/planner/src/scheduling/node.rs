//! The nodes and pods of the simulated cluster.

use std::cmp::Reverse;

use crate::model::{
    BYTES_PER_MILLICORE, CsiNode, Demand, DemandSource, Device, Machine, Name, Node, Placement, Pod, PodKey,
    Pool, Resources, Shape, Taint, Time,
};
use crate::prediction::{Label, Prediction};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The index of a shape among those of one pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShapeId(pub u32);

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
pub(crate) struct SimulatedNode<'a> {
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
    /// Those that it has yet to publish in ResourceSlices.
    pub expected_devices: Vec<&'a Device>,
    pub used: Resources,
    pub pods: Vec<SimulatedPod<'a>>,
    /// Until when it is expected to get something that it lacks.
    pub settles_at: Option<Time>,
    /// A pending pod waits for it.
    pub nominated: bool,
}

impl<'a> SimulatedNode<'a> {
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
    pub fn stable_name(&self) -> Option<&Name> {
        self.machine.map(|machine| &machine.name).or(self.node.map(|node| &node.name))
    }

    pub fn volume_limit(&self, driver: &str) -> Option<u32> {
        match self.csi.and_then(|csi| csi.drivers.get(driver)) {
            Some(reported) => *reported,
            None => self.prediction?.declared.volume_limits.get(driver).copied(),
        }
    }

    /// The pending and upcoming pods that have been placed here.
    pub fn pending_pods(&self) -> impl Iterator<Item = SimulatedPod<'a>> {
        let is_pending = |pod: &SimulatedPod| match pod.pod.map(|pod| &pod.placement) {
            Some(Placement::Unschedulable { .. }) => true,
            Some(Placement::Nominated(gone)) => *gone != self.name,
            _ => false,
        };
        self.pods.iter().copied().filter(is_pending)
    }

    pub fn pending_pod_keys(&self) -> Vec<PodKey> {
        self.pending_pods().filter_map(|pod| Some(pod.pod?.key.clone())).collect()
    }

    pub fn free(&self) -> Resources {
        let mut free = self.allocatable.clone();
        free -= &self.used;
        free
    }
}

/// A pod, a daemon that a new node will get, or a placeholder.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SimulatedPod<'a> {
    /// Absent for spare room and for the daemons that a new node will get. An upcoming replica has a made-up one.
    pub pod: Option<&'a Pod>,
    pub shape: &'a Shape,
    pub shape_id: ShapeId,
    /// The shape's, except for pods that are yet to come with a node.
    pub requests: &'a Resources,
    /// Set if it is a placeholder.
    pub demand: Option<&'a Demand>,
}

/// One demand's placeholders: a sample of each kind, and how many like it.
#[derive(Clone)]
pub(crate) struct Placeholders<'a> {
    pub demand: &'a Demand,
    pub pod_sets: Vec<(SimulatedPod<'a>, u32)>,
}

impl<'a> Placeholders<'a> {
    pub fn pods(&self) -> impl Iterator<Item = SimulatedPod<'a>> {
        self.pod_sets.iter().flat_map(|&(pod, count)| std::iter::repeat_n(pod, count as usize))
    }
}

impl<'a> SimulatedPod<'a> {
    /// The pool whose headroom it is a piece of.
    pub fn headroom_of(&self) -> Option<&'a Pool> {
        match &self.demand?.source {
            DemandSource::Headroom(pool) => Some(pool),
            _ => None,
        }
    }

    /// Whether the pool lists it among the pods that neither buy nor keep a node.
    pub fn is_ignored_by(&self, pool: &Pool) -> bool {
        self.headroom_of().is_none() && pool.disruption.ignores(self.shape)
    }

    pub fn stands_for(&self, demand: &Demand) -> bool {
        self.demand.is_some_and(|own| std::ptr::eq(own, demand))
    }

    /// Its CPU and memory as one number.
    pub fn size(&self) -> i64 {
        self.requests
            .cpu_millis
            .saturating_mul(BYTES_PER_MILLICORE)
            .saturating_add(self.requests.memory_bytes)
    }

    /// Whether it is a replica that its controller has yet to create.
    pub fn is_upcoming(&self) -> bool {
        self.pod.is_some_and(|pod| pod.key.is_upcoming())
    }

    pub fn is_terminating(&self) -> bool {
        self.pod.is_some_and(|pod| pod.terminating.is_some())
    }

    /// Whether its controller makes another in its place, which is the one that needs room.
    pub fn is_superseded(&self) -> bool {
        self.pod.is_some_and(|pod| pod.terminating.is_some() || pod.released.is_some())
    }

    /// Whether it belongs to its node, and so never moves and never causes a purchase.
    pub fn is_daemon(&self) -> bool {
        self.shape.stays_with_node()
    }
}

impl PartialEq for SimulatedPod<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.shape_id == other.shape_id
            && self.pod.map(std::ptr::from_ref) == other.pod.map(std::ptr::from_ref)
            && self.demand.map(std::ptr::from_ref) == other.demand.map(std::ptr::from_ref)
    }
}

/// Keeps replicas together.
pub(crate) fn sort_largest_first(pods: &mut [SimulatedPod]) {
    pods.sort_by_key(|pod| (Reverse(pod.size()), pod.shape_id));
}
