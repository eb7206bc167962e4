//! Keeps Slipway's own drains from causing a purchase.

use super::seats;
use crate::life::{self, Member};
use crate::pass::Pass;
use crate::trial::{NodeId, NodeState, Trial, TrialPod};
use crate::{Phase, Reason};

/// The nodes that are on their way out, each with its index in the fleet and its pods.
#[derive(Default)]
pub(super) struct Leaving<'a>(Vec<(usize, NodeId, Vec<TrialPod<'a>>)>);

impl<'a> Leaving<'a> {
    /// The scheduler counts such a node as a domain, and its pods as neighbours, but only until it is gone. That is
    /// sooner than a new node could come, so pods are seated as if it had gone already.
    pub fn take_out(pass: &Pass<'a>, trial: &mut Trial<'a>) -> Self {
        let members =
            pass.fleet.members.iter().enumerate().filter(|(_, member)| member.is_leaving() && !member.stuck);
        let nodes = members.filter_map(|(index, member)| {
            let id = trial.find(&member.node?.name)?;
            Some((index, id, trial.remove_node(id)))
        });
        Self(nodes.collect())
    }

    /// Calls off the drains of unneeded nodes that have room for pods which fit nowhere else.
    pub fn recall(&mut self, pass: &mut Pass<'a>, trial: &mut Trial<'a>, due: &mut Vec<TrialPod<'a>>) {
        self.0.retain(|(index, id, pods)| {
            if due.is_empty() || !may_be_recalled(&pass.fleet.members[*index]) {
                return true;
            }
            let mark = trial.mark();
            let staying: Vec<_> = pods.iter().copied().filter(|pod| !pod.is_terminating()).collect();
            trial.restore_node(*id, NodeState::Recallable, &staying);
            due.retain(|&pod| trial.fits(pod, *id).map(|()| trial.place(pod, *id)).is_err());
            let Some(pod) = seats::waiting_on(trial.node(*id)).into_iter().next() else {
                trial.undo(mark);
                return true;
            };
            let message = format!("the drain was called off, as pod {pod} fits on no other node");
            life::cancel_drain(pass, *index, Reason::new(life::DRAIN_CANCELLED, message));
            false
        });
    }

    pub fn put_back(self, trial: &mut Trial<'a>) {
        self.0.iter().for_each(|(_, id, pods)| trial.restore_node(*id, NodeState::Closed, pods));
    }
}

fn may_be_recalled(member: &Member) -> bool {
    member.status.phase == Phase::Draining
        && member
            .status
            .reason
            .as_ref()
            .is_some_and(|reason| [life::EMPTY, life::UNDERUSED].contains(&&*reason.code))
        && !member.machine.deletion_requested
        && member.pool.is_some_and(|pool| !pool.deleting)
        && member.node.is_some_and(|node| node.ready)
}
