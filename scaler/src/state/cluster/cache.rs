//! The tables that the watches and the leader share, and the signal that they have changed.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::core::ObjectMeta;
use tokio::sync::Notify;

use super::kinds::{Tables, WatchedKind};
use super::table::ResourceVersion;

pub(super) fn identify(metadata: &ObjectMeta) -> Option<(String, ResourceVersion)> {
    let version = metadata.resource_version.as_deref()?.parse().ok()?;
    Some((key(metadata.namespace.as_deref(), metadata.name.as_deref()?), version))
}

pub(super) fn key(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

const GATHERING_PER_POD: Duration = Duration::from_micros(100);
const LONGEST_GATHERING: Duration = Duration::from_secs(10);

/// The tables, for the watches and for whoever writes to the cluster.
#[derive(Default)]
pub struct ClusterCache {
    tables: Mutex<Tables>,
    failure: Mutex<Option<WatchFailure>>,
    pub changed: Notify,
    /// For changes that can wait.
    pub(super) routine_change: Notify,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WatchFailure(String);

impl ClusterCache {
    pub fn lock(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a change that is worth a pass. In a large cluster some pod is always starting or stopping, and a
    /// pass reads them all, so those changes are gathered for the longer the more pods there are.
    pub async fn next_change(&self) {
        let gathered = async {
            self.routine_change.notified().await;
            let pods = u32::try_from(self.lock().pods.rows()).unwrap_or(u32::MAX);
            tokio::time::sleep(GATHERING_PER_POD.saturating_mul(pods).min(LONGEST_GATHERING)).await;
        };
        tokio::select! {
            () = self.changed.notified() => {}
            () = gathered => {}
        }
    }

    /// Makes the API server's reply to a write part of the next snapshot, however far the watch lags.
    pub fn wrote<K: WatchedKind>(&self, object: K) {
        let Some((key, version)) = identify(object.meta()) else { return };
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

    pub(super) fn update(&self, change: impl FnOnce(&mut Tables)) {
        change(&mut self.lock());
        self.changed.notify_one();
    }

    pub(super) fn report_failure(&self, message: String) {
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

    fn add_pod(cluster: &ClusterCache, serial: usize, status: Value) {
        let metadata = json!({"name": format!("pod-{serial}"), "resourceVersion": serial.to_string()});
        let pod = json!({"metadata": metadata, "spec": {"containers": []}, "status": status});
        cluster.take_event::<Pod>(&json!({"type": "ADDED", "object": pod}).to_string()).unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unschedulable_pod_starts_a_pass_at_once() {
        let (cluster, start) = (ClusterCache::default(), Instant::now());
        (0..1000).for_each(|serial| add_pod(&cluster, serial, json!({})));
        cluster.next_change().await;
        assert_eq!(start.elapsed(), Duration::from_millis(100));

        let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        add_pod(&cluster, 1000, json!({"conditions": [verdict]}));
        cluster.next_change().await;
        assert_eq!(start.elapsed(), Duration::from_millis(100));
    }
}
