//! kube-scheduler's default ways: which pod it takes next, and which node it gives it.

use std::cmp::Reverse;

use crate::trial::{NodeId, Trial, TrialPod};
use crate::{Placement, Pod};

/// Sorts pending pods as the scheduler's queue does.
pub(super) fn place_in_queue(pod: &Pod) -> Option<impl Ord> {
    let Placement::Unschedulable { since } = pod.placement else { return None };
    Some((Reverse(pod.shape.priority), since, pod.created, &pod.uid))
}

/// Takes the shares of a node's CPU and memory that would be left. More is better, and so is balance.
pub(super) fn score(cpu: f64, memory: f64) -> i64 {
    (50.0 * (cpu + memory - (cpu - memory).abs())) as i64
}

/// The one of these nodes that the pod would get.
pub(super) fn choose<'a>(trial: &Trial<'a>, pod: TrialPod<'a>, nodes: &[NodeId]) -> Option<NodeId> {
    let left = |whole: i64, used: i64, wanted: i64| {
        whole.saturating_sub(used).saturating_sub(wanted) as f64 / whole.max(1) as f64
    };
    let mut best = None;
    for &id in nodes {
        let (whole, used) = (&trial.node(id).allocatable, &trial.node(id).used);
        let cpu = left(whole.cpu_millis, used.cpu_millis, pod.requests.cpu_millis);
        let memory = left(whole.memory_bytes, used.memory_bytes, pod.requests.memory_bytes);
        let score = score(cpu, memory);
        let is_better = cpu.min(memory) >= 0.0 && best.is_none_or(|(highest, _)| score > highest);
        if is_better && trial.fits(pod, id).is_ok() {
            best = Some((score, id));
        }
    }
    best.map(|(_, id)| id)
}

/// Servers boot in no particular order. This one is well mixed, and the same every time.
pub(super) fn in_boot_order<T>(nodes: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut nodes: Vec<_> = (0_u32..).zip(nodes).collect();
    nodes.sort_unstable_by_key(|(index, _)| index.reverse_bits());
    nodes.into_iter().map(|(_, node)| node).collect()
}
