//! Limits and counts the agents' requests.

use governor::Quota;
use governor::clock::MonotonicClock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;

use super::rate_limit::{RateLimit, quota};
use super::stage_times::StageTimes;

/// For each Machine. A ticket stays readable on its node, and must not be a way to load the API server.
const REQUEST_RATE: Quota = quota(1, 30);
const PARALLEL_REQUESTS: usize = 32;

/// What all requests share.
pub struct RequestTracker {
    pub(super) rate: RateLimit<String>,
    pub(super) permits: Semaphore,
    outcomes: Family<[(&'static str, String); 1], Counter>,
    pub(super) stage_times: StageTimes,
}

impl RequestTracker {
    pub fn new(metrics: &mut Registry) -> Self {
        let outcomes = Family::default();
        metrics.register(
            "slipway_join_requests",
            "Connections to the join port, by how they ended",
            outcomes.clone(),
        );
        Self {
            rate: RateLimit::new(REQUEST_RATE, MonotonicClock),
            permits: Semaphore::new(PARALLEL_REQUESTS),
            outcomes,
            stage_times: StageTimes::register(metrics),
        }
    }

    pub fn count(&self, outcome: &str) {
        self.outcomes.get_or_create(&[("outcome", outcome.to_owned())]).inc();
    }
}
