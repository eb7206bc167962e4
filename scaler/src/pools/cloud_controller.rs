//! Finds out whether Hetzner's cloud controller runs, for `cloudController: auto`.

use std::sync::Arc;

use slipway_planner::{Node, Pod};

const CONTROLLER_NAME: &str = "hcloud-cloud-controller-manager";
/// The controller sets it on each Node that it initialises.
pub const PROVIDED_BY_LABEL: &str = "instance.hetzner.cloud/provided-by";

/// A pending pod counts: in a cluster with no worker yet, it runs on the first one.
/// The Nodes tell of a controller that runs outside the cluster.
pub fn hetzner_controller_runs(nodes: &[Arc<Node>], pods: &[Arc<Pod>]) -> bool {
    nodes.iter().any(|node| node.labels.contains_key(PROVIDED_BY_LABEL))
        || pods.iter().any(|pod| pod.key.name.contains(CONTROLLER_NAME))
}
