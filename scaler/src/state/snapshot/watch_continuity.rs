//! Since when the leader has watched the cluster. Time before that counts against no node.

use std::time::Duration;

use slipway_planner::Time;

/// A dropped connection is no outage. If it restarted every deadline, a flaky network would let none pass.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct WatchContinuity {
    since: Option<Time>,
    failed_at: Option<Time>,
}

impl WatchContinuity {
    pub fn record_failure(&mut self, now: Time) {
        self.failed_at.get_or_insert(now);
    }

    /// Call it while the watches are whole.
    pub fn unbroken_since(&mut self, now: Time) -> Time {
        if self.failed_at.take().is_some_and(|failed_at| now.since(failed_at) >= SHORTEST_OUTAGE) {
            self.since = None;
        }
        *self.since.get_or_insert(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_restarts_the_clocks_and_a_dropped_connection_does_not() {
        let mut continuity = WatchContinuity::default();
        assert_eq!(continuity.unbroken_since(Time(0)), Time(0));
        continuity.record_failure(Time(60_000));
        assert_eq!(continuity.unbroken_since(Time(61_000)), Time(0));
        continuity.record_failure(Time(100_000));
        continuity.record_failure(Time(109_000));
        assert_eq!(continuity.unbroken_since(Time(110_000)), Time(110_000));
    }
}
