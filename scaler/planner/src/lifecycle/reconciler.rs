//! One Machine's next step, from what is known of it.

use std::time::Duration;

use super::backoff::LaunchResult;
use super::machine_state::{CreateCall, MachineState, RetryKey, Timer};
use super::matching::Match;
use crate::model::{
    Deletion, Effect, Machine, MachineStatus, Name, Node, NodeMarks, Notice, Phase, Pod, Pool, Reason,
    ReasonCode, Server, Snapshot, Subject, Time,
};
use crate::protection::{LocalVolumes, PodRules, Surge};

/// What a step may know.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub snapshot: &'a Snapshot,
    pub now: Time,
    pub machine: &'a Machine,
    pub pool: &'a Pool,
    pub found: &'a Match<'a>,
    /// The pods bound to its Node, even if that has been deleted.
    pub pods: &'a [&'a Pod],
    pub local_volumes: &'a LocalVolumes<'a>,
    pub surge: &'a Surge<'a>,
    pub volumes_by_label: &'a [Name],
    /// Why its cloud's deletions are stopped.
    pub deletions_stopped: Option<&'a Reason>,
    /// So many Nodes are unwell that only a listing, which shows them all together, is asked about them.
    pub widespread_trouble: bool,
    /// The listing lacks its server, and it is its turn to be asked for by ID.
    pub unlisted: bool,
    /// Its pool's record says that it is not to be launched again.
    pub given_up: bool,
    /// The scheduler should prefer other nodes to its own.
    pub avoided: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Transition {
    pub status: MachineStatus,
    pub effects: Vec<Effect>,
    pub deletion: Option<Box<Deletion>>,
    pub notices: Vec<Notice>,
    pub wake_at: Option<Time>,
    pub launch_result: Option<LaunchResult>,
    /// Its server is certainly gone, or was never made.
    pub gone: bool,
}

pub(crate) struct Reconciler<'a> {
    pub inputs: Inputs<'a>,
    pub state: &'a mut MachineState,
    pub next: Transition,
}

/// Takes a Machine as far as it can go without hearing from anyone.
pub(crate) fn reconcile(inputs: Inputs<'_>, state: &mut MachineState) -> Transition {
    let mut reconciler = Reconciler::new(inputs, state);
    reconciler.record_server_and_node();
    reconciler.run()
}

/// Rounds up to the second, so that a status reads back as it was written.
pub(crate) fn round_up_to_second(time: Time) -> Time {
    Time(time.0.saturating_add(999).div_euclid(1000) * 1000)
}

impl<'a> Reconciler<'a> {
    pub fn new(inputs: Inputs<'a>, state: &'a mut MachineState) -> Self {
        Self {
            inputs,
            state,
            next: Transition { status: inputs.machine.status.clone(), ..Transition::default() },
        }
    }

    pub fn run(mut self) -> Transition {
        // Phases can lead back to each other, so a step goes through each at most once.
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

    /// Records the server and Node if they have come to light, and notes whether a create call may be under way.
    fn record_server_and_node(&mut self) {
        let adopted = &self.inputs.machine.spec.adopted;
        if matches!(self.state.create_call, CreateCall::Unknown | CreateCall::Sent)
            && self.next.status.node.is_none()
        {
            // A deadline is stored before every create call, so without one there has been none.
            if self.next.status.deadline.is_some() && adopted.is_none() {
                // None follows a deletion, or each restart would put off the Machine's end.
                let status = &self.next.status;
                let deleting_since = status.phase_since.filter(|_| status.phase == Phase::Deleting);
                self.state.note_unknown_outcome(deleting_since.unwrap_or(self.inputs.now));
            }
            self.state.create_call = CreateCall::Settled;
        }
        if self.next.status.provider_id.is_none() {
            let server =
                self.server().map(|server| (server.provider_id.clone(), round_up_to_second(server.created)));
            self.next.status.launched_at = server.as_ref().map(|(_, created)| *created);
            self.next.status.provider_id = server.map(|(id, _)| id).or(adopted.clone());
        }
        if let Some(node) = self.node() {
            self.next.status.node = Some(node.name.clone());
        }
        if self.inputs.pods.iter().any(|pod| !pod.shape.stays_with_node()) {
            self.next.status.used = true;
        }
        if self.inputs.unlisted {
            self.attempt(RetryKey::Find, [Effect::Find]);
        }
    }

    pub fn node(&self) -> Option<&'a Node> {
        self.inputs.found.node
    }

