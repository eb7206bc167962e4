use std::cmp::Reverse;

use crate::scheduling::SimulatedPod;

/// No one way of packing is always the best, so where it can matter several are tried.
#[derive(Clone, Copy, Default)]
pub(crate) struct Strategy {
    /// Nodes opened for constrained pods take in plain ones before they are trimmed, not after.
    pub roomy: bool,
    /// Under a cap: an offer, and how many nodes of it are filled before the cheapest are chosen for the rest.
    pub large_nodes: Option<(usize, usize)>,
    /// Under a cap that leaves pods out: pods under this size come first, since that serves the most.
    pub small_pods: Option<i64>,
    pub by_priority: bool,
    /// Constrained pods open the largest nodes, so that those that must share a host have room to.
    pub largest_nodes: bool,
    /// Pods that spread come after the others, whose nodes may add to the domains that they spread over.
    pub spread_last: bool,
}

/// Ranks packings by the most important pods that they leave out.
pub(crate) fn unserved_priorities(left: &[SimulatedPod]) -> Vec<i32> {
    let mut priorities: Vec<_> = left.iter().map(|pod| pod.shape.priority).collect();
    priorities.sort_unstable_by_key(|&priority| Reverse(priority));
    priorities
}
