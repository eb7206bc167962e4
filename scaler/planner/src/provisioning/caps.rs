//! Every limit on buying, in nodes, resources or money, and how much of each is left.

use std::collections::{BTreeMap, BTreeSet};

use super::addresses;
use super::capacity::{self, Capacities, KnownServer};
use crate::binpack::{Allowed, Limits};
use crate::model::{
    ConditionType, LimitedResource, Money, Name, Offering, OfferingId, Pool, Price, Reason, ReasonCode,
    ResourceLimit, Snapshot, counted,
};
use crate::pass::Pass;

/// What a cap limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CapKey<'a> {
    PoolAllowance(&'a Name),
    CloudAllowance(&'a Name),
    PoolNodes(&'a Name),
    Shared(&'a Name),
    Addresses(&'a Name),
    ClusterNodes,
    PoolResource(&'a Name, &'a LimitedResource),
    ClusterResource(&'a LimitedResource),
    PoolCost(&'a Name),
    /// In this currency.
    ClusterCost(&'a Name),
}

/// What one server takes of each cap that applies to it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Charge(Vec<(usize, i64)>);

/// What is left of each cap. A quote works on a copy.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Balance(Vec<i64>);

#[derive(Default)]
pub(crate) struct Caps<'a> {
    ids: BTreeMap<CapKey<'a>, usize>,
    reasons: Vec<Reason>,
    /// Those that are limited for the whole cluster.
    cluster_resources: Vec<&'a LimitedResource>,
    pub balance: Balance,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Cap(usize);

impl Charge {
    pub fn counts_against(&self, cap: Cap) -> bool {
        self.amount(cap).is_some()
    }

    fn amount(&self, Cap(wanted): Cap) -> Option<i64> {
        self.0.iter().find(|&&(cap, _)| cap == wanted).map(|&(_, amount)| amount)
    }
}

impl Balance {
    /// How many such servers it allows.
    pub fn count(&self, charge: &Charge) -> usize {
        let counts = charge.0.iter().filter_map(|&(cap, amount)| self.0[cap].max(0).checked_div(amount));
        counts.min().map_or(usize::MAX, |count| count as usize)
    }

    pub fn allows(&self, charge: &Charge) -> bool {
        charge.0.iter().all(|&(cap, amount)| amount <= self.0[cap])
    }

    pub fn pay(&mut self, charge: &Charge) {
        charge.0.iter().for_each(|&(cap, amount)| self.0[cap] = self.0[cap].saturating_sub(amount));
    }

    pub fn refund(&mut self, charge: &Charge) {
        charge.0.iter().for_each(|&(cap, amount)| self.0[cap] += amount);
    }
}

impl<'a> Caps<'a> {
    pub fn new(pass: &Pass<'a>) -> Self {
        let mut caps = Self::default();
        caps.declare_cluster_limits(pass.snapshot);
        for pool in &pass.snapshot.pools {
            caps.declare_pool_limits(pool);
        }
        caps.count_servers(pass);
        caps.count_foreign_nodes(pass);
        // Allowances are for new servers alone, so they come after the counting.
        for pool in &pass.snapshot.pools {
            let allowances = [
                (CapKey::PoolAllowance(&pool.name), pass.fleet.pool_allowances.get(&pool.name)),
                (CapKey::CloudAllowance(&pool.cloud), pass.fleet.cloud_allowances.get(&pool.cloud)),
            ];
            for (limit, allowance) in allowances {
                if let Some(allowance) = allowance {
                    caps.declare(limit, allowance.at_most.into(), allowance.reason.clone());
                }
            }
            for fixed in pool.addresses.values() {
                caps.declare(
                    CapKey::Addresses(&fixed.name),
                    addresses::left(pass, fixed),
                    addresses::all_in_use(fixed),
                );
            }
        }
        caps
    }

    /// Fails if a cap in money applies and the price is unknown.
    pub fn charge(&self, pool: &'a Pool, offering: &'a Offering) -> Result<Charge, Reason> {
        let is_on_cost = |limit: &CapKey| matches!(limit, CapKey::ClusterCost(_));
        if offering.price.is_none() && (pool.max_monthly_cost.is_some() || self.ids.keys().any(is_on_cost)) {
            let message = format!("{} has no known price to hold against maxMonthlyCost", offering.id);
            return Err(Reason::of(ReasonCode::PriceUnknown, message));
        }
        let mut charge =
            self.charge_at(Some(pool), offering.price.as_ref(), |it| capacity::of_offering(it, offering));
        let fixed = pool.addresses.get(&offering.id.location);
        charge.0.extend(fixed.and_then(|fixed| Some((*self.ids.get(&CapKey::Addresses(&fixed.name))?, 1))));
        Ok(charge)
    }

    /// What would be left if each pool or cloud that may buy a single server were done backing off, if there is one.
    pub fn balance_after_probes(&self) -> Option<Balance> {
        let mut balance = self.balance.clone();
        for (limit, &cap) in &self.ids {
            if matches!(limit, CapKey::PoolAllowance(_) | CapKey::CloudAllowance(_)) && balance.0[cap] == 1 {
                balance.0[cap] = i32::MAX.into();
            }
        }
        (balance != self.balance).then_some(balance)
    }

    /// The first cap that these charges together would exceed.
    pub fn first_exceeded<'c>(
        balance: &Balance,
        mut charges: impl Iterator<Item = &'c Charge>,
    ) -> Option<Cap> {
        let mut balance = balance.clone();
        charges.find_map(|charge| {
            balance.pay(charge);
            charge.0.iter().find(|&&(cap, _)| balance.0[cap] < 0).map(|&(cap, _)| Cap(cap))
        })
    }

    /// What is left under the caps that apply to every one of these bins, each of which has its charge.
    pub fn common_to(&self, balance: &Balance, bins: &[usize], charges: &[&Charge]) -> Limits {
        // The search counts nodes even if no cap does.
        let nodes = Allowed { left: i64::MAX, by_bin: bins.iter().map(|&bin| (bin, 1)).collect() };
        let mut limits = Limits { counted: vec![nodes], cost: f64::INFINITY };
        for (limit, &cap) in &self.ids {
            let amounts =
                bins.iter().zip(charges).map(|(&bin, charge)| Some((bin, charge.amount(Cap(cap))?)));
            let Some(by_bin) = amounts.collect() else { continue };
            let left = balance.0[cap].max(0);
            match limit {
                CapKey::PoolCost(_) | CapKey::ClusterCost(_) => {
                    limits.cost = limits.cost.min(Money(left).units())
                }
                _ => limits.counted.push(Allowed { left, by_bin }),
            }
        }
        limits
    }

    /// The first cap that `balance` cannot meet the charge under.
    pub fn refusal(&self, balance: &Balance, charge: &Charge) -> Option<&Reason> {
        charge.0.iter().find(|&&(cap, amount)| amount > balance.0[cap]).map(|&(cap, _)| &self.reasons[cap])
    }

    fn charge_at(
        &self,
        pool: Option<&'a Pool>,
        price: Option<&'a Price>,
        size: impl Fn(&LimitedResource) -> i64,
    ) -> Charge {
        let monthly = price.map_or(0, |price| price.monthly.0);
        let limits = [
            (pool.map(|pool| CapKey::PoolAllowance(&pool.name)), 1),
            (pool.map(|pool| CapKey::CloudAllowance(&pool.cloud)), 1),
            (pool.map(|pool| CapKey::PoolNodes(&pool.name)), 1),
            (pool.and_then(|pool| pool.shared_cap.as_ref()).map(|cap| CapKey::Shared(&cap.name)), 1),
            (Some(CapKey::ClusterNodes), 1),
            (pool.map(|pool| CapKey::PoolCost(&pool.name)), monthly),
            (price.map(|price| CapKey::ClusterCost(&price.currency)), monthly),
        ];
        let of_pool = pool.into_iter().flat_map(|pool| {
            pool.max_resources
                .iter()
                .map(|(resource, _)| (CapKey::PoolResource(&pool.name, resource), resource))
        });
        let of_cluster =
            self.cluster_resources.iter().map(|&resource| (CapKey::ClusterResource(resource), resource));
        // A server without GPUs may be bought in a cluster that has too many.
        let resources = of_pool.chain(of_cluster).map(|(limit, resource)| (Some(limit), size(resource)));
        let limits = limits.into_iter().chain(resources.filter(|(_, amount)| *amount > 0));
        Charge(limits.filter_map(|(limit, amount)| Some((*self.ids.get(&limit?)?, amount))).collect())
    }

    /// Where several pools declare the same limit, the lowest holds.
    fn declare(&mut self, limit: CapKey<'a>, amount: i64, reason: Reason) {
        let cap = *self.ids.entry(limit).or_insert(self.reasons.len());
        if cap == self.reasons.len() {
            self.reasons.push(reason);
            self.balance.0.push(amount);
        }
        self.balance.0[cap] = self.balance.0[cap].min(amount);
    }

    fn declare_cluster_limits(&mut self, snapshot: &'a Snapshot) {
        let settings = &snapshot.settings;
        if let Some(most) = settings.max_nodes_total {
            let reason = Reason::of(
                ReasonCode::MaxNodesTotalReached,
                format!("the cluster is at its limit of {}", counted(most, "node")),
            );
            self.declare(CapKey::ClusterNodes, most.into(), reason);
        }
        for ResourceLimit { resource, max, .. } in &settings.resource_limits {
            let message = format!(
                "another server would pass the cluster's {} of {}",
                resource.flag(),
                resource.describe(*max)
            );
            self.declare(
                CapKey::ClusterResource(resource),
                *max,
                Reason::of(ReasonCode::MaxResourcesTotalReached, message),
            );
            self.cluster_resources.push(resource);
        }
        let in_use = snapshot.pools.iter().flat_map(|pool| currencies(pool));
        for currency in settings.max_monthly_cost.keys().chain(in_use) {
            let most = settings.max_monthly_cost.get(currency).or_else(|| settings.max_monthly_cost.get(""));
            if let Some(most) = most.filter(|_| !self.ids.contains_key(&CapKey::ClusterCost(currency))) {
                let message =
                    format!("another server would pass the cluster's maxMonthlyCost of {most} {currency}");
                self.declare(
                    CapKey::ClusterCost(currency),
                    most.0,
                    Reason::of(ReasonCode::MaxMonthlyCostReached, message),
                );
            }
        }
    }

    fn declare_pool_limits(&mut self, pool: &'a Pool) {
        let reason = Reason::of(
            ReasonCode::MaxNodesReached,
            format!("the pool is at its maxNodes of {}", pool.max_nodes),
        );
        self.declare(CapKey::PoolNodes(&pool.name), pool.max_nodes.into(), reason);
        for (resource, most) in &pool.max_resources {
            let message =
                format!("another server would pass the pool's limit of {}", resource.describe(*most));
            self.declare(
                CapKey::PoolResource(&pool.name, resource),
                *most,
                Reason::of(ReasonCode::MaxResourcesReached, message),
            );
        }
        if let Some(cap) = &pool.shared_cap {
            let reason = Reason::of(ReasonCode::SharedCapReached, format!("{} is full", cap.name));
            self.declare(CapKey::Shared(&cap.name), cap.max_nodes.into(), reason);
        }
        if let Some(most @ Money(amount)) = pool.max_monthly_cost {
            let message = format!("another server would pass the pool's maxMonthlyCost of {most}");
            self.declare(
                CapKey::PoolCost(&pool.name),
                amount,
                Reason::of(ReasonCode::MaxMonthlyCostReached, message),
            );
        }
    }

    fn count_servers(&mut self, pass: &Pass<'a>) {
        let (fleet, capacities) = (&pass.fleet, Capacities::new(pass.snapshot));
        let recorded = fleet.members.iter().filter(|member| !member.gone).map(|member| {
            let spec = &member.machine.spec;
            (member.pool, &spec.offering, spec.price.as_ref(), Some(member.machine), member.node)
        });
        let unrecorded = fleet
            .unrecorded
            .iter()
            .map(|it| (it.pool, &it.server.offering, it.server.price.as_ref(), None, it.node));
        for (pool, offering, price, machine, node) in recorded.chain(unrecorded) {
            let price = price.map(|price| risen_price(pool, offering, price));
            let price = price.or_else(|| likely_price(pass.snapshot, pool, offering));
            let server = KnownServer { pool, offering: Some(offering), machine, node };
            let charge = self.charge_at(pool, price, |resource| capacities.amount(resource, server));
            self.balance.pay(&charge);
        }
    }

    fn count_foreign_nodes(&mut self, pass: &Pass<'a>) {
        if self.cluster_resources.is_empty() && !self.ids.contains_key(&CapKey::ClusterNodes) {
            return;
        }
        let being_adopted: BTreeSet<_> =
            pass.fleet.unrecorded.iter().filter_map(|it| Some(&it.node?.name)).collect();
        for node in &pass.snapshot.nodes {
            if pass.fleet.member_of(&node.name).is_none() && !being_adopted.contains(&node.name) {
                let charge =
                    self.charge_at(None, None, |resource| resource.amount(&node.capacity, &node.labels));
                self.balance.pay(&charge);
            }
        }
    }
}

/// A cap under a misspelt currency would otherwise hold nothing back, in silence.
pub(crate) fn report_unused_currency(pass: &mut Pass) {
    let snapshot = pass.snapshot;
    let caps = &snapshot.settings.max_monthly_cost;
    let is_in_use =
        |currency: &Name| snapshot.pools.iter().any(|pool| currencies(pool).any(|it| it == currency));
    let Some(unused) = caps.keys().find(|currency| !is_in_use(currency)).filter(|_| !caps.contains_key(""))
    else {
        return;
    };
    for pool in &snapshot.pools {
        if let Some(own) = currencies(pool).find(|currency| !caps.contains_key(*currency)) {
            let message = format!(
                "--max-monthly-cost has a cap in {unused}, which no pool pays in, and none in {own}; \
                 give one in {own} to limit this pool"
            );
            pass.warn_with_condition(
                &pool.name,
                ConditionType::Uncapped,
                &Reason::of(ReasonCode::CapInOtherCurrency, message),
            );
        }
    }
}

fn currencies(pool: &Pool) -> impl Iterator<Item = &Name> {
    pool.offerings.iter().filter_map(|offering| Some(&offering.price.as_ref()?.currency))
}

/// A cloud may or may not bill a running server at its new price, so the higher one counts.
fn risen_price<'a>(pool: Option<&'a Pool>, id: &OfferingId, recorded: &'a Price) -> &'a Price {
    let offering = pool.and_then(|pool| pool.offerings.iter().find(|offering| offering.id == *id));
    let today = offering.and_then(|offering| offering.price.as_ref());
    today
        .filter(|today| today.currency == recorded.currency && today.monthly > recorded.monthly)
        .unwrap_or(recorded)
}

/// A server of unknown price counts at today's price for its offering, or else at the highest of its pool,
/// its cloud or any pool.
fn likely_price<'a>(snapshot: &'a Snapshot, own: Option<&Pool>, id: &OfferingId) -> Option<&'a Price> {
    let priced = snapshot.pools.iter().flat_map(|pool| {
        let is_own = own.is_some_and(|own| own.name == pool.name);
        pool.offerings.iter().filter_map(move |offering| {
            let similarity = (offering.id == *id, is_own, offering.id.cloud == id.cloud);
            Some((similarity, offering.price.as_ref()?))
        })
    });
    priced.max_by_key(|(similarity, price)| (*similarity, price.monthly)).map(|(_, price)| price)
}
