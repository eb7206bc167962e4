//! The clients and caches that all Hetzner pools share.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use slipway_api::{Identity, Problem};
use slipway_planner::CloudError;

use super::actions::Actions;
use super::args::HetznerArgs;
use super::client::Client;
use super::labels;
use super::metrics::HetznerMetrics;
use super::project::Project;
use super::wire::{self, Id};
use crate::syncs::SyncCache;

pub struct Hetzner {
    pub(super) identity: Identity,
    pub(super) client: Arc<Client>,
    pub(super) actions: Arc<Actions>,
    pub(super) project: Project,
    pub(super) primary_ips: PrimaryIpState,
    /// The servers that the planner counts itself, once they have been listed.
    pub(super) own_servers: Mutex<Option<HashSet<Id>>>,
}

#[derive(Default)]
pub(super) struct PrimaryIpState {
    pub by_selector: SyncCache<Vec<wire::PrimaryIp>>,
    /// Of every pool seen, as a deletion does not say whose server it is.
    pub selectors: Mutex<BTreeSet<String>>,
    /// Held from choosing a free address until the create call has taken it.
    pub choosing: tokio::sync::Mutex<()>,
}

impl Hetzner {
    pub fn new(args: &HetznerArgs, identity: Identity, metrics: HetznerMetrics) -> Result<Self, Problem> {
        let client = Arc::new(Client::new(args, metrics)?);
        Ok(Self {
            identity,
            actions: Actions::new(client.clone()),
            project: Project::new(client.clone()),
            primary_ips: PrimaryIpState::default(),
            client,
            own_servers: Mutex::default(),
        })
    }

    /// A server of that name that this cluster did not make for that Machine does not count.
    pub(super) async fn find_by_name(&self, name: &str) -> Result<Option<wire::Server>, CloudError> {
        let named: Vec<wire::Server> = self.client.all("/servers", &[("name", name)]).await?;
        Ok(named.into_iter().find(|server| {
            let owner = labels::owner(&server.labels);
            owner.cluster.as_deref() == Some(&self.identity.cluster) && owner.machine.as_deref() == Some(name)
        }))
    }
}
