//! Keeps Slipway's own drains from causing a purchase.

use std::collections::{BTreeMap, BTreeSet};

use crate::lifecycle;
use crate::lifecycle::LifecycleMemory;
use crate::model::{Member, Name, Phase, Pool, Reason, ReasonCode, Workload, Workloads};
use crate::pass::Pass;
use crate::scheduling::{NodeId, NodeState, SimulatedCluster, SimulatedPod};

/// By Machine, the workloads whose pods its drain is moving. An evicted pod is gone before its successor is pending.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct DrainedWorkloads(BTreeMap<Name, BTreeSet<Workload>>);

impl DrainedWorkloads {
    pub fn update(&mut self, pass: &Pass) {
        let (mut earlier, mut workloads) = (std::mem::take(&mut self.0), Workloads::default());
        for member in pass.fleet.members.iter().filter(|member| member.status.phase == Phase::Draining) {
            let mut drained = earlier.remove(&member.machine.name).unwrap_or_default();
            let pods = member.node.into_iter().flat_map(|node| pass.fleet.pods_on(&node.name));
            drained.extend(pods.map(|pod| workloads.of(&pod.shape).clone()));
            self.0.insert(member.machine.name.clone(), drained);
        }
    }

    /// Which pending pods would rather have this node back than a new one.
    fn recallers(&self, pass: &Pass, member: &Member) -> Option<Recallers<'_>> {
        let is_own_drain = member.status.phase == Phase::Draining
            && !member.machine.deletion_requested
            && member.status.ready_at.is_some()
            && member.node.is_some_and(|node| node.ready);
        let may_return = |pool: &Pool| !pool.deleting && !is_full_by_schedule(pass, pool);
        if !is_own_drain || member.status.is_drain_without_room() || !member.pool.is_some_and(may_return) {
            return None;
        }
        let saves_money = [ReasonCode::Empty, ReasonCode::Underused, ReasonCode::Cheaper];
        if saves_money.into_iter().any(|code| member.status.has_reason(code)) {
            return Some(Recallers::Any);
        }
        self.0.get(&member.machine.name).map(Recallers::Own)
    }
}

/// A node that came back would only be drained again.
fn is_full_by_schedule(pass: &Pass, pool: &Pool) -> bool {
    let staying =
        pass.fleet.members.iter().filter(|it| it.machine.spec.pool == pool.name && !it.is_leaving());
    pool.capping_schedule(pass.now).is_some() && staying.count() >= pool.max_nodes as usize
}

enum Recallers<'w> {
    /// The drain was to save money, and a purchase would undo the saving.
    Any,
    /// The node has to go. If any newcomer could call that off, a busy cluster would never finish a rollout.
    Own(&'w BTreeSet<Workload>),
}

/// The nodes that are on their way out, each with its index in the fleet and its pods.
#[derive(Default)]
pub(crate) struct LeavingNodes<'a>(Vec<(usize, NodeId, Vec<SimulatedPod<'a>>)>);

impl<'a> LeavingNodes<'a> {
    /// The scheduler counts such a node as a domain, and its pods as neighbours, but only until it is gone. That is
    /// sooner than a new node could come, so pods are placed as if it had gone already.
    pub fn take_out(pass: &Pass<'a>, cluster: &mut SimulatedCluster<'a>) -> Self {
        let members =
            pass.fleet.members.iter().enumerate().filter(|(_, member)| member.is_leaving() && !member.stuck);
        let nodes = members.filter_map(|(index, member)| {
            let id = cluster.find(&member.node?.name)?;
            Some((index, id, cluster.remove_node(id)))
        });
        Self(nodes.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Calls off the drains of nodes that have room for pods or placeholders which fit nowhere else. Only the pods
    /// are left on those nodes.
    pub fn cancel_needed_drains(
        &mut self,
        pass: &mut Pass<'a>,
        drained: &DrainedWorkloads,
        lifecycle: &mut LifecycleMemory,
        cluster: &mut SimulatedCluster<'a>,
        due: &mut Vec<SimulatedPod<'a>>,
    ) {
        let mut workloads = Workloads::default();
        self.0.retain(|(index, id, pods)| {
            let member = Some(&pass.fleet.members[*index]).filter(|_| !due.is_empty());
            let Some(recallers) = member.and_then(|member| drained.recallers(pass, member)) else {
                return true;
            };
            let pool = member.and_then(|member| member.pool);
            let mut may_recall = |pod: SimulatedPod| match recallers {
                _ if pool.is_some_and(|pool| pod.is_ignored_by(pool)) => false,
                Recallers::Any => true,
                Recallers::Own(own) => pod.demand.is_none() && own.contains(workloads.of(pod.shape)),
            };
            let checkpoint = cluster.checkpoint();
            let staying: Vec<_> = pods.iter().copied().filter(|pod| !pod.is_superseded()).collect();
            cluster.restore_node(*id, NodeState::Recallable, &staying);
            let takes = |pod: &mut SimulatedPod<'a>| {
                may_recall(*pod) && cluster.fits(*pod, *id).map(|()| cluster.place(*pod, *id)).is_ok()
            };
            let taken: Vec<_> = due.extract_if(.., takes).collect();
            let Some(first) = taken.first() else {
                cluster.roll_back(checkpoint);
                return true;
            };
            taken.iter().filter(|pod| pod.pod.is_none()).for_each(|&pod| cluster.unplace(pod, *id));
            let what = first.pod.map_or("the spare capacity".to_owned(), |pod| format!("pod {}", pod.key));
            let message = format!("the drain was called off, as {what} fits on no other node");
            lifecycle::cancel_drain(pass, lifecycle, *index, Reason::of(ReasonCode::DrainCancelled, message));
            false
        });
    }

    pub fn put_back(self, cluster: &mut SimulatedCluster<'a>) {
        self.0.iter().for_each(|(_, id, pods)| cluster.restore_node(*id, NodeState::Closed, pods));
    }
}
