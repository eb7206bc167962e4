//! The cluster as its watches show it, in compact records.

mod intake;
mod kinds;
mod table;
mod watch;

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::Client;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use kinds::{Kind, Tables};

const GATHERING_PER_POD: Duration = Duration::from_micros(100);
const LONGEST_GATHERING: Duration = Duration::from_secs(10);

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
    /// For changes that can wait.
    stirred: Notify,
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

/// The records of the objects that these fields select, read from the API server just now.
pub(crate) async fn read<K: Kind>(
    client: &Client,
    fields: Option<&str>,
) -> anyhow::Result<Vec<Arc<K::Record>>> {
    let scratch = Shared::default();
    watch::list::<K>(client, fields, &scratch).await?;
    let mut tables = scratch.lock();
    let table = K::table(&mut tables);
    anyhow::ensure!(!table.met_unreadable(), "some of the {} cannot be decoded", K::plural(&()));
    Ok(table.to_vec())
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a change that is worth a pass. In a large cluster some pod is always starting or stopping, and a
    /// pass reads them all, so those changes are gathered for the longer the more pods there are.
    pub async fn next_change(&self) {
        let gathered = async {
            self.stirred.notified().await;
            let pods = u32::try_from(self.lock().pods.rows()).unwrap_or(u32::MAX);
            tokio::time::sleep(GATHERING_PER_POD.saturating_mul(pods).min(LONGEST_GATHERING)).await;
        };
        tokio::select! {
            () = self.changed.notified() => {}
            () = gathered => {}
        }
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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, json};
    use tokio::time::Instant;

    use super::*;

    fn add_pod(cluster: &Shared, serial: usize, status: Value) {
        let metadata = json!({"name": format!("pod-{serial}"), "resourceVersion": serial.to_string()});
        let pod = json!({"metadata": metadata, "spec": {"containers": []}, "status": status});
        cluster.take_event::<Pod>(&json!({"type": "ADDED", "object": pod}).to_string()).unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unschedulable_pod_starts_a_pass_at_once() {
        let (cluster, start) = (Shared::default(), Instant::now());
        (0..1000).for_each(|serial| add_pod(&cluster, serial, json!({})));
        cluster.next_change().await;
        assert_eq!(start.elapsed(), Duration::from_millis(100));

        let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        add_pod(&cluster, 1000, json!({"conditions": [verdict]}));
        cluster.next_change().await;
        assert_eq!(start.elapsed(), Duration::from_millis(100));
    }
}
