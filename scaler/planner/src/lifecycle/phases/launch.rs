//! Requested: getting exactly one server, or being sure that there is none.

use std::time::Duration;

use crate::lifecycle::backoff::LaunchResult;
use crate::lifecycle::machine_state::{CreateCall, RetryKey};
use crate::lifecycle::reconciler::Reconciler;
use crate::model::{CloudError, CloudErrorKind, Effect, Phase, Reason, ReasonCode, short_duration};

/// After this long, pods are better served by another cloud than by more retries.
const OUTAGE_PATIENCE: Duration = Duration::from_mins(1);

impl Reconciler<'_> {
    pub fn requested(&mut self) {
        let join_by = self.inputs.now + self.inputs.machine.spec.join_timeout;
        if self.next.status.provider_id.is_some() {
            self.next.launch_result =
                self.inputs.machine.spec.adopted.is_none().then_some(LaunchResult::Launched);
            return self.enter(Phase::Launched, Some(join_by), None);
        }
        if let Some(reason) = self.deletion_by_user() {
            return self.leave(reason);
        }
        if let Some(refusal) = self.state.refusal.clone() {
            return self.refused(&refusal);
        }
        if self.inputs.given_up {
            return self.fail(Reason::of(
                ReasonCode::LaunchAbandoned,
                "the cloud did not make the server when it was asked to",
            ));
        }
        if self.next.status.deadline.is_none() {
            self.enter(Phase::Requested, Some(join_by), None);
        }
        if let Some(reason) = self.reason_to_give_up() {
            let is_own = reason.is(ReasonCode::NoFreeAddress);
            let launch_result = if is_own { LaunchResult::Misconfigured } else { LaunchResult::Outage };
            self.report_failure(launch_result(reason.clone()));
            return self.fail(reason);
        }
        if let Some(error) = &self.state.error {
            self.warn(Reason::of(delay_code(error), format!("creating the server is delayed: {error}")));
        }
        if self.state.outcome_unknown_at.is_some() && self.state.not_found_at().is_none() {
            self.attempt(RetryKey::Find, [Effect::Find]);
        } else if let Some(paused) = &self.inputs.pool.paused_by_user {
            self.leave(paused.clone());
        } else if self.attempt(RetryKey::Launch, [Effect::Launch]) {
            self.state.create_call = CreateCall::Sent;
        }
    }

    fn reason_to_give_up(&mut self) -> Option<Reason> {
        let outlasted = self.state.failing_since.is_some_and(|since| self.reached(since + OUTAGE_PATIENCE));
        if !outlasted && !self.missed_join_deadline() {
            return None;
        }
        let spec = &self.inputs.machine.spec;
        Some(match &self.state.error {
            Some(error) => {
                Reason::of(delay_code(error), format!("could not create {}: {error}", spec.offering))
            }
            None => Reason::of(
                ReasonCode::CloudUnavailable,
                format!("the cloud made no {} within {}", spec.offering, short_duration(spec.join_timeout)),
            ),
        })
    }

    /// The cloud has said no, at once or after accepting the call.
    pub fn refused(&mut self, error: &CloudError) {
        let (code, what, launch_result): (_, _, fn(Reason) -> LaunchResult) = match error.kind {
            CloudErrorKind::SoldOut => (ReasonCode::SoldOut, "is sold out", LaunchResult::SoldOut),
            CloudErrorKind::OverQuota => {
                (ReasonCode::OverQuota, "would exceed a limit of the account", LaunchResult::OverQuota)
            }
            CloudErrorKind::Misconfigured => {
                (ReasonCode::LaunchRefused, "was refused", LaunchResult::Misconfigured)
            }
            _ => (ReasonCode::LaunchFailed, "could not be finished", LaunchResult::FailedToJoin),
        };
        let reason = Reason::of(code, format!("{} {what}: {error}", self.inputs.machine.spec.offering));
        self.report_failure(launch_result(reason.clone()));
        self.fail(reason);
    }
}

fn delay_code(error: &CloudError) -> ReasonCode {
    match error.kind {
        CloudErrorKind::Throttled => ReasonCode::Throttled,
        CloudErrorKind::NoFreeAddress => ReasonCode::NoFreeAddress,
        _ => ReasonCode::CloudUnavailable,
    }
}
