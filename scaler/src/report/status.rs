//! What the leader publishes of its state, for `slipway status`. Fields are only ever added.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use slipway_api::time::to_kube;
use slipway_api::{Identity, SCALER_LABEL};
use slipway_join::text::printable;
use slipway_planner::{ConditionType, DemandSettings, Money, Name, OfferingId, Phase, Reason, ResourceLimit};

use super::schedules::ScheduleStatus;
use crate::state::context::Context;
use crate::state::overview::{Overview, PoolOverview};
use crate::state::pools::reason_of;
use crate::support::lease;

/// The key in the status ConfigMap.
pub const KEY: &str = "slipway.json";
/// A leader publishes at least this often.
pub const HEARTBEAT: Duration = Duration::from_mins(1);
/// What the messages about Machines may take together of the ConfigMap's 1 MiB.
const MACHINE_MESSAGE_BYTES: usize = 400_000;
/// Stands in place of the phase Ready for Machines whose Node is NotReady or missing.
pub(crate) const NOT_READY: &str = "NotReady";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub time: Timestamp,
    pub version: String,
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    pub pools: Vec<PoolStatus>,
    /// One for each pool that has schedules.
    pub schedules: Vec<ScheduleStatus>,
    /// For all pools together.
    pub spend: Vec<Spend>,
    /// Offerings that are left alone for now, as after selling out.
    pub resting: Vec<UnavailableOfferingStatus>,
    /// What each cloud's rate limit has left, where it tells.
    pub api_calls_left: BTreeMap<Name, u32>,
    /// Orphaned servers: this cluster's, but with neither Machine nor Node.
    pub stray_servers: usize,
    /// The scaler's `--join-url` flags.
    #[serde(rename = "joinURLs")]
    pub join_urls: Vec<String>,
    pub join_service: String,
    /// The scaler's `--max-nodes-total`.
    pub max_nodes_total: Option<u32>,
    /// Its flags for ProvisioningRequests and CapacityBuffers.
    pub demand: DemandSettings,
    /// Its `--cores-total`, `--memory-total` and `--gpu-total`.
    pub resource_limits: Vec<ResourceLimit>,
    /// Its `--max-monthly-cost` flags by currency, which is empty where a flag names none.
    pub max_monthly_cost: BTreeMap<Name, Money>,
    /// By Machine: why its node stays, or what holds it up, as of the last pass.
    pub machine_reasons: BTreeMap<Name, MachineReason>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineReason {
    pub reason: Name,
    pub message: String,
}

