//! The trial cluster: a copy of the real one on which buying, shrinking and `explain` try things out.

mod build;
mod node;
mod residents;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::predict::Prediction;
use crate::rules::{Misfit, Rules, taints};
use crate::{DaemonSet, Name, Offering, Pool, PoolRecord, Resources};
pub(crate) use node::{NodeId, NodeState, TrialNode, TrialPod};

pub(crate) struct Trial<'a> {
    nodes: Vec<TrialNode<'a>>,
    /// Beside `nodes`, and small, because every search walks it.
    room: Vec<Room>,
    by_name: FxHashMap<&'a str, NodeId>,
    rules: Rules<'a>,
    daemons: Vec<(&'a DaemonSet, TrialPod<'a>)>,
    /// Stands for all of a new node's static pods.
    static_pods: TrialPod<'a>,
    unbound: Vec<TrialPod<'a>>,
    orphans: Vec<TrialPod<'a>>,
    headroom: Vec<TrialPod<'a>>,
    records: &'a BTreeMap<Name, PoolRecord>,
    journal: Vec<Change<'a>>,
}

/// A state of the trial to go back to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark(usize);

enum Change<'a> {
    Added,
    Removed(NodeId),
    /// With the state that it had.
    Restored(NodeId, NodeState),
    Placed(NodeId),
    Unplaced(NodeId, usize, TrialPod<'a>),
}

/// The free CPU and memory of a node; less than none if it takes no pod at all.
#[derive(Clone, Copy)]
struct Room {
    cpu_millis: i64,
    memory_bytes: i64,
    present: bool,
}

impl Room {
    const ABSENT: Room = Room { cpu_millis: -1, memory_bytes: -1, present: false };

    fn of(node: &TrialNode) -> Self {
        if node.state == NodeState::Closed || node.used.pods >= node.allocatable.pods {
            return Self { present: true, ..Self::ABSENT };
        }
        Self {
            cpu_millis: (node.allocatable.cpu_millis - node.used.cpu_millis).max(0),
            memory_bytes: (node.allocatable.memory_bytes - node.used.memory_bytes).max(0),
            present: true,
        }
    }

    /// What would be left beside the pod, in bytes, taking a core for about 2 GiB.
    fn beside(self, pod: TrialPod) -> Option<i64> {
        let cpu = self.cpu_millis - pod.requests.cpu_millis;
        let memory = self.memory_bytes - pod.requests.memory_bytes;
        (cpu >= 0 && memory >= 0).then(|| cpu.saturating_mul(2 << 20).saturating_add(memory))
    }
}

