//! Waiting on conditions.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Generous, because it only matters when a test fails or the machine is overloaded.
fn patience() -> Duration {
    let chosen = std::env::var("LAB_PATIENCE_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
    Duration::from_secs(chosen.unwrap_or(180))
}

/// Calls `check` until it succeeds. On giving up, reports `what` was awaited and the last error.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match check().await {
            Err(_) if started.elapsed() < patience() => {
                let pause =
                    (started.elapsed() / 8).clamp(Duration::from_millis(50), Duration::from_millis(500));
                tokio::time::sleep(pause).await;
            }
            outcome => return outcome.with_context(|| format!("gave up waiting until {what}")),
        }
    }
}

/// Checks that something stays true for a while: the only way to show that nothing happens.
pub async fn holds(what: &str, span: Duration, mut check: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    loop {
        check().await.with_context(|| format!("it stopped being true that {what}"))?;
        if started.elapsed() > span {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
