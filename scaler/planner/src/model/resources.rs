use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub storage_bytes: i64,
    pub pods: i64,
    /// Huge pages and extended resources.
    pub other: BTreeMap<Name, i64>,
}
