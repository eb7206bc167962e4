//! A scaler's loop: what it sees, when it plans, and what it forgets when it dies.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use slipway_planner::{
    CloudView, Listing, Machine, Memory, Name, Notice, Plan, Report, Settings, Snapshot, Time, plan,
};

use crate::{CLUSTER_ID, Call, CloudKind, Fault, Sim, minutes, seconds};

const DEBOUNCE: Duration = Duration::from_millis(50);
const LISTING_RETRY: Duration = seconds(10);
/// How long another replica takes to get the Lease of one that crashed.
pub(crate) const FAILOVER: Duration = seconds(15);

pub struct Scaler {
    pub settings: Settings,
    /// Between listings of a cloud.
    pub sync_interval: Duration,
    pub(crate) leader: Leader,
    down_until: Option<Time>,
    posted: HashSet<Notice>,
}

/// All that dies with the process.
#[derive(Default)]
pub(crate) struct Leader {
    /// Work begun under another term is void.
    pub term: u64,
    pub memory: Memory,
    pub reports: Vec<Report>,
    pub busy: BTreeSet<Name>,
    pub changing_wave: BTreeSet<Name>,
    /// Machines whose create call is under way.
    pub unborn: BTreeMap<Name, Machine>,
    clouds: BTreeMap<Name, CloudView>,
    watching_since: Time,
    /// What the watches showed when they dropped, and until when they are gone.
    stale: Option<(Snapshot, Time)>,
    pass_due: bool,
    wake_at: Option<Time>,
}

impl Scaler {
    pub fn is_up(&self) -> bool {
        self.down_until.is_none()
    }

    pub fn memory(&self) -> &Memory {
        &self.leader.memory
    }
}

impl Sim {
    /// Another installation in the same cluster. Returns its index.
    pub fn add_scaler(&mut self, name: &str) -> usize {
        self.scalers.push(Scaler {
            settings: Settings {
                cluster_id: CLUSTER_ID.into(),
                scaler_id: name.into(),
                ..Settings::default()
            },
            sync_interval: minutes(5),
            leader: Leader { watching_since: self.now, ..Leader::default() },
            down_until: None,
            posted: HashSet::new(),
        });
        self.scalers.len() - 1
    }

    /// Kills it. A new leader starts after `downtime`, knowing only what the cluster holds.
    pub fn stop_scaler(&mut self, scaler: usize, downtime: Duration) {
        let (term, now) = (self.next_serial(), self.now);
        let stopped = &mut self.scalers[scaler];
        let until = stopped.down_until.unwrap_or(now).max(now + downtime);
        (stopped.leader, stopped.down_until) = (Leader { term, ..Leader::default() }, Some(until));
        self.in_term(scaler, until.since(now), move |sim| sim.start_scaler(scaler));
    }

    fn start_scaler(&mut self, scaler: usize) {
        if self.now < self.faults.api_down_until {
            return self.in_term(scaler, seconds(2), move |sim| sim.start_scaler(scaler));
        }
        let pools = self.cluster.pools.iter().filter(|(_, object)| object.scaler == scaler);
        let records = pools.map(|(name, object)| (name.clone(), object.record.clone())).collect();
        let started = &mut self.scalers[scaler];
        started.down_until = None;
        started.leader.memory = Memory::restored(records);
        started.leader.watching_since = self.now;
        started.leader.stale = None;
        self.sync_soon(scaler);
    }

    /// The scaler goes on planning, from Nodes and pods as they are now.
    pub fn drop_watches(&mut self, scaler: usize, duration: Duration) {
        let (view, until) = (self.watched(scaler), self.now + duration);
        self.scalers[scaler].leader.stale = Some((view, until));
        self.in_term(scaler, duration, move |sim| {
            let leader = &mut sim.scalers[scaler].leader;
            if leader.stale.take_if(|(_, until)| *until <= sim.now).is_some() {
                leader.watching_since = sim.now;
                sim.plan_soon(scaler);
            }
        });
    }

    /// As `after`, unless the scaler has died meanwhile.
    pub(crate) fn in_term(&mut self, scaler: usize, delay: Duration, event: impl FnOnce(&mut Sim) + 'static) {
        let term = self.scalers[scaler].leader.term;
        self.after(delay, move |sim| {
            if sim.scalers[scaler].leader.term == term {
                event(sim);
            }
        });
    }

    /// Starts listing each cloud that the scaler has a pool in, and is not listing yet.
    pub(crate) fn sync_soon(&mut self, scaler: usize) {
        let pools = self.cluster.pools.values().filter(|object| object.scaler == scaler);
        let machines = self.cluster.machines.values().filter(|object| object.scaler == scaler);
        let clouds = machines.map(|object| object.machine.spec.offering.cloud.clone());
        for cloud in clouds.chain(pools.map(|object| object.pool.cloud.clone())).collect::<BTreeSet<_>>() {
            if self.scalers[scaler].is_up() && !self.scalers[scaler].leader.clouds.contains_key(&cloud) {
                self.scalers[scaler].leader.clouds.insert(cloud.clone(), CloudView::default());
                self.in_term(scaler, DEBOUNCE, move |sim| sim.list(scaler, cloud));
            }
        }
    }

