//! How long a cluster is without a leader when that one is told to stop.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::runtime::wait::await_condition;
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use crate::table::Figure;
use crate::testbed::{Offerings, Scaler, Testbed};

const LEASE: &str = "cluster-autoscaler";
const TRIALS: u32 = 5;

fn holder(lease: Option<&Lease>) -> Option<String> {
    lease?.spec.as_ref()?.holder_identity.clone().filter(|holder| !holder.is_empty())
}

pub async fn measure(scaler: &Scaler) -> Result<Vec<Figure>> {
    let testbed = Testbed::new(scaler, Offerings { types: &["cx23"], locations: &["fsn1"] }).await?;
    let leases = Api::<Lease>::namespaced(testbed.api.client.clone(), "kube-system");
    let mut leader = testbed.start(&[])?;
    let mut slowest = Duration::ZERO;
    for trial in 0..TRIALS {
        let is_held = async || holder(leases.get_opt(LEASE).await?.as_ref()).context("nobody holds it");
        let old = testbed.until(&leader, "a replica leads", is_held).await?;
        let standby = testbed.start(&[])?;
        // Time for the standby to start, and to vary where in its round of looks the signal falls.
        sleep(Duration::from_secs(3) + Duration::from_millis(100) * trial).await;
        ensure!(standby.0.status().is_none(), "the standby has ended:\n{}", standby.0.log());

        let signalled = Instant::now();
        leader.0.signal(Signal::SIGTERM);
        let is_taken_over = |lease: Option<&Lease>| holder(lease).is_some_and(|new| new != old);
        let taken_over = await_condition(leases.clone(), LEASE, is_taken_over);
        timeout(Duration::from_mins(1), taken_over).await.context("nobody took the Lease over")??;
        slowest = slowest.max(signalled.elapsed());
        leader = standby;
    }
    let measure = format!("SIGTERM to the other replica holding the Lease, slowest of {TRIALS}");
    Ok(vec![Figure::new(measure, slowest.as_secs_f64(), "s").target(2.0)])
}