impl<'a> Trial<'a> {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        (0..).zip(&self.room).filter(|(_, room)| room.present).map(|(index, _)| NodeId(index))
    }

    pub fn node(&self, id: NodeId) -> &TrialNode<'a> {
        &self.nodes[id.index()]
    }

    /// The node of that name, unless it has been removed.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied().filter(|id| self.room[id.index()].present)
    }

    /// The snapshot's pods that are on no node.
    pub fn unbound(&self) -> &[TrialPod<'a>] {
        &self.unbound
    }

    /// The pods of Nodes that are gone. Kubernetes takes up to a minute to notice, and start them anew.
    pub fn orphans(&self) -> &[TrialPod<'a>] {
        &self.orphans
    }

    /// Every pool's headroom, none of it placed at first.
    pub fn headroom(&self) -> &[TrialPod<'a>] {
        &self.headroom
    }

    pub fn rules(&self) -> &Rules<'a> {
        &self.rules
    }

    pub fn fits(&self, pod: TrialPod<'a>, id: NodeId) -> Result<(), Misfit<'a>> {
        self.fits_node(pod, id)?;
        self.rules.check_neighbours(pod, id)
    }

    /// As [`Self::fits`], but leaving out pod affinity and spread.
    pub fn fits_node(&self, pod: TrialPod<'a>, id: NodeId) -> Result<(), Misfit<'a>> {
        let node = self.node(id);
        if node.state == NodeState::Closed || !self.room[id.index()].present {
            return Err(Misfit::Closed);
        }
        match pod.headroom_of {
            Some(pool) if node.pool != Some(&pool.name) => return Err(Misfit::OtherPool),
            Some(pool) => taints::check_in_service(node, pool)?,
            None => {}
        }
        self.rules.check_node(pod, node)
    }

    /// Places the pod on the fullest of the allowed nodes that it fits.
    pub fn seat(
        &mut self,
        pod: TrialPod<'a>,
        allowed: impl Fn(NodeId, &TrialNode<'a>) -> bool,
    ) -> Option<NodeId> {
        let mut best = None;
        let mut least_left = i64::MAX;
        for (id, room) in (0..).map(NodeId).zip(&self.room) {
            if let Some(left) = room.beside(pod)
                && (left < least_left || best.is_none())
                && self.rules.check_neighbours(pod, id).is_ok()
                && allowed(id, self.node(id))
                && self.fits_node(pod, id).is_ok()
            {
                (best, least_left) = (Some(id), left);
            }
        }
        self.place(pod, best?);
        best
    }

    /// Adds a new node of this offering, with the daemons that it would get.
    pub fn add_node(&mut self, pool: &'a Pool, offering: &'a Offering) -> NodeId {
        let node = self.predicted_node(Prediction::of_offering(self.records, pool, offering));
        let id = self.push(TrialNode { pool: Some(&pool.name), ..node });
        self.journal.push(Change::Added);
        self.expect_residents(id);
        id
    }

    /// Looks at a new node of this offering, and leaves the trial as it was.
    pub fn probe<T>(
        &mut self,
        pool: &'a Pool,
        offering: &'a Offering,
        look: impl FnOnce(&mut Self, NodeId) -> T,
    ) -> T {
        let mark = self.mark();
        let id = self.add_node(pool, offering);
        let seen = look(self, id);
        self.undo(mark);
        seen
    }

    /// The best guess at a new node's allocatable resources.
    pub fn allocatable(&self, pool: &'a Pool, offering: &'a Offering) -> Resources {
        Prediction::of_offering(self.records, pool, offering).allocatable()
    }

    fn predicted_node(&self, prediction: Prediction<'a>) -> TrialNode<'a> {
        TrialNode {
            name: made_up_name(self.nodes.len()),
            prediction: Some(prediction),
            taints: prediction.taints(),
            allocatable: prediction.allocatable(),
            ..TrialNode::default()
        }
    }

    /// Returns every pod that was on it.
    pub fn remove_node(&mut self, id: NodeId) -> Vec<TrialPod<'a>> {
        if !self.room[id.index()].present {
            return Vec::new();
        }
        let pods = self.node(id).pods.clone();
        for (index, &pod) in pods.iter().enumerate().rev() {
            self.take(id, index);
            self.journal.push(Change::Unplaced(id, index, pod));
        }
        self.rules.node_went(id);
        self.room[id.index()] = Room::ABSENT;
        self.journal.push(Change::Removed(id));
        pods
    }

    /// Brings a removed node back in this state, with these pods.
    pub fn restore_node(&mut self, id: NodeId, state: NodeState, pods: &[TrialPod<'a>]) {
        let earlier = std::mem::replace(&mut self.nodes[id.index()].state, state);
        self.room[id.index()] = Room::of(self.node(id));
        self.rules.node_came(id, &self.nodes[id.index()]);
        self.journal.push(Change::Restored(id, earlier));
        pods.iter().for_each(|&pod| self.place(pod, id));
    }

    /// Puts the pod there whether it fits or not.
    pub fn place(&mut self, pod: TrialPod<'a>, id: NodeId) {
        self.put(pod, id, self.node(id).pods.len());
        self.journal.push(Change::Placed(id));
    }

    /// Places the pods until one does not fit.
    pub fn place_all(&mut self, pods: &[TrialPod<'a>], id: NodeId) -> Result<(), Misfit<'a>> {
        pods.iter().try_for_each(|&pod| self.fits(pod, id).map(|()| self.place(pod, id)))
    }

    pub fn unplace(&mut self, pod: TrialPod<'a>, id: NodeId) {
        if let Some(index) = self.node(id).pods.iter().rposition(|other| *other == pod) {
            self.take(id, index);
            self.journal.push(Change::Unplaced(id, index, pod));
        }
    }

    /// Notes that a pending pod waits for this node. It is not undone.
    pub fn nominate(&mut self, id: NodeId) {
        self.nodes[id.index()].nominated = true;
    }

    pub fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    pub fn undo(&mut self, mark: Mark) {
        while self.journal.len() > mark.0
            && let Some(change) = self.journal.pop()
        {
            match change {
                Change::Added => {
                    self.nodes.pop();
                    self.room.pop();
                    self.rules.node_went(NodeId(self.nodes.len() as u32));
                }
                Change::Removed(id) => {
                    self.room[id.index()] = Room::of(self.node(id));
                    self.rules.node_came(id, &self.nodes[id.index()]);
                }
                Change::Restored(id, state) => {
                    self.rules.node_went(id);
                    (self.room[id.index()], self.nodes[id.index()].state) = (Room::ABSENT, state);
                }
                Change::Placed(id) => self.take(id, self.node(id).pods.len() - 1),
                Change::Unplaced(id, index, pod) => self.put(pod, id, index),
            }
        }
    }

    fn push(&mut self, node: TrialNode<'a>) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        self.rules.node_came(id, &node);
        self.room.push(Room::of(&node));
        self.nodes.push(node);
        id
    }

    fn put(&mut self, pod: TrialPod<'a>, id: NodeId, index: usize) {
        let node = &mut self.nodes[id.index()];
        node.pods.insert(index, pod);
        node.used += pod.requests;
        node.used.pods = node.pods.len() as i64;
        self.room[id.index()] = Room::of(node);
        self.rules.pod_came(pod, id);
    }

    fn take(&mut self, id: NodeId, index: usize) {
        let node = &mut self.nodes[id.index()];
        let pod = node.pods.remove(index);
        node.used -= pod.requests;
        node.used.pods = node.pods.len() as i64;
        self.room[id.index()] = Room::of(node);
        self.rules.pod_went(pod, id);
    }
}

/// No real node can have this name, so no pod can select it.
fn made_up_name(index: usize) -> Name {
    format!("new node {index}").into()
}
