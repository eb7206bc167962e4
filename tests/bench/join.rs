//! Measures the join: how quick and how small the agent is, and how fast the scaler answers a crowd.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::future::try_join_all;
use serde_json::json;
use slipway_lab::host::programs::STARTS;
use slipway_lab::host::{Boot, Host};
use slipway_lab::lab::{JoinClient, Launch};
use slipway_lab::{Distribution, Lab, wait};

const BOOTS: usize = 15;
const CROWD: usize = 500;

const START_TARGET: Duration = Duration::from_millis(100);
const MEBIBYTES_TARGET: u64 = 10;
const CROWD_TARGET: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Arguments {
    /// Leave out the agent's own figures.
    #[arg(long)]
    crowd_only: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut all_met = true;
    if !Arguments::parse().crowd_only {
        for distribution in [Distribution::K3s, Distribution::K0s] {
            all_met &= single_boots(&Lab::start(distribution).await?).await?;
        }
    }
    all_met &= crowd(&Lab::start(Distribution::K3s).await?).await?;
    ensure!(all_met, "a target was missed");
    Ok(())
}

/// Straight to the API server: the lab's proxy would be measured too.
fn scaler(lab: &Lab) -> Result<Launch> {
    Ok(lab.scaler()?.flag("kubeconfig", lab.plane.kubeconfig().display()))
}

/// Tells whether the targets were met.
async fn single_boots(lab: &Lab) -> Result<bool> {
    let agent_start = Arc::new(Mutex::new(SystemTime::now()));
    let clock = agent_start.clone();
    lab.hosts.on_boot(move |_, options| {
        // A real server takes longer to boot than the scaler takes to record it.
        options.delay = Duration::from_secs(1);
        let clock = clock.clone();
        options.edit_boot_file = Some(Box::new(move |_| *clock.lock().unwrap() = SystemTime::now()));
    });
    scaler(lab)?.start().await?;
    let (mut times, mut peak) = (Vec::new(), 0);
    for index in 0..BOOTS {
        lab.apply_pool("workers", json!({"limits": {"minNodes": index + 1, "maxNodes": BOOTS}})).await?;
        let host = lab.await_host(index).await?;
        let started =
            wait::until(
                "the unit is started",
                async || Ok(fs::metadata(host.disk.path(STARTS))?.modified()?),
            );
        times.push(started.await?.duration_since(*agent_start.lock().unwrap())?);
        peak = peak.max(peak_kibibytes(&host).await?);
        lab.await_machines(index + 1).await?;
    }
    times.sort();
    let (distribution, median, slowest) = (lab.distribution(), times[BOOTS / 2], times[BOOTS - 1]);
    println!(
        "{distribution}: agent start to unit started: median {median:.0?}, slowest of {BOOTS} {slowest:.0?} (target {START_TARGET:?})"
    );
    println!(
        "{distribution}: agent's peak resident memory: {:.1} MiB (target {MEBIBYTES_TARGET})",
        peak as f64 / 1024.0
    );
    Ok(median <= START_TARGET && peak <= MEBIBYTES_TARGET * 1024)
}

/// Follows the agent of this server until it ends.
async fn peak_kibibytes(host: &Host) -> Result<u64> {
    let arguments = format!("\0run\0--root\0{}\0", host.disk.0.display());
    let mut processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    let agent = processes.find(|process| {
        fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.contains(&arguments))
    });
    let status = agent.context("the agent ended before it was measured")?.join("status");
    let read = || {
        let status = fs::read_to_string(&status).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
    };
    let mut peak = 0;
    while let Some(now) = read() {
        peak = now;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(peak)
}

/// Each caller has a ticket and a TLS connection of its own, and all come from one address.
async fn crowd(lab: &Lab) -> Result<bool> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    // A Hetzner network holds only a hundred servers.
    let pool = json!({"limits": {"minNodes": CROWD, "maxNodes": CROWD}, "hetzner": {"network": null}});
    lab.apply_pool("workers", pool).await?;
    let scaler = scaler(lab)?.flag("cloud-sync-interval", "1h").start().await?;
    let mut callers = Vec::new();
    for server in lab.await_purchases(CROWD).await? {
        callers.push(JoinClient::of(lab, &scaler, &server).await?);
    }
    let cloud_calls = || lab.hetzner.traffic().log().len();
    wait::until("the scaler and its Events are at rest", async || {
        let before = (cloud_calls(), lab.api.list("Event").await?.len());
        tokio::time::sleep(Duration::from_secs(5)).await;
        ensure!(before == (cloud_calls(), lab.api.list("Event").await?.len()), "they are not");
        Ok(())
    })
    .await?;

    let (calls_before, started) = (cloud_calls(), Instant::now());
    try_join_all(callers.iter().map(granted)).await?;
    let elapsed = started.elapsed();
    let calls = cloud_calls() - calls_before;
    println!(
        "{CROWD} callers at once: all answered in {elapsed:.1?} (target {CROWD_TARGET:?}), with {calls} cloud calls (target 0)"
    );
    Ok(elapsed <= CROWD_TARGET && calls == 0)
}

/// Asks until it is granted, as an agent does when an overloaded scaler hangs up.
async fn granted(caller: &JoinClient) -> Result<()> {
    wait::until("a caller is granted its join", async || {
        let answer = caller.ask(json!({})).await?;
        ensure!(answer == "Granted", "the answer is {answer}");
        Ok(())
    })
    .await
}
