//! A node of ours, as the stages see it.

use crate::model::{DrainWait, Machine, Node, Phase, Pod, Pool, Reason, Resources, Shape, Snapshot, Time};
use crate::pass::Pass;
use crate::scheduling::{NodeId, SimulatedCluster};

#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    /// Its index in the fleet.
    pub member: usize,
    pub machine: &'a Machine,
    pub pool: &'a Pool,
    pub node: &'a Node,
    pub id: NodeId,
    pub launched: Time,
    pub in_planned_reboot: bool,
    /// The pods that need another node if this one goes.
    pub reschedulable_pods: Vec<&'a Pod>,
    /// What it waits for before it is drained, and since when.
    pub wait: Option<(DrainWait, Time)>,
    /// Something forbids draining it; `stays` says what.
    pub blocked: bool,
    /// The best answer so far to why it is still here.
    pub stays: Option<Reason>,
}

impl<'a> Candidate<'a> {
    /// Every Machine that has worked and is not leaving, whether or not its Node is Ready now.
    pub fn all(pass: &Pass<'a>, cluster: &SimulatedCluster<'a>) -> Vec<Self> {
        let members = pass.fleet.members.iter().enumerate();
        members
            .filter(|(_, member)| member.status.phase == Phase::Ready && !member.gone)
            .filter_map(|(index, member)| {
                let (pool, node) = (member.pool.filter(|pool| !pool.deleting)?, member.node?);
                Some(Self {
                    member: index,
                    machine: member.machine,
                    pool,
                    node,
                    id: cluster.find(&node.name)?,
                    launched: member.status.launched_at.unwrap_or(member.machine.created),
                    in_planned_reboot: in_planned_reboot(pass, node),
                    reschedulable_pods: reschedulable_pods(pass, pool, node),
                    wait: DrainWait::of(&member.status).zip(member.status.phase_since),
                    blocked: false,
                    stays: None,
                })
            })
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.reschedulable_pods.is_empty()
    }

    /// The larger of the shares of its CPU and its memory that pods request.
    pub fn utilization_percent(&self, pass: &Pass) -> i64 {
        let mut used = Resources::default();
        let pods = pass.fleet.pods_on(&self.node.name).iter();
        let daemons = pods.filter(|pod| pod.shape.stays_with_node());
        let counted = daemons.filter(|_| self.pool.disruption.count_daemon_utilization);
        for pod in counted.chain(&self.reschedulable_pods) {
            used += &pod.shape.requests;
        }
        (dominant_share(&used, &self.node.allocatable) * 100.0) as i64
    }
}

pub(crate) fn dominant_share(used: &Resources, of: &Resources) -> f64 {
    let share = |used: i64, of: i64| used as f64 / of.max(1) as f64;
    share(used.cpu_millis, of.cpu_millis).max(share(used.memory_bytes, of.memory_bytes))
}

pub(crate) fn reschedulable_pods<'a>(pass: &Pass<'a>, pool: &Pool, node: &Node) -> Vec<&'a Pod> {
    let pods = pass.fleet.pods_on(&node.name).iter().copied();
    pods.filter(|pod| pod.terminating.is_none() && needs_room(pass.snapshot, pool, node, &pod.shape))
        .collect()
}

/// On the scaler's own node no pod is ignored, as any of them may be the scaler.
pub(crate) fn needs_room(snapshot: &Snapshot, pool: &Pool, node: &Node, shape: &Shape) -> bool {
    !shape.stays_with_node() && (!pool.overlooks(shape, &snapshot.settings) || hosts_scaler(snapshot, node))
}

pub(crate) fn in_planned_reboot(pass: &Pass, node: &Node) -> bool {
    node.planned_reboot || pass.fleet.rebooting.contains_key(&node.name)
}

pub(crate) fn hosts_scaler(snapshot: &Snapshot, node: &Node) -> bool {
    snapshot.settings.own_node.as_ref() == Some(&node.name)
}
