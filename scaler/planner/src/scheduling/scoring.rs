//! kube-scheduler's default ways: which pod it takes next, and which node it gives it.

use std::cmp::Reverse;

use super::cluster::SimulatedCluster;
use super::node::{NodeId, SimulatedNode, SimulatedPod};
use crate::model::{Placement, Pod, Resources};

/// Sorts pending pods as the scheduler's queue does.
pub(crate) fn place_in_queue(pod: &Pod) -> Option<impl Ord> {
    let Placement::Unschedulable { since } = pod.placement else { return None };
    Some((Reverse(pod.shape.priority), since, pod.created, &pod.uid))
}

/// The sum of LeastAllocated and BalancedAllocation, less a constant, from the shares of a node's CPU and memory that
/// would be left. The highest wins.
pub(crate) fn score(cpu: f64, memory: f64) -> i64 {
    (50.0 * (cpu + memory - (cpu - memory).abs())) as i64
}

/// `None` if the node lacks the CPU or memory, which spares most nodes the filters.
fn score_node(node: &SimulatedNode, requests: &Resources) -> Option<i64> {
    let share_left = |amount: fn(&Resources) -> i64| {
        let left =
            amount(&node.allocatable).saturating_sub(amount(&node.used)).saturating_sub(amount(requests));
        (left >= 0 || amount(requests) == 0).then(|| left as f64 / amount(&node.allocatable).max(1) as f64)
    };
    Some(score(share_left(|it| it.cpu_millis)?, share_left(|it| it.memory_bytes)?))
}

/// Why a pod gets none of some nodes.
#[derive(Clone, Copy)]
pub(crate) enum NoNode {
    NoRoom,
    /// One has room, and may pass the filters once other pods are placed.
    Filtered,
}

/// The one of these nodes that the pod would get.
pub(crate) fn choose_node<'a>(
    cluster: &SimulatedCluster<'a>,
    pod: SimulatedPod<'a>,
    nodes: impl Iterator<Item = NodeId>,
) -> Result<NodeId, NoNode> {
    let mut best = Err(NoNode::NoRoom);
    for id in nodes {
        let Some(score) = score_node(cluster.node(id), pod.requests) else { continue };
        if !best.is_ok_and(|(highest, _)| highest >= score) {
            best =
                if cluster.fits(pod, id).is_ok() { Ok((score, id)) } else { best.or(Err(NoNode::Filtered)) };
        }
    }
    best.map(|(_, id)| id)
}

/// Servers boot in no particular order. This one is well mixed, and the same every time.
pub(crate) fn in_boot_order<T>(nodes: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut nodes: Vec<_> = (0_u32..).zip(nodes).collect();
    nodes.sort_unstable_by_key(|(index, _)| index.reverse_bits());
    nodes.into_iter().map(|(_, node)| node).collect()
}
