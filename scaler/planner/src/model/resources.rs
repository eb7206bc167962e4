use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use super::name::Name;

/// Where CPU and memory must be compared, a core counts for about 2 GiB, as it does in the clouds' prices.
pub(crate) const BYTES_PER_MILLICORE: i64 = 2 << 20;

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

impl Resources {
    /// Every amount, under the name that Kubernetes gives it.
    pub fn amounts(&self) -> impl Iterator<Item = (&str, i64)> {
        let usual = [
            ("cpu", self.cpu_millis),
            ("memory", self.memory_bytes),
            ("ephemeral-storage", self.storage_bytes),
            ("pods", self.pods),
        ];
        usual.into_iter().chain(self.other.iter().map(|(name, amount)| (&**name, *amount)))
    }

    pub fn amount(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu_millis,
            "memory" => self.memory_bytes,
            "ephemeral-storage" => self.storage_bytes,
            "pods" => self.pods,
            _ => self.other.get(name).copied().unwrap_or(0),
        }
    }

    pub fn fits_in(&self, room: &Resources) -> bool {
        self.amounts().all(|(name, amount)| amount <= room.amount(name).max(0))
    }

    /// Sets each amount to `combine(own, other's)`. What `other` does not list stays as it is.
    pub fn merge(&mut self, other: &Resources, combine: impl Fn(i64, i64) -> i64) {
        self.cpu_millis = combine(self.cpu_millis, other.cpu_millis);
        self.memory_bytes = combine(self.memory_bytes, other.memory_bytes);
        self.storage_bytes = combine(self.storage_bytes, other.storage_bytes);
        self.pods = combine(self.pods, other.pods);
        for (name, amount) in &other.other {
            match combine(self.other.get(name).copied().unwrap_or(0), *amount) {
                0 => self.other.remove(name),
                combined => self.other.insert(name.clone(), combined),
            };
        }
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Resources) {
        self.merge(other, i64::saturating_add);
    }
}

impl SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Resources) {
        self.merge(other, i64::saturating_sub);
    }
}
