//! Pods whose spread held when they were placed, but not once all the new nodes are there.

use super::packer::Packer;
use crate::model::HOSTNAME;
use crate::scheduling::{FilterFailure, NodeId, SimulatedCluster, SimulatedPod};

impl<'a> Packer<'_, 'a> {
    pub(super) fn count_skewed(&self, cluster: &mut SimulatedCluster<'a>) -> usize {
        let is_skewed = |&(pod, node): &(SimulatedPod<'a>, NodeId), cluster: &mut SimulatedCluster<'a>| {
            let checkpoint = cluster.checkpoint();
            let key = unplace_and_check(cluster, pod, node);
            cluster.roll_back(checkpoint);
            key.is_some()
        };
        self.spreading(cluster).iter().filter(|nominated_node| is_skewed(nominated_node, cluster)).count()
    }

    /// Nodes are opened one by one, so the last holds the remainder. Trimmed to that, it would hold all the
    /// other hosts down to its size.
    pub(super) fn even_out(&self, cluster: &mut SimulatedCluster<'a>) {
        for (pod, node) in self.spreading(cluster) {
            let checkpoint = cluster.checkpoint();
            if !(unplace_and_check(cluster, pod, node) == Some(HOSTNAME) && self.place(cluster, pod)) {
                cluster.roll_back(checkpoint);
            }
        }
    }

    fn spreading(&self, cluster: &SimulatedCluster<'a>) -> Vec<(SimulatedPod<'a>, NodeId)> {
        let nodes = self.planned_nodes.iter().map(|planned| planned.node);
        let nominations = nodes.flat_map(|node| cluster.node(node).pods.iter().map(move |&pod| (pod, node)));
        nominations.filter(|(pod, _)| !pod.is_daemon() && !pod.shape.spread.is_empty()).collect()
    }
}

/// Takes the pod off its node, and returns the key of the spread that would keep it from coming back.
fn unplace_and_check<'a>(
    cluster: &mut SimulatedCluster<'a>,
    pod: SimulatedPod<'a>,
    node: NodeId,
) -> Option<&'a str> {
    cluster.unplace(pod, node);
    match cluster.filters().check_topology(pod, node) {
        Err(FilterFailure::Spread(key)) => Some(key),
        _ => None,
    }
}
