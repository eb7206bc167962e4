//! Hetzner Cloud.

mod actions;
mod args;
mod budget;
mod catalogue;
mod client;
mod error;
mod images;
mod labels;
mod launch;
mod metrics;
mod project;
mod setup;
mod wire;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use kube::ResourceExt;
use slipway_planner::{CloudError, CloudErrorKind, OfferingId, Server, ServerState, SharedCap, Time};

use self::actions::Actions;
pub use self::args::HetznerArgs;
use self::client::Client;
pub use self::labels::NODE_GROUP_LABEL;
pub use self::metrics::Metrics;
use self::project::{PLACEMENT_GROUP, Project, lifetime};
use self::wire::{Id, One, Pricing, Resource};
use super::cache::lock;
use super::{Catalogue, CatalogueError, Cloud, Launch, Order, provider_id_of};
use crate::api::{CLUSTER_LABEL, HetznerSpec, Machine, NodePool, Problem, Scalar};
use crate::identity::Identity;

pub const KEY: &str = "hetzner";

const FIELD: &str = "spec.hetzner";
const PROVIDER_PREFIX: &str = "hcloud://";
const PLACEMENT_GROUP_SIZE: usize = 10;

pub struct Hetzner {
    identity: Identity,
    client: Arc<Client>,
    actions: Arc<Actions>,
    project: Project,
    /// The servers that the planner counts itself, once they have been listed.
    own_servers: Mutex<Option<HashSet<Id>>>,
}

impl Hetzner {
    pub fn new(args: &HetznerArgs, identity: Identity, metrics: Metrics) -> Result<Self, Problem> {
        let client = Arc::new(Client::new(args, metrics)?);
        Ok(Self {
            identity,
            actions: Actions::new(client.clone()),
            project: Project::new(client.clone()),
            client,
            own_servers: Mutex::default(),
        })
    }

    /// A server of that name that this cluster did not make for that Machine does not count.
    async fn find_by_name(&self, name: &str) -> Result<Option<wire::Server>, CloudError> {
        let named: Vec<wire::Server> = self.client.all("/servers", &[("name", name)]).await?;
        Ok(named.into_iter().find(|server| {
            let owner = labels::owner(&server.labels);
            owner.cluster.as_deref() == Some(&self.identity.cluster) && owner.machine.as_deref() == Some(name)
        }))
    }

    async fn room_in_group(&self, name: &Scalar) -> Result<SharedCap, CatalogueError> {
        if lock(&self.own_servers).is_none() {
            self.list().await?;
        }
        let others = |group: &Resource| {
            let own = lock(&self.own_servers);
            group.servers.iter().filter(|id| !own.as_ref().is_some_and(|own| own.contains(id))).count()
        };
        // A member that is not ours may be one that we have deleted since.
        let is_current = |group: &Resource| others(group) == 0;
        let field = field("placementGroup");
        let group =
            self.project.resource(&PLACEMENT_GROUP, &name.0, &field, lifetime::MEMBERS, is_current).await?;
        let room = PLACEMENT_GROUP_SIZE.saturating_sub(others(&group));
        Ok(SharedCap { name: format!("placement group {:?}", group.name).into(), max_nodes: room as u32 })
    }
}

#[async_trait]
impl Cloud for Hetzner {
    async fn offerings(&self, pool: &NodePool) -> Result<Catalogue, CatalogueError> {
        let spec = spec_of(pool)?;
        let mut catalogue = catalogue::build(&self.project, spec).await?;
        if let Some(group) = &spec.placement_group {
            catalogue.shared_cap = Some(self.room_in_group(group).await?);
        }
        Ok(catalogue)
    }

    async fn launch(&self, order: Order<'_>) -> Result<Launch, CloudError> {
        self.launch_server(order).await
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Server>, CloudError> {
        let pricing = self.project.pricing(lifetime::ANY).await?;
        let server = match provider_id_of(machine) {
            Some(id) => self.client.get_if_there(&path_of(id)?).await?.map(|reply: One<_>| reply.item),
            None => self.find_by_name(&machine.name_any()).await?,
        };
        Ok(server.map(|server| server.for_planner(&pricing)))
    }

    async fn list(&self) -> Result<Vec<Server>, CloudError> {
        self.project.syncs.begin_next();
        let pricing = self.project.pricing(lifetime::ANY).await?;
        let mut servers = Vec::new();
        // Selectors have no "or".
        let ours = format!("{CLUSTER_LABEL}={}", self.identity.cluster);
        for selector in [ours, format!("{NODE_GROUP_LABEL},!{CLUSTER_LABEL}")] {
            // In this order, a server made meanwhile does not shift the pages.
            let query = [("label_selector", selector.as_str()), ("sort", "id:asc")];
            let convert = |server: wire::Server| (server.id, server.for_planner(&pricing));
            servers.extend(self.client.all_as("/servers", &query, convert).await?);
        }
        servers.sort_by_key(|(id, _)| *id);
        servers.dedup_by_key(|(id, _)| *id);
        let is_own =
            |server: &Server| server.owner.scaler.as_deref().is_none_or(|name| name == self.identity.scaler);
        let own = servers.iter().filter(|(_, server)| is_own(server)).map(|(id, _)| *id);
        *lock(&self.own_servers) = Some(own.collect());
        Ok(servers.into_iter().map(|(_, server)| server).collect())
    }

    async fn delete(&self, provider_id: &str) -> Result<(), CloudError> {
        self.client.delete(&path_of(provider_id)?).await
    }

    fn calls_left(&self) -> Option<u32> {
        self.client.calls_left()
    }
}

impl wire::Server {
    fn for_planner(self, pricing: &Pricing) -> Server {
        let (server_type, location) = (self.server_type, self.location.name);
        Server {
            provider_id: format!("{PROVIDER_PREFIX}{}", self.id).into(),
            name: self.name,
            image: self.image.map(|image| image.id.to_string().into()),
            price: pricing.of(&server_type.prices, &location, self.public_net.ipv4.is_some()),
            offering: OfferingId { cloud: KEY.into(), server_type: server_type.name, location, spot: false },
            state: match self.status.as_str() {
                "initializing" | "starting" | "rebuilding" => ServerState::Starting,
                "stopping" | "off" => ServerState::Stopped,
                "deleting" => ServerState::Ending,
                _ => ServerState::Running,
            },
            created: Time(self.created.as_millisecond()),
            private_ips: self.private_net.into_iter().filter_map(|network| network.ip).collect(),
            delete_protected: self.protection.delete,
            owner: labels::owner(&self.labels),
        }
    }
}

fn spec_of(pool: &NodePool) -> Result<&HetznerSpec, Problem> {
    let missing = || Problem::invalid("spec", "set one of hetzner, ec2 and autoScalingGroup");
    pool.spec.hetzner.as_ref().ok_or_else(missing)
}

fn field(key: &str) -> String {
    format!("{FIELD}.{key}")
}

fn path_of(provider_id: &str) -> Result<String, CloudError> {
    let id = provider_id.strip_prefix(PROVIDER_PREFIX).and_then(|id| id.parse::<Id>().ok());
    id.map(|id| format!("/servers/{id}")).ok_or_else(|| {
        CloudError::new(
            CloudErrorKind::Misconfigured,
            format!("{provider_id:?} is not a Hetzner Cloud server"),
        )
    })
}
