//! How each workload's replicas are spread over the simulated cluster.
//!
//! The scheduler does not score a nominated node, so the plan has to do the spreading that it would have done.

use rustc_hash::FxHashMap;

use crate::model::ControllerId;
use crate::scheduling::{NodeId, SimulatedCluster, SimulatedPod};

/// The node of each replica, by controller. A pod that fits nowhere has none.
pub(super) struct ReplicaNodes<'a>(FxHashMap<ControllerId<'a>, Vec<Option<NodeId>>>);

impl<'a> ReplicaNodes<'a> {
    pub fn of(cluster: &SimulatedCluster<'a>, unplaced: &[SimulatedPod<'a>]) -> Self {
        let placed =
            cluster.nodes().flat_map(|id| cluster.node(id).pods.iter().map(move |&pod| (pod, Some(id))));
        let mut replicas: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (pod, node) in placed.chain(unplaced.iter().map(|&pod| (pod, None))) {
            if let Some(controller) =
                pod.shape.controller_id().filter(|_| !pod.is_daemon() && !pod.is_terminating())
            {
                replicas.entry(controller).or_default().push(node);
            }
        }
        Self(replicas)
    }

    fn nodes(&self, pod: SimulatedPod<'a>) -> Option<&[Option<NodeId>]> {
        self.0.get(&pod.shape.controller_id()?).map(Vec::as_slice)
    }

    /// Half of its workload's replicas.
    pub fn most_on_one_node(&self, pod: SimulatedPod<'a>) -> u32 {
        self.nodes(pod).map_or(u32::MAX, |nodes| nodes.len().div_ceil(2) as u32)
    }

    /// Whether one of these nodes has more than half of some workload.
    pub fn crowd_any_of(&self, cluster: &SimulatedCluster<'a>, nodes: &[NodeId]) -> bool {
        nodes.iter().any(|&id| {
            let pods = || cluster.node(id).pending_pods();
            let alike = |pod: SimulatedPod<'a>| {
                pods().filter(|other| other.shape.controller_id() == pod.shape.controller_id()).count()
            };
            pods().any(|pod| alike(pod) > self.most_on_one_node(pod) as usize)
        })
    }

    /// Whether its workload has several replicas, and would lose them all with one node.
    pub fn share_one_node(&self, pod: SimulatedPod<'a>) -> bool {
        self.nodes(pod).is_some_and(|nodes| nodes.len() > 1 && nodes.iter().all(|node| *node == nodes[0]))
    }
}
