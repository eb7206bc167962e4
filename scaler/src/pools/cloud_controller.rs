//! Finds out whether Hetzner's cloud controller runs, for `cloudController: auto`.

use std::sync::Arc;

use slipway_planner::{Node, Pod};

use crate::api::{NodePoolSpec, Problem};

const CONTROLLER_NAME: &str = "hcloud-cloud-controller-manager";
/// The controller sets it on each Node that it initialises.
pub const PROVIDED_BY_LABEL: &str = "instance.hetzner.cloud/provided-by";

/// A pending pod counts: in a cluster with no worker yet, it runs on the first one.
/// The Nodes tell of a controller that runs outside the cluster.
pub fn hetzner_controller_runs(nodes: &[Arc<Node>], pods: &[Arc<Pod>]) -> bool {
    nodes.iter().any(|node| node.labels.contains_key(PROVIDED_BY_LABEL))
        || pods.iter().any(|pod| pod.key.name.contains(CONTROLLER_NAME))
}

/// Why the controller may never initialise this pool's nodes.
pub(super) fn objection(pool: &NodePoolSpec) -> Option<Problem> {
    let message = "Hetzner's cloud controller initialises no node whose address is Tailscale's; \
                   set spec.hetzner.cloudController to none";
    let problem = || Problem::new("AddressNotReported", "spec.boot.agent.tailscale", message);
    pool.agent()?.tailscale.is_some().then(problem)
}
