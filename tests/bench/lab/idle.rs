//! What a settled cluster costs the scaler: memory, CPU and cloud calls.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::http::Task;
use tokio::time::sleep;

use crate::etcd::Etcd;
use crate::objects::{self, Detail, GROUP, PODS_PER_NODE};
use crate::table::Figure;
use crate::testbed::{Offerings, Running, Scaler, Testbed};

const CHOICE: Offerings = Offerings { types: &["cx43", "cx23", "cx33"], locations: &["fsn1"] };
/// At the default `--cloud-sync-interval`.
const SYNCS_PER_HOUR: usize = 12;
/// So that the scaler outlasts a restart of the API server as leader. Renewals are as frequent as ever.
const LONG_LEASE: [&str; 2] = ["--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m"];

pub async fn measure(scaler: &Scaler, nodes: usize, detail: Detail) -> Result<Vec<Figure>> {
    let testbed = Testbed::new(scaler, CHOICE).await?;
    let _heartbeats = testbed.populate(nodes, detail).await?;
    let by_size = |small: f64, large: f64| if nodes <= 100 { small } else { large };
    let kind = if detail == Detail::Plain { "plain" } else { "realistic" };
    let cluster = format!("{nodes} nodes, {} {kind} pods", nodes * PODS_PER_NODE);

    let counted_calls =
        if scaler.is_peer() { None } else { Some(testbed.adopt_and_count_calls(nodes).await?) };
    let (flags, span): (&[&str], _) = match scaler {
        Scaler::Slipway(_) => (&["--cloud-sync-interval=1m"], Duration::from_mins(1)),
        Scaler::Peer(_) => (&[], Duration::from_secs(140)),
    };
    let running = testbed.start(&[flags, &LONG_LEASE].concat())?;
    testbed.await_calm(&running).await?;
    let (cpu, calls) = (running.cpu_time()?, testbed.calls());
    sleep(span).await;
    let millicores = (running.cpu_time()? - cpu).div_duration_f64(span) * 1000.0;
    let observed_calls = (testbed.calls() - calls) as f64 * Duration::from_hours(1).div_duration_f64(span);

    let mut figures = vec![
        Figure::new(format!("Resident memory, {cluster}"), running.mebibytes("VmRSS")?, "MiB")
            .target(by_size(25.0, 60.0)),
        Figure::new(format!("Idle CPU, {cluster}"), millicores, "millicores")
            .target((nodes > 100).then_some(7.0)),
    ];
    let peak = testbed.peak_of_relist(&running).await?;
    figures.push(
        Figure::new(format!("Peak memory of a relist, {cluster}"), peak, "MiB")
            .target((nodes > 100).then_some(100.0)),
    );
    if detail == Detail::Plain {
        let calls = counted_calls.unwrap_or(observed_calls.round());
        figures.push(
            Figure::new(format!("Idle cloud calls an hour, {nodes} nodes"), calls, "")
                .target(by_size(60.0, 300.0)),
        );
    }
    let writes =
        testbed.cloud.traffic().log().into_iter().filter(|exchange| exchange.call.is_write()).count();
    ensure!(writes == 0, "the cluster was not idle: the cloud had {writes} writes");
    Ok(figures)
}

