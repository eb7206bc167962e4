//! How much of each server type is left for pods, and how long its devices take to appear.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::observed_nodes::ObservedNode;
use crate::model::{Learned, LearnedSize, Name, Pool, Resources, Time};

/// A device that appears later than this was installed by hand.
const LATEST_DEVICE: Duration = Duration::from_hours(1);

pub(crate) fn measure(
    sizes: &mut BTreeMap<Name, LearnedSize>,
    pool: &Pool,
    observed_nodes: &[ObservedNode],
    learned: &Learned,
    now: Time,
) {
    sizes.retain(|_, size| size.pool_hash == pool.hash);
    for observed in observed_nodes {
        let (predicted, server_type) =
            (&observed.offering.node.allocatable, &observed.offering.id.server_type);
        let known = sizes.get(server_type).filter(|size| size.predicted == *predicted);
        if known.is_some() && observed.delivered.is_some() && !observed.is_as_delivered(learned, now) {
            continue;
        }
        // None of something is never learned: a device plugin may just be slow to start.
        let mut allocatable = known.map_or(predicted, |size| &size.allocatable).clone();
        allocatable.merge(&observed.node.allocatable, |before, real| match real {
            ..=0 => before,
            _ if known.is_some() && before > 0 => before.min(real),
            _ => real,
        });
        let size = LearnedSize { predicted: predicted.clone(), pool_hash: pool.hash.clone(), allocatable };
        sizes.insert(server_type.clone(), size);
    }
}

/// A type that has not been seen is taken to lose as much as any that has, since reservations are the pool's.
pub(crate) fn allocatable(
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
pub(crate) fn time_devices(
    learned: &mut Learned,
    observed_nodes: &[ObservedNode],
    awaited: &BTreeSet<Name>,
    now: Time,
) -> Vec<Name> {
    let mut awaiting = Vec::new();
    for ObservedNode { node, offering, delivered, .. } in observed_nodes {
        let Some(ready) = delivered.filter(|&ready| now < ready + LATEST_DEVICE) else { continue };
        if offering.node.allocatable.other.keys().any(|device| node.allocatable.amount(device) <= 0) {
            awaiting.push(node.name.clone());
        } else if awaited.contains(&node.name) {
            learned.device_delay_seconds = learned.device_delay_seconds.max(now.since(ready).as_secs());
        }
    }
    awaiting
}
