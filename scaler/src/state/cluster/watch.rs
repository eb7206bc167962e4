//! Lists one kind, then follows it.
//!
//! kube's own watcher keeps to itself the two things that the tables need: the version of a list, and
//! whether the watch is connected.

use std::ops::RangeInclusive;
use std::sync::{Arc, Once};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{AsyncBufReadExt, StreamExt};
use kube::api::{DynamicObject, ListParams, WatchParams};
use kube::core::{ApiResource, Request};
use kube::{Client, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout, timeout_at};

use super::cache::ClusterCache;
use super::ingest::Metadata;
use super::kinds::{Kind, WatchedKind};
use super::table::ResourceVersion;
use crate::support::rights;

/// The records of the objects that these fields select, read from the API server just now.
pub(crate) async fn read<K: WatchedKind>(
    client: &Client,
    fields: Option<&str>,
) -> anyhow::Result<Vec<Arc<K::Record>>> {
    let scratch = ClusterCache::default();
    list(&Kind::of::<K>(), client, fields, &scratch).await?;
    let mut tables = scratch.lock();
    let table = K::table(&mut tables);
    anyhow::ensure!(!table.met_unreadable(), "some of the {} cannot be decoded", K::plural(&()));
    Ok(table.to_vec())
}

/// A page is some twenty times the size of its records, and the allocator keeps what the largest took.
/// So pages grow only with what has been listed already.
const PAGE_SIZES: RangeInclusive<u32> = 50..=250;
const LISTED_PER_PAGE_ITEM: u32 = 40;
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);
/// The API server is asked to end each watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const EXPIRED: u16 = 410;

/// Roles are seldom changed, and each refusal is a line in the cluster's audit log.
const RETRY_FORBIDDEN: Duration = Duration::from_mins(5);
const RETRY_NOT_INSTALLED: Duration = Duration::from_mins(1);

/// An old role lacks every workload kind, and one fix grants them all.
static BUYING_AHEAD_WARNING: Once = Once::new();

/// That of ProvisioningRequests and CapacityBuffers.
const DEMAND_GROUP: &str = "autoscaling.x-k8s.io";

/// Servers would be bought for a request that is never told of them.
#[derive(Debug, thiserror::Error)]
#[error("their status cannot be written")]
struct StatusForbidden;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Nothing is planned without it.
    Always,
    /// A kind that is not installed counts as empty.
    IfInstalled,
    /// Without it, nodes are bought only for pods that exist.
    ForBuyingAhead,
    /// It is started once the right has been seen, and the pool says so if that is taken away.
    ForSurge,
    /// Without it, the ProvisioningRequests, CapacityBuffers or device claims that it is read for get no room.
    ForDemand { writes_status: bool },
}

impl Need {
    fn is_optional(self) -> bool {
        !matches!(self, Self::Always | Self::IfInstalled)
    }
}

