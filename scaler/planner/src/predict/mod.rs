//! What a new node will be like: its pool's declaration, corrected by the pool's real nodes.

mod assumptions;
mod daemons;
mod labels;
mod samples;
mod sizes;
mod witness;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::pass::Pass;
use crate::rules::taints;
use crate::{
    DaemonSet, MachineSpec, Name, NodeTemplate, Offering, OfferingId, Pool, PoolRecord, Resources, Taint,
};
pub use assumptions::Assumption;
pub(crate) use assumptions::assumptions;
use daemons::DaemonSize;
pub(crate) use labels::Label;
use samples::Sample;
pub use sizes::LearnedSize;

/// Of [`Learned`]. What another version stored is learned again.
const VERSION: u32 = 1;

/// For at least this long after a node turns Ready, its labels and daemons may still be on their way.
const SETTLING: Duration = Duration::from_mins(2);
/// A driver may have to be compiled first. cluster-autoscaler waits as long for a GPU.
const DEVICE_SETTLING: Duration = Duration::from_mins(15);
/// A node is as it was delivered for this long after it has settled. Later, people have had a hand in it.
const AS_DELIVERED: Duration = Duration::from_mins(8);

static NO_RECORD: LazyLock<PoolRecord> = LazyLock::new(PoolRecord::default);

/// What a pool's nodes have shown, beyond their sizes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Learned {
    version: u32,
    /// It is dropped when the pool's changes.
    pool_hash: Name,
    /// At most one for each offering, newest first.
    samples: Vec<Sample>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    daemon_sets: Vec<DaemonSize>,
    /// The longest that an undeclared taint has stayed on a Ready node before it lifted.
    taint_delay_seconds: u64,
    /// The longest that a device has taken to appear on a Ready node.
    device_delay_seconds: u64,
}

impl Learned {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// For how long a new node gets the benefit of the doubt.
    pub(crate) fn settling_time(&self) -> Duration {
        with_margin(self.taint_delay_seconds).clamp(SETTLING, DEVICE_SETTLING)
    }

    pub(crate) fn device_settling_time(&self) -> Duration {
        with_margin(self.device_delay_seconds).max(DEVICE_SETTLING)
    }

    /// For how long a Ready node speaks for the nodes that will come after it.
    pub(crate) fn as_delivered_for(&self) -> Duration {
        self.settling_time() + AS_DELIVERED
    }
}

fn with_margin(seconds: u64) -> Duration {
    Duration::from_secs(seconds.saturating_add(seconds / 2))
}

pub(crate) fn record_of<'r>(records: &'r BTreeMap<Name, PoolRecord>, pool: &str) -> &'r PoolRecord {
    records.get(pool).unwrap_or(&NO_RECORD)
}

/// What this stage hands to the next pass, beside the records.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PredictMemory {
    /// The Ready nodes that lacked a declared device.
    awaiting_devices: BTreeSet<Name>,
}

/// Brings each pool's record up to date with its nodes.
pub(crate) fn observe(pass: &mut Pass) {
    let running_daemons = daemons::running(pass.snapshot);
    let awaited = std::mem::take(&mut pass.plan.memory.predict.awaiting_devices);
    // A pool with a fault shows no offerings, which says nothing about its nodes.
    for pool in pass.snapshot.pools.iter().filter(|pool| pool.fault.is_none()) {
        let witnesses = witness::of_pool(pass, pool);
        let earlier = record_of(&pass.plan.memory.records, &pool.name);
        let (mut learned, mut sizes) = (earlier.learned.clone(), earlier.sizes.clone());
        if (learned.version, &learned.pool_hash) != (VERSION, &pool.hash) {
            learned = Learned::default();
        }
        sizes::measure(&mut sizes, pool, &witnesses, &learned, pass.now);
        let wake_at = samples::update(&mut learned, pool, &witnesses, pass.now);
        daemons::update(&mut learned.daemon_sets, &running_daemons);
        let awaiting = sizes::time_devices(&mut learned, &witnesses, &awaited, pass.now);
        if !learned.is_empty() {
            (learned.version, learned.pool_hash) = (VERSION, pool.hash.clone());
        }
        if (&learned, &sizes) != (&earlier.learned, &earlier.sizes) {
            let record = pass.plan.memory.records.entry(pool.name.clone()).or_default();
            (record.learned, record.sizes) = (learned, sizes);
        }
        pass.plan.memory.predict.awaiting_devices.extend(awaiting);
        wake_at.into_iter().for_each(|time| pass.wake_at(time));
    }
}

