//! One Machine's next move, from what is known of it.

use std::time::Duration;

use super::Deletion;
use super::matching::Match;
use super::track::{Chore, Order, Sign, Track};
use crate::protection::{LocalVolumes, PodRules};
use crate::{
    Effect, Machine, MachineStatus, Name, Node, NodeMarks, Notice, Phase, Pod, Pool, Reason, Server,
    Snapshot, Subject, Time,
};

/// What a step may know.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub now: Time,
    pub machine: &'a Machine,
    pub pool: &'a Pool,
    pub found: &'a Match<'a>,
    /// The pods bound to its Node, even if that has been deleted.
    pub pods: &'a [&'a Pod],
    pub local_volumes: &'a LocalVolumes<'a>,
    /// Why its cloud's deletions are stopped.
    pub held: Option<&'a Reason>,
    /// So many Nodes are unwell that only a listing, which shows them all together, is asked about them.
    pub widespread_trouble: bool,
    /// The listing lacks its server, and it is its turn to be asked for by ID.
    pub unlisted: bool,
    /// Its pool's record says that it is not to be launched again.
    pub given_up: bool,
}

#[derive(Debug, Default)]
pub(super) struct Move {
    pub status: MachineStatus,
    pub effects: Vec<Effect>,
    pub deletion: Option<Box<Deletion>>,
    pub notices: Vec<Notice>,
    pub wake_at: Option<Time>,
    pub lesson: Option<Lesson>,
    /// Its server is certainly gone, or was never made.
    pub gone: bool,
}

/// What a move teaches about the pool's next purchases.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Lesson {
    Launched,
    Joined,
    SoldOut(Reason),
    OverQuota(Reason),
    Misconfigured(Reason),
    Outage(Reason),
    FailedToJoin(Reason),
}

pub(super) struct Turn<'a> {
    pub facts: Facts<'a>,
    pub track: &'a mut Track,
    pub next: Move,
}

/// Takes a Machine as far as it can go without hearing from anyone.
pub(super) fn step(facts: Facts<'_>, track: &mut Track) -> Move {
    let mut turn = Turn::new(facts, track);
    turn.take_stock();
    turn.run()
}

/// Rounds up to the second, so that a status reads back as it was written.
pub(super) fn whole(time: Time) -> Time {
    Time(time.0.saturating_add(999).div_euclid(1000) * 1000)
}

impl<'a> Turn<'a> {
    pub fn new(facts: Facts<'a>, track: &'a mut Track) -> Self {
        Self { facts, track, next: Move { status: facts.machine.status.clone(), ..Move::default() } }
    }

    pub fn run(mut self) -> Move {
        // Phases can lead back to each other, so a move goes through each at most once.
        let mut visited = Vec::new();
        while self.next.effects.is_empty() && !visited.contains(&self.next.status.phase) {
            visited.push(self.next.status.phase);
            match self.next.status.phase {
                Phase::Requested => self.requested(),
                Phase::Launched => self.launched(),
                Phase::Joining => self.joining(),
                Phase::Ready => self.ready(),
                Phase::Draining => self.draining(),
                Phase::Deleting => self.deleting(),
            }
        }
        self.next
    }

    /// Records the server and Node if they have come to light, and notes whether an order may be under way.
    fn take_stock(&mut self) {
        let adopted = &self.facts.machine.spec.adopted;
        if matches!(self.track.order, Order::Unknown | Order::Sent) && self.next.status.node.is_none() {
            // A deadline is stored before every create call, so without one there has been none.
            if self.next.status.deadline.is_some() && adopted.is_none() {
                self.track.doubt(self.facts.now);
            }
            self.track.order = Order::Settled;
        }
        if self.next.status.provider_id.is_none() {
            let server = self.server().map(|server| (server.provider_id.clone(), whole(server.created)));
            self.next.status.launched_at = server.as_ref().map(|(_, created)| *created);
            self.next.status.provider_id = server.map(|(id, _)| id).or(adopted.clone());
        }
        if let Some(node) = self.node() {
            self.next.status.node = Some(node.name.clone());
        }
        if self.facts.pods.iter().any(|pod| !pod.shape.stays_with_node()) {
            self.next.status.used = true;
        }
        if self.facts.unlisted {
            self.attempt(Chore::Find, [Effect::Find]);
        }
    }

