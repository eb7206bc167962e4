//! The labels and the finalizer that Slipway reads and writes.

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
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Holds a Machine until its server is certainly gone, and a NodePool until its Machines are.
pub const FINALIZER: &str = "slipway.dev/servers";
