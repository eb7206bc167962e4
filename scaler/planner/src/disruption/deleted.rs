//! Machines that a person has deleted: a new node comes first if they asked for one, or if the pods need its room.
//!
//! Such a node goes whatever protects it, and whatever the pool's budget and windows say.

use std::time::Duration;

use super::candidate::Candidate;
use super::disruptor::{Disruptor, awaiting_replacement};
use crate::lifecycle;
use crate::lifecycle::{Removal, WaitChange};
use crate::model::{ConditionType, DrainWait, Reason, ReasonCode, Replacement, Time};

/// For a new node's DaemonSet pods, after the time that it has to join.
const DAEMON_START: Duration = Duration::from_mins(2);

impl<'a> Disruptor<'_, 'a> {
    /// Returns the nodes that are neither deleted nor bought for one that is.
    pub(super) fn drain_deleted(&mut self, mut nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let deleted: Vec<_> = nodes.extract_if(.., |node| node.machine.deletion_requested).collect();
        if deleted.is_empty() {
            return nodes;
        }
        let replacements_by_machine = self.replacements_by_machine();
        for node in deleted.iter().filter(|node| node.node.ready) {
            let replacements =
                replacements_by_machine.get(&*node.machine.name).map_or(&[][..], Vec::as_slice);
            nodes.retain(|other| !replacements.contains(&other.member));
            let since = match node.wait {
                Some((DrainWait::Replacement, since)) => since,
                _ => self.pass.now,
            };
            let deadline = since + node.pool.join_timeout + DAEMON_START;
            match self.make_room_for(node, replacements, deadline) {
                Ok(()) => {
                    let reason = Reason::of(ReasonCode::MachineDeleted, node.machine.replacement.cause());
                    self.start_removal(node, Removal::Drain, reason);
                }
                Err(waiting) => self.await_replacement(node, waiting, since, deadline),
            }
        }
        nodes
    }

    /// Passes once the node may be drained. Only `slipway replace` waits beyond `deadline`, or at a cap.
    fn make_room_for(
        &mut self,
        node: &Candidate<'a>,
        replacements: &[usize],
        deadline: Time,
    ) -> Result<(), Reason> {
        if let Some(why) = self.pass.fleet.deletions_stopped.get(&node.machine.spec.offering.cloud) {
            return Err(why.clone());
        }
        let insists = node.machine.replacement == Replacement::Always;
        if !insists && (self.pass.now >= deadline || node.machine.replacement == Replacement::Never) {
            return Ok(());
        }
        if !replacements.is_empty() {
            let works = replacements.iter().all(|&new| self.can_take_over(new, node));
            self.reserve_replacements(node, replacements);
            self.pool_state_mut(node.pool).being_replaced += u32::from(!works);
            return if works { Ok(()) } else { Err(self.why_waiting(node, replacements)) };
        }
        if !insists && self.reschedule_pods_of(&[node], &[]).is_ok() {
            return Ok(());
        }
        if insists && self.must_go_first(node) {
            self.plan_in_its_place(node)?;
            self.may_go_first(node)?;
            return self.objection_to_drain_without_room(node).map_or(Ok(()), Err);
        }
        let planned_nodes = match self.plan_replacement(node) {
            Ok(planned_nodes) => planned_nodes,
            Err(refusal) if insists => return Err(refusal.reason),
            Err(_) => match self.cheapest_replacements(&[node], |_, _| true, f64::INFINITY) {
                Some(of_other_pools) if !of_other_pools.is_empty() => of_other_pools,
                _ => return Ok(()),
            },
        };
        let message = format!("it takes over from node {}, whose Machine was deleted", node.node.name);
        self.buy_replacements(planned_nodes, &[node], &Reason::of(ReasonCode::MachineDeleted, message));
        Err(awaiting_replacement())
    }

    fn await_replacement(&mut self, node: &Candidate<'a>, why: Reason, since: Time, deadline: Time) {
        self.keep_waiting.insert(node.member);
        self.pass.wake_at(deadline);
        if node.wait.is_none_or(|(wait, _)| wait != DrainWait::Replacement) {
            let start = WaitChange::Start { wait: DrainWait::Replacement, since, deadline };
            lifecycle::set_wait(self.pass, self.lifecycle, node.member, start);
        }
        if why.is(ReasonCode::AtCap) || why.is(ReasonCode::NoReplacement) || self.pass.now >= deadline {
            let (name, cause) = (&node.node.name, &why.message);
            let message =
                format!("node {name} waits: {cause}; `slipway remove {name}` drains it without a new node");
            self.pass.set_condition(
                &node.pool.name,
                ConditionType::RemovalBlocked,
                Reason::new(&why.code, message),
            );
        }
        self.explain(node, why);
    }
}
