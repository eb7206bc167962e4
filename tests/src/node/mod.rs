//! What a kubelet does, without a container runtime.

mod bootstrap;
mod flags;
mod heartbeat;
mod pods;

pub use bootstrap::{Credentials, request_certificate};
pub use flags::{KubeletFlags, parse_taint};
pub use heartbeat::{Kubelet, NodePlan, mark_unreachable};
pub use pods::{IGNORES_SIGTERM, NEVER_READY, PodRunner};

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
