//! What one pass hands to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Name;

/// Lost when the leader changes, except for `records`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Memory {
    pub records: BTreeMap<Name, PoolRecord>,
}

/// What must survive a restart. Stored in the NodePool's status, so fields are only ever added.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolRecord {
    /// Images whose trial node failed; the pool buys its next best instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bad_images: Vec<Name>,
}
