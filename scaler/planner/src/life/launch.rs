//! Requested: getting exactly one server, or being sure that there is none.

use std::time::Duration;

use super::step::{Lesson, Turn, brief};
use super::track::{Chore, Order};
use crate::{CloudError, CloudErrorKind, Effect, Phase, Reason};

/// After this long, pods are better served by another cloud than by more retries.
const OUTAGE_PATIENCE: Duration = Duration::from_mins(1);

impl Turn<'_> {
    pub fn requested(&mut self) {
        let join_by = self.facts.now + self.facts.machine.spec.join_timeout;
        if self.next.status.provider_id.is_some() {
            self.next.lesson = self.facts.machine.spec.adopted.is_none().then_some(Lesson::Launched);
            return self.enter(Phase::Launched, Some(join_by), None);
        }
        if let Some(reason) = self.dismissal() {
            return self.leave(reason);
        }
        if let Some(refusal) = self.track.refusal.clone() {
            return self.refused(&refusal);
        }
        if self.facts.given_up {
            return self.fail(Reason::new(
                "LaunchAbandoned",
                "the cloud did not make the server when it was asked to",
            ));
        }
        if self.next.status.deadline.is_none() {
            self.enter(Phase::Requested, Some(join_by), None);
        }
        if let Some(reason) = self.reason_to_give_up() {
            self.teach(Lesson::Outage(reason.clone()));
            return self.fail(reason);
        }
        if let Some(error) = &self.track.error {
            self.warn(Reason::new(delay_code(error), format!("creating the server is delayed: {error}")));
        }
        if self.track.doubted_at.is_some() && self.track.not_found_at().is_none() {
            self.attempt(Chore::Find, [Effect::Find]);
        } else if self.attempt(Chore::Launch, [Effect::Launch]) {
            self.track.order = Order::Sent;
        }
    }

    fn reason_to_give_up(&mut self) -> Option<Reason> {
        let outlasted = self.track.failing_since.is_some_and(|since| self.reached(since + OUTAGE_PATIENCE));
        if !outlasted && !self.missed_join_deadline() {
            return None;
        }
        let spec = &self.facts.machine.spec;
        Some(match &self.track.error {
            Some(error) => {
                Reason::new(delay_code(error), format!("could not create {}: {error}", spec.offering))
            }
            None => Reason::new(
                "CloudUnavailable",
                format!("the cloud made no {} within {}", spec.offering, brief(spec.join_timeout)),
            ),
        })
    }

    /// The cloud has said no, at once or after accepting the order.
    pub fn refused(&mut self, error: &CloudError) {
        let (code, what, lesson): (_, _, fn(Reason) -> Lesson) = match error.kind {
            CloudErrorKind::SoldOut => ("SoldOut", "is sold out", Lesson::SoldOut),
            CloudErrorKind::OverQuota => {
                ("OverQuota", "would exceed a limit of the account", Lesson::OverQuota)
            }
            CloudErrorKind::Misconfigured => ("LaunchRefused", "was refused", Lesson::Misconfigured),
            _ => ("LaunchFailed", "could not be finished", Lesson::FailedToJoin),
        };
        let reason = Reason::new(code, format!("{} {what}: {error}", self.facts.machine.spec.offering));
        self.teach(lesson(reason.clone()));
        self.fail(reason);
    }
}

fn delay_code(error: &CloudError) -> &'static str {
    if error.kind == CloudErrorKind::Throttled { "Throttled" } else { "CloudUnavailable" }
}
