//! Draining: taking a node out of service step by step, or giving up and saying why.

use std::time::Duration;

use super::evict::LONGEST_DAEMON_SHUTDOWN;
use crate::lifecycle::machine_state::{MachineState, Timer};
use crate::lifecycle::reconciler::Reconciler;
use crate::model::{DrainWait, LEAVING_TAINT, Node, NodeMarks, Phase, Reason, ReasonCode, Subject, Time};
use crate::protection;

/// The scheduler may still bind a pod that it placed just before it saw the taint.
const TAINT_SETTLE: Duration = Duration::from_secs(2);
/// By then the scheduler has said so if an evicted pod fits nowhere, and the drain can be called off.
const RESCHEDULING: Duration = Duration::from_secs(2);
/// A volume that is still attached this long after the last pod left belongs to a DaemonSet.
const DETACH: Duration = Duration::from_mins(2);
/// A budget that merely paces evictions lets one through sooner than this.
const BLOCKED_AFTER: Duration = Duration::from_secs(30);

impl Reconciler<'_> {
    pub fn start_waiting(&mut self, wait: DrainWait, since: Time, deadline: Time) {
        let reason = wait.reason();
        self.announce(&reason, false);
        self.enter(Phase::Ready, Some(deadline), Some(reason));
        self.next.status.phase_since = self.next.status.phase_since.min(Some(since));
    }

    pub fn start_drain(&mut self, reason: Reason, by: Option<Time>) {
        let deadline = self.inputs.now + self.inputs.pool.disruption.drain_timeout + self.longest_waits();
        if let Some(node) = self.node() {
            let told = Reason::of(ReasonCode::ScaleDown, reason.message.clone());
            self.notify(Subject::Node(node.name.clone()), told, false);
        }
        self.enter(Phase::Draining, Some(by.map_or(deadline, |by| by.min(deadline))), Some(reason));
        *self.state = MachineState::default();
    }

    /// What a drain may have to wait for even if nothing is wrong.
    fn longest_waits(&self) -> Duration {
        let rules = &self.inputs.pool.disruption;
        let longest_grace = |of_daemons| {
            let pods = self.inputs.pods.iter().filter(|pod| pod.shape.stays_with_node() == of_daemons);
            pods.map(|pod| pod.shape.eviction.grace_period).max().unwrap_or_default()
        };
        let if_node =
            |has: fn(&Node) -> bool, wait| if self.node().is_some_and(has) { wait } else { Duration::ZERO };
        rules.load_balancer_delay.max(TAINT_SETTLE)
            + longest_grace(false)
            + RESCHEDULING
            + if_node(|node| node.attached_volumes > 0, DETACH)
            + longest_grace(true).min(LONGEST_DAEMON_SHUTDOWN)
            + if_node(|node| node.delays_deletion, rules.deletion_delay_timeout)
    }

    pub fn draining(&mut self) {
        if let Some(paused) = &self.inputs.pool.paused_by_user {
            return self.pause_drain(paused);
        }
        if self.next.status.deadline.is_none() {
            self.start_drain(self.next.status.reason.clone().unwrap_or_default(), None);
        }
        let Some(node) = self.node() else { return self.draining_without_node() };
        if node.control_plane {
            return match self.deletion_by_user() {
                Some(_) => self.let_go("its Node is part of the control plane"),
                None => self.cannot_finish("it is part of the control plane".to_owned()),
            };
        }
        if self.has_vanished() {
            return self.vanished();
        }
        if let Some(obstacle) = self.obstacle(node) {
            return self.cannot_finish(obstacle.message);
        }
        let cordoned = node.cordoned_by_slipway || self.refused_eviction().is_some();
        let is_marked = self.ensure_marks(node, NodeMarks { cordoned, ..NodeMarks::DRAINING });
        let delay = if is_marked || node.bears(NodeMarks::DRAINING) {
            self.empty(node)
        } else {
            self.state.reset_timer(Timer::Tainted);
            Some(format!("its Node could not be given the taint {LEAVING_TAINT}"))
        };
        self.state.stuck = None;
        match delay {
            None => self.start_deleting(self.next.status.reason.clone()),
            Some(delay) if self.past_deadline() || self.is_blocked() => self.cannot_finish(delay),
            Some(_) => {}
        }
    }

    /// A node that Slipway chose goes back into service. A person's deletion cannot be taken back, so it waits,
    /// and begins anew afterwards: with its time used up, it would start no new pod first.
    fn pause_drain(&mut self, paused: &Reason) {
        if self.has_vanished() {
            self.vanished();
        } else if self.deletion_by_user().is_none() && self.next.status.ready_at.is_some() {
            self.announce(paused, false);
            self.enter(Phase::Ready, None, None);
            *self.state = MachineState::default();
        } else {
            self.next.status.deadline = None;
        }
    }

    fn draining_without_node(&mut self) {
        if let Some(ambiguity) = &self.inputs.found.ambiguity {
            self.enter(Phase::Ready, None, Some(ambiguity.reason.clone()));
        } else if self.has_vanished() || self.deletions_stopped(false).is_some() || self.drain_deleted_node()
        {
            self.start_deleting(self.next.status.reason.clone());
        }
    }

    /// What keeps a node can arrive after it was chosen. A person's deletion goes on all the same.
    fn obstacle(&self, node: &Node) -> Option<Reason> {
        if self.deletion_by_user().is_some() {
            return None;
        }
        let (inputs, rules) = (&self.inputs, self.pod_rules());
        let awaits_jobs = !self.next.status.may_evict_jobs();
        let blocker = |pod| rules.blocker(pod).or_else(|| rules.running_job(pod).filter(|_| awaits_jobs));
        let volume = || inputs.local_volumes.keep(node, &inputs.machine.spec.node);
        protection::by_annotation(node, inputs.now)
            .or_else(|| inputs.pods.iter().copied().find_map(blocker))
            .or_else(|| inputs.pool.disruption.kept_by_local_volumes.then(volume)?)
    }

    /// Whether a drain that will never be undone has been refused for so long that others should not wait for it.
    fn is_blocked(&mut self) -> bool {
        if self.refused_eviction().is_none() {
            self.state.reset_timer(Timer::EvictionRefused);
            return false;
        }
        self.deletion_by_user().is_some() && self.has_lasted(Timer::EvictionRefused, BLOCKED_AFTER)
    }

    /// Takes the next step towards an empty node, and tells what is still being waited for.
    fn empty(&mut self, node: &Node) -> Option<String> {
        let rules = &self.inputs.pool.disruption;
        let settled = self.has_lasted(Timer::Tainted, TAINT_SETTLE);
        if let Some(reason) = self.deletions_stopped(node.ready) {
            return Some(format!("deletions are stopped: {}", reason.message));
        }
        if node.ready && !self.has_lasted(Timer::Tainted, rules.load_balancer_delay) {
            return Some("load balancers may still send it traffic".to_owned());
        }
        if let Some(delay) = self.evict_pods(&node.name, node.ready) {
            self.state.reset_timer(Timer::Emptied);
            return Some(delay);
        }
        if !settled {
            return Some("its taint had only just been set".to_owned());
        }
        let may_be_cancelled =
            self.deletion_by_user().is_none() && !self.next.status.has_reason(ReasonCode::Empty);
        if may_be_cancelled && !self.has_lasted(Timer::Emptied, RESCHEDULING) {
            return Some("its pods may yet need it back".to_owned());
        }
        if node.ready && node.attached_volumes > 0 && !self.has_lasted(Timer::Emptied, DETACH) {
            return Some("volumes are still attached".to_owned());
        }
        // Before the daemons go, as one of them may be what takes the annotation off.
        if node.delays_deletion && !self.has_lasted(Timer::DeletionDelayed, rules.deletion_delay_timeout) {
            return Some("it has a delay-deletion annotation".to_owned());
        }
        self.evict_daemons(node)
    }

    /// Undoes the drain, unless a person asked for it: a deletion cannot be taken back.
    fn cannot_finish(&mut self, why: String) {
        match self.deletion_by_user() {
            Some(_) => {
                self.report_stuck(Reason::of(ReasonCode::DrainBlocked, format!("still draining: {why}")))
            }
            None => self.return_to_service(Reason::of(
                ReasonCode::ScaleDownFailed,
                format!("the drain was undone: {why}"),
            )),
        }
    }
}
