//! The stage that buys: nodes for pending pods, then for other demand, then for each pool's minimum.

mod addresses;
mod batch;
mod buy_ahead;
mod capacity;
mod caps;
mod demand;
mod explain;
mod fill_order;
mod min_nodes;
mod mismatch;
mod missed_replicas;
mod nominations;
mod offerings;
mod own_drains;
mod packing;
mod placeholders;
mod provision;
mod purchase_guard;
mod quote;
mod resource_quotas;
mod shortfall;
mod steering;
mod stock;
mod surplus_pods;
mod terminating_pods;
mod verdict;

pub(crate) use capacity::{Capacities, KnownServer, of_offering};
pub(crate) use demand::demands;
pub(crate) use explain::explain;
pub use explain::{Explanation, Fate};
pub(crate) use mismatch::forget_stale_mismatches;
pub(crate) use offerings::{Offerings, PlannedNode};
pub(crate) use provision::{ProvisioningMemory, run};
pub(crate) use quote::NoPurchase;
pub use verdict::Verdict;
