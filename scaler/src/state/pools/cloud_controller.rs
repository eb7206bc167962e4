//! Finds out whether Hetzner's cloud controller runs, for `cloudController: auto`.

use std::sync::Arc;

use slipway_api::{NodePoolSpec, POOL_LABEL, Problem, REGION_LABEL};
use slipway_planner::{Node, Pod, ReasonCode};

const CONTROLLER_NAME: &str = "hcloud-cloud-controller-manager";
/// The controller sets it on each Node that it initialises.
pub const PROVIDED_BY_LABEL: &str = "instance.hetzner.cloud/provided-by";
/// Hetzner's CSI driver sets it, and with `enableProvidedByTopology` the one above too.
pub(super) const CSI_LABEL: &str = "csi.hetzner.cloud/location";
/// A cloud controller sets it beside the region. Slipway sets only the region.
const BETA_REGION_LABEL: &str = "failure-domain.beta.kubernetes.io/region";

pub(crate) fn is_initialised_by_controller(has_label: impl Fn(&str) -> bool) -> bool {
    let has_its_region = has_label(BETA_REGION_LABEL) || (has_label(REGION_LABEL) && !has_label(POOL_LABEL));
    has_label(PROVIDED_BY_LABEL) && (!has_label(CSI_LABEL) || has_its_region)
}

/// A pending pod counts: in a cluster with no worker yet, it runs on the first one.
/// The Nodes tell of a controller that runs outside the cluster.
pub fn hetzner_controller_runs(nodes: &[Arc<Node>], pods: &[Arc<Pod>]) -> bool {
    nodes.iter().any(|node| is_initialised_by_controller(|key| node.labels.contains_key(key)))
        || pods.iter().any(|pod| pod.key.name.contains(CONTROLLER_NAME))
}

/// Why the controller may never initialise this pool's nodes.
pub(super) fn objection(pool: &NodePoolSpec) -> Option<Problem> {
    let message = "Hetzner's cloud controller initialises no node whose address is Tailscale's; \
                   set spec.hetzner.cloudController to none";
    let problem = || Problem::of(ReasonCode::AddressNotReported, "spec.boot.agent.tailscale", message);
    pool.agent()?.tailscale.is_some().then(problem)
}
