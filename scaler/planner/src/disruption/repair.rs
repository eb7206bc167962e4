//! Replacing nodes that have stopped being Ready.

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use crate::lifecycle::Removal;
use crate::model::{ConditionType, Reason, ReasonCode, Subject};

impl<'a> Disruptor<'_, 'a> {
    /// Returns the nodes that are Ready.
    pub(super) fn repair(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let (ready, unready): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| node.node.ready);
        for node in &unready {
            match self.repair_one(node) {
                Err(reason) if node.in_planned_reboot => self.explain(node, reason),
                Err(reason) => self.pass.warn(Subject::Node(node.node.name.clone()), reason),
                Ok(()) => {}
            }
        }
        ready
    }

    fn repair_one(&mut self, node: &Candidate<'a>) -> Result<(), Reason> {
        if let Some(obstacle) = self.repair_obstacle(node) {
            return Err(obstacle);
        }
        self.within_budget(node.pool)?;

        let reason = |sequel: &str| {
            Reason::of(ReasonCode::Repair, format!("node {} stayed NotReady{sequel}", node.node.name))
        };
        if self.is_dispensable(node) {
            self.start_removal(node, Removal::Delete, reason(", and the cluster has room without it"));
            return Ok(());
        }
        match self.plan_replacement(node) {
            Ok(planned_nodes) => self.buy_replacements(planned_nodes, &[node], &reason("")),
            Err(refusal) if refusal.at_cap => {
                self.start_removal(
                    node,
                    Removal::Delete,
                    reason(", and goes first as a cap leaves no room for another"),
                );
            }
            Err(refusal) => return Err(refusal.reason),
        }
        Ok(())
    }

    /// Kubernetes evicts a dead node's pods by itself, so room has usually been bought for them already.
    fn is_dispensable(&mut self, node: &Candidate<'a>) -> bool {
        let members = self.pass.fleet.members.iter();
        let staying =
            members.filter(|member| member.machine.spec.pool == node.pool.name && !member.is_leaving());
        let above_minimum =
            staying.count() as u32 > node.pool.min_nodes + self.pool_state(node.pool).being_replaced;
        above_minimum && node.pool.disruption.shrink && self.reschedule_pods_of(&[node], &[]).is_ok()
    }

    /// Why a NotReady node may not be deleted now.
    pub(super) fn repair_obstacle(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        if let Some(reason) = self.node_protection(node) {
            return Some(reason);
        }
        if let Some(mass_failure) = self.pool_state(node.pool).mass_failure.clone() {
            self.pass.set_condition(&node.pool.name, ConditionType::RepairPaused, mass_failure.clone());
            return Some(mass_failure);
        }
        let (rules, pods) = (self.pod_rules(node.pool), self.pass.fleet.pods_on(&node.node.name));
        if let Some((pod, reason)) =
            pods.iter().find_map(|&pod| Some((pod, rules.blocker_on_dead_node(pod)?)))
        {
            rules.blocks_until(pod).into_iter().for_each(|until| self.pass.wake_at(until));
            return Some(reason);
        }
        self.has_been_dead_for_long(node).err()
    }

    /// Time in which nobody watched, or in which many nodes were down together, says nothing about this one.
    fn has_been_dead_for_long(&mut self, node: &Candidate<'a>) -> Result<(), Reason> {
        let off =
            || Reason::of(ReasonCode::RepairOff, "it is NotReady, and repair is turned off for its pool");
        let patience = node.pool.disruption.repair_after.ok_or_else(off)?;
        let fair_since = self
            .pass
            .snapshot
            .watching_since
            .max(self.pool_state(node.pool).mass_failure_ended.unwrap_or_default());
        self.wait_until(Some(node.node.ready_changed.max(fair_since) + patience), || {
            Reason::of(ReasonCode::NotReady, "it is NotReady, and is replaced if that lasts")
        })
    }
}
