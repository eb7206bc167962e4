//! What forbids draining a node, wherever its pods might fit.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Shrink;
use super::candidate::{Candidate, hosts_scaler};
use crate::protection::{self, PodRules};
use crate::{Pod, PodBudget, Pool, Reason, Shape, Time, life};

pub(super) const POD_BUDGET: &str = "PodDisruptionBudget";
/// After a drain or a deletion that failed for a reason that may last, the node is left alone for this long.
const RETRY_AFTER_FAILURE: Duration = Duration::from_hours(1);

/// What is left of each PodDisruptionBudget once the drains under way have had their share.
pub(super) struct PodBudgets<'a> {
    budgets: &'a [Arc<PodBudget>],
    left: Vec<u32>,
    by_namespace: FxHashMap<&'a str, Vec<usize>>,
    /// Replicas share a shape, so most pods are answered from here.
    by_shape: FxHashMap<*const Shape, Cover>,
}

#[derive(Clone, Copy)]
enum Cover {
    None,
    One(usize),
    Several(usize, usize),
}

impl<'a> PodBudgets<'a> {
    pub fn new(budgets: &'a [Arc<PodBudget>]) -> Self {
        let mut by_namespace: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, budget) in budgets.iter().enumerate() {
            by_namespace.entry(&*budget.key.namespace).or_default().push(index);
        }
        let left = budgets.iter().map(|budget| budget.disruptions_allowed).collect();
        Self { budgets, left, by_namespace, by_shape: FxHashMap::default() }
    }

    fn cover(&mut self, pod: &Pod) -> Cover {
        let Some(nearby) = self.by_namespace.get(&*pod.shape.namespace) else { return Cover::None };
        let cover = *self.by_shape.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
            let mut covering = nearby.iter().copied().filter(|&index| self.budgets[index].covers(&pod.shape));
            match (covering.next(), covering.next()) {
                (Some(first), Some(second)) => Cover::Several(first, second),
                (Some(only), None) => Cover::One(only),
                (None, _) => Cover::None,
            }
        });
        match cover {
            Cover::One(index) if self.budgets[index].exempts(pod) => Cover::None,
            Cover::Several(..) if pod.shape.eviction.starting => Cover::None,
            cover => cover,
        }
    }

    /// One allowed disruption is enough for a whole node: its pods then leave one after another.
    pub fn objection(&mut self, pod: &Pod) -> Option<Reason> {
        let message = match self.cover(pod) {
            Cover::One(index) if self.left[index] == 0 => {
                format!(
                    "PodDisruptionBudget {} allows no eviction of pod {} now",
                    self.budgets[index].key, pod.key
                )
            }
            Cover::Several(first, second) => format!(
                "Kubernetes refuses to evict pod {}, as PodDisruptionBudgets {} and {} both select it",
                pod.key, self.budgets[first].key, self.budgets[second].key
            ),
            Cover::One(_) | Cover::None => return None,
        };
        Some(Reason::new(POD_BUDGET, message))
    }

    pub fn covers(&mut self, pod: &Pod) -> bool {
        !matches!(self.cover(pod), Cover::None)
    }

    pub fn spend(&mut self, pods: &[&Pod]) {
        for pod in pods {
            if let Cover::One(index) = self.cover(pod) {
                self.left[index] = self.left[index].saturating_sub(1);
            }
        }
    }
}

impl<'a> Shrink<'_, 'a> {
    pub(super) fn mark_blocked(&mut self, mut nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        for node in &mut nodes {
            node.stays = self.obstacle(node).or_else(|| self.budget_objection(node));
            node.blocked = node.stays.is_some();
            // Each drain uses a PodDisruptionBudget up for a moment, which must not restart every node's idle time.
            if node.stays.as_ref().is_some_and(|reason| &*reason.code == POD_BUDGET) {
                self.set_aside.push(&node.machine.name);
            }
        }
        nodes
    }

    pub(super) fn pod_rules(&self, pool: &'a Pool) -> PodRules<'a> {
        let (snapshot, now) = (self.pass.snapshot, self.pass.now);
        let priority_cutoff = snapshot.settings.priority_cutoff;
        PodRules { disruption: &pool.disruption, priority_cutoff, budgets: &snapshot.pod_budgets, now }
    }

    /// What protects a node even when it is dead.
    pub(super) fn protection(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        let (code, message) = if node.node.control_plane {
            ("ControlPlane", "it is part of the control plane")
        } else if let Some(reason) = protection::by_annotation(node.node, self.pass.now) {
            let lapses = node.node.do_not_disrupt_until.filter(|until| *until != Time::NEVER);
            lapses.into_iter().for_each(|until| self.pass.wake_at(until));
            return Some(reason);
        } else if node.in_planned_reboot {
            ("PlannedReboot", "kured or system-upgrade-controller is working on it")
        } else if self.pass.fleet.members[node.member].delete_protected {
            ("DeleteProtected", "its server has delete protection; lift that in the cloud to let it go")
        } else {
            let volume = || self.pass.local_volumes.keep(node.node, &node.machine.spec.node);
            return node.pool.disruption.kept_by_local_volumes.then(volume)?;
        };
        Some(Reason::new(code, message))
    }

    /// Why a Ready node may not be drained now, its Jobs and its pods' budgets aside.
    pub(super) fn obstacle(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        if let Some(reason) = self.protection(node).or_else(|| self.recent_failure(node, life::DELETE_FAILED))
        {
            return Some(reason);
        }
        if self.trial.node(node.id).nominated {
            return Some(Reason::new("PodsArriving", "pending pods are about to be scheduled on it"));
        }
        if node.is_empty() && hosts_scaler(self.pass.snapshot, node.node) {
            return Some(Reason::new("ScalerRunsHere", "Slipway runs on it, and not in a pod that can move"));
        }
        let (rules, pods) = (self.pod_rules(node.pool), self.pass.fleet.pods_on(&node.node.name));
        if let Some((pod, reason)) = pods.iter().find_map(|&pod| Some((pod, rules.blocker(pod)?))) {
            rules.blocks_until(pod).into_iter().for_each(|until| self.pass.wake_at(until));
            return Some(reason);
        }
        // A helper's budget opens only in a drain, if at all, so it is put to the test now and then.
        let mut helpers = pods.iter().filter(|pod| pod.shape.eviction.node_helper);
        helpers.find_map(|pod| self.pod_budgets.objection(pod))?;
        self.recent_failure(node, life::DRAIN_FAILED)
    }

    pub(super) fn budget_objection(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        node.tenants.iter().find_map(|pod| self.pod_budgets.objection(pod))
    }

    /// Why the node was put back into service, if that was lately and with this code.
    pub(super) fn recent_failure(&mut self, node: &Candidate<'a>, code: &str) -> Option<Reason> {
        let status = &self.pass.fleet.members[node.member].status;
        let reason = status.reason.clone().filter(|reason| &*reason.code == code)?;
        let retry_at = status.phase_since? + RETRY_AFTER_FAILURE;
        self.wait_until(Some(retry_at), || reason).err()
    }
}