    /// The newer of what the listing and the last call said.
    pub fn server(&self) -> Option<&Server> {
        let found = self.inputs.found;
        match (self.state.looked_at(), found.listed_at) {
            (Some(looked), Some(listed)) if listed > looked => found.listed.or(self.state.server()),
            (Some(_), _) => self.state.server(),
            (None, _) => found.listed,
        }
    }

    pub fn pod_rules(&self) -> PodRules<'a> {
        let Inputs { snapshot, pool, now, .. } = self.inputs;
        let priority_cutoff = snapshot.settings.priority_cutoff;
        PodRules { disruption: &pool.disruption, priority_cutoff, budgets: &snapshot.pod_budgets, now }
    }

    /// Whether the Node has these marks. If not, asks for them.
    pub fn ensure_marks(&mut self, node: &Node, marks: NodeMarks) -> bool {
        let has_them = node.bears(marks);
        if has_them {
            self.state.forget(RetryKey::Mark);
        } else {
            self.attempt(RetryKey::Mark, [marks.effect_on(&node.name)]);
        }
        has_them
    }

    /// Puts a node that was on its way out back into service.
    pub fn return_to_service(&mut self, reason: Reason) {
        self.announce(&reason, true);
        self.enter(Phase::Ready, None, Some(reason.clone()));
        *self.state = MachineState::default();
        self.next.effects.clear();
        if let Some(node) = self.node() {
            self.notify(Subject::Node(node.name.clone()), reason, true);
            self.ensure_marks(node, NodeMarks::default());
        }
    }

    /// Says why a removal that cannot be undone does not go on.
    pub fn report_stuck(&mut self, reason: Reason) {
        self.warn(reason.clone());
        self.state.stuck = Some(reason);
    }

    /// Why a person wants the Machine gone.
    pub fn deletion_by_user(&self) -> Option<Reason> {
        if self.inputs.machine.deletion_requested {
            Some(Reason::of(ReasonCode::MachineDeleted, self.inputs.machine.replacement.cause()))
        } else {
            let message = || format!("NodePool {} was deleted", self.inputs.pool.name);
            self.inputs.pool.deleting.then(|| Reason::of(ReasonCode::PoolDeleted, message()))
        }
    }

    pub fn enter(&mut self, phase: Phase, deadline: Option<Time>, reason: Option<Reason>) {
        let status = &mut self.next.status;
        status.phase = phase;
        status.phase_since = Some(Time(self.inputs.now.0.div_euclid(1000) * 1000));
        status.deadline = deadline.map(round_up_to_second);
        status.reason = reason;
    }

    /// Whether `time` has come. If not, asks to be woken then.
    pub fn reached(&mut self, time: Time) -> bool {
        if time > self.inputs.now {
            self.next.wake_at = Some(self.next.wake_at.map_or(time, |earliest| earliest.min(time)));
        }
        time <= self.inputs.now
    }

    pub fn past_deadline(&mut self) -> bool {
        self.next.status.deadline.is_some_and(|deadline| self.reached(deadline))
    }

    pub fn has_lasted(&mut self, timer: Timer, duration: Duration) -> bool {
        let since = self.state.timer_start(timer, self.inputs.now);
        self.reached(since + duration)
    }

    /// Asks for the effects, unless they were tried too recently.
    pub fn attempt(&mut self, key: RetryKey, effects: impl IntoIterator<Item = Effect>) -> bool {
        let due = self.state.retry_at(key).is_none_or(|time| self.reached(time));
        if due {
            self.state.tried(key, self.inputs.now);
            self.next.effects.extend(effects);
        }
        due
    }

    pub fn report_failure(&mut self, launch_result: LaunchResult) {
        if !std::mem::replace(&mut self.state.counted, true) {
            self.next.launch_result = Some(launch_result);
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
        self.notify(Subject::Pool(self.inputs.pool.name.clone()), named, warning);
        self.notify(Subject::Machine(self.name().clone()), reason.clone(), warning);
    }

    pub fn name(&self) -> &'a Name {
        &self.inputs.machine.name
    }
}
