//! One planning pass: what its stages read, and the plan that they add to.

use crate::life::Fleet;
use crate::protection::LocalVolumes;
use crate::{Action, Condition, Memory, Name, Notice, Reason, Server, Snapshot, Subject, Time, WaveChange};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// Independent of each other, and at most one for each Machine.
    pub actions: Vec<Action>,
    /// Asked for in every pass until the Node shows it.
    pub waves: Vec<WaveChange>,
    pub notices: Vec<Notice>,
    pub conditions: Vec<Condition>,
    /// Servers with this cluster's ID but neither Machine nor Node. Only a person removes them.
    pub strays: Vec<Server>,
    /// Clouds whose servers should be listed again now, as their last listing is in doubt.
    pub relist: Vec<Name>,
    /// For the next pass. Changed records are stored before any action starts.
    pub memory: Memory,
    /// When to plan again even if nothing changes.
    pub wake_at: Option<Time>,
}

pub(crate) struct Pass<'a> {
    pub snapshot: &'a Snapshot,
    pub now: Time,
    pub fleet: Fleet<'a>,
    pub local_volumes: LocalVolumes<'a>,
    pub plan: Plan,
}

impl<'a> Pass<'a> {
    pub fn new(snapshot: &'a Snapshot, memory: Memory, now: Time) -> Self {
        let local_volumes = LocalVolumes::new(&snapshot.claims, &snapshot.volumes);
        Self {
            snapshot,
            now,
            fleet: Fleet::default(),
            local_volumes,
            plan: Plan { memory, ..Plan::default() },
        }
    }

    /// Asks for another pass at `time`, unless that is already past.
    pub fn wake_at(&mut self, time: Time) {
        if time > self.now && self.plan.wake_at.is_none_or(|earliest| time < earliest) {
            self.plan.wake_at = Some(time);
        }
    }

    pub fn inform(&mut self, subject: Subject, reason: Reason) {
        self.plan.notices.push(Notice { subject, reason, warning: false });
    }

    pub fn warn(&mut self, subject: Subject, reason: Reason) {
        self.plan.notices.push(Notice { subject, reason, warning: true });
    }

    /// Stands on the pool as a condition, and is said once as an Event.
    pub fn flag(&mut self, pool: &Name, kind: &'static str, reason: &Reason) {
        self.warn(Subject::Pool(pool.clone()), reason.clone());
        self.plan.conditions.push(Condition { pool: pool.clone(), kind, reason: reason.clone() });
    }

    pub fn finish(self) -> Plan {
        self.plan
    }
}
