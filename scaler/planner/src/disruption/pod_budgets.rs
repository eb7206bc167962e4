//! What the PodDisruptionBudgets allow a drain.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Pod, PodBudget, Reason, ReasonCode, Shape};

/// What is left of each PodDisruptionBudget once the drains under way have had their share.
pub(crate) struct PodBudgets<'a> {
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
        Some(Reason::of(ReasonCode::PodDisruptionBudget, message))
    }

    /// A pod that stays pending never gives its disruption back, so each of these needs one of its own.
    pub fn objection_to_losing(&mut self, pods: &[&Pod]) -> Option<Reason> {
        let left = self.left.clone();
        let objection = pods.iter().find_map(|&pod| {
            let objection = self.objection(pod);
            self.spend(&[pod]);
            objection
        });
        self.left = left;
        objection
            .map(|it| Reason::new(&it.code, format!("with the node's other pods pending, {}", it.message)))
    }

    /// Whether the pod has one budget, which one more healthy pod would open.
    pub fn is_met(&mut self, pod: &Pod) -> bool {
        matches!(self.cover(pod), Cover::One(index) if self.budgets[index].is_met)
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
