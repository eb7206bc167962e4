//! Runs a watch for each kind.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use kube::Client;
use tokio::task::JoinSet;

use super::cache::ClusterCache;
use super::demand_kinds::DemandKinds;
use super::kinds::{self, Kind};
use super::watch::{Need, Watch};

/// Watching stops when this is dropped.
pub struct Watches {
    client: Client,
    shared: Arc<ClusterCache>,
    watches: JoinSet<()>,
    started: BTreeSet<TypeId>,
}

impl Watches {
    pub fn watch(client: Client, crds_optional: bool) -> Self {
        let mut watches =
            Self { client, shared: Arc::default(), watches: JoinSet::new(), started: BTreeSet::new() };
        let crds = if crds_optional { Need::IfInstalled } else { Need::Always };
        for kind in kinds::required_kinds() {
            let need = if kind.resource.group == "slipway.dev" { crds } else { Need::Always };
            watches.start(kind, need);
        }
        watches
    }

    /// Starts on the kinds that say how many pods each workload wants, unless it has already.
    pub(crate) fn watch_workloads(&mut self) {
        kinds::workload_kinds().into_iter().for_each(|kind| self.start(kind, Need::ForBuyingAhead));
    }

    /// Starts on those of the kinds that are not watched yet.
    pub(crate) fn watch_demand(&mut self, kinds: &DemandKinds, writes_status: bool) {
        kinds.iter().for_each(|kind| self.start(kind, Need::ForDemand { writes_status }));
    }

    pub(crate) fn watch_deployments(&mut self) {
        self.start(Kind::of::<Deployment>(), Need::ForSurge);
    }

    pub fn shared(&self) -> &Arc<ClusterCache> {
        &self.shared
    }

    fn start(&mut self, kind: Kind, need: Need) {
        if self.started.insert(kind.id) {
            self.watches
                .spawn(Watch { client: self.client.clone(), shared: self.shared.clone(), need, kind }.run());
        }
    }
}
