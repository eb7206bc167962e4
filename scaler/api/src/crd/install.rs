//! The CustomResourceDefinitions, as they are installed.

use kube::CustomResourceExt;

use super::machine::Machine;
use super::node_pool::NodePool;

/// The fix for a missing CRD or permission. It names no file, as one for another account would take the roles away.
pub const INSTALL_HINT: &str = "upgrade the chart, or apply the CRDs and RBAC as `slipway check` says";

/// Both CustomResourceDefinitions, as one YAML stream.
pub fn crds_yaml() -> anyhow::Result<String> {
    let documents = [NodePool::crd(), Machine::crd()].map(|crd| serde_saphyr::to_string(&crd));
    Ok(documents.into_iter().collect::<Result<Vec<_>, _>>()?.join("---\n"))
}
