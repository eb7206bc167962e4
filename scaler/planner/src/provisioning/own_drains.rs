//! Keeps Slipway's own drains from causing a purchase.

use crate::lifecycle;
use crate::lifecycle::LifecycleMemory;
use crate::model::{Member, Phase, Reason, ReasonCode};
use crate::pass::Pass;
use crate::scheduling::{NodeId, NodeState, SimulatedCluster, SimulatedPod};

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

    /// Calls off the drains of unneeded nodes that have room for pods which fit nowhere else.
    pub fn cancel_needed_drains(
        &mut self,
        pass: &mut Pass<'a>,
        lifecycle: &mut LifecycleMemory,
        cluster: &mut SimulatedCluster<'a>,
        due: &mut Vec<SimulatedPod<'a>>,
    ) {
        self.0.retain(|(index, id, pods)| {
            if due.is_empty() || !may_be_cancelled(&pass.fleet.members[*index]) {
                return true;
            }
            let checkpoint = cluster.checkpoint();
            let staying: Vec<_> = pods.iter().copied().filter(|pod| !pod.is_terminating()).collect();
            cluster.restore_node(*id, NodeState::Recallable, &staying);
            due.retain(|&pod| cluster.fits(pod, *id).map(|()| cluster.place(pod, *id)).is_err());
            let Some(pod) = cluster.node(*id).pending_pod_keys().into_iter().next() else {
                cluster.roll_back(checkpoint);
                return true;
            };
            let message = format!("the drain was called off, as pod {pod} fits on no other node");
            lifecycle::cancel_drain(pass, lifecycle, *index, Reason::of(ReasonCode::DrainCancelled, message));
            false
        });
    }

    pub fn put_back(self, cluster: &mut SimulatedCluster<'a>) {
        self.0.iter().for_each(|(_, id, pods)| cluster.restore_node(*id, NodeState::Closed, pods));
    }
}

fn may_be_cancelled(member: &Member) -> bool {
    member.status.phase == Phase::Draining
        && (member.status.has_reason(ReasonCode::Empty) || member.status.has_reason(ReasonCode::Underused))
        && !member.machine.deletion_requested
        && member.pool.is_some_and(|pool| !pool.deleting)
        && member.node.is_some_and(|node| node.ready)
}
