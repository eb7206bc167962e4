use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Labels, Name, Resources, Time};

/// Keeps new pods off a node that Slipway is draining. A cordon would look like someone else's.
pub const LEAVING_TAINT: &str = "slipway.dev/leaving";
/// cluster-autoscaler's, set beside it: Kubernetes takes a node that has it out of load balancers.
pub const TO_BE_DELETED_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// What a node that is staying must not have. cluster-autoscaler may have left its own behind.
pub const REMOVAL_TAINTS: [&str; 3] =
    [LEAVING_TAINT, TO_BE_DELETED_TAINT, "DeletionCandidateOfClusterAutoscaler"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub provider_id: Option<Name>,
    pub internal_ips: Vec<Name>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub created: Time,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Time,
    pub cordoned: bool,
    pub control_plane: bool,
    /// Annotated `cluster-autoscaler.kubernetes.io/scale-down-disabled`.
    pub scale_down_disabled: bool,
    /// kured or system-upgrade-controller is working on it.
    pub planned_reboot: bool,
    /// How many volumes are attached now.
    pub attached_volumes: usize,
}

/// The node that a server is expected to become.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTemplate {
    /// All but `kubernetes.io/hostname`.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Set at registration and removed by someone else once the node is usable.
    pub startup_taints: Vec<Taint>,
    pub allocatable: Resources,
    /// How many volumes each CSI driver can attach.
    pub volume_limits: BTreeMap<Name, u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

impl fmt::Display for Taint {
    /// As `kubectl taint` takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
