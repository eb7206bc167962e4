//! What must survive a restart. It is stored in each NodePool's status, so fields are only ever added.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::learned::{Learned, LearnedSize};
use super::name::Name;
use super::time::Time;
use super::workload::Workload;

pub(crate) static NO_RECORD: LazyLock<PoolRecord> = LazyLock::new(PoolRecord::default);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolRecord {
    /// Images whose first node failed; the pool buys its next best instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bad_images: Vec<Name>,
    /// Images that have given the pool a working node, and so are never taken for bad.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub good_images: Vec<Name>,
    /// How many servers in a row have failed to join.
    pub failed_joins: u32,
    /// Shown as the condition `Paused`. A person's pause is `Pool::paused_by_user`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<JoinBackoff>,
    /// When each server was bought that went, within the last hour, without having run a pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_purchases: Vec<Time>,
    /// Machines that are not to be launched again, until their own status says so. Their replacements may be
    /// bought before it does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub given_up: Vec<Name>,
    /// By Machine, the bound volumes that its Node's labels tie to it. The labels go if the Node is deleted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes_by_label: BTreeMap<Name, Vec<Name>>,
    /// By server type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sizes: BTreeMap<Name, LearnedSize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
    #[serde(skip_serializing_if = "Learned::is_empty")]
    pub learned: Learned,
    /// The workloads that it last bought for, until it is plain that the servers helped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<WorkloadRecord>,
    /// Set if the first node of a rollout did not join.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_rollout: Option<JoinBackoff>,
}

/// A pool whose servers do not join buys one at a time, ever more rarely, until one does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JoinBackoff {
    /// Machines bought from then on are probes.
    pub since: Time,
    /// When the next probe may be bought.
    pub until: Time,
    pub rounds: u32,
    /// What the last failure said.
    pub cause: String,
    /// The pool's hash and images. When they change, the next probe is bought at once.
    pub setup: String,
}

/// A kind of pod that a new node could not hold even when empty, against the prediction.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mismatch {
    /// A digest of what the pod asks of a node.
    pub shape: String,
    /// Absent if the fault is the whole pool's.
    pub server_type: Option<Name>,
    pub pool_hash: Name,
    pub why: String,
    pub until: Option<Time>,
    /// The node that showed it, and so the one that can disprove it. Others may be of an older make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
}

/// What has been bought for one workload, and what came of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadRecord {
    pub(crate) workload: Workload,
    /// The most of its pods that had been running for a while at any purchase.
    pub(crate) running: u32,
    /// Those that have not been judged, oldest first.
    pub(crate) servers: Vec<BoughtServer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failures: Option<Failures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) missed: Option<MissedReplicas>,
}

/// Servers were bought ahead for replicas that did not come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MissedReplicas {
    /// How many pods the workload was to have.
    pub replicas: u32,
    pub at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BoughtServer {
    pub machine: Name,
    /// It has helped if more pods than this are running.
    pub running: u32,
    /// A pod of the workload has been bound to it.
    pub used: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Failures {
    pub count: u32,
    pub last_at: Time,
    pub last_bought: Time,
    /// One of them failed for a reason that Slipway has not learned.
    pub unexplained: bool,
    /// A digest of each pool as it was then.
    pub pools: BTreeMap<Name, String>,
}

pub(crate) fn record_of<'r>(records: &'r BTreeMap<Name, PoolRecord>, pool: &str) -> &'r PoolRecord {
    records.get(pool).unwrap_or(&NO_RECORD)
}
