//! Gathers what the planner needs to know: the cluster, the pools and the clouds' servers.

mod attention;
mod claim;
mod listings;
mod pools;
mod refresh;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::{Client, ResourceExt};
use secrecy::SecretString;
use slipway_planner::{CloudError, CloudErrorKind, Memory, Settings, Snapshot};
use tokio::time::{Instant, timeout_at};

pub use pools::ResolvedPools;

use crate::api::NodePool;
use crate::cloud::{self, Cloud, Clouds};
use crate::cluster::{Cluster, Shared, WatchFailure};
use crate::events::Events;
use crate::identity::Identity;
use crate::join::Join;
use crate::lease::Mandate;
use crate::pools::hetzner_controller_runs;
use crate::time;
use attention::Attention;

/// What stays the same for as long as the process runs.
pub struct Context {
    pub client: Client,
    pub identity: Identity,
    pub clouds: Arc<Clouds>,
    pub join: Arc<Join>,
    pub events: Events,
    pub settings: Settings,
    /// How often servers are listed and pools examined again.
    pub sync_interval: Duration,
    /// Write nothing, and do without Slipway's CRDs if need be.
    pub read_only: bool,
    /// Pools from files or flags, to be read as if they had been applied.
    pub unapplied_pools: Vec<Arc<NodePool>>,
    /// The user data in cluster-autoscaler's variables, by node group. It holds tokens, so no pool has a copy.
    pub flag_user_data: BTreeMap<String, SecretString>,
    /// Set in a process that takes part in the election.
    pub candidacy: Option<Candidacy>,
}

/// What a replica needs in order to lead.
pub struct Candidacy {
    pub(crate) mandate: Mandate,
    /// Its name in the Lease.
    pub(crate) holder: String,
    /// Repeats no request by itself. A PodDisruptionBudget refuses with 429, which must reach the planner.
    pub(crate) client: Client,
}

impl Context {
    pub fn cloud(&self, key: &str) -> Result<Arc<dyn Cloud>, CloudError> {
        self.clouds
            .get(key)
            .map_err(|problem| CloudError::new(CloudErrorKind::Misconfigured, problem.to_string()))
    }
}

pub struct World {
    context: Arc<Context>,
    cluster: Cluster,
    pools: pools::Pools,
    listings: listings::Listings,
    attention: Attention,
}

/// The world at one moment.
pub struct View {
    pub snapshot: Snapshot,
    pub pools: ResolvedPools,
}

impl World {
    pub fn watch(context: Arc<Context>) -> Self {
        let cluster = Cluster::watch(context.client.clone(), context.read_only);
        Self {
            context,
            cluster,
            pools: Default::default(),
            listings: Default::default(),
            attention: Attention::default(),
        }
    }

    /// One look at a live cluster, for commands that report and exit.
    pub async fn look(context: Arc<Context>) -> Result<View, WatchFailure> {
        let mut world = Self::watch(context);
        loop {
            world.settle().await?;
            if world.awaited_until().is_none()
                && let Some(view) = world.view()
            {
                return Ok(view);
            }
            world.cluster().changed.notified().await;
        }
    }

    pub fn cluster(&self) -> &Arc<Shared> {
        self.cluster.shared()
    }

    /// Waits until every watch is synced, and new pools and clouds have had their chance to answer.
    pub async fn settle(&mut self) -> Result<(), WatchFailure> {
        let cluster = self.cluster().clone();
        let mut patience = None;
        loop {
            if let Some(failure) = cluster.take_failure() {
                self.attention.lapse(time::now());
                return Err(failure);
            }
            if !self.follow() {
                cluster.changed.notified().await;
                continue;
            }
            let Some(awaited_until) = self.awaited_until() else { return Ok(()) };
            // A stream of new pools must not put planning off for ever.
            let deadline = *patience.get_or_insert(awaited_until);
            if deadline <= Instant::now() || timeout_at(deadline, cluster.changed.notified()).await.is_err() {
                return Ok(());
            }
        }
    }

    pub(crate) fn list_again(&mut self, cloud: &str) {
        self.listings.refresh(cloud);
    }

    fn awaited_until(&self) -> Option<Instant> {
        self.pools.awaited_until().max(self.listings.awaited_until())
    }

    /// Brings the background work in line with the tables. False while they are not synced.
    fn follow(&mut self) -> bool {
        let (context, cluster) = (&self.context, self.cluster.shared());
        let tables = cluster.lock();
        if !tables.are_synced() {
            return false;
        }
        let is_replaced = |pool: &NodePool| {
            context.unapplied_pools.iter().any(|other| other.metadata.name == pool.metadata.name)
        };
        let stored = tables.pools.records().filter(|pool| !is_replaced(pool));
        self.pools.follow(stored.chain(&context.unapplied_pools).cloned().collect(), context, cluster);
        let machines =
            tables.machines.records().filter(|machine| machine.object.spec.scaler == context.identity.scaler);
        let clouds = machines.map(|machine| machine.planned.spec.offering.cloud.clone());
        let clouds = clouds.chain(self.pools.objects().map(|pool| cloud::key_of(&pool.spec)));
        self.listings.follow(clouds.collect(), context, cluster);
        true
    }

    /// `None` if a watch has lost its place since the world settled.
    pub fn view(&mut self) -> Option<View> {
        let tables = self.cluster.shared().lock();
        if !tables.are_synced() {
            return None;
        }
        let scaler = &self.context.identity.scaler;
        let (own, foreign): (Vec<_>, Vec<_>) =
            tables.machines.records().partition(|machine| machine.object.spec.scaler == *scaler);
        let mut snapshot = Snapshot {
            settings: self.context.settings.clone(),
            machines: own.iter().map(|machine| machine.planned.clone()).collect(),
            foreign_servers: foreign.iter().filter_map(|machine| machine.provider_id()).cloned().collect(),
            clouds: self.listings.views(),
            watching_since: self.attention.unbroken_since(time::now()),
            ..tables.snapshot()
        };
        drop(tables);
        let pools = self.pools.resolve(hetzner_controller_runs(&snapshot.nodes, &snapshot.pods));
        snapshot.pools = pools.values().map(|pool| pool.planned.clone()).collect();
        Some(View { snapshot, pools })
    }
}

impl View {
    /// The memory that a new leader starts with.
    pub fn stored_memory(&self) -> Memory {
        Memory::restored(
            self.pools.iter().map(|(name, pool)| (name.clone(), stored_record(&pool.object))).collect(),
        )
    }
}

pub fn stored_record(pool: &NodePool) -> slipway_planner::PoolRecord {
    let stored = pool.status.as_ref().and_then(|status| status.record.clone());
    stored
        .map(serde_json::from_value)
        .transpose()
        .unwrap_or_else(|error| {
            tracing::warn!(pool = pool.name_any(), "cannot read status.record, so it starts afresh: {error}");
            None
        })
        .unwrap_or_default()
}
