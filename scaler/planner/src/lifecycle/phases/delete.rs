//! Deleting: the server first, then its Node and token, and the Machine only when the server is certainly gone.

use std::time::Duration;

use crate::lifecycle::machine_state::{DeleteFailure, MachineState, RetryKey, Timer};
use crate::lifecycle::matching::LISTING_DELAY;
use crate::lifecycle::reconciler::{Reconciler, round_up_to_second};
use crate::model::{
    CloudError, CloudErrorKind, Deletion, Effect, Machine, Name, Node, NodeMarks, OUT_OF_SERVICE_TAINT,
    Phase, Reason, ReasonCode, ServerState, Time, Wave,
};

/// After this, a deletion is reported as stuck even if nothing has failed.
const DELETE_TIMEOUT: Duration = Duration::from_mins(10);
/// When a server is first asked for after the cloud agreed to delete it. Each later wait is longer, up to a minute.
const FIRST_LOOK: Duration = Duration::from_secs(2);
/// A server that still runs by then is deleted again. An Auto Scaling group first lets its connections drain.
const SHUTDOWN: Duration = Duration::from_secs(30);
const SHUTDOWN_ON_AWS: Duration = Duration::from_mins(6);
/// A server that is deleted in mid-join may still register a Node.
const LATE_REGISTRATION: Duration = Duration::from_secs(10);
/// How long a Node outlives its server, for Kubernetes to detach its volumes.
const LONGEST_DETACH: Duration = Duration::from_mins(3);

/// Drops the Machine and leaves its server as it is.
pub(crate) fn release_effects(node: Option<&Node>) -> Vec<Effect> {
    let marked = node.filter(|node| !node.bears(NodeMarks::default()) || !Wave::First.is_marked_on(node));
    let untaint = marked.map(|node| Effect::UntaintNode { node: node.name.clone() });
    untaint.into_iter().chain([Effect::Release]).collect()
}

impl<'a> Reconciler<'a> {
    pub fn fail(&mut self, reason: Reason) {
        self.announce(&reason, true);
        self.start_deleting(Some(reason));
    }

    pub fn leave(&mut self, reason: Reason) {
        self.announce(&reason, false);
        match self.node().is_some() || !self.inputs.pods.is_empty() {
            true => self.start_drain(reason, None),
            false => self.start_deleting(Some(reason)),
        }
    }

    pub fn let_go(&mut self, why: &str) {
        self.announce(
            &Reason::of(ReasonCode::ServerLeftRunning, format!("the server is left running: {why}")),
            true,
        );
        self.attempt(RetryKey::Release, release_effects(self.node()));
    }

    pub fn start_deleting(&mut self, reason: Option<Reason>) {
        self.state.stuck = None;
        self.enter(Phase::Deleting, Some(self.inputs.now + DELETE_TIMEOUT), reason);
    }

