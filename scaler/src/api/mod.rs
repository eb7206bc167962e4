//! The `slipway.dev/v1` API. It only ever grows: defaults live in code, and phases and reasons are open strings.

mod aws;
mod boot;
mod disruption;
mod hetzner;
mod machine;
mod node;
mod node_pool;
mod problem;
#[cfg(test)]
mod stored;
mod values;

pub use aws::*;
pub use boot::*;
pub use disruption::*;
pub use hetzner::*;
pub use machine::*;
pub use node::*;
pub use node_pool::*;
pub use problem::*;
pub use values::*;

use kube::CustomResourceExt;

/// On servers: the UID of the cluster's `kube-system` namespace.
pub const CLUSTER_LABEL: &str = "slipway.dev/cluster";
/// On servers and Machines: the scaler that owns them.
pub const SCALER_LABEL: &str = "slipway.dev/scaler";
/// On servers, Machines and Nodes.
pub const POOL_LABEL: &str = "slipway.dev/pool";
/// On servers.
pub const MACHINE_LABEL: &str = "slipway.dev/machine";
/// On a NodePool made from flags: the scaler whose flags it shows.
pub const MIRROR_LABEL: &str = "slipway.dev/flags-of";

/// Kubernetes's own, on Nodes and volumes.
pub(crate) const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub(crate) const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// The fix for a missing CRD or permission.
pub const INSTALL_HINT: &str =
    "apply Slipway's CRDs and RBAC: kubectl apply -f scaler/chart/manifests/drop-in.yaml";

/// Holds a Machine until its server is certainly gone, and a NodePool until its Machines are.
pub const FINALIZER: &str = "slipway.dev/servers";

/// Both CustomResourceDefinitions, as one YAML stream.
pub fn crds_yaml() -> anyhow::Result<String> {
    let documents = [NodePool::crd(), Machine::crd()].map(|crd| serde_saphyr::to_string(&crd));
    Ok(documents.into_iter().collect::<Result<Vec<_>, _>>()?.join("---\n"))
}
