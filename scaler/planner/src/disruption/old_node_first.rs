//! Rolling a pool that has no room for a new node beside the old one.
//!
//! The old node is drained, and provisioning then buys for its pods or for the pool's minimum as it always does.

use std::time::Duration;

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use crate::model::{Action, Member, Phase, Reason, ReasonCode, Time};
use crate::provisioning::{Offerings, PlannedNode};

/// For the scheduler to put the pending pods on the new node. This is its longest back-off.
const SCHEDULING_TIME: Duration = Duration::from_secs(10);

impl<'a> Disruptor<'_, 'a> {
    pub(super) fn must_go_first(&mut self, node: &Candidate<'a>) -> bool {
        node.pool.disruption.old_node_first_at_cap
            && self.simulate(|disruptor| disruptor.plan_replacement(node).is_err_and(|it| it.at_cap))
    }

    /// What could be bought for the node once its server is gone. It is not for buying now.
    pub(super) fn plan_in_its_place(&mut self, node: &Candidate<'a>) -> Result<Vec<PlannedNode<'a>>, Reason> {
        self.pass.fleet.members[node.member].gone = true;
        let with_its_server = std::mem::replace(self.offerings, Offerings::new(self.pass));
        self.pass.fleet.members[node.member].gone = false;
        let planned_nodes = self.simulate(|disruptor| disruptor.plan_replacement(node));
        *self.offerings = with_its_server;
        planned_nodes.map_err(|refusal| refusal.reason)
    }

    /// The pool is short of one node at most, so a new node that does not join stops the rollout.
    pub(super) fn may_go_first(&mut self, node: &Candidate<'a>) -> Result<(), Reason> {
        let pool = &node.pool.name;
        let members = self.pass.fleet.members.iter().filter(|it| it.machine.spec.pool == *pool && !it.gone);
        let all_work_at =
            members.map(|member| self.works_at(member, node.pool.disruption.drain_timeout)).max();
        let is_buying =
            self.pass.output.actions.iter().any(|it| matches!(it, Action::Buy(new) if new.pool == *pool));
        let waiting = || {
            let message =
                "it is drained before its replacement is bought, once all its pool's other nodes work";
            Reason::of(ReasonCode::AwaitingFullPool, message)
        };
        if all_work_at == Some(Time::NEVER) || is_buying || self.pool_state(node.pool).being_replaced > 0 {
            return Err(waiting());
        }
        self.wait_until(all_work_at, waiting)
    }

    /// A new node's pods get `patience` to become Ready, or two nodes' replicas would be down together.
    fn works_at(&self, member: &Member, patience: Duration) -> Time {
        let node = member.node.filter(|node| node.ready && member.status.phase == Phase::Ready);
        let Some((node, ready_at)) = node.zip(member.status.ready_at) else { return Time::NEVER };
        let all_run = self.pass.fleet.pods_on(&node.name).iter().all(|pod| pod.ready);
        ready_at + if all_run { SCHEDULING_TIME } else { patience.max(SCHEDULING_TIME) }
    }
}