impl Testbed<'_> {
    /// Fills the cloud and the cluster, and keeps up the nodes' heartbeats until the task is dropped.
    async fn populate(&self, count: usize, detail: Detail) -> Result<Task> {
        // They would only compete for the CPU, and miss the kubelets.
        self.plane.stop_controllers();
        self.cloud.configure(|settings| settings.create_time = Duration::ZERO);
        let mut nodes = Vec::new();
        for name in (0..count).map(|index| format!("{GROUP}-{index:04x}")) {
            let server = self.cloud.create_server(json!({
                "name": name, "server_type": "cx43", "location": "fsn1", "image": "ubuntu-24.04",
                "labels": {"hcloud/node-group": GROUP},
            }))?;
            nodes.push((name, server));
        }
        let (etcd, pods) = (Etcd::of(&self.plane)?, count * PODS_PER_NODE);
        etcd.put(nodes.iter().map(|(name, server)| objects::node(name, *server, detail))).await?;
        etcd.put(objects::replica_sets(pods)).await?;
        etcd.put((0..pods).map(|index| objects::running_pod(index, &nodes[index % count].0, detail))).await?;
        Ok(Task::spawn(async move {
            if let Err(error) = beat(&etcd, &nodes, detail).await {
                eprintln!("the heartbeats have stopped: {error:#}");
            }
        }))
    }

    /// Lets Slipway adopt the servers, then counts the calls of an hour's syncs, run in quick succession.
    async fn adopt_and_count_calls(&self, nodes: usize) -> Result<f64> {
        let running = self.start(&["--cloud-sync-interval=2s"])?;
        self.until(&running, "every server is adopted", async || {
            let pool = self.api.get("NodePool", GROUP).await?;
            ensure!(pool["status"]["nodes"] == nodes, "{pool:?}");
            Ok(())
        })
        .await?;
        let settled = self.calls();
        let calls = self.until(&running, "an hour's syncs are done", async || {
            let log = self.cloud.traffic().log().split_off(settled);
            // A sync may list under several selectors, but asks for no page twice.
            let listings = || log.iter().enumerate().filter(|(_, it)| it.call.is("GET /servers"));
            let (_, marker) = listings().next().context("no listing yet")?;
            let mut syncs = listings().filter(|(_, it)| it.call.query == marker.call.query);
            let (first, _) = syncs.next().context("no sync yet")?;
            let (last, _) = syncs.nth(SYNCS_PER_HOUR - 1).context("too few syncs yet")?;
            Ok((last - first) as f64)
        });
        let calls = calls.await?;
        running.0.kill();
        self.api.erase("Lease", |lease| lease.name() == "cluster-autoscaler").await?;
        Ok(calls)
    }

    /// Waits until the scaler has listed the servers, and has then used under a fifth of a core for ten seconds.
    async fn await_calm(&self, running: &Running) -> Result<()> {
        let before = self.calls();
        self.until(running, "the scaler calms down", async || {
            let (cpu, listed, since) = (running.cpu_time()?, self.calls() > before, Instant::now());
            sleep(Duration::from_secs(10)).await;
            ensure!(listed, "it has not called the cloud");
            ensure!(running.cpu_time()? - cpu < since.elapsed() / 5, "it is still busy");
            Ok(())
        })
        .await
    }

    /// A restarted API server has lost its history, so every watch must list again.
    async fn peak_of_relist(&self, running: &Running) -> Result<f64> {
        running.forget_peak_memory()?;
        self.plane.restart_api_server().await?;
        self.until(running, "the pods are watched again", async || {
            let metrics = self.plane.kubectl(&["get", "--raw", "/metrics"]).await?;
            let is_client_watch = |line: &&str| {
                line.starts_with("apiserver_longrunning_requests{") && line.contains(r#"resource="pods""#)
            };
            // One watch is the API server's own.
            let watches: u32 = metrics
                .lines()
                .filter(is_client_watch)
                .filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok())
                .sum();
            ensure!(watches > 1, "{watches} watches");
            Ok(())
        })
        .await?;
        self.until(running, "the relist is over", async || {
            let cpu = running.cpu_time()?;
            sleep(Duration::from_secs(5)).await;
            ensure!(running.cpu_time()? - cpu < Duration::from_millis(500), "the scaler is still busy");
            running.mebibytes("VmHWM")
        })
        .await
    }

    fn calls(&self) -> usize {
        self.cloud.traffic().log().len()
    }
}

/// As kubelets do: a Lease every ten seconds, and the Node's status every five minutes.
async fn beat(etcd: &Etcd, nodes: &[(String, u64)], detail: Detail) -> Result<()> {
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    for second in 0.. {
        seconds.tick().await;
        let due = |period| nodes.iter().skip(second % period).step_by(period);
        let leases = due(10).map(|(name, server)| objects::node_lease(name, *server));
        let statuses = due(300).map(|(name, server)| objects::node(name, *server, detail));
        etcd.put(leases.chain(statuses).collect::<Vec<_>>()).await?;
    }
    Ok(())
}
