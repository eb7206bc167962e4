//! Keeps what the planner must not forget, such as a pause, in each pool's status.

use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use slipway_planner::{Memory, Name, PoolRecord, Snapshot};

use crate::backend::Observer;

/// Resolves once a pool's record, as it was when this was taken, is safe in Kubernetes.
pub(crate) type Stored = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
pub(crate) struct Records {
    entries: BTreeMap<Name, KnownRecord>,
}

struct KnownRecord {
    uid: Option<String>,
    record: PoolRecord,
    stored: Stored,
}

fn already_stored() -> Stored {
    std::future::ready(()).boxed().shared()
}

impl Records {
    /// Gives the planner the stored record of each pool that this leader sees for the first time.
    pub fn load(&mut self, snapshot: &Snapshot, observer: &impl Observer, memory: &mut Memory) {
        let is_current = |name: &Name| snapshot.pools.iter().any(|pool| pool.name == *name);
        self.entries
            .retain(|name, entry| is_current(name) && observer.pool_uid(name) == entry.uid.as_deref());
        memory.records.retain(|name, _| self.entries.contains_key(name));
        for name in snapshot.pools.iter().map(|pool| &pool.name) {
            self.entries.entry(name.clone()).or_insert_with(|| {
                let record = observer.stored_record(name);
                memory.records.insert(name.clone(), record.clone());
                KnownRecord {
                    uid: observer.pool_uid(name).map(str::to_owned),
                    record,
                    stored: already_stored(),
                }
            });
        }
    }

    /// Returns the writes of the records that have changed. Each runs after its pool's earlier ones.
    pub fn store<W: Future<Output = ()> + Send + 'static>(
        &mut self,
        memory: &Memory,
        write: impl Fn(Name, PoolRecord) -> W,
    ) -> Vec<Stored> {
        let (empty, mut writes) = (PoolRecord::default(), Vec::new());
        for (name, entry) in &mut self.entries {
            let record = memory.records.get(name).unwrap_or(&empty);
            if *record != entry.record {
                entry.record = record.clone();
                let write = write(name.clone(), record.clone());
                entry.stored = entry.stored.clone().then(|()| write).boxed().shared();
                writes.push(entry.stored.clone());
            }
        }
        writes
    }

    pub fn stored(&self, pool: &str) -> Stored {
        self.entries.get(pool).map_or_else(already_stored, |entry| entry.stored.clone())
    }
}
