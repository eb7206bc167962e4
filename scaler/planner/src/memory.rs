//! What one pass hands to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::buy::Buying;
use crate::life::LifeMemory;
use crate::predict::PredictMemory;
use crate::shrink::Findings;
use crate::{Learned, LearnedSize, Mismatch, Name, Rest, Time, WorkloadRecord};

/// Lost when the leader changes, except for `records`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Memory {
    pub records: BTreeMap<Name, PoolRecord>,
    pub(crate) life: LifeMemory,
    pub(crate) predict: PredictMemory,
    pub(crate) buying: Buying,
    pub(crate) findings: Findings,
}

impl Memory {
    /// What a new leader starts with.
    pub fn restored(records: BTreeMap<Name, PoolRecord>) -> Self {
        Self { records, ..Self::default() }
    }

    /// Whether the pods of this Machine's node would fit elsewhere, so that it goes if that lasts.
    pub fn is_unneeded(&self, machine: &str) -> bool {
        self.findings.is_removable(machine)
    }

    /// The offerings that are being left alone.
    pub fn resting(&self) -> &[Rest] {
        &self.life.rests
    }

    /// For planning as another scaler would, which has these.
    pub fn add_rests(&mut self, rests: impl IntoIterator<Item = Rest>) {
        self.life.rests.extend(rests);
    }
}

/// What must survive a restart. Stored in the NodePool's status, so fields are only ever added.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolRecord {
    /// Images whose trial node failed; the pool buys its next best instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bad_images: Vec<Name>,
    /// Images that have given the pool a working node, and so are never taken for bad.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub good_images: Vec<Name>,
    /// How many servers in a row have failed to join.
    pub failed_joins: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// When each server was bought that went, within the last hour, without having run a pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_purchases: Vec<Time>,
    /// Machines that are not to be launched again, until their own status says so. Their successors may be
    /// bought before it does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub given_up: Vec<Name>,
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
    pub failed_rollout: Option<Pause>,
}

/// A pool whose servers do not join buys one at a time, ever more rarely, until one does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pause {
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
