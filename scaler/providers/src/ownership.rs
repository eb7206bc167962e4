//! What ties a server to its Machine.

use kube::ResourceExt;
use slipway_api::{CLUSTER_LABEL, Identity, MACHINE_LABEL, Machine, POOL_LABEL, SCALER_LABEL};

pub(crate) const OWNERSHIP_LABELS: [&str; 4] = [CLUSTER_LABEL, SCALER_LABEL, POOL_LABEL, MACHINE_LABEL];

/// What a server carries from its first moment, so that it can be told from everyone else's.
pub(crate) fn ownership_labels(identity: &Identity, machine: &Machine) -> [(String, String); 4] {
    [
        (CLUSTER_LABEL.to_owned(), identity.cluster.clone()),
        (SCALER_LABEL.to_owned(), identity.scaler.clone()),
        (POOL_LABEL.to_owned(), machine.spec.pool.clone()),
        (MACHINE_LABEL.to_owned(), machine.name_any()),
    ]
}

pub(crate) fn provider_id_of(machine: &Machine) -> Option<&str> {
    let recorded = machine.status.as_ref().and_then(|status| status.provider_id.as_deref());
    recorded.or(machine.spec.adopted.as_deref())
}
