//! EC2 pools: instances that Slipway launches and terminates itself.

mod catalogue;
mod images;
mod launch;
mod setup;

use std::sync::Arc;

use async_trait::async_trait;
use kube::ResourceExt;
use slipway_planner::{CloudError, CloudErrorKind, Server};

use self::images::Images;
use self::setup::Vpc;
use super::client::Api;
use super::instances::{Instance, instance_id};
use super::params::Params;
use super::wire::Done;
use super::{EC2, Region};
use crate::api::{CLUSTER_LABEL, Ec2Spec, MACHINE_LABEL, Machine, NodePool, Problem};
use crate::cloud::http::without_doubt;
use crate::cloud::{Catalogue, CatalogueError, Cloud, Launch, Order, provider_id_of};
use crate::identity::Identity;

const FIELD: &str = "spec.ec2";

pub struct Ec2 {
    identity: Identity,
    region: Arc<Region>,
    vpc: Vpc,
    images: Images,
}

impl Ec2 {
    pub fn new(region: &str, identity: Identity) -> Result<Self, Problem> {
        let region = Arc::new(Region::new(EC2, region, FIELD)?);
        Ok(Self { identity, vpc: Vpc::new(region.clone()), images: Images::new(region.clone()), region })
    }

    async fn instance_of(&self, machine: &Machine) -> Result<Option<Instance>, CloudError> {
        let (cluster, name) = (format!("tag:{CLUSTER_LABEL}"), format!("tag:{MACHINE_LABEL}"));
        let filters = [(cluster.as_str(), self.identity.cluster.as_str()), (&name, &machine.name_any())];
        Ok(self.region.instances.matching(&filters).await?.pop())
    }
}

#[async_trait]
impl Cloud for Ec2 {
    async fn offerings(&self, pool: &NodePool) -> Result<Catalogue, CatalogueError> {
        self.catalogue(spec_of(pool)?, needs_ipv6(pool)).await
    }

    async fn launch(&self, order: Order<'_>) -> Result<Launch, CloudError> {
        match provider_id_of(order.machine) {
            Some(id) => self.region.already_launched(id).await,
            None => self.launch_instance(order).await,
        }
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Server>, CloudError> {
        match provider_id_of(machine) {
            Some(id) => self.region.server_by_id(id).await,
            None => Ok(self.instance_of(machine).await?.map(|instance| self.region.server(instance))),
        }
    }

    async fn list(&self) -> Result<Vec<Server>, CloudError> {
        self.region.listing((&format!("tag:{CLUSTER_LABEL}"), &self.identity.cluster)).await
    }

    async fn delete(&self, provider_id: &str) -> Result<(), CloudError> {
        let id = instance_id(provider_id)?;
        let params = Params::new("TerminateInstances").list("InstanceId", [id]);
        match self.region.client.call(Api::Ec2, &params).await.map_err(|failure| without_doubt(failure.error))
        {
            Ok(Done {}) => Ok(()),
            Err(error) if error.kind == CloudErrorKind::Gone => self.region.instances.confirm_gone(id),
            Err(error) => Err(error),
        }
    }
}

fn spec_of(pool: &NodePool) -> Result<&Ec2Spec, Problem> {
    pool.spec.ec2.as_ref().ok_or_else(|| Problem::invalid(FIELD, "the pool no longer buys from EC2"))
}

fn needs_ipv6(pool: &NodePool) -> bool {
    pool.spec.agent().is_some_and(|agent| agent.needs_ipv6())
}

fn field(key: &str) -> String {
    format!("{FIELD}.{key}")
}
