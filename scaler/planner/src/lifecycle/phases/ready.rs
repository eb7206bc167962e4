//! Ready: noticing that a server or its Node has gone.

use std::time::Duration;

use crate::lifecycle::backoff::LaunchResult;
use crate::lifecycle::machine_state::{MachineState, RetryKey, Timer};
use crate::lifecycle::matching::LISTING_DELAY;
use crate::lifecycle::reconciler::{Reconciler, round_up_to_second};
use crate::model::{
    DrainWait, Effect, NodeMarks, RETRY_AFTER_FAILURE, Reason, ReasonCode, Replacement, Server, ServerState,
    Time,
};

/// A kubelet that is restarted registers again; a running one never does.
const REREGISTRATION: Duration = Duration::from_mins(1);

impl Reconciler<'_> {
    pub fn ready(&mut self) {
        self.follow_node_readiness();
        self.forget_undone_removal();
        if self.has_vanished() {
            return self.vanished();
        }
        if let Some(ambiguity) = &self.inputs.found.ambiguity {
            return self.warn(ambiguity.reason.clone());
        }
        if !self.next.effects.is_empty() {
            return;
        }
        let is_paused = self.inputs.pool.paused_by_user.is_some();
        if let Some(reason) = self.deletion_by_user().filter(|_| !is_paused && !self.may_need_replacement()) {
            return self.leave(reason);
        }
        let Some(node) = self.node() else {
            if self.inputs.deletions_stopped.is_none()
                && !is_paused
                && self.drain_deleted_node()
                && self.has_lasted(Timer::NodeMissing, REREGISTRATION)
            {
                self.fail(Reason::of(
                    ReasonCode::NodeDeleted,
                    "its Node was deleted and has not registered again",
                ));
            }
            return;
        };
        self.state.reset_timer(Timer::NodeMissing);

        if self.next.status.ready_at.is_none() {
            if !self.has_labelled_node(node) {
                return;
            }
            self.become_ready();
        }
        if self
            .state
            .server()
            .is_some_and(|server| self.inputs.found.found_by_id && self.is_unlabelled(server))
        {
            let message = "its server has lost the labels that tie it to this pool; Slipway goes on managing it \
                           by its ID, but would not find it again without this Machine, so put them back";
            self.warn(Reason::of(ReasonCode::ServerUnlabelled, message));
        }
        let in_service = NodeMarks { avoided: self.inputs.avoided, ..NodeMarks::default() };
        let marks = DrainWait::of(&self.next.status).map_or(in_service, DrainWait::marks);
        if self.ensure_marks(node, marks)
            && self.ensure_revision(node)
            && node.ready
            && self.inputs.found.listed.is_some()
            && self.next.status == self.inputs.machine.status
        {
            *self.state = MachineState::default();
        }
    }

    /// Whether a deleted Machine is left to the disruption stage, which knows if its pods need a new node first.
    fn may_need_replacement(&self) -> bool {
        self.inputs.machine.replacement != Replacement::Never
            && !self.inputs.pool.deleting
            && self.node().is_some_and(|node| node.ready && !node.control_plane)
    }

    fn follow_node_readiness(&mut self) {
        let is_unready = !self.node().is_some_and(|node| node.ready);
        if std::mem::replace(&mut self.next.status.node_unready, is_unready) != is_unready {
            self.next.status.node_changed = Some(round_up_to_second(self.inputs.now));
        }
    }

    /// Once no delay counts from it, the reason would only mislead.
    fn forget_undone_removal(&mut self) {
        let status = &mut self.next.status;
        let undone = [ReasonCode::ScaleDownFailed, ReasonCode::DrainCancelled, ReasonCode::DeleteFailed];
        let matters_for = RETRY_AFTER_FAILURE.max(self.inputs.pool.disruption.delay_after_failure);
        if undone.into_iter().any(|code| status.has_reason(code))
            && status.phase_since.is_some_and(|since| self.inputs.now > since + matters_for)
        {
            status.reason = None;
        }
    }

    fn is_unlabelled(&self, server: &Server) -> bool {
        server.owner.cluster.is_none() && server.owner.group.is_none()
    }

    /// Whether the server is certainly gone. Asks the cloud if there is cause to wonder.
    pub fn has_vanished(&mut self) -> bool {
        if self.inputs.deletions_stopped.is_some() || self.node().is_some_and(|node| node.ready) {
            return false;
        }
        if self.is_absent() {
            return true;
        }
        let visible_at = self.visible_at();
        let looked_at = self.state.looked_at();
        let unlisted = self.inputs.found.listed.is_none()
            && self.inputs.found.listed_at.is_some_and(|at| at >= visible_at && looked_at < Some(at));
        let fell_silent = self.next.status.ready_at.is_some()
            && !self.inputs.widespread_trouble
            && match self.node() {
                Some(node) => looked_at < Some(node.ready_changed.min(self.inputs.now)),
                None => looked_at < Some(self.state.timer_start(Timer::NodeMissing, self.inputs.now)),
            };
        let is_ending = self.server().is_some_and(|server| server.state == ServerState::Ending);
        let unconfirmed = is_ending || self.state.not_found_at().is_some() && self.reached(visible_at);
        if unlisted || fell_silent || unconfirmed {
            self.attempt(RetryKey::Find, [Effect::Find]);
        }
        false
    }

    /// Whether the cloud has denied the server, at a time when it must have known of it.
    pub fn is_absent(&self) -> bool {
        let must_know = self.inputs.found.listed.is_some() || self.state.refusal.is_some();
        match self.server() {
            // Hetzner can fail to delete a server that it shows as being deleted, and shows none that is gone.
            Some(server) => server.state == ServerState::Ending && !self.is_cloud_consistent(),
            None => self.state.not_found_at().is_some_and(|at| must_know || at >= self.visible_at()),
        }
    }

    pub fn is_cloud_consistent(&self) -> bool {
        self.inputs
            .snapshot
            .clouds
            .get(&self.inputs.machine.spec.offering.cloud)
            .is_some_and(|cloud| cloud.consistent)
    }

    fn visible_at(&self) -> Time {
        let delay = if self.is_cloud_consistent() { Duration::ZERO } else { LISTING_DELAY };
        self.next.status.launched_at.unwrap_or(self.inputs.machine.created) + delay
    }

    pub fn vanished(&mut self) {
        let offering = &self.inputs.machine.spec.offering;
        let reason = if offering.spot {
            let reason = Reason::of(ReasonCode::ServerReclaimed, format!("the cloud took back a {offering}"));
            self.report_failure(LaunchResult::SoldOut(reason.clone()));
            reason
        } else {
            Reason::of(ReasonCode::ServerGone, "the server no longer exists, and Slipway did not delete it")
        };
        self.fail(reason);
    }
}