impl From<Reason> for MachineReason {
    fn from(reason: Reason) -> Self {
        Self { reason: reason.code, message: reason.message }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    pub name: Name,
    pub ready: bool,
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// By phase, or as `NotReady`.
    pub machines: BTreeMap<String, u32>,
    pub spend: Vec<Spend>,
    /// Machines whose price is unknown, and so not in `spend`.
    pub unpriced: u32,
    pub conditions: Vec<PoolCondition>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spend {
    /// Empty while nothing has been bought.
    pub currency: Name,
    pub monthly: String,
    pub cap: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: Name,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UnavailableOfferingStatus {
    pub offering: String,
    pub cloud: Name,
    /// Set if it is unavailable to one pool alone.
    pub pool: Option<Name>,
    pub until: Timestamp,
    pub reason: Name,
}

impl Status {
    /// Leaves out what changes by itself, so that two can be compared; [`Self::stamped`] adds it.
    pub fn of(overview: &Overview, context: &Context) -> Self {
        let mut total = BTreeMap::<Name, Money>::new();
        for (currency, cost) in overview.pools.iter().flat_map(|pool| &pool.monthly_cost) {
            *total.entry(currency.clone()).or_default() += *cost;
        }
        let unavailable = overview.resting.iter().map(|entry| UnavailableOfferingStatus {
            offering: entry.offering.to_string(),
            cloud: entry.offering.cloud.clone(),
            pool: entry.pool.clone(),
            until: to_kube(entry.until).0,
            reason: entry.reason.code.clone(),
        });
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            cluster_id: context.identity.cluster.clone(),
            pools: overview.pools.iter().map(PoolStatus::of).collect(),
            schedules: ScheduleStatus::all(overview),
            spend: spend(&total, &context.settings.max_monthly_cost),
            resting: unavailable.collect(),
            stray_servers: overview.strays,
            join_urls: context.join.address().join_url.clone(),
            join_service: context.join.address().join_service.clone(),
            max_nodes_total: context.settings.max_nodes_total,
            demand: context.settings.demand,
            resource_limits: context.settings.resource_limits.clone(),
            max_monthly_cost: context.settings.max_monthly_cost.clone(),
            machine_reasons: shortened(&overview.machine_reasons),
            ..Self::default()
        }
    }

    pub fn stamped(&self, overview: &Overview, context: &Context) -> Self {
        let clouds = overview.pools.iter().map(|pool| &pool.pool.planned.cloud);
        let calls_left = clouds.filter_map(|key| Some((key.clone(), context.cloud(key).ok()?.calls_left()?)));
        Self {
            time: to_kube(slipway_api::time::now()).0,
            api_calls_left: calls_left.collect(),
            ..self.clone()
        }
    }

    /// The latest that this scaler has published, whatever its ConfigMap is called.
    pub async fn read(client: &Client, identity: &Identity) -> kube::Result<Option<Self>> {
        let labelled = ListParams::default().labels(&format!("{SCALER_LABEL}={}", identity.scaler));
        let maps = Api::<ConfigMap>::namespaced(client.clone(), &identity.namespace).list(&labelled).await?;
        let statuses =
            maps.into_iter().filter_map(|map| serde_json::from_str::<Self>(map.data?.get(KEY)?).ok());
        Ok(statuses.max_by_key(|status| status.time))
    }

    /// Whether a scaler still leads. The Lease shows a stop minutes before the missing heartbeats do.
    pub(crate) async fn is_live(&self, client: &Client, identity: &Identity) -> bool {
        // Whoever may not read the Lease goes by the heartbeats.
        self.is_current() && !matches!(lease::holder(client, identity).await, Ok(None))
    }

    /// `None` unless a scaler leads.
    pub(crate) async fn read_live(client: &Client, identity: &Identity) -> kube::Result<Option<Self>> {
        Ok(match Self::read(client, identity).await? {
            Some(status) if status.is_live(client, identity).await => Some(status),
            _ => None,
        })
    }

    /// False once its writer has missed two heartbeats.
    pub fn is_current(&self) -> bool {
        Timestamp::now().duration_since(self.time).as_secs_f64() < 2.5 * HEARTBEAT.as_secs_f64()
    }
}

impl UnavailableOfferingStatus {
    /// Whether it still keeps this pool from buying this offering.
    pub fn bars(&self, pool: &Name, offering: &OfferingId) -> bool {
        self.until > Timestamp::now()
            && self.pool.as_ref().is_none_or(|only| only == pool)
            && (self.cloud.is_empty() || self.cloud == offering.cloud)
            && self.offering == offering.to_string()
    }
}

impl PoolStatus {
    fn of(overview: &PoolOverview) -> Self {
        let planned = &overview.pool.planned;
        let entry = |kind: &str, reason: Reason| PoolCondition {
            kind: kind.to_owned(),
            reason: reason.code,
            message: reason.message,
        };
        let fault = overview.pool.why_not_ready().map(|why| entry(NOT_READY, why));
        let warnings = overview
            .pool
            .warnings
            .iter()
            .map(|problem| entry(ConditionType::Degraded.as_str(), reason_of(problem)));
        let conditions =
            overview.conditions.iter().map(|condition| entry(condition.kind, condition.reason.clone()));
        Self {
            name: planned.name.clone(),
            ready: fault.is_none(),
            min_nodes: overview.limits.min_nodes,
            max_nodes: overview.limits.max_nodes,
            machines: machine_counts(overview),
            spend: spend(
                &overview.monthly_cost,
                &planned.max_monthly_cost.map(|cap| (Name::default(), cap)).into_iter().collect(),
            ),
            unpriced: overview.unpriced,
            conditions: fault.into_iter().chain(warnings).chain(conditions).collect(),
        }
    }

    /// Whether it wants to buy and cannot.
    pub fn is_held_back(&self) -> bool {
        self.conditions.iter().any(|condition| {
            matches!(
                condition.kind.parse(),
                Ok(ConditionType::Paused | ConditionType::LaunchesFailing | ConditionType::PurchasesLimited)
            )
        })
    }

    /// Whether it waits for a person, or for a cloud to recover.
    pub fn is_in_trouble(&self) -> bool {
        let stops_removals = |condition: &PoolCondition| {
            matches!(
                condition.kind.parse(),
                Ok(ConditionType::DeletionsStopped | ConditionType::RepairPaused)
            )
        };
        !self.ready
            || self.machines.contains_key(NOT_READY)
            || self.is_held_back()
            || self.conditions.iter().any(stops_removals)
    }
}

fn machine_counts(pool: &PoolOverview) -> BTreeMap<String, u32> {
    let phases = pool.machines.iter().map(|(&phase, count)| {
        (format!("{phase:?}"), count - if phase == Phase::Ready { pool.out_of_service } else { 0 })
    });
    phases.chain([(NOT_READY.to_owned(), pool.out_of_service)]).filter(|(_, count)| *count > 0).collect()
}

fn shortened(reasons: &BTreeMap<Name, Reason>) -> BTreeMap<Name, MachineReason> {
    let limit = MACHINE_MESSAGE_BYTES / reasons.len().max(1);
    let entry = |reason: &Reason| MachineReason {
        reason: reason.code.clone(),
        message: printable(&reason.message, limit),
    };
    reasons.iter().map(|(machine, reason)| (machine.clone(), entry(reason))).collect()
}

/// The cap without a currency holds for each one that has no cap of its own.
fn spend(costs: &BTreeMap<Name, Money>, caps: &BTreeMap<Name, Money>) -> Vec<Spend> {
    let mut costs = costs.clone();
    for currency in caps.keys() {
        if !currency.is_empty() || costs.is_empty() {
            costs.entry(currency.clone()).or_default();
        }
    }
    let line = |(currency, cost): (Name, Money)| Spend {
        monthly: format!("{cost:.2}"),
        cap: caps.get(&currency).or(caps.get("")).map(|cap| format!("{cap:.2}")),
        currency,
    };
    costs.into_iter().map(line).collect()
}