/// A node that is planned, booting or still new.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prediction<'a> {
    pub declared: &'a NodeTemplate,
    offering: &'a OfferingId,
    pool: Option<&'a Pool>,
    record: &'a PoolRecord,
    /// Only the samples that are this much like the offering count.
    likeness: Likeness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    SamePool,
    SameType,
    SameOffering,
}

impl Likeness {
    fn of(one: &OfferingId, other: &OfferingId) -> Self {
        match one.server_type == other.server_type {
            true if one == other => Self::SameOffering,
            true => Self::SameType,
            false => Self::SamePool,
        }
    }
}

impl<'a> Prediction<'a> {
    pub fn of_offering(
        records: &'a BTreeMap<Name, PoolRecord>,
        pool: &'a Pool,
        offering: &'a Offering,
    ) -> Self {
        Self::new(&offering.node, &offering.id, Some(pool), record_of(records, &pool.name))
    }

    pub fn of_machine(
        records: &'a BTreeMap<Name, PoolRecord>,
        pool: Option<&'a Pool>,
        spec: &'a MachineSpec,
    ) -> Self {
        let is_current = pool.is_some_and(|pool| pool.hash == spec.pool_hash);
        Self::new(
            &spec.node,
            &spec.offering,
            pool,
            if is_current { record_of(records, &spec.pool) } else { &NO_RECORD },
        )
    }

    fn new(
        declared: &'a NodeTemplate,
        offering: &'a OfferingId,
        pool: Option<&'a Pool>,
        record: &'a PoolRecord,
    ) -> Self {
        let likeness =
            record.learned.samples.iter().map(|sample| Likeness::of(&sample.offering, offering)).max();
        Self { declared, offering, pool, record, likeness: likeness.unwrap_or(Likeness::SamePool) }
    }

    pub fn learned(self) -> &'a Learned {
        &self.record.learned
    }

    fn samples(self) -> impl Iterator<Item = &'a Sample> + Clone {
        let all = self.record.learned.samples.iter();
        all.filter(move |sample| Likeness::of(&sample.offering, self.offering) == self.likeness)
    }

    pub fn allocatable(self) -> Resources {
        sizes::allocatable(&self.record.sizes, &self.offering.server_type, &self.declared.allocatable)
    }

    /// The taints that it will have once it has settled.
    pub fn taints(self) -> Vec<&'a Taint> {
        let declared = self.declared.taints.iter().filter(|taint| !self.lifts(taint));
        // One user data boots every type. Under the agent an undeclared taint is a controller's, as on GPU nodes.
        let carries_over =
            self.likeness > Likeness::SamePool || self.pool.is_some_and(|pool| !pool.boots_by_agent);
        let seen = self.samples().take(usize::from(carries_over)).flat_map(|sample| &sample.taints);
        declared
            .chain(seen.filter(|taint| self.samples().all(|sample| sample.taints.contains(taint))))
            .collect()
    }

    /// Whether the node will lose this taint soon after it starts.
    pub fn lifts(self, taint: &Taint) -> bool {
        let mut settled = self.samples().filter(|sample| sample.settled).peekable();
        taints::is_transient(taint)
            || settled.peek().is_some() && settled.all(|sample| sample.lifted_taints.contains(taint))
    }

    /// What its static pods and per-node helpers will request, if any real node has shown.
    pub fn static_pods(self) -> Option<&'a Resources> {
        let seen = self.samples().map(|sample| &sample.static_pods);
        seen.max_by_key(|requests| (requests.cpu_millis, requests.memory_bytes))
    }

    pub fn assumed_overhead(self) -> Option<&'a Resources> {
        Some(&self.pool?.assumed_overhead)
    }

    /// What the DaemonSet's pod will request once admission has had its say.
    pub fn daemon_requests(self, set: &'a DaemonSet) -> &'a Resources {
        let size = self.record.learned.daemon_sets.iter().find(|size| size.is_of(set));
        size.map_or(&set.shape.requests, |size| &size.admitted)
    }
}
