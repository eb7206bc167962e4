//! Whether the leader still finishes its passes.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// As cluster-autoscaler's: restarting sooner would not bring an API server back.
const MAX_FAILING_TIME: Duration = Duration::from_mins(15);

/// A leader that cannot watch, whose passes fail, or that hangs in one, all have a pass overdue.
#[derive(Default)]
pub struct Health {
    due_since: Mutex<Option<Instant>>,
}

impl Health {
    pub fn pass_is_due(&self) {
        self.due_since().get_or_insert_with(Instant::now);
    }

    pub fn nothing_is_due(&self) {
        *self.due_since() = None;
    }

    pub(super) fn is_good(&self, now: Instant) -> bool {
        self.due_since().is_none_or(|since| now.duration_since(since) < MAX_FAILING_TIME)
    }

    fn due_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.due_since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_unbroken_failure_is_unhealthy() {
        let health = Health::default();
        health.pass_is_due();
        assert!(health.is_good(Instant::now()));
        assert!(!health.is_good(Instant::now() + MAX_FAILING_TIME));
        health.nothing_is_due();
        assert!(health.is_good(Instant::now() + MAX_FAILING_TIME));
    }
}
