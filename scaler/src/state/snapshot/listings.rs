//! Keeps a recent listing of each cloud that a pool or a Machine names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::time;
use slipway_planner::{CloudError, CloudView, Listing, Name};
use tokio::time::Instant;

use super::refresh::Refreshed;
use crate::state::cluster::ClusterCache;
use crate::state::context::Context;

#[derive(Default)]
pub(super) struct Listings(BTreeMap<Name, Refreshed<Listing, CloudError>>);

impl Listings {
    pub fn follow(&mut self, clouds: BTreeSet<Name>, context: &Arc<Context>, cluster: &Arc<ClusterCache>) {
        self.0.retain(|cloud, _| clouds.contains(cloud));
        for cloud in clouds {
            self.0.entry(cloud).or_insert_with_key(|cloud| {
                let (cloud, lister) = (cloud.clone(), context.clone());
                Refreshed::start(context.sync_interval, cluster.clone(), move || {
                    list(cloud.clone(), lister.clone())
                })
            });
        }
    }

    pub fn refresh(&self, cloud: &str) {
        self.0.get(cloud).into_iter().for_each(Refreshed::refresh);
    }

    pub fn awaited_until(&self) -> Option<Instant> {
        self.0.values().filter_map(Refreshed::awaited_until).max()
    }

    pub fn views(&mut self) -> BTreeMap<Name, CloudView> {
        let view = |(cloud, listing): (&Name, &mut Refreshed<Listing, CloudError>)| {
            let latest = listing.read();
            let consistent = slipway_providers::is_consistent(cloud);
            (
                cloud.clone(),
                CloudView { listing: latest.value.clone(), failure: latest.error.clone(), consistent },
            )
        };
        self.0.iter_mut().map(view).collect()
    }
}

async fn list(cloud: Name, context: Arc<Context>) -> Result<Listing, CloudError> {
    let started = time::now();
    let servers = async { context.cloud(&cloud)?.list().await }.await;
    let servers = servers.inspect_err(|error| tracing::warn!(%cloud, "cannot list servers: {error}"))?;
    Ok(Listing { started, servers: servers.into() })
}
