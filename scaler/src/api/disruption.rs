//! When and how fast a pool's nodes may go.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Scalar;
use super::values::is_default;

/// When and how fast the pool's nodes may go.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionSpec {
    /// How many nodes may be leaving at once: a count, or a share such as `10%` (the default), rounded up.
    pub budget: Option<Scalar>,
    /// If there are any, nodes leave by choice only within one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub windows: Vec<WindowSpec>,
    /// Remove nodes whose pods fit elsewhere. Default true.
    pub shrink: Option<bool>,
    /// How long a node must have been unneeded.
    pub idle_after: Option<String>,
    /// A node that is fuller than this, in CPU or memory, stays.
    pub max_utilization_percent: Option<u32>,
    /// No node goes for this long after the pool has grown.
    pub delay_after_add: Option<String>,
    /// No node goes for this long after a drain has failed.
    pub delay_after_failure: Option<String>,
    /// Keep an idle node until shortly before its paid hour ends. Default true.
    pub hold_paid_hour: Option<bool>,
    /// Replace nodes by a cheaper one. Default true.
    pub replace: Option<bool>,
    /// What a replacement must save.
    pub min_saving_percent: Option<u32>,
    /// Replace nodes that differ from the pool or its newest image. Default true.
    pub roll: Option<bool>,
    /// Replace nodes older than this, such as `30d`.
    pub max_node_age: Option<String>,
    /// Replace a node that has been NotReady for this long; `0` never does.
    pub repair_after: Option<String>,
    /// A drain that takes longer, grace periods aside, is undone.
    pub drain_timeout: Option<String>,
    /// Pods that neither buy nor keep a node, such as add-ons whose replicas follow the node count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_pods: Vec<PodMatchSpec>,
    /// A kube-system pod without a PodDisruptionBudget keeps its node. Default true.
    pub kept_by_system_pods: Option<bool>,
    /// A pod with a hostPath or a disk-backed emptyDir keeps its node. Default true.
    pub kept_by_local_storage: Option<bool>,
    /// A pod whose controller is of an unknown kind keeps its node. Default true.
    pub kept_by_custom_controllers: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WindowSpec {
    /// Such as `[Sat, Sun]`. Default every day.
    #[serde(default, skip_serializing_if = "is_default")]
    pub days: Vec<String>,
    /// `HH:MM`, in UTC.
    pub start: String,
    /// Such as `4h`.
    pub length: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodMatchSpec {
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
}
