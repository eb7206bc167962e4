//! What forbids draining a node, wherever its pods might fit.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Shrink;
use super::candidate::{Candidate, hosts_scaler};
use crate::{Disruption, Owner, Pod, PodBudget, Reason, Shape, Snapshot, Time};

const SYSTEM_NAMESPACE: &str = "kube-system";
/// As in cluster-autoscaler, a system pod without a budget keeps its node only while it is younger than this.
const SYSTEM_POD_GRACE: Duration = Duration::from_hours(1);
const POD_BUDGET: &str = "PodDisruptionBudget";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Why a pod may not be evicted, whatever its PodDisruptionBudget allows at the moment.
pub(crate) fn blocker(snapshot: &Snapshot, rules: &Disruption, pod: &Pod, now: Time) -> Option<Reason> {
    let shape = &*pod.shape;
    let (code, fact) = match shape.eviction.safe_to_evict {
        Some(true) => return None,
        Some(false) => ("NotSafeToEvict", "is annotated as not safe to evict"),
        None if shape.owner == Owner::Nobody => {
            ("PodWithoutController", "has no controller to start it again")
        }
        None if shape.owner == Owner::Custom && rules.kept_by_custom_controllers => {
            ("UnknownController", "has a controller of an unknown kind")
        }
        None if shape.eviction.local_storage && rules.kept_by_local_storage => {
            ("LocalStorage", "keeps data on the node, in a hostPath or an emptyDir")
        }
        None if is_young_system_pod(rules, pod, now)
            && !snapshot.pod_budgets.iter().any(|budget| budget.covers(shape)) =>
        {
            ("SystemPod", "has no PodDisruptionBudget and is less than an hour old")
        }
        None => return None,
    };
    let expendable = shape.priority < snapshot.settings.priority_cutoff || rules.ignores(shape);
    if expendable || shape.stays_with_node() || pod.terminating.is_some() {
        return None;
    }
    let message = format!("pod {} {fact}; annotate it {SAFE_TO_EVICT}=true to let the node go", pod.key);
    Some(Reason::new(code, message))
}

fn is_young_system_pod(rules: &Disruption, pod: &Pod, now: Time) -> bool {
    rules.kept_by_system_pods
        && &*pod.shape.namespace == SYSTEM_NAMESPACE
        && now < pod.created + SYSTEM_POD_GRACE
}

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
        *self.by_shape.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
            let mut covering = nearby.iter().copied().filter(|&index| self.budgets[index].covers(&pod.shape));
            match (covering.next(), covering.next()) {
                (Some(first), Some(second)) => Cover::Several(first, second),
                (Some(only), None) => Cover::One(only),
                (None, _) => Cover::None,
            }
        })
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

/// What protects a node even when it is dead.
pub(super) fn protection(node: &Candidate) -> Option<Reason> {
    let (code, message) = if node.node.control_plane {
        ("ControlPlane", "it is part of the control plane")
    } else if node.node.scale_down_disabled {
        ("ScaleDownDisabled", "it is annotated cluster-autoscaler.kubernetes.io/scale-down-disabled")
    } else if node.in_planned_reboot {
        ("PlannedReboot", "kured or system-upgrade-controller is working on it")
    } else {
        return None;
    };
    Some(Reason::new(code, message))
}

impl<'a> Shrink<'_, 'a> {
    pub(super) fn mark_blocked(&mut self, mut nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        for node in &mut nodes {
            node.stays = self.obstacle(node);
            node.blocked = node.stays.is_some();
            // Each drain uses a PodDisruptionBudget up for a moment, which must not restart every node's idle time.
            if node.stays.as_ref().is_some_and(|reason| &*reason.code == POD_BUDGET) {
                self.set_aside.push(&node.machine.name);
            }
        }
        nodes
    }

    /// Why a Ready node may not be drained now.
    pub(super) fn obstacle(&mut self, node: &Candidate<'a>) -> Option<Reason> {
        if let Some(reason) = protection(node) {
            return Some(reason);
        }
        if self.trial.node(node.id).nominated {
            return Some(Reason::new("PodsArriving", "pending pods are about to be scheduled on it"));
        }
        if node.is_empty() && hosts_scaler(self.pass.snapshot, node.node) {
            return Some(Reason::new("ScalerRunsHere", "Slipway runs on it, and not in a pod that can move"));
        }
        node.tenants.iter().find_map(|pod| self.pod_obstacle(&node.pool.disruption, pod))
    }

    fn pod_obstacle(&mut self, rules: &Disruption, pod: &Pod) -> Option<Reason> {
        let Some(reason) = blocker(self.pass.snapshot, rules, pod, self.pass.now) else {
            return self.pod_budgets.objection(pod);
        };
        if is_young_system_pod(rules, pod, self.pass.now) {
            self.pass.wake_at(pod.created + SYSTEM_POD_GRACE);
        }
        Some(reason)
    }
}
