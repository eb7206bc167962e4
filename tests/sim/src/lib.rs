//! The real planner in a made-up world, on virtual time.
//!
//! A [`Sim`] holds a cluster, clouds and a scaler whose executor keeps the contract of the planner's actions.
//! The world has its own scheduler, and shares only data types with the planner. It panics the moment that
//! something happens which never should, such as a server being deleted from under its pods.

pub mod burst;
mod catalogue;
mod checks;
mod cloud;
mod cluster;
mod executor;
mod faults;
mod kubelet;
mod scaler;
pub mod scene;
mod scheduler;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use catalogue::*;
pub use cloud::{Cloud, CloudKind, Instance};
pub use cluster::{Cluster, soft_taints};
pub use faults::{Call, Fault, Faults};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
pub use scaler::Scaler;
use slipway_planner::{Name, Notice, Time};
pub use workload::Workload;

/// 2026-12-21 00:00 UTC, a Monday.
pub const START: Time = Time(1_797_811_200_000);

type Event = Box<dyn FnOnce(&mut Sim)>;

pub struct Sim {
    pub cluster: Cluster,
    pub clouds: BTreeMap<Name, Cloud>,
    /// The first is there from the start, and owns the pools that `add_pool` makes.
    pub scalers: Vec<Scaler>,
    pub faults: Faults,
    pub stats: Stats,
    /// Each distinct Event, and when it was first posted.
    pub notices: Vec<(Time, Notice)>,
    pub rng: StdRng,
    seed: u64,
    now: Time,
    events: BTreeMap<(Time, u64), Event>,
    serial: u64,
    reconcile_due: bool,
    /// The Machines whose last create call had an unknown outcome, and that have not been looked for since.
    unanswered: BTreeSet<Name>,
}

#[derive(Debug, Clone, Default)]
pub struct Stats {
    pub passes: u64,
    pub evictions: u64,
    /// How long each pod that has been bound waited for a node.
    pub waits: Vec<Duration>,
    /// The same for pods that were deleted while they still waited.
    pub abandoned_waits: Vec<Duration>,
    pub calls: BTreeMap<Call, u64>,
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

pub const fn hours(count: u64) -> Duration {
    Duration::from_hours(count)
}

impl Sim {
    /// A cluster of one control-plane node that takes no pods, with a cloud of each kind and no pools.
    pub fn new(seed: u64) -> Self {
        let kinds =
            [(HOURLY, CloudKind::Hourly), (PER_SECOND, CloudKind::PerSecond), (GROUP, CloudKind::Group)];
        let mut sim = Self {
            cluster: Cluster::new(),
            clouds: kinds.into_iter().map(|(name, kind)| (name.into(), Cloud::new(name, kind))).collect(),
            scalers: Vec::new(),
            faults: Faults::default(),
            stats: Stats::default(),
            notices: Vec::new(),
            rng: StdRng::seed_from_u64(seed),
            seed,
            now: START,
            events: BTreeMap::new(),
            serial: 0,
            reconcile_due: false,
            unanswered: BTreeSet::new(),
        };
        sim.add_scaler("slipway");
        sim
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn after(&mut self, delay: Duration, event: impl FnOnce(&mut Sim) + 'static) {
        let key = (self.now + delay, self.next_serial());
        self.events.insert(key, Box::new(event));
    }

    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Runs until the condition holds, which is checked after every event. Tells whether it came to hold.
    pub fn run_until(&mut self, limit: Duration, mut condition: impl FnMut(&Sim) -> bool) -> bool {
        let end = self.now + limit;
        // The caller may have changed anything.
        self.cluster_changed();
        while !condition(self) {
            let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) else {
                self.now = end;
                return false;
            };
            self.now = next.key().0;
            next.remove()(self);
        }
        true
    }

    /// As `run_until`, but fails if the condition never holds. Returns how long it took.
    #[track_caller]
    pub fn wait_for(&mut self, what: &str, limit: Duration, condition: impl FnMut(&Sim) -> bool) -> Duration {
        let start = self.now;
        if !self.run_until(limit, condition) {
            self.fail(&format!("waited {limit:?} for {what}"));
        }
        self.now.since(start)
    }

    /// The messages of the Events with this reason, oldest first.
    pub fn said(&self, code: &str) -> Vec<&str> {
        let reasons = self.notices.iter().map(|(_, notice)| &notice.reason);
        reasons.filter(|reason| &*reason.code == code).map(|reason| reason.message.as_str()).collect()
    }

    pub fn calls(&self, call: Call) -> u64 {
        self.stats.calls.get(&call).copied().unwrap_or(0)
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Between `typical` and half as much again.
    fn roughly(&mut self, typical: Duration) -> Duration {
        typical * self.rng.random_range(100..=150) / 100
    }
}