    pub fn node(&self) -> Option<&'a Node> {
        self.facts.found.node
    }

    /// The newer of what the listing and the last call said.
    pub fn server(&self) -> Option<&Server> {
        let found = self.facts.found;
        match (self.track.looked_at(), found.listed_at) {
            (Some(looked), Some(listed)) if listed > looked => found.listed.or(self.track.server()),
            (Some(_), _) => self.track.server(),
            (None, _) => found.listed,
        }
    }

    pub fn pod_rules(&self) -> PodRules<'a> {
        let Facts { snapshot, pool, now, .. } = self.facts;
        let priority_cutoff = snapshot.settings.priority_cutoff;
        PodRules { disruption: &pool.disruption, priority_cutoff, budgets: &snapshot.pod_budgets, now }
    }

    /// Whether the Node has these marks. If not, asks for them.
    pub fn ensure_marks(&mut self, node: &Node, marks: NodeMarks) -> bool {
        let has_them = node.bears(marks);
        if has_them {
            self.track.forget(Chore::Mark);
        } else {
            self.attempt(Chore::Mark, [marks.effect_on(&node.name)]);
        }
        has_them
    }

    /// Puts a node that was on its way out back into service.
    pub fn undo(&mut self, reason: Reason) {
        self.announce(&reason, true);
        self.enter(Phase::Ready, None, Some(reason.clone()));
        *self.track = Track::default();
        self.next.effects.clear();
        if let Some(node) = self.node() {
            self.notify(Subject::Node(node.name.clone()), reason, true);
            self.ensure_marks(node, NodeMarks::default());
        }
    }

    /// Says why a removal that cannot be undone does not go on.
    pub fn report_stuck(&mut self, reason: Reason) {
        self.warn(reason.clone());
        self.track.stuck = Some(reason);
    }

    /// Why a person wants the Machine gone.
    pub fn dismissal(&self) -> Option<Reason> {
        if self.facts.machine.deletion_requested {
            Some(Reason::new("MachineDeleted", "the Machine was deleted"))
        } else {
            let message = || format!("NodePool {} was deleted", self.facts.pool.name);
            self.facts.pool.deleting.then(|| Reason::new("PoolDeleted", message()))
        }
    }

    pub fn enter(&mut self, phase: Phase, deadline: Option<Time>, reason: Option<Reason>) {
        let status = &mut self.next.status;
        status.phase = phase;
        status.phase_since = Some(whole(self.facts.now - Duration::from_millis(999)));
        status.deadline = deadline.map(whole);
        status.reason = reason;
    }

    /// Whether `time` has come. If not, asks to be woken then.
    pub fn reached(&mut self, time: Time) -> bool {
        if time > self.facts.now {
            self.next.wake_at = Some(self.next.wake_at.map_or(time, |earliest| earliest.min(time)));
        }
        time <= self.facts.now
    }

    pub fn past_deadline(&mut self) -> bool {
        self.next.status.deadline.is_some_and(|deadline| self.reached(deadline))
    }

    pub fn has_lasted(&mut self, sign: Sign, duration: Duration) -> bool {
        let since = self.track.first_seen(sign, self.facts.now);
        self.reached(since + duration)
    }

    /// Does the chore, unless it was tried too recently.
    pub fn attempt(&mut self, chore: Chore, effects: impl IntoIterator<Item = Effect>) -> bool {
        let due = self.track.retry_at(chore).is_none_or(|time| self.reached(time));
        if due {
            self.track.tried(chore, self.facts.now);
            self.next.effects.extend(effects);
        }
        due
    }

    pub fn teach(&mut self, lesson: Lesson) {
        if !std::mem::replace(&mut self.track.counted, true) {
            self.next.lesson = Some(lesson);
        }
    }

    pub fn notify(&mut self, subject: Subject, reason: Reason, warning: bool) {
        self.next.notices.push(Notice { subject, reason, warning });
    }

    pub fn warn(&mut self, reason: Reason) {
        self.notify(Subject::Machine(self.name().clone()), reason, true);
    }

    /// Tells the pool too, where the Event outlives the Machine.
    pub fn announce(&mut self, reason: &Reason, warning: bool) {
        let named = Reason::new(&reason.code, format!("{}: {}", self.name(), reason.message));
        self.notify(Subject::Pool(self.facts.pool.name.clone()), named, warning);
        self.notify(Subject::Machine(self.name().clone()), reason.clone(), warning);
    }

    pub fn name(&self) -> &'a Name {
        &self.facts.machine.name
    }
}

/// Such as `90s` or `15m`.
pub(crate) fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        seconds if seconds > 0 && seconds % 60 == 0 => format!("{}m", seconds / 60),
        seconds => format!("{seconds}s"),
    }
}
