//! What Slipway needs from a cloud.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::future::BoxFuture;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use slipway_planner::{CloudError, Name, OfferingId, Price, Resources, Server, SharedCap, Time};

use crate::api::{Machine, NodePool, Problem, Taint};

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

    /// Succeeds if the server is already gone.
    async fn delete(&self, provider_id: &str) -> Result<(), CloudError>;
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

#[derive(Debug, thiserror::Error)]
pub enum CatalogueError {
    #[error(transparent)]
    Invalid(#[from] Problem),
    #[error(transparent)]
    Unavailable(#[from] CloudError),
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
    /// Those that this type can boot, newest first. Never empty.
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
