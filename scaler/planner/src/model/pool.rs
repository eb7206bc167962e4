use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::devices::DevicesByType;
use super::disruption::Disruption;
use super::money::{Money, Price};
use super::name::Name;
use super::node::NodeTemplate;
use super::pod::Shape;
use super::reason::Reason;
use super::resource_limit::LimitedResource;
use super::resources::Resources;
use super::revision::Revision;
use super::schedule::Schedule;
use super::settings::Settings;
use super::time::Time;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub name: Name,
    /// The key of its cloud in [`crate::Snapshot::clouds`].
    pub cloud: Name,
    /// Servers of this node group or Auto Scaling group are the pool's to adopt.
    pub group: Option<Name>,
    /// A heavier pool is preferred whatever the price.
    pub weight: i32,
    pub min_nodes: u32,
    /// Buy up to the minimum. Otherwise it only stops removals.
    pub enforce_min: bool,
    pub max_nodes: u32,
    pub max_monthly_cost: Option<Money>,
    /// A cap on what it has really spent in the calendar month.
    pub max_monthly_bill: Option<Money>,
    /// The most that its servers may have together.
    pub max_resources: Vec<(LimitedResource, i64)>,
    pub shared_cap: Option<SharedCap>,
    /// By location, if each server needs one of a fixed set of addresses.
    pub addresses: BTreeMap<Name, FixedAddresses>,
    /// Room to keep free, as if for this many pods of each size.
    pub headroom: Vec<(Resources, u32)>,
    /// Buy for the replicas that a workload with an unschedulable pod has yet to create.
    pub buys_ahead: bool,
    pub offerings: Vec<Offering>,
    /// As declared. What real nodes publish takes their place.
    pub devices: DevicesByType,
    /// Why nothing can be bought. Its Machines are still looked after, but none is rolled.
    pub fault: Option<Reason>,
    /// Of the node fields that the user wrote, as `version:digest`. Only equal versions compare.
    pub hash: Name,
    /// Absent while it has a fault.
    pub revision: Option<Arc<Revision>>,
    /// Slipway's agent sets up its new nodes, so the servers that it adopts may be of another make.
    pub boots_by_agent: bool,
    /// What a new node is taken to lose to its bootstrap, until a real one shows.
    pub assumed_overhead: Resources,
    /// The quota that each server type counts against. Spot has quotas of its own.
    pub quotas: BTreeMap<Name, Name>,
    pub join_timeout: Duration,
    pub disruption: Disruption,
    /// Of those in force, the last has the last word.
    pub schedules: Vec<Schedule>,
    /// Set while a person has paused it. It then buys, drains and deletes nothing.
    pub paused_by_user: Option<Reason>,
    /// The user deleted the NodePool.
    pub deleting: bool,
}

impl Pool {
    /// Whether pods of this shape neither buy nor keep one of its nodes.
    pub(crate) fn overlooks(&self, shape: &Shape, settings: &Settings) -> bool {
        shape.priority < settings.priority_cutoff || self.disruption.ignores(shape)
    }
}

/// A limit on several pools together, such as a placement group's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SharedCap {
    /// For people, such as `placement group "spread"`. Pools with the same one share the cap.
    pub name: Name,
    /// What others' servers leave of it.
    pub max_nodes: u32,
}

/// The addresses that a pool's servers can have in one location.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FixedAddresses {
    /// For people. Pools with the same one share the addresses.
    pub name: Name,
    /// How many servers they are enough for, once others' servers have theirs.
    pub count: u32,
    /// The provider IDs of this scaler's servers that had one when the cloud was last asked.
    pub holders: Vec<Name>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Offering {
    pub id: OfferingId,
    pub price: Option<Price>,
    /// Best first. An empty name stands for an image that the cloud picks at launch.
    pub images: Vec<Name>,
    pub node: NodeTemplate,
    /// As advertised, with the resources that the pool declares. Limits count this.
    pub capacity: Resources,
    /// The cloud's own guess. It orders the attempts; only a refusal decides.
    pub in_stock: bool,
}

/// What can be sold out.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferingId {
    pub cloud: Name,
    pub server_type: Name,
    pub location: Name,
    #[serde(default)]
    pub spot: bool,
}

impl fmt::Display for OfferingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spot = if self.spot { "spot " } else { "" };
        write!(f, "{spot}{} in {}", self.server_type, self.location)
    }
}

/// An offering that is not bought for a while, as the cloud has refused it.
#[derive(Debug, Clone, PartialEq)]
pub struct UnavailableOffering {
    pub offering: OfferingId,
    /// Set if the fault may lie with one pool.
    pub pool: Option<Name>,
    pub until: Time,
    pub reason: Reason,
}
