//! Keeps what the planner must not forget, such as a pause, in each pool's status.

use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use kube::ResourceExt;
use slipway_planner::{Memory, Name, PoolRecord};

use super::executor::Executor;
use crate::world::{ResolvedPools, stored_record};

/// Resolves once a pool's record, as it was when this was taken, is safe in Kubernetes.
pub(super) type Stored = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
pub(super) struct Records {
    entries: BTreeMap<Name, Entry>,
}

struct Entry {
    uid: Option<String>,
    record: PoolRecord,
    stored: Stored,
}

fn already_stored() -> Stored {
    std::future::ready(()).boxed().shared()
}

impl Records {
    /// Gives the planner the stored record of each pool that this leader sees for the first time.
    pub fn load(&mut self, pools: &ResolvedPools, memory: &mut Memory) {
        self.entries
            .retain(|name, entry| pools.get(name).is_some_and(|pool| pool.object.metadata.uid == entry.uid));
        memory.records.retain(|name, _| self.entries.contains_key(name));
        for (name, pool) in pools {
            self.entries.entry(name.clone()).or_insert_with(|| {
                let record = stored_record(&pool.object);
                memory.records.insert(name.clone(), record.clone());
                Entry { uid: pool.object.uid(), record, stored: already_stored() }
            });
        }
    }

    /// Starts writing the records that have changed, each after that pool's earlier writes.
    pub fn store(&mut self, memory: &Memory, executor: &mut Executor) {
        let empty = PoolRecord::default();
        for (name, entry) in &mut self.entries {
            let record = memory.records.get(name).unwrap_or(&empty);
            if *record != entry.record {
                entry.record = record.clone();
                let write = executor.write_record(name.clone(), record.clone());
                entry.stored = entry.stored.clone().then(|()| write).boxed().shared();
                executor.spawn(entry.stored.clone());
            }
        }
    }

    pub fn stored(&self, pool: &str) -> Stored {
        self.entries.get(pool).map_or_else(already_stored, |entry| entry.stored.clone())
    }
}
