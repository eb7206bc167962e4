//! What Slipway needs from a cloud.

mod aws;
mod cache;
mod clouds;
mod hetzner;
mod http;
mod names;
mod quotas;

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::future::BoxFuture;
use kube::ResourceExt;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use slipway_planner::{
    CloudError, CloudErrorKind, Name, OfferingId, Price, Resources, Server, SharedCap, Time,
};

pub use self::aws::discover_groups;
pub use self::clouds::{CloudArgs, Clouds, is_consistent, key_of};
pub use self::hetzner::NODE_GROUP_LABEL;
pub(crate) use self::quotas::quota_of;
use crate::api::{CLUSTER_LABEL, MACHINE_LABEL, Machine, NodePool, POOL_LABEL, Problem, SCALER_LABEL, Taint};
use crate::identity::Identity;
use crate::upstream::GroupOptions;

const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";

const OWNERSHIP_LABELS: [&str; 4] = [CLUSTER_LABEL, SCALER_LABEL, POOL_LABEL, MACHINE_LABEL];

#[async_trait]
pub trait Cloud: Send + Sync {
    /// Checks every name in the pool, and lists what it can buy. What pools share is asked for once.
    async fn offerings(&self, pool: &NodePool) -> Result<Catalogue, CatalogueError>;

    /// Returns as soon as the server has an ID. Ordering the same Machine again makes no second server.
    async fn launch(&self, order: Order<'_>) -> Result<Launch, CloudError>;

    /// By provider ID if the Machine has one, else by name. `None` is a definite not-found.
    async fn find(&self, machine: &Machine) -> Result<Option<Server>, CloudError>;

    /// Every server that carries this cluster's ID or belongs to a node group. All of them, or an error.
    async fn list(&self) -> Result<Vec<Server>, CloudError>;

    /// Asks once. `Gone` if the cloud knows no such server. That is no success: the credentials may be another project's.
    async fn delete(&self, provider_id: &str) -> Result<(), CloudError>;

    /// What is left of the API's allowance, where the cloud says.
    fn calls_left(&self) -> Option<u32> {
        None
    }
}

pub struct Order<'a> {
    pub pool: &'a NodePool,
    pub machine: &'a Machine,
    pub user_data: SecretString,
}

pub struct Launch {
    pub server: Server,
    /// Does the rest, and tells whether the cloud could fill the order after all.
    pub finished: BoxFuture<'static, Result<(), CloudError>>,
}

impl Launch {
    fn complete(server: Server) -> Self {
        Self { server, finished: Box::pin(std::future::ready(Ok(()))) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CatalogueError {
    #[error(transparent)]
    Invalid(#[from] Problem),
    #[error(transparent)]
    Unavailable(#[from] CloudError),
}

impl From<CatalogueError> for CloudError {
    fn from(error: CatalogueError) -> Self {
        match error {
            CatalogueError::Invalid(problem) => Self::new(CloudErrorKind::Misconfigured, problem.to_string()),
            CatalogueError::Unavailable(error) => error,
        }
    }
}

/// What one pool can buy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Catalogue {
    pub offers: Vec<Offer>,
    /// What narrows the pool without stopping it, such as a retired type or a missing arm64 snapshot.
    pub warnings: Vec<Problem>,
    pub shared_cap: Option<SharedCap>,
    /// An Auto Scaling group's own limits.
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    /// The scale-down rules in an Auto Scaling group's tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_options: Option<GroupOptions>,
    /// The ranges of a Hetzner pool's private network that hold cloud servers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub network_ranges: Vec<String>,
    /// The pool's public keys, for a first boot that does not ask the cloud for them.
    #[serde(skip)]
    pub ssh_keys: Vec<String>,
    /// The most user data that a server may have, in bytes.
    pub max_user_data: usize,
}

/// One server type in one location.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Offer {
    pub id: OfferingId,
    /// As Kubernetes spells it.
    pub architecture: String,
    /// As advertised, before any overhead.
    pub size: Resources,
    /// With everything that the pool adds to it, such as an IPv4 address.
    pub price: Option<Price>,
    pub in_stock: bool,
    /// Those that this type can boot, newest first. Never empty, but an ID is if the cloud picks the image.
    pub images: Vec<Image>,
    /// What a cloud controller would set: instance type, region and zone.
    pub topology_labels: BTreeMap<String, String>,
    /// What others are expected to set, such as a CSI driver or a group's own bootstrap.
    pub expected_labels: BTreeMap<String, String>,
    pub expected_taints: Vec<Taint>,
    pub volume_limits: BTreeMap<Name, u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Image {
    pub id: Name,
    pub created: Time,
    pub labels: BTreeMap<String, String>,
}

/// What a server carries from its first moment, so that it can be told from everyone else's.
fn ownership_labels(identity: &Identity, machine: &Machine) -> [(String, String); 4] {
    [
        (CLUSTER_LABEL.to_owned(), identity.cluster.clone()),
        (SCALER_LABEL.to_owned(), identity.scaler.clone()),
        (POOL_LABEL.to_owned(), machine.spec.pool.clone()),
        (MACHINE_LABEL.to_owned(), machine.name_any()),
    ]
}

fn provider_id_of(machine: &Machine) -> Option<&str> {
    let recorded = machine.status.as_ref().and_then(|status| status.provider_id.as_deref());
    recorded.or(machine.spec.adopted.as_deref())
}
