//! Public addresses that outlive their servers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use slipway_api::{HetznerSpec, Problem};
use slipway_planner::{CloudError, CloudErrorKind, FixedAddresses, Name, ReasonCode};

use super::project::lifetime;
use super::provider::Hetzner;
use super::server::provider_id;
use super::spec::field;
use super::wire::{Id, PrimaryIp};
use crate::catalogue::{Catalogue, CatalogueError};
use crate::lock::lock;

const PATH: &str = "/primary_ips";

impl Hetzner {
    /// Narrows the catalogue to the locations that have addresses, and says how many each has.
    pub(super) async fn limit_to_addresses(
        &self,
        catalogue: &mut Catalogue,
        spec: &HetznerSpec,
        selector: &str,
    ) -> Result<(), CatalogueError> {
        if selector.trim().is_empty() {
            let message = "an empty selector would take every Primary IP of the project; name a label";
            return Err(Problem::invalid(field("primaryIPs.selector"), message).into());
        }
        let own = self.own_servers().await?;
        let is_others = |ip: &PrimaryIp| ip.assignee_id.is_some_and(|server| !own.contains(&server));
        // A holder that is not ours may be one that we have deleted since.
        let is_current = |all: &Vec<PrimaryIp>| !all.is_empty() && !all.iter().any(is_others);
        let freshness = self.project.syncs.within(lifetime::SNAPSHOTS);
        let all = self
            .primary_ips
            .by_selector
            .get_with(selector, freshness, is_current, self.selected(selector))
            .await?;
        // Only now, as a selector that Hetzner refuses would fail every deletion.
        lock(&self.primary_ips.selectors).insert(selector.to_owned());

        let families = families(spec, &all);
        let locations: BTreeSet<Name> =
            catalogue.offers.iter().map(|offer| offer.id.location.clone()).collect();
        let mut lacks = Vec::new();
        for location in locations {
            let here = |family: &'static str| usable(&all, family, &location);
            if let Some(family) = families.iter().find(|family| here(family).next().is_none()) {
                let message = format!(
                    "no {family} Primary IP in {location} matches {selector:?}; label one, or drop the location"
                );
                lacks.push(Problem::of(ReasonCode::NoPrimaryIPs, field("primaryIPs.selector"), message));
                continue;
            }
            let count = families.iter().map(|family| here(family).filter(|ip| !is_others(ip)).count()).min();
            let holders = families.iter().flat_map(|family| here(family)).filter_map(|ip| ip.assignee_id);
            let addresses = FixedAddresses {
                name: format!("Primary IPs {selector:?} in {location}").into(),
                count: count.unwrap_or(0) as u32,
                holders: holders.filter(|server| own.contains(server)).map(provider_id).collect(),
            };
            catalogue.addresses.insert(location.clone(), addresses);
        }
        catalogue.offers.retain(|offer| catalogue.addresses.contains_key(&offer.id.location));
        if catalogue.offers.is_empty() && !lacks.is_empty() {
            return Err(lacks.swap_remove(0).into());
        }
        catalogue.warnings.extend(lacks);
        Ok(())
    }

    /// Puts a free address of each family into the body of a create call.
    pub(super) async fn choose_addresses(
        &self,
        body: &mut Value,
        spec: &HetznerSpec,
        selector: &str,
        location: &str,
    ) -> Result<(), CloudError> {
        let all = self.selected(selector).await?;
        let mut chosen = BTreeMap::new();
        for family in families(spec, &all) {
            let Some(free) = usable(&all, family, location).find(|ip| ip.assignee_id.is_none()) else {
                self.project.syncs.invalidate_all();
                let message =
                    format!("no {family} Primary IP in {location} that matches {selector:?} is free");
                return Err(CloudError::new(CloudErrorKind::NoFreeAddress, message));
            };
            chosen.insert(family, free);
        }
        for (family, ip) in chosen {
            self.keep(ip).await?;
            body["public_net"][family] = json!(ip.id);
        }
        Ok(())
    }

    /// Before a server is deleted. It may have been made by someone else, with addresses that were labelled later.
    pub(super) async fn keep_addresses_of(&self, server: &str) -> Result<(), CloudError> {
        let selectors = lock(&self.primary_ips.selectors).clone();
        for selector in selectors {
            for ip in self.selected(&selector).await? {
                if ip.assignee_id.is_some_and(|holder| *provider_id(holder) == *server) {
                    self.keep(&ip).await?;
                }
            }
        }
        Ok(())
    }

    async fn keep(&self, ip: &PrimaryIp) -> Result<(), CloudError> {
        match ip.auto_delete {
            true => self.client.put(&path_of(ip.id), &json!({"auto_delete": false})).await,
            false => Ok(()),
        }
    }

    async fn selected(&self, selector: &str) -> Result<Vec<PrimaryIp>, CloudError> {
        self.client.all(PATH, &[("label_selector", selector), ("sort", "id:asc")]).await
    }
}

/// IPv4 never falls back to an address of Hetzner's choosing. IPv6 does, unless it is all that the servers have.
fn families(spec: &HetznerSpec, selected: &[PrimaryIp]) -> Vec<&'static str> {
    let ipv4 = spec.public_ipv4 != Some(false);
    let ipv6 = spec.public_ipv6 != Some(false) && (!ipv4 || selected.iter().any(|ip| ip.r#type == "ipv6"));
    [("ipv4", ipv4), ("ipv6", ipv6)]
        .into_iter()
        .filter_map(|(family, is_fixed)| is_fixed.then_some(family))
        .collect()
}

fn usable<'a>(
    all: &'a [PrimaryIp],
    family: &'a str,
    location: &'a str,
) -> impl Iterator<Item = &'a PrimaryIp> {
    all.iter().filter(move |ip| ip.r#type == family && *ip.location.name == *location && !ip.blocked)
}

fn path_of(id: Id) -> String {
    format!("{PATH}/{id}")
}
