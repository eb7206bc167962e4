//! How the indexes and the planner grow with the cluster, and whether a day of churn leaves anything behind.

mod cluster;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cluster::{Cluster, PODS_PER_NODE};
use slipway_planner::Action;

/// How many times as much a node may cost among 5,000 as among 1,000.
const MOST_GROWTH: f64 = 2.0;
/// How much memory may grow between the sixth hour, when every node has been replaced, and the last.
const MOST_CREEP: f64 = 1.05;

fn main() -> Result<()> {
    // Each reads the process's memory, so each needs a process of its own.
    match std::env::args().nth(1).as_deref() {
        Some("churn") => churn(),
        _ => growth(),
    }
}

fn growth() -> Result<()> {
    println!("| Nodes | Pods | Taking them in | Idle pass | With two pending pods a node | Memory |");
    println!("|---|---|---|---|---|---|");
    let (mut cluster, mut intake, mut rows) = (Cluster::new(), Duration::ZERO, Vec::new());
    let at_start = resident_mib()?;
    for nodes in [1000, 2000, 5000] {
        let began = Instant::now();
        (cluster.nodes()..nodes).for_each(|_| cluster.add_node());
        intake += began.elapsed();
        cluster.wait(Duration::from_mins(10));
        cluster.plan_and_remember();
        let idle = quickest_pass(&cluster, false)?;
        let memory = resident_mib()? - at_start;
        cluster.tell_of_pending("ADDED", nodes * 2);
        let busy = quickest_pass(&cluster, true)?;
        cluster.tell_of_pending("DELETED", nodes * 2);
        let (pods, intake) = (nodes * PODS_PER_NODE, intake.as_secs_f64());
        println!("| {nodes} | {pods} | {intake:.2} s | {idle:.1} ms | {busy:.1} ms | {memory:.0} MiB |");
        rows.push([intake, idle, busy, memory].map(|cost| cost / nodes as f64));
    }
    let growth = rows[2].iter().zip(rows[0]).map(|(large, small)| large / small).fold(0.0, f64::max);
    println!("A node costs at most {growth:.2} times as much among 5,000 as among 1,000");
    ensure!(growth <= MOST_GROWTH, "the limit of {MOST_GROWTH} is missed");
    Ok(())
}

/// In milliseconds, of ten.
fn quickest_pass(cluster: &Cluster, buys: bool) -> Result<f64> {
    let mut quickest = Duration::MAX;
    for _ in 0..10 {
        let began = Instant::now();
        let plan = cluster.plan();
        quickest = quickest.min(began.elapsed());
        let bought = plan.actions.iter().any(|action| matches!(action, Action::Buy(_)));
        ensure!(bought == buys, "the pass is not of the kind to be measured");
    }
    Ok(quickest.as_secs_f64() * 1e3)
}

/// Each minute, five of 1,000 nodes are replaced with their pods, and a batch of pods waits and goes.
fn churn() -> Result<()> {
    let mut cluster = Cluster::new();
    (0..1000).for_each(|_| cluster.add_node());
    let mut by_hour = Vec::new();
    for _ in 0..24 {
        for _ in 0..60 {
            for _ in 0..5 {
                cluster.remove_oldest_node();
                cluster.add_node();
            }
            cluster.tell_of_pending("ADDED", 50);
            cluster.plan_and_remember();
            cluster.tell_of_pending("DELETED", 50);
            cluster.wait(Duration::from_mins(1));
        }
        by_hour.push(resident_mib()?);
    }
    println!("Resident MiB after each hour of churn: {by_hour:.1?}");
    ensure!(by_hour[23] <= by_hour[5] * MOST_CREEP, "memory is not flat");
    Ok(())
}

fn resident_mib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    Ok(kib.context("the kernel does not tell the resident set")?.parse::<f64>()? / 1024.0)
}
