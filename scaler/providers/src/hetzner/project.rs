//! What a Hetzner project holds, asked for as rarely as each thing's pace of change allows.

use std::sync::Arc;

use slipway_api::Problem;
use slipway_api::spelling::suggest;
use slipway_planner::{CloudError, Price, ReasonCode};

use super::client::{Client, Query};
use super::wire::{Id, Image, LocalPrice, One, Pricing, Resource, ServerType};
use crate::catalogue::CatalogueError;
use crate::syncs::{SyncCache, Syncs};

/// How many syncs an answer is good for.
pub mod lifetime {
    pub const SNAPSHOTS: u64 = 1;
    pub const STOCK: u64 = 2;
    pub const MEMBERS: u64 = 4;
    pub const SETTLED: u64 = 12;
    /// A purchase does not wait for a refresh.
    pub const ANY: u64 = u64::MAX;
}

/// Something that a pool names by ID or name.
pub struct ResourceKind {
    path: &'static str,
    noun: &'static str,
    reason: ReasonCode,
}

pub const LOCATION: ResourceKind =
    ResourceKind { path: "/locations", noun: "location", reason: ReasonCode::UnknownLocation };
pub const NETWORK: ResourceKind =
    ResourceKind { path: "/networks", noun: "network", reason: ReasonCode::UnknownNetwork };
pub const FIREWALL: ResourceKind =
    ResourceKind { path: "/firewalls", noun: "firewall", reason: ReasonCode::UnknownFirewall };
pub const SSH_KEY: ResourceKind =
    ResourceKind { path: "/ssh_keys", noun: "SSH key", reason: ReasonCode::UnknownSSHKey };
pub const PLACEMENT_GROUP: ResourceKind = ResourceKind {
    path: "/placement_groups",
    noun: "placement group",
    reason: ReasonCode::UnknownPlacementGroup,
};

pub struct Project {
    client: Arc<Client>,
    pub syncs: Syncs,
    resources: SyncCache<Vec<Resource>>,
    server_types: SyncCache<Vec<ServerType>>,
    images: SyncCache<Vec<Image>>,
    pricing: SyncCache<Pricing>,
}

impl Project {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            syncs: Syncs::default(),
            resources: SyncCache::default(),
            server_types: SyncCache::default(),
            images: SyncCache::default(),
            pricing: SyncCache::default(),
        }
    }

    /// Finds what `wanted` names. The list is fetched again if it is missing or not `as_needed`.
    pub async fn resource(
        &self,
        kind: &ResourceKind,
        wanted: &str,
        field: &str,
        lifetime: u64,
        as_needed: impl Fn(&Resource) -> bool,
    ) -> Result<Resource, CatalogueError> {
        let complete = |all: &Vec<_>| pick(all, wanted).is_some_and(&as_needed);
        let ask = self.client.all(kind.path, &[]);
        let all = self.resources.get_with(kind.path, self.syncs.within(lifetime), complete, ask).await?;
        pick(&all, wanted).cloned().ok_or_else(|| {
            let fix = suggest(wanted, all.iter().map(|resource| resource.name.as_str()));
            let message = format!("the Hetzner project has no {} {wanted:?}; {fix}", kind.noun);
            Problem::of(kind.reason, field, message).into()
        })
    }

    pub async fn server_types(
        &self,
        complete: impl Fn(&Vec<ServerType>) -> bool,
    ) -> Result<Arc<Vec<ServerType>>, CloudError> {
        let ask = self.client.all("/server_types", &[]);
        self.server_types.get_with("", self.syncs.within(lifetime::STOCK), complete, ask).await
    }

    pub async fn pricing(&self, lifetime: u64) -> Result<Arc<Pricing>, CloudError> {
        let ask = async { Ok(self.client.get::<One<Pricing>>("/pricing", &[]).await?.item) };
        self.pricing.get("", self.syncs.within(lifetime), ask).await
    }

    pub async fn image(&self, id: Id) -> Result<Arc<Vec<Image>>, CloudError> {
        let path = format!("/images/{id}");
        let ask = async {
            let image = self.client.get_if_there::<One<Image>>(&path).await?;
            Ok(image.into_iter().map(|reply| reply.item).collect())
        };
        let ready = |found: &Vec<Image>| found.iter().any(|image| image.status == "available");
        self.images.get_with(&path, self.syncs.within(lifetime::SETTLED), ready, ask).await
    }

    pub async fn images(
        &self,
        query: Query<'_>,
        lifetime: u64,
        complete: impl Fn(&Vec<Image>) -> bool,
    ) -> Result<Arc<Vec<Image>>, CloudError> {
        let ask = self.client.all("/images", query);
        self.images.get_with(&format!("{query:?}"), self.syncs.within(lifetime), complete, ask).await
    }
}

/// By ID, else by name, else by the one name that differs only in letter case.
fn pick<'a>(all: &'a [Resource], wanted: &str) -> Option<&'a Resource> {
    let wanted = wanted.trim();
    let mut alike = all.iter().filter(|resource| resource.name.eq_ignore_ascii_case(wanted));
    all.iter()
        .find(|resource| wanted.parse() == Ok(resource.id))
        .or_else(|| all.iter().find(|resource| resource.name == wanted))
        .or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

impl Pricing {
    /// Net of tax. `None` if a part of it is not listed: an unknown price is never taken as zero.
    pub fn of(&self, type_prices: &[LocalPrice], location: &str, with_ipv4: bool) -> Option<Price> {
        let here = |prices: &[LocalPrice]| {
            let price = prices.iter().find(|price| price.location == location)?;
            Some((price.price_hourly.net, price.price_monthly.net))
        };
        let (mut hourly, mut monthly) = here(type_prices)?;
        if with_ipv4 {
            let address = here(&self.primary_ips.iter().find(|address| address.r#type == "ipv4")?.prices)?;
            hourly += address.0;
            monthly += address.1;
        }
        Some(Price { currency: self.currency.clone(), hourly, monthly, billed_by_the_hour: true })
    }
}
