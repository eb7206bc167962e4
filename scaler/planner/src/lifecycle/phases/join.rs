//! Launched and Joining: waiting for the server to become a working Node.

use std::time::Duration;

use crate::lifecycle::backoff::LaunchResult;
use crate::lifecycle::machine_state::{CreateCall, RetryKey};
use crate::lifecycle::reconciler::{Reconciler, round_up_to_second};
use crate::model::{Effect, Node, Phase, Reason, ReasonCode, ServerState, Taint, short_duration};

/// How often a server is looked at when nobody is seeing its creation through.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
const CLOCK_SKEW: Duration = Duration::from_mins(5);

impl Reconciler<'_> {
    pub fn launched(&mut self) {
        let adopted = self.inputs.machine.spec.adopted.is_some();
        if self.node().is_some() {
            if adopted {
                self.next.status.used = true;
                return self.become_ready();
            }
            return self.enter(Phase::Joining, self.next.status.deadline, None);
        }
        if let Some(ambiguity) = &self.inputs.found.ambiguity {
            if ambiguity.probably_joined || self.missed_join_deadline() {
                self.enter(Phase::Ready, None, Some(ambiguity.reason.clone()));
            }
        } else if let Some(reason) = self.deletion_by_user() {
            self.leave(reason);
        } else if adopted || self.predates_machine() {
            if self.missed_join_deadline() {
                self.let_go("the server is older than its Machine, and its Node is not in this cluster");
            }
        } else {
            self.await_node();
        }
    }

    /// A Machine restored from a backup can find the server of the cluster that the backup came from.
    fn predates_machine(&self) -> bool {
        self.next
            .status
            .launched_at
            .is_some_and(|launched| launched + CLOCK_SKEW < self.inputs.machine.created)
    }

    fn await_node(&mut self) {
        if let Some(refusal) = self.state.refusal.clone() {
            self.refused(&refusal);
        } else if self.has_vanished() {
            self.vanished();
        } else if self.missed_join_deadline() {
            self.time_out("no Node registered");
        } else if self.next.effects.is_empty() && self.state.create_call != CreateCall::Accepted {
            self.resume_creation();
        }
    }

    /// A leader that died halfway can leave a server switched off. Launching it again finishes the job.
    fn resume_creation(&mut self) {
        let state = self.server().map(|server| server.state);
        let unfinished = matches!(state, Some(ServerState::Starting | ServerState::Stopped));
        if !unfinished || self.inputs.machine.boot.stage.is_some() {
            return;
        }
        // Were it gone by now, the call would make another.
        let looked_at = self.state.looked_at().filter(|at| Some(*at) >= self.state.outcome_unknown_at);
        if looked_at.is_none_or(|at| self.reached(at + LOOK_AGAIN)) {
            self.attempt(RetryKey::Find, [Effect::Find]);
        } else if state == Some(ServerState::Stopped) {
            self.attempt(RetryKey::Launch, [Effect::Launch]);
        }
    }

    pub fn joining(&mut self) {
        if let Some(reason) = self.deletion_by_user() {
            return self.leave(reason);
        }
        if self.node().is_some_and(|node| !self.has_labelled_node(node)) {
            return;
        }
        let shortfall = match self.node() {
            Some(node) if !node.ready => "its Node never turned Ready".to_owned(),
            Some(node) => match node.taints.iter().find(|taint| self.is_startup_taint(taint)) {
                Some(taint) => format!("its Node kept the startup taint {}", taint.key),

                None => {
                    self.next.launch_result = Some(LaunchResult::Joined);
                    return self.become_ready();
                }
            },
            None => "its Node was deleted".to_owned(),
        };
        if self.has_vanished() {
            self.vanished();
        } else if self.inputs.found.ambiguity.is_none() && self.missed_join_deadline() {
            self.time_out(&shortfall);
        }
    }

    /// Only once the Node exists, as k3s accepts a node's own certificate no sooner.
    pub fn has_labelled_node(&mut self, node: &Node) -> bool {
        let effects = [Effect::LabelNode { node: node.name.clone() }, Effect::RevokeToken];
        self.state.retry_at(RetryKey::LabelNode).is_some() || !self.attempt(RetryKey::LabelNode, effects)
    }

    fn is_startup_taint(&self, taint: &Taint) -> bool {
        taint.is_transient()
            || self.inputs.machine.spec.node.startup_taints.iter().any(|startup| startup.key == taint.key)
    }

    pub fn become_ready(&mut self) {
        self.enter(Phase::Ready, None, None);
        self.next.status.ready_at = self.next.status.ready_at.or(self.next.status.phase_since);
    }

    /// Time that this leader did not watch is given back, in the status, as the ticket lasts as long.
    pub fn missed_join_deadline(&mut self) -> bool {
        let fair =
            round_up_to_second(self.inputs.snapshot.watching_since + self.inputs.machine.spec.join_timeout);
        self.next.status.deadline = self.next.status.deadline.max(Some(fair));
        self.past_deadline()
    }

    fn time_out(&mut self, shortfall: &str) {
        let machine = self.inputs.machine;
        let progress = match (&machine.boot.stage, &machine.boot.failure) {
            (Some(stage), Some(failure)) => {
                format!("the last boot stage was {stage}, which failed: {failure}")
            }
            (None, Some(failure)) => format!("the boot failed: {failure}"),
            (Some(stage), None) => format!("the last boot stage was {stage}"),
            (None, None) => {
                "no boot stage was reported; check its user data, network and firewall".to_owned()
            }
        };
        let limit = short_duration(machine.spec.join_timeout);
        let reason = Reason::of(
            ReasonCode::ScaleUpTimedOut,
            format!("not working after {limit}: {shortfall}; {progress}"),
        );
        self.report_failure(LaunchResult::FailedToJoin(reason.clone()));
        self.fail(reason);
    }
}
