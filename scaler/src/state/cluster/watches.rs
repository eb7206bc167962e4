//! Runs a watch for each kind.

use std::marker::PhantomData;
use std::sync::Arc;

use kube::Client;
use tokio::task::JoinSet;

use super::cache::ClusterCache;
use super::kinds::{KindVisitor, WatchedKind, for_each_kind};
use super::watch;

/// Watching stops when this is dropped.
pub struct Watches {
    client: Client,
    shared: Arc<ClusterCache>,
    crds_optional: bool,
    watches: JoinSet<()>,
}

impl Watches {
    pub fn watch(client: Client, crds_optional: bool) -> Self {
        let mut watches = Self { client, shared: Arc::default(), crds_optional, watches: JoinSet::new() };
        for_each_kind(&mut watches);
        watches
    }

    pub fn shared(&self) -> &Arc<ClusterCache> {
        &self.shared
    }
}

impl KindVisitor for Watches {
    fn visit<K: WatchedKind>(&mut self) {
        let optional = self.crds_optional && K::group(&()) == "slipway.dev";
        let (client, shared) = (self.client.clone(), self.shared.clone());
        self.watches.spawn(watch::Watch::<K> { client, shared, optional, kind: PhantomData }.run());
    }
}
