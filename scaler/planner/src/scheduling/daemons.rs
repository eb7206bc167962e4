//! The pods that come with a node: its DaemonSet pods and static pods.

use super::cluster::SimulatedCluster;
use super::filters::{FilterFailure, node_affinity, taints};
use super::node::{NodeId, SimulatedNode, SimulatedPod};
use crate::model::{DaemonSet, Owner, Resources, Shape};

impl<'a> SimulatedCluster<'a> {
    /// Places those that the node will get and does not have yet. An old node gets only unapplied DaemonSets'.
    pub(super) fn add_expected_daemons(&mut self, id: NodeId) {
        let node = self.node(id);
        let is_coming = |set: &DaemonSet| {
            (node.prediction.is_some() || set.unapplied)
                && selects(&set.shape, node)
                && !has_pod_of(&set.shape, node)
        };
        let daemons = self.daemons.iter().filter(|(set, _)| is_coming(set)).map(|&(set, pod)| SimulatedPod {
            requests: node.prediction.map_or(pod.requests, |prediction| prediction.daemon_requests(set)),
            ..pod
        });
        let static_pods =
            awaited_static_pods(node).map(|requests| SimulatedPod { requests, ..self.static_pods });
        for pod in daemons.chain(static_pods).collect::<Vec<_>>() {
            self.place(pod, id);
        }
    }
}

fn selects(daemon: &Shape, node: &SimulatedNode) -> bool {
    let has_labels = match node_affinity::check(&daemon.node_affinity, node) {
        Err(FilterFailure::Label(wanted)) => {
            node.prediction.is_some_and(|prediction| prediction.is_likely(&wanted.key))
        }
        fit => fit.is_ok(),
    };
    has_labels && taints::check(&daemon.tolerations, node).is_ok()
}

fn has_pod_of(daemon: &Shape, node: &SimulatedNode) -> bool {
    node.pods.iter().any(|pod| {
        pod.is_daemon()
            && pod.shape.namespace == daemon.namespace
            && daemon.labels.iter().all(|(key, value)| pod.shape.labels.get(key) == Some(value))
    })
}

fn awaited_static_pods<'a>(node: &SimulatedNode<'a>) -> Option<&'a Resources> {
    let prediction = node.prediction?;
    let assumed = || prediction.assumed_overhead().filter(|_| node.node.is_none());
    let have_come = node.pods.iter().any(|pod| pod.is_daemon() && pod.shape.owner != Owner::DaemonSet);
    prediction
        .static_pods()
        .or_else(assumed)
        .filter(|requests| !have_come && **requests != Resources::default())
}
