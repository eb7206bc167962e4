//! Serves `/metrics` and `/health-check`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::Metrics;

/// As cluster-autoscaler's: restarting sooner would not bring an API server back.
const MAX_FAILING_TIME: Duration = Duration::from_mins(15);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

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

    fn is_good(&self, now: Instant) -> bool {
        self.due_since().is_none_or(|since| now.duration_since(since) < MAX_FAILING_TIME)
    }

    fn due_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.due_since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn serve(listener: TcpListener, registry: Registry, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let registry = Arc::new(registry);
    let scrape = async move || {
        let mut body = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut body, &registry);
        encoded
            .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], body))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let check = async move || {
        if metrics.health.is_good(Instant::now()) {
            (StatusCode::OK, "OK")
        } else {
            (StatusCode::INTERNAL_SERVER_ERROR, "the leader has been unable to finish a pass for 15 minutes")
        }
    };
    axum::serve(listener, Router::new().route("/metrics", get(scrape)).route("/health-check", get(check)))
        .await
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