    /// Why nothing may be removed now. A person may still delete a Machine whose Node is dead.
    pub fn deletions_stopped(&self, node_is_ready: bool) -> Option<&'a Reason> {
        self.inputs.deletions_stopped.filter(|_| node_is_ready || self.deletion_by_user().is_none())
    }

    pub fn deleting(&mut self) {
        match self.next.status.provider_id.clone() {
            Some(provider_id) => self.delete_server(provider_id),
            None => self.rule_out_server(),
        }
        if self.next.status.phase == Phase::Deleting
            && !self.next.gone
            && self.state.stuck.is_none()
            && self.inputs.pool.paused_by_user.is_none()
            && self.past_deadline()
        {
            let cause = self.state.error.as_ref().map(ToString::to_string);
            let cause = cause.or(self.inputs.deletions_stopped.map(|reason| reason.message.clone()));
            let cause = cause.unwrap_or_else(|| "the cloud has not confirmed it".to_owned());
            self.report_stuck(Reason::of(
                ReasonCode::DeleteFailed,
                format!("the server is not yet known to be gone: {cause}"),
            ));
        }
    }

    /// A create call that timed out may be carried out much later.
    fn rule_out_server(&mut self) {
        if let Some(outcome_unknown_at) = self.state.outcome_unknown_at {
            let settled_at = outcome_unknown_at + LISTING_DELAY;
            if self.state.not_found_at() < Some(settled_at) {
                if self.reached(settled_at) {
                    self.attempt(RetryKey::Find, [Effect::Find]);
                }
                return;
            }
        }
        self.clean_up();
    }

    fn delete_server(&mut self, provider_id: Name) {
        if self.state.gone {
            return self.clean_up();
        }
        if let Some(accepted) = self.state.delete_accepted {
            return self.confirm_deletion(accepted);
        }
        let ready = self.node().is_some_and(|node| node.ready);
        if self.node().is_some_and(|node| node.control_plane) {
            return self.let_go("its Node is part of the control plane");
        }
        if self.deletions_stopped(ready).is_some() {
            return;
        }
        let deletion = self.deletion();
        if deletion.server_has_ended {
            // One that is ending by itself is still deleted once, or its group would launch another.
            let untried = self.server().is_some() && self.state.retry_at(RetryKey::Delete).is_none();
            if !untried {
                return self.clean_up();
            }
        } else if self.inputs.pool.paused_by_user.is_some() {
            return;
        } else if let Some(ambiguity) = &self.inputs.found.ambiguity {
            return self.report_stuck(ambiguity.reason.clone());
        } else if self.may_have_joined_unseen() {
            self.attempt(RetryKey::Find, [Effect::Find]);
            return;
        } else if let Err(objection) = self.check(&deletion) {
            return self.handle_objection(objection);
        } else if self.has_given_up() {
            return;
        }
        if self.attempt(RetryKey::Delete, [Effect::DeleteServer { provider_id }]) {
            self.next.deletion = Some(Box::new(deletion));
        }
    }

    fn deletion(&self) -> Deletion {
        Deletion {
            machine: Machine { status: self.next.status.clone(), ..self.inputs.machine.clone() },
            server: self.server().cloned(),
            volumes_by_label: self.inputs.volumes_by_label.to_vec(),
            rules: self.inputs.pool.disruption.clone(),
            priority_cutoff: self.inputs.snapshot.settings.priority_cutoff,
            requested: self.deletion_by_user().is_some(),
            // A Ready Node says that the server lives, and that the credentials may be another project's.
            server_has_ended: self.is_absent() && !self.node().is_some_and(|node| node.ready),
        }
    }

    fn check(&self, deletion: &Deletion) -> Result<(), Reason> {
        let (inputs, node) = (&self.inputs, self.node());
        node.map_or(Ok(()), |node| deletion.check_node(node, inputs.now))?;
        deletion.check_pods(node, inputs.pods, &inputs.snapshot.pod_budgets, inputs.now)?;
        deletion.check_local_volumes(node, inputs.local_volumes)
    }

    /// Something has come up since the drain, or the node has joined or come back to life after all.
    fn handle_objection(&mut self, objection: Reason) {
        let needs_drain = objection.is(ReasonCode::NodeInService) || objection.is(ReasonCode::PodRunning);
        if objection.is(ReasonCode::PodStopping) {
            self.inputs.pods.iter().filter_map(|pod| pod.terminating).for_each(|end| _ = self.reached(end));
        } else if needs_drain && (self.deletion_by_user().is_some() || self.next.status.ready_at.is_none()) {
            self.start_drain(self.next.status.reason.clone().unwrap_or_default(), None);
        } else if self.deletion_by_user().is_none() && self.node().is_some() {
            self.return_to_service(Reason::of(
                ReasonCode::ScaleDownFailed,
                format!("the removal was undone: {}", objection.message),
            ));
        } else if !self.has_vanished() {
            self.report_stuck(Reason::new(
                &objection.code,
                format!("its server stays: {}", objection.message),
            ));
        }
    }

    /// Reports the last delete call if it failed. A working node that only a person can free is better used.
    fn has_given_up(&mut self) -> bool {
        let can_stay = self.deletion_by_user().is_none() && self.node().is_some_and(|node| node.ready);
        match self.state.delete_failure.clone() {
            Some(DeleteFailure::Cloud(error)) if error.kind == CloudErrorKind::Misconfigured && can_stay => {
                self.return_to_service(Reason::of(
                    ReasonCode::DeleteFailed,
                    format!("the node stays, as its server cannot be deleted: {error}"),
                ));
                return true;
            }
            Some(DeleteFailure::Cloud(error)) => {
                let reason = Reason::of(
                    ReasonCode::DeleteFailed,
                    format!("deleting the server failed, and is tried again: {error}"),
                );
                self.report_stuck(reason);
            }
            Some(DeleteFailure::Refused(why)) => {
                let message = format!("the last check before deleting the server failed: {}", why.message);
                self.warn(Reason::of(ReasonCode::DeletionRefused, message));
            }
            None => {}
        }
        false
    }

    /// A cloud can accept the call and fail later, so only its word on the server itself counts.
    fn confirm_deletion(&mut self, accepted: Time) {
        let looked_at = self.state.looked_at().filter(|at| *at >= accepted);
        let shutdown = if self.is_cloud_consistent() { SHUTDOWN } else { SHUTDOWN_ON_AWS };
        let next_look = looked_at
            .map_or(accepted + FIRST_LOOK, |at| at + (at.since(accepted) * 3).min(Duration::from_mins(1)));
        match (looked_at, self.state.server().map(|server| server.state)) {
            (Some(_), _) if self.is_absent() => self.clean_up(),
            (Some(at), Some(state)) if state != ServerState::Ending && at >= accepted + shutdown => {
                let error = CloudError::new(
                    CloudErrorKind::Transient,
                    "the cloud agreed, but the server is still there",
                );
                (self.state.delete_accepted, self.state.delete_failure) =
                    (None, Some(DeleteFailure::Cloud(error)));
                self.deleting();
            }
            _ => _ = self.reached(next_look) && self.attempt(RetryKey::Find, [Effect::Find]),
        }
    }

    /// Some Nodes can be told only by their server's address, and a cloud may deny a new server that has joined.
    fn may_have_joined_unseen(&self) -> bool {
        self.next.status.node.is_none() && self.server().is_none()
    }

    /// A create call that timed out can arrive after the server of its retry has gone, and make another.
    /// Until that is ruled out, the Machine counts against its pool's limits.
    fn may_get_second_server(&mut self) -> bool {
        if let Some(server) = self.inputs.found.second {
            self.next.status.provider_id = Some(server.provider_id.clone());
            self.next.status.launched_at = Some(round_up_to_second(server.created));
            self.next.status.node = None;
            *self.state = MachineState::default();
            return true;
        }
        let status = &self.next.status;
        let outcome_unknown_at =
            self.state.outcome_unknown_at.filter(|_| status.provider_id.is_some() && status.node.is_none());
        outcome_unknown_at.is_some_and(|at| self.inputs.found.listed_at < Some(at + LISTING_DELAY))
    }

    fn clean_up(&mut self) {
        self.next.gone = !self.may_get_second_server();
        if !self.next.gone {
            return;
        }
        let may_register = self.node().is_none() && self.next.status.node.is_none();
        if may_register
            && self.state.delete_accepted.is_some_and(|deleted| !self.reached(deleted + LATE_REGISTRATION))
        {
            return;
        }
        if self.node().is_some_and(|node| self.is_freeing_volumes(node)) {
            return;
        }
        let node = self.node().map(|node| Effect::DeleteNode { node: node.name.clone() });
        let token = self.next.status.provider_id.is_some().then_some(Effect::RevokeToken);
        self.attempt(
            RetryKey::Release,
            [self.evict_dead_pods(), node, token, Some(Effect::Release)].into_iter().flatten(),
        );
    }

    /// Kubernetes waits six minutes for a dead node to unmount a volume, unless its Node is there and has this taint.
    fn is_freeing_volumes(&mut self, node: &Node) -> bool {
        if node.attached_volumes == 0 || self.has_lasted(Timer::ServerGone, LONGEST_DETACH) {
            return false;
        }
        if !node.has_taint(OUT_OF_SERVICE_TAINT) {
            let taint = Effect::MarkOutOfService { node: node.name.clone() };
            self.attempt(RetryKey::MarkOutOfService, [taint].into_iter().chain(self.evict_dead_pods()));
        }
        true
    }

    /// Kubernetes would take another minute to notice that these are dead, and start them elsewhere.
    fn evict_dead_pods(&self) -> Option<Effect> {
        let dead = self.pods_to_evict().filter(|pod| pod.terminating.is_none()).map(|pod| pod.key.clone());
        Some(dead.collect::<Vec<_>>()).filter(|pods| !pods.is_empty()).map(|pods| Effect::Evict { pods })
    }
}