    fn list(&mut self, scaler: usize, cloud: Name) {
        let (struck, name) = (self.faults.struck.len(), cloud.clone());
        let listing =
            self.call(scaler, Call::List, Some(&cloud), move |sim| Ok(sim.clouds[&name].list(sim.now)));
        let Some(mut listing) = listing else { return };
        if let (Ok(servers), Some((_, Fault::SkipSome))) = (&mut listing, self.faults.struck.get(struck)) {
            servers.retain(|_| self.rng.random_bool(0.5));
        }
        let pause = if listing.is_ok() { self.scalers[scaler].sync_interval } else { LISTING_RETRY };
        let view = self.scalers[scaler].leader.clouds.entry(cloud.clone()).or_default();
        match listing {
            Ok(servers) => {
                let listing = Listing { started: self.now, servers: servers.into() };
                let consistent = self.clouds[&cloud].kind == CloudKind::Hourly;
                *view = CloudView { listing: Some(listing), failure: None, consistent };
            }
            Err(error) => view.failure = Some(error),
        }
        self.plan_soon(scaler);
        self.in_term(scaler, pause, move |sim| sim.list(scaler, cloud));
    }

    pub(crate) fn plan_soon(&mut self, scaler: usize) {
        if self.scalers[scaler].is_up() && !std::mem::replace(&mut self.scalers[scaler].leader.pass_due, true)
        {
            self.in_term(scaler, DEBOUNCE, move |sim| sim.pass(scaler));
        }
    }

    /// What the watches on others' objects show.
    fn watched(&self, scaler: usize) -> Snapshot {
        match &self.scalers[scaler].leader.stale {
            Some((view, _)) => view.clone(),
            None => Snapshot {
                nodes: self.cluster.nodes.values().cloned().collect(),
                pods: self.cluster.pods().cloned().collect(),
                daemon_sets: self.cluster.daemon_sets(),
                pod_budgets: self.cluster.pod_budgets(),
                ..Snapshot::default()
            },
        }
    }

    fn snapshot(&mut self, scaler: usize) -> Snapshot {
        let reports = std::mem::take(&mut self.scalers[scaler].leader.reports);
        let leader = &self.scalers[scaler].leader;
        let (own, foreign): (Vec<_>, Vec<_>) =
            self.cluster.machines.values().partition(|object| object.scaler == scaler);
        let machines = own.into_iter().map(|object| &object.machine).chain(leader.unborn.values());
        let pools = self.cluster.pools.values().filter(|object| object.scaler == scaler);
        let server = |machine: &Machine| machine.status.provider_id.clone().or(machine.spec.adopted.clone());
        Snapshot {
            settings: self.scalers[scaler].settings.clone(),
            pools: pools.map(|object| Arc::clone(&object.pool)).collect(),
            machines: machines
                .map(|machine| Machine { busy: leader.busy.contains(&machine.name), ..machine.clone() })
                .collect(),
            foreign_servers: foreign.into_iter().filter_map(|object| server(&object.machine)).collect(),
            clouds: leader.clouds.clone(),
            reports,
            watching_since: leader.watching_since,
            uninstalling: self.cluster.uninstalling,
            ..self.watched(scaler)
        }
    }

    fn pass(&mut self, scaler: usize) {
        let snapshot = self.snapshot(scaler);
        let leader = &mut self.scalers[scaler].leader;
        leader.pass_due = false;
        let Plan { actions, waves, notices, conditions, memory, wake_at, .. } =
            plan(&snapshot, &leader.memory, self.now);
        leader.memory = memory;
        self.stats.passes += 1;
        self.check_plan(&snapshot, &actions);
        for notice in notices {
            if self.scalers[scaler].posted.insert(notice.clone()) {
                self.notices.push((self.now, notice));
            }
        }
        for (name, object) in self.cluster.pools.iter_mut().filter(|(_, object)| object.scaler == scaler) {
            object.conditions =
                conditions.iter().filter(|condition| condition.pool == *name).cloned().collect();
        }
        self.set_alarm(scaler, wake_at);
        waves.into_iter().for_each(|change| self.change_wave(scaler, change));
        self.execute(scaler, actions);
    }

    fn set_alarm(&mut self, scaler: usize, wake_at: Option<Time>) {
        let earlier = std::mem::replace(&mut self.scalers[scaler].leader.wake_at, wake_at);
        if let Some(time) = wake_at.filter(|_| earlier != wake_at) {
            self.in_term(scaler, time.since(self.now), move |sim| {
                if sim.scalers[scaler].leader.wake_at == wake_at {
                    sim.plan_soon(scaler);
                }
            });
        }
    }
}
