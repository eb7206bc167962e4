//! The cluster as its watches show it, in compact records.

mod intake;
mod kinds;
mod table;
mod watch;

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kube::Client;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use kinds::{Kind, Tables};

/// Watching stops when this is dropped.
pub struct Cluster {
    client: Client,
    shared: Arc<Shared>,
    crds_optional: bool,
    watches: JoinSet<()>,
}

/// The tables, for the watches and for whoever writes to the cluster.
#[derive(Default)]
pub struct Shared {
    tables: Mutex<Tables>,
    failure: Mutex<Option<WatchFailure>>,
    pub changed: Notify,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WatchFailure(String);

impl Cluster {
    pub fn watch(client: Client, crds_optional: bool) -> Self {
        let mut cluster = Self { client, shared: Arc::default(), crds_optional, watches: JoinSet::new() };
        cluster.start_watches();
        cluster
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    fn start<K: Kind>(&mut self) {
        let optional = self.crds_optional && K::group(&()) == "slipway.dev";
        let (client, shared) = (self.client.clone(), self.shared.clone());
        self.watches.spawn(watch::Watch::<K> { client, shared, optional, kind: PhantomData }.run());
    }
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the API server's reply to a write part of the next snapshot, however far the watch lags.
    pub fn wrote<K: Kind>(&self, object: K) {
        let Some((key, version)) = intake::identify(&object) else { return };
        self.update(|tables| {
            if let Some(record) = object.compact(&key, tables) {
                K::table(tables).wrote(&key, version, record);
            }
        });
    }

    /// Why a watch last broke, if one has since this was last asked.
    pub fn take_failure(&self) -> Option<WatchFailure> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn update(&self, change: impl FnOnce(&mut Tables)) {
        change(&mut self.lock());
        self.changed.notify_one();
    }

    fn report_failure(&self, message: String) {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(WatchFailure(message));
        self.changed.notify_one();
    }
}
