//! A plan as `-o json` prints it. Fields are only ever added.

use std::collections::BTreeMap;

use serde::Serialize;
use slipway_planner::{
    self as planner, Action, Fate, Money, Name, OfferingId, Phase, Plan, Price, ReasonCode, Snapshot,
};

use super::demand::DemandSummary;
use super::rollout::RolloutReport;
use crate::report::status::MachineReason;
use crate::state::overview::machine_reasons;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanReport {
    pub buy: Vec<PurchaseReport>,
    pub remove: Vec<RemovalReport>,
    /// The part of those two that replaces outdated nodes.
    pub rollout: RolloutReport,
    /// By Machine: why each of the other nodes stays.
    pub stay: BTreeMap<Name, MachineReason>,
    /// Every pod that is on no node.
    pub pods: Vec<PodReport>,
    /// Every ProvisioningRequest and CapacityBuffer that the scaler serves.
    pub demands: Vec<DemandSummary>,
    /// One for each currency.
    pub monthly_cost: Vec<Total>,
    /// Servers that are in no total, because their price is unknown.
    pub unpriced_servers: usize,
    /// The pools that cannot buy, or not enough.
    pub pools: Vec<PoolReason>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PurchaseReport {
    pub pool: Name,
    pub offering: OfferingId,
    pub image: Name,
    pub price: Option<Price>,
    pub reason: Name,
    pub message: String,
    pub pods: Vec<String>,
    pub replaces: Vec<Name>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RemovalReport {
    pub machine: Name,
    pub node: Option<Name>,
    pub pool: Name,
    pub offering: OfferingId,
    pub price: Option<Price>,
    pub reason: Name,
    pub message: String,
    /// Why the running scaler has not removed it yet.
    pub for_now: Option<MachineReason>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    /// As `namespace/name`.
    pub pod: String,
    /// `Buys`, `Waits`, `Nothing` or `Bound`.
    pub outcome: &'static str,
    /// What it waits for, or is on.
    pub node: Option<Name>,
    pub reason: Name,
    pub message: String,
    pub pools: Vec<PoolReason>,
}

#[derive(Debug, Serialize)]
pub struct PoolReason {
    pub pool: Name,
    pub reason: Name,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Total {
    pub currency: Name,
    pub now: Money,
    pub after: Money,
}

impl PoolReason {
    fn new(pool: &Name, reason: &planner::Reason) -> Self {
        Self { pool: pool.clone(), reason: reason.code.clone(), message: reason.message.clone() }
    }
}

impl PodReport {
    pub fn bound(pod: String, node: &Name) -> Self {
        let message = format!("it is already on node {node}");
        Self {
            pod,
            outcome: "Bound",
            node: Some(node.clone()),
            reason: "Bound".into(),
            message,
            pools: Vec::new(),
        }
    }

    pub fn is_refused(&self) -> bool {
        self.reason.parse() == Ok(ReasonCode::NotTriggerScaleUp)
    }
}

impl From<planner::Explanation> for PodReport {
    fn from(explanation: planner::Explanation) -> Self {
        let planner::Explanation { pod, fate, reason, pools } = explanation;
        let (outcome, node) = match fate {
            Fate::Buys => ("Buys", None),
            Fate::Waits(node) => ("Waits", Some(node)),
            Fate::Nothing => ("Nothing", None),
        };
        let pools = pools.iter().map(|verdict| PoolReason::new(&verdict.pool, &verdict.reason)).collect();
        Self { pod: pod.to_string(), outcome, node, reason: reason.code, message: reason.message, pools }
    }
}

impl From<&planner::Purchase> for PurchaseReport {
    fn from(purchase: &planner::Purchase) -> Self {
        let planner::Purchase { pool, offering, image, price, reason, pods, replaces, .. } = purchase.clone();
        let pods = pods.iter().map(ToString::to_string).collect();
        Self { pool, offering, image, price, reason: reason.code, message: reason.message, pods, replaces }
    }
}

impl RemovalReport {
    fn new(machine: &planner::Machine, reason: planner::Reason) -> Self {
        Self {
            machine: machine.name.clone(),
            node: machine.status.node.clone(),
            pool: machine.spec.pool.clone(),
            offering: machine.spec.offering.clone(),
            price: machine.spec.price.clone(),
            reason: reason.code,
            message: reason.message,
            for_now: None,
        }
    }
}

impl PlanReport {
    pub(super) fn new(snapshot: &Snapshot, plan: &Plan, pods: Vec<PodReport>) -> Self {
        let mut buy = Vec::new();
        let mut leaving = BTreeMap::new();
        for action in &plan.actions {
            match action {
                Action::Buy(purchase) => {
                    buy.push(PurchaseReport::from(purchase));
                    leaving.extend(purchase.replaces.iter().map(|old| (old, purchase.reason.clone())));
                }
                Action::Advance { machine, step } => {
                    let status = step.status.as_ref().filter(|status| status.phase >= Phase::Draining);
                    leaving.extend(status.map(|status| (machine, status.reason.clone().unwrap_or_default())));
                }
                _ => {}
            }
        }
        for purchase in &plan.later_purchases {
            buy.push(PurchaseReport::from(purchase));
            leaving.extend(purchase.replaces.iter().map(|old| (old, purchase.reason.clone())));
        }
        for new in snapshot.machines.iter().filter(|machine| machine.status.phase < Phase::Ready) {
            let reason = planner::Reason::new(&new.spec.bought_for, format!("{} takes over", new.name));
            leaving.extend(new.spec.replaces.iter().map(|old| (old, reason.clone())));
        }
        let remove = snapshot.machines.iter().filter_map(|machine| {
            let already = machine.status.reason.clone().filter(|_| machine.status.phase >= Phase::Draining);
            Some(RemovalReport::new(machine, already.or_else(|| leaving.remove(&machine.name))?))
        });
        let faults =
            snapshot.pools.iter().filter_map(|pool| Some(PoolReason::new(&pool.name, pool.fault.as_ref()?)));
        let troubles = plan.conditions.iter().filter(|it| !it.is(planner::ConditionType::Scheduled));
        let conditions = troubles.map(|condition| PoolReason::new(&condition.pool, &condition.reason));
        let (remove, pools): (Vec<_>, _) = (remove.collect(), faults.chain(conditions).collect());
        let rollout = RolloutReport::of(remove.iter().map(|it| (&it.reason, it.price.as_ref())));
        let mut stay = machine_reasons(snapshot, plan);
        remove.iter().for_each(|removal| _ = stay.remove(&removal.machine));
        let stay = stay.into_iter().map(|(machine, reason)| (machine, reason.into())).collect();
        let mut report = Self {
            buy,
            remove,
            rollout,
            stay,
            pods,
            demands: Vec::new(),
            monthly_cost: Vec::new(),
            unpriced_servers: 0,
            pools,
        };
        report.demands.extend(plan.demands.iter().map(DemandSummary::from));
        report.add_up(snapshot);
        report
    }

    fn add_up(&mut self, snapshot: &Snapshot) {
        let stays = |name: &Name| self.remove.iter().all(|removal| removal.machine != *name);
        let old = snapshot.machines.iter().map(|machine| (&machine.spec.price, true, stays(&machine.name)));
        let mut totals: BTreeMap<&Name, Total> = BTreeMap::new();
        for (price, now, after) in old.chain(self.buy.iter().map(|purchase| (&purchase.price, false, true))) {
            let Some(Price { currency, monthly, .. }) = price else {
                self.unpriced_servers += 1;
                continue;
            };
            let total = totals
                .entry(currency)
                .or_insert_with(|| Total { currency: currency.clone(), ..Total::default() });
            total.now += if now { *monthly } else { Money(0) };
            total.after += if after { *monthly } else { Money(0) };
        }
        self.monthly_cost = totals.into_values().collect();
    }
}
