//! What a pool's Nodes look like. The planner and the kubelet both get it from here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use slipway_planner as planner;

use crate::values::{Scalar, is_default};

/// Quantities by resource name, such as `{cpu: 100m, memory: 256Mi}`.
pub type ResourceList = BTreeMap<String, Scalar>;

/// What the pool's Nodes look like. Without the agent, your user data must make it so.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Taints that something else removes once the node is usable. Pods need not tolerate them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub startup_taints: Vec<Taint>,
    /// Huge pages and extended resources that each node will advertise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: ResourceList,
    /// Default 110.
    pub max_pods: Option<u32>,
    /// Held back for the kubelet and the runtime. With the agent, default `{cpu: 50m, memory: 256Mi}`.
    pub kube_reserved: Option<ResourceList>,
    /// Held back for the operating system.
    pub system_reserved: Option<ResourceList>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

impl Taint {
    /// Whether its key tells cluster-autoscaler that it goes once the node has started.
    pub fn is_for_startup(&self) -> bool {
        self.has_upstream_prefix("startup") || self.has_upstream_prefix("ignore")
    }

    /// Whether its key tells cluster-autoscaler that it comes and goes, and a new node will not have it.
    pub fn is_for_status(&self) -> bool {
        self.has_upstream_prefix("status")
    }

    fn has_upstream_prefix(&self, kind: &str) -> bool {
        self.key
            .strip_prefix(kind)
            .is_some_and(|rest| rest.starts_with("-taint.cluster-autoscaler.kubernetes.io/"))
    }

    /// `None` if the effect is not one of Kubernetes's.
    pub fn for_planner(&self) -> Option<planner::Taint> {
        let effect = match self.effect.as_str() {
            "NoSchedule" => planner::TaintEffect::NoSchedule,
            "PreferNoSchedule" => planner::TaintEffect::PreferNoSchedule,
            "NoExecute" => planner::TaintEffect::NoExecute,
            _ => return None,
        };
        let value = self.value.as_deref().unwrap_or_default().into();
        Some(planner::Taint { key: self.key.as_str().into(), value, effect })
    }
}

impl From<&planner::Taint> for Taint {
    fn from(taint: &planner::Taint) -> Self {
        Self {
            key: taint.key.to_string(),
            value: (!taint.value.is_empty()).then(|| taint.value.to_string()),
            effect: format!("{:?}", taint.effect),
        }
    }
}
