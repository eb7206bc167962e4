//! Replacing nodes that have stopped being Ready.

use super::Shrink;
use super::candidate::Candidate;
use crate::life::{REPAIR, Removal};
use crate::{Reason, Subject};

impl<'a> Shrink<'_, 'a> {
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

        let reason =
            |sequel: &str| Reason::new(REPAIR, format!("node {} stayed NotReady{sequel}", node.node.name));
        if self.is_dispensable(node) {
            self.dismiss(node, Removal::Delete, reason(", and the cluster has room without it"));
            return Ok(());
        }
        match self.renewal(node) {
            Ok(orders) => self.buy_successors(orders, &[node], &reason("")),
            Err(refusal) if refusal.at_cap => {
                self.dismiss(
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
        let above_minimum = staying.count() as u32 > node.pool.min_nodes + self.pace(node.pool).claimed;
        above_minimum && node.pool.disruption.shrink && self.evacuate(&[node], &[]).is_ok()
    }

    /// Why a NotReady node may not be deleted now.
    pub(super) fn repair_obstacle(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        if let Some(reason) = self.protection(node) {
            return Some(reason);
        }
        if let Some(brake) = self.pace(node.pool).brake.clone() {
            self.report(node.pool, "RepairPaused", brake.clone());
            return Some(brake);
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
        let off = || Reason::new("RepairOff", "it is NotReady, and repair is turned off for its pool");
        let patience = node.pool.disruption.repair_after.ok_or_else(off)?;
        let fair_since =
            self.pass.snapshot.watching_since.max(self.pace(node.pool).brake_lifted.unwrap_or_default());
        self.wait_until(Some(node.node.ready_changed.max(fair_since) + patience), || {
            Reason::new("NotReady", "it is NotReady, and is replaced if that lasts")
        })
    }
}
