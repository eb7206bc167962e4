//! Replacing nodes that have stopped being Ready.

use super::Shrink;
use super::blockers::{blocker, protection};
use super::candidate::Candidate;
use crate::life::Removal;
use crate::{Reason, Subject};

pub(super) const REPAIR: &str = "Repair";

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
        let off = || Reason::new("RepairOff", "it is NotReady, and repair is turned off for its pool");
        let patience = node.pool.disruption.repair_after.ok_or_else(off)?;
        let due = node.node.ready_changed.max(self.pass.snapshot.watching_since) + patience;
        self.wait_until(Some(due), || {
            Reason::new("NotReady", "it is NotReady, and is replaced if that lasts")
        })?;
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

    /// A dead node's pods are not running, so only one that expressly forbids it stands in the way.
    pub(super) fn repair_obstacle(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        if let Some(reason) = protection(node) {
            return Some(reason);
        }
        if let Some(brake) = self.pace(node.pool).brake.clone() {
            self.report(node.pool, "RepairPaused", brake.clone());
            return Some(brake);
        }
        let mut pinned = node.tenants.iter().filter(|pod| pod.shape.eviction.safe_to_evict == Some(false));
        pinned.find_map(|pod| blocker(self.pass.snapshot, &node.pool.disruption, pod, self.pass.now))
    }
}
