//! Serves `/metrics` and `/health-check`.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::counters::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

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
