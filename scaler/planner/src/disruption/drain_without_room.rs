//! Draining a node whose pods may have nowhere to go: for a schedule, or to make room under a cap.

use super::candidate::{Candidate, hosts_scaler};
use super::disruptor::Disruptor;
use crate::lifecycle::Removal;
use crate::model::{Reason, ReasonCode};

impl<'a> Disruptor<'_, 'a> {
    /// Why the node must not be drained while its pods have nowhere to go.
    pub(super) fn objection_to_drain_without_room(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        self.needs_room_elsewhere(node).or_else(|| self.recent_failure(node, ReasonCode::ScaleDownFailed))
    }

    fn needs_room_elsewhere(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        let hosts_scaler = hosts_scaler(self.pass.snapshot, node.node);
        if !hosts_scaler && self.pod_budgets.objection_to_losing(&node.reschedulable_pods).is_none() {
            return None;
        }
        let pending = self.simulate(|disruptor| {
            let pods = disruptor.remove_from_cluster(&[node]);
            let pods = disruptor.worst_order(&pods);
            disruptor.left_pending(&pods, &[])
        });
        if pending.is_empty() {
            return None;
        }
        if hosts_scaler {
            let message = "Slipway runs on it, and its pods fit on no other node";
            return Some(Reason::of(ReasonCode::ScalerRunsHere, message));
        }
        let pending: Vec<_> = pending.iter().filter_map(|simulated| simulated.pod).collect();
        // Such a drain starts no new pod first, so nothing opens a budget for the pods that do fit either.
        let closed = node.reschedulable_pods.iter().find_map(|pod| self.pod_budgets.objection(pod));
        closed.or_else(|| self.pod_budgets.objection_to_losing(&pending))
    }

    /// If there is room after all, a pool with `surge` drains for `reason`, new pods first. Otherwise the pods take
    /// what room the simulated cluster has, and `code_if_pending` tells the drain that the rest will be pending.
    pub(super) fn drain_even_without_room(
        &mut self,
        node: &Candidate<'a>,
        reason: Reason,
        code_if_pending: ReasonCode,
    ) {
        let may_surge = self.pass.surge.is_on(node.pool) && !node.is_empty();
        if may_surge && self.reschedule_pods_of(&[node], &[]).is_ok() {
            return self.start_removal(node, Removal::Drain, reason);
        }
        for pod in self.remove_from_cluster(&[node]) {
            self.cluster.place_on_fullest(pod, |_, _| true);
        }
        self.start_removal(node, Removal::Drain, Reason::of(code_if_pending, reason.message));
    }
}