pub(super) struct Watch {
    pub client: Client,
    pub shared: Arc<ClusterCache>,
    pub need: Need,
    pub kind: Kind,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Watch {
    pub async fn run(self) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(5))
            .with_jitter()
            .without_max_times();
        let (mut delays, mut has_warned) = (backoff.build(), false);
        loop {
            let result = match self.list().await {
                Ok(version) => {
                    self.note_answer(Ok(()), true);
                    delays = backoff.build();
                    self.follow(version).await
                }
                Err(error) if self.need == Need::IfInstalled && status_code(&error) == Some(404) => {
                    return self.shared.update(|tables| (self.kind.table)(tables).end_list(0));
                }
                Err(error)
                    if matches!(self.need, Need::ForDemand { .. })
                        && matches!(status_code(&error), Some(403 | 404)) =>
                {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(
                            "{}s are ignored: {}",
                            self.kind.resource.kind,
                            describe(&self.kind, &error)
                        );
                    }
                    self.note_answer(Err(describe(&self.kind, &error)), true);
                    let is_forbidden = status_code(&error) == Some(403);
                    tokio::time::sleep(if is_forbidden { RETRY_FORBIDDEN } else { RETRY_NOT_INSTALLED })
                        .await;
                    continue;
                }
                Err(error) if self.need == Need::ForBuyingAhead && status_code(&error) == Some(403) => {
                    self.note_answer(Err(describe(&self.kind, &error)), true);
                    BUYING_AHEAD_WARNING.call_once(|| {
                        let cause = describe(&self.kind, &error);
                        tracing::warn!("nodes are bought only for pods that exist: {cause}");
                    });
                    tokio::time::sleep(RETRY_FORBIDDEN).await;
                    continue;
                }
                Err(error) => Err(error),
            };
            // Anything may have happened behind a broken connection, even an etcd restore: list again.
            self.shared.update(|tables| (self.kind.table)(tables).begin_list());
            if let Err(error) = result.or_else(ignore_expiry) {
                self.note_answer(Err(describe(&self.kind, &error)), false);
                if !self.need.is_optional() {
                    self.shared.report_failure(describe(&self.kind, &error));
                }
                tokio::time::sleep(delays.next().unwrap_or_default()).await;
            }
        }
    }

    /// After a failure that is likely to pass, the records of the last list stay in use.
    fn note_answer(&self, answer: Result<(), String>, is_lasting: bool) {
        let kind = self.kind.id;
        let is_news = self.shared.lock().answers.get(&kind).is_none_or(|last| is_lasting && *last != answer);
        if self.need.is_optional() && is_news {
            self.shared.update(|tables| _ = tables.answers.insert(kind, answer));
        }
    }

    async fn list(&self) -> anyhow::Result<ResourceVersion> {
        (self.kind.table)(&mut self.shared.lock()).begin_list();
        anyhow::ensure!(!self.lacks_right_to_status().await, StatusForbidden);
        let version = list(&self.kind, &self.client, self.kind.fields, &self.shared).await?;
        self.shared.update(|tables| (self.kind.table)(tables).end_list(version));
        Ok(version)
    }

    /// cluster-autoscaler's own role may read CapacityBuffers, but not patch their status.
    async fn lacks_right_to_status(&self) -> bool {
        if self.need != (Need::ForDemand { writes_status: true }) || self.kind.resource.group != DEMAND_GROUP
        {
            return false;
        }
        let status = format!("{}/status", self.kind.resource.plural);
        let review = rights::is_allowed(&self.client, "patch", DEMAND_GROUP, &status);
        matches!(timeout(PAGE_TIMEOUT, review).await, Ok(Ok(false)))
    }

    /// Returns only with the reason why it cannot go on.
    async fn follow(&self, mut version: ResourceVersion) -> anyhow::Result<()> {
        let field_selector = self.kind.fields.map(str::to_owned);
        let params = WatchParams { field_selector, timeout: Some(WATCH_SECONDS), ..WatchParams::default() };
        let silent = |_| anyhow::anyhow!("the API server has sent nothing for {LONGEST_SILENCE:?}");
        loop {
            let request = request(&self.kind).watch(&params, &version.to_string())?;
            let mut deadline = Instant::now() + LONGEST_SILENCE;
            let stream =
                timeout_at(deadline, self.client.request_stream(request)).await.map_err(silent)??;
            let mut lines = std::pin::pin!(stream.lines());
            while let Some(line) = timeout_at(deadline, lines.next()).await.map_err(silent)? {
                version = self.shared.take_event_of(&self.kind, &line?)?;
                deadline = Instant::now() + LONGEST_SILENCE;
            }
            // An API server that is shutting down ends every watch at once.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// Takes every page into the tables, and returns the version of the list.
async fn list(
    kind: &Kind,
    client: &Client,
    fields: Option<&str>,
    into: &ClusterCache,
) -> anyhow::Result<ResourceVersion> {
    let mut params = ListParams { field_selector: fields.map(str::to_owned), ..ListParams::default() };
    let mut listed = 0;
    loop {
        params.limit = Some((listed / LISTED_PER_PAGE_ITEM).clamp(*PAGE_SIZES.start(), *PAGE_SIZES.end()));
        let body = timeout(PAGE_TIMEOUT, client.request_text(request(kind).list(&params)?)).await??;
        let page: Page<'_> = serde_json::from_str(&body)?;
        for item in page.items.unwrap_or_default() {
            into.take_object(kind, item)?;
            listed += 1;
        }
        if page.metadata.next_page.is_empty() {
            return page.metadata.version();
        }
        params.continue_token = Some(page.metadata.next_page);
    }
}

fn request(kind: &Kind) -> Request {
    Request::new(DynamicObject::url_path(&kind.resource, None))
}

fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => error.is::<StatusForbidden>().then_some(403),
    }
}

fn ignore_expiry(error: anyhow::Error) -> anyhow::Result<()> {
    if status_code(&error) == Some(EXPIRED) { Ok(()) } else { Err(error) }
}

fn describe(kind: &Kind, error: &anyhow::Error) -> String {
    let ApiResource { group, api_version, plural, .. } = &kind.resource;
    match status_code(error) {
        _ if error.is::<StatusForbidden>() => {
            format!("not allowed to patch {plural}/status; {}", slipway_api::INSTALL_HINT)
        }
        Some(403) => format!("not allowed to watch {plural}; {}", slipway_api::INSTALL_HINT),
        Some(404) if group == DEMAND_GROUP => {
            format!("the cluster has no {plural} of {api_version}; apply their CRD, from cluster-autoscaler")
        }
        Some(404) if group == "resource.k8s.io" => {
            format!("the cluster has no {plural} of {api_version}, which came with Kubernetes 1.34")
        }
        Some(404) => format!("the cluster has no {plural}; {}", slipway_api::INSTALL_HINT),
        _ => format!("cannot watch {plural}: {error}"),
    }
}
