//! How much of each server type is left for pods, and how long its devices take to appear.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Learned;
use super::witness::Witness;
use crate::{Name, Pool, Resources, Time};

/// A device that appears later than this was installed by hand.
const LATEST_DEVICE: Duration = Duration::from_hours(1);

/// The least that any node of one server type has turned out to offer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LearnedSize {
    /// The lesson holds for as long as this is the prediction, and `pool_hash` the pool's.
    pub predicted: Resources,
    pub pool_hash: Name,
    pub allocatable: Resources,
}

pub(super) fn measure(
    sizes: &mut BTreeMap<Name, LearnedSize>,
    pool: &Pool,
    witnesses: &[Witness],
    learned: &Learned,
    now: Time,
) {
    sizes.retain(|_, size| size.pool_hash == pool.hash);
    for witness in witnesses {
        let (predicted, server_type) = (&witness.offering.node.allocatable, &witness.offering.id.server_type);
        let known = sizes.get(server_type).filter(|size| size.predicted == *predicted);
        if known.is_some() && witness.delivered.is_some() && !witness.is_as_delivered(learned, now) {
            continue;
        }
        // None of something is never learned: a device plugin may just be slow to start.
        let mut allocatable = known.map_or(predicted, |size| &size.allocatable).clone();
        allocatable.merge(&witness.node.allocatable, |before, real| match real {
            ..=0 => before,
            _ if known.is_some() && before > 0 => before.min(real),
            _ => real,
        });
        let size = LearnedSize { predicted: predicted.clone(), pool_hash: pool.hash.clone(), allocatable };
        sizes.insert(server_type.clone(), size);
    }
}

/// A type that has not been seen is taken to lose as much as any that has, since reservations are the pool's.
pub(super) fn allocatable(
    sizes: &BTreeMap<Name, LearnedSize>,
    server_type: &str,
    declared: &Resources,
) -> Resources {
    if let Some(size) = sizes.get(server_type).filter(|size| size.predicted == *declared) {
        return size.allocatable.clone();
    }
    let reduced = |amount: fn(&Resources) -> i64| {
        let losses =
            sizes.values().map(|size| amount(&size.predicted).saturating_sub(amount(&size.allocatable)));
        amount(declared).saturating_sub(losses.fold(0, i64::max)).max(0)
    };
    Resources {
        cpu_millis: reduced(|it| it.cpu_millis),
        memory_bytes: reduced(|it| it.memory_bytes),
        pods: reduced(|it| it.pods),
        ..declared.clone()
    }
}

/// Notes how long the `awaited` nodes took to show their devices, and returns those that have yet to.
pub(super) fn time_devices(
    learned: &mut Learned,
    witnesses: &[Witness],
    awaited: &BTreeSet<Name>,
    now: Time,
) -> Vec<Name> {
    let mut awaiting = Vec::new();
    for Witness { node, offering, delivered, .. } in witnesses {
        let Some(ready) = delivered.filter(|&ready| now < ready + LATEST_DEVICE) else { continue };
        if offering.node.allocatable.other.keys().any(|device| node.allocatable.amount(device) <= 0) {
            awaiting.push(node.name.clone());
        } else if awaited.contains(&node.name) {
            learned.device_delay_seconds = learned.device_delay_seconds.max(now.since(ready).as_secs());
        }
    }
    awaiting
}
