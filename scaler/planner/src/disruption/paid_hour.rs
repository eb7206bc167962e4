//! When a node should leave, if each hour that it starts is paid in full.

use std::time::Duration;

use super::candidate::Candidate;
use crate::model::{Budget, Time};

const HOUR: Duration = Duration::from_hours(1);
/// From the taint to the cloud's answer to the delete call, with time for a retry.
const TEARDOWN: Duration = Duration::from_secs(45);
/// How much of the budget's time an empty node takes.
const TURN: Duration = Duration::from_secs(20);
/// How long before the last moment a node starts to leave.
const SLACK: Duration = Duration::from_mins(2);
/// How long before the last moment a node with pods is first looked at, idle time aside.
const HORIZON: Duration = Duration::from_mins(12);
/// Pods rarely use a longer grace period in full.
const LONGEST_GRACE: Duration = Duration::from_mins(10);

/// The next chance for a node to be gone before another hour begins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct RemovalWindow {
    pub opens: Time,
    pub hour_ends: Time,
    /// How long it takes up a place in the pool's budget.
    turn: Duration,
}

impl RemovalWindow {
    /// `lead` is what must happen before the drain. `None` if time is not bought by the hour.
    pub fn of(node: &Candidate, lead: Duration, now: Time) -> Option<RemovalWindow> {
        let hourly = node.machine.spec.price.as_ref().is_some_and(|price| price.billed_by_the_hour);
        let window = (hourly && node.pool.disruption.hold_paid_hour).then(|| {
            let grace = node.reschedulable_pods.iter().map(|pod| pod.shape.eviction.grace_period).max();
            let drain = node.pool.disruption.load_balancer_delay + grace.unwrap_or_default();
            RemovalWindow::next(node.launched, lead + drain.min(LONGEST_GRACE), now)
        });
        // A short window might never coincide with the end of the node's hour.
        let is_allowed = |time| node.pool.disruption.next_opening(time) == time;
        window.filter(|window| is_allowed(window.opens) && is_allowed(window.opens + lead))
    }

    fn next(launched: Time, work: Duration, now: Time) -> RemovalWindow {
        let hour_ends = hour_end(launched, now + work + TEARDOWN);
        RemovalWindow { opens: hour_ends - work - TEARDOWN - SLACK, hour_ends, turn: work + TURN }
    }

    /// When to start watching whether the node is needed. Whole minutes, so that many nodes share one pass.
    pub fn watch_from(self, idle_after: Duration) -> Time {
        let Time(millis) = self.opens - HORIZON - idle_after;
        Time(millis - millis.rem_euclid(60_000))
    }
}

/// The end of the paid hour that `time` falls in.
pub(crate) fn hour_end(launched: Time, time: Time) -> Time {
    let hours = time.since(launched).as_secs() / HOUR.as_secs() + 1;
    launched + Duration::from_hours(hours)
}

/// Opens a pool's windows early enough for all of them to pass through its budget in time, as nodes bought in
/// one burst have hours that end together.
pub(crate) fn stagger(mut windows: Vec<&mut RemovalWindow>, budget: Budget, pool_size: u32) {
    windows.sort_by_key(|window| window.opens);
    let mut following: Option<Time> = None;
    for (gone_before, window) in windows.into_iter().enumerate().rev() {
        let at_once = budget.of(pool_size.saturating_sub(gone_before as u32)).max(1);
        if let Some(following) = following {
            window.opens = window.opens.min(following - window.turn / at_once);
        }
        following = Some(window.opens);
    }
}

/// Such as `14:05 UTC`.
pub(crate) fn clock(time: Time) -> String {
    let minutes = time.0.div_euclid(60_000).rem_euclid(24 * 60);
    format!("{:02}:{:02} UTC", minutes / 60, minutes % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: i64, seconds: i64) -> Time {
        Time((minutes * 60 + seconds) * 1000)
    }

    #[test]
    fn an_exit_that_can_no_longer_be_made_in_time_moves_to_the_next_hour() {
        let window = |now| RemovalWindow::next(at(7, 0), Duration::ZERO, now);
        assert_eq!((window(at(10, 0)).opens, window(at(10, 0)).hour_ends), (at(64, 15), at(67, 0)));
        assert_eq!(window(at(66, 14)).hour_ends, at(67, 0));
        assert_eq!(window(at(66, 15)).hour_ends, at(127, 0));
    }

    #[test]
    fn only_exits_that_would_queue_for_the_budget_open_earlier() {
        let mut windows =
            [0, 0, 0, 30].map(|minute| RemovalWindow::next(at(minute, 0), Duration::ZERO, at(40, 0)));
        stagger(windows.iter_mut().collect(), Budget::Nodes(1), 4);
        assert_eq!(windows.map(|window| window.opens), [at(56, 35), at(56, 55), at(57, 15), at(87, 15)]);
    }
}
