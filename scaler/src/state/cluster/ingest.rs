//! Takes what the API server sends into the tables.

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::cache::{ClusterCache, identify, key};
use super::kinds::{Change, Kind, WatchedKind};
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
        self.take_event_of(&Kind::of::<K>(), line)
    }

    pub(super) fn take_event_of(&self, kind: &Kind, line: &str) -> anyhow::Result<ResourceVersion> {
        let event: WatchEvent<'_> = serde_json::from_str(line)?;
        let metadata = || serde_json::from_str::<Header>(event.object.get()).map(|header| header.metadata);
        match event.kind {
            "ADDED" | "MODIFIED" => self.take_object(kind, event.object),
            "DELETED" => {
                let metadata = metadata()?;
                let version = metadata.version()?;
                if (kind.table)(&mut self.lock()).observe_deletion(&metadata.key(), version) {
                    self.signal(Change { is_routine: kind.is_deletion_routine });
                }
                Ok(version)
            }
            "ERROR" => Err(kube::Error::Api(serde_json::from_str(event.object.get())?).into()),
            _ => metadata()?.version(),
        }
    }

    fn signal(&self, change: Change) {
        if change.is_routine { self.routine_change.notify_one() } else { self.changed.notify_one() }
    }

    pub(super) fn take_object(&self, kind: &Kind, raw: &RawValue) -> anyhow::Result<ResourceVersion> {
        match (kind.decode)(raw.get()) {
            Ok(object) => {
                let (key, version) =
                    identify(object.metadata()).context("an object has no name or version")?;
                if let Some(change) = object.observe(&key, version, &mut self.lock()) {
                    self.signal(change);
                }
                Ok(version)
            }
            Err(error) => {
                let metadata = serde_json::from_str::<Header>(raw.get())?.metadata;
                let (key, version) = (metadata.key(), metadata.version()?);
                tracing::warn!(
                    "cannot read {} {key}, so its changes are ignored: {error}",
                    kind.resource.kind
                );
                (kind.table)(&mut self.lock()).observe_unreadable(&key, version);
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
