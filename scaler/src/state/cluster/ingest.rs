//! Takes what the API server sends into the tables.

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::cache::{ClusterCache, identify, key};
use super::kinds::WatchedKind;
use super::table::ResourceVersion;

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    object: &'a RawValue,
}

/// What can be read of any object, however odd the rest is.
#[derive(Deserialize)]
struct Header {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    name: String,
    namespace: Option<String>,
    resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
}

impl ClusterCache {
    /// Takes in one line of a watch, and returns how far the watch has come.
    pub fn take_event<K: WatchedKind>(&self, line: &str) -> anyhow::Result<ResourceVersion> {
        let event: WatchEvent<'_> = serde_json::from_str(line)?;
        let metadata = || serde_json::from_str::<Header>(event.object.get()).map(|header| header.metadata);
        match event.kind {
            "ADDED" | "MODIFIED" => self.take_object::<K>(event.object),
            "DELETED" => {
                let metadata = metadata()?;
                let version = metadata.version()?;
                if K::table(&mut self.lock()).observe_deletion(&metadata.key(), version) {
                    self.signal_for::<K>(None).notify_one();
                }
                Ok(version)
            }
            "ERROR" => Err(kube::Error::Api(serde_json::from_str(event.object.get())?).into()),
            _ => metadata()?.version(),
        }
    }

    fn signal_for<K: WatchedKind>(&self, record: Option<&K::Record>) -> &Notify {
        if K::is_routine(record) { &self.routine_change } else { &self.changed }
    }

    pub(super) fn take_object<K: WatchedKind>(&self, raw: &RawValue) -> anyhow::Result<ResourceVersion> {
        let object = serde_json::from_str::<K>(raw.get()).or_else(|error| K::salvage(raw.get()).ok_or(error));
        match object {
            Ok(object) => {
                let (key, version) = identify(&object).context("an object has no name or version")?;
                let mut tables = self.lock();
                let record = object.compact(&key, &mut tables);
                let signal = self.signal_for::<K>(record.as_ref());
                if K::table(&mut tables).observe(&key, version, record) {
                    signal.notify_one();
                }
                Ok(version)
            }
            Err(error) => {
                let metadata = serde_json::from_str::<Header>(raw.get())?.metadata;
                let (key, version) = (metadata.key(), metadata.version()?);
                tracing::warn!("cannot read {} {key}, so its changes are ignored: {error}", K::kind(&()));
                K::table(&mut self.lock()).observe_unreadable(&key, version);
                Ok(version)
            }
        }
    }
}

impl Metadata {
    fn key(&self) -> String {
        key(self.namespace.as_deref(), &self.name)
    }

    pub fn version(&self) -> anyhow::Result<ResourceVersion> {
        self.resource_version.parse().context("a resource version is not a number")
    }
}
