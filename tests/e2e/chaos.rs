//! Seeded faults all at once. The seed fixes the load and the odds; timing still varies from run to run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use slipway_lab::faults::{Fault, Rule, Traffic};
use slipway_lab::hetzner::SoldOut;
use slipway_lab::http::Call;
use slipway_lab::lab::Scaler;
use slipway_lab::{Distribution, Lab, wait};

const MOST_PODS: usize = 4;
const MAX_NODES: usize = 6;
/// Rounds go on until the run has seen enough to mean something, however slow the machine is.
const FEWEST_ROUNDS: usize = 5;
const FEWEST_KILLS: usize = 4;
const FEWEST_PURCHASES: usize = 4;
const MOST_ROUNDS: usize = 50;
const LONGEST_ROUND: Duration = Duration::from_secs(20);

#[tokio::test]
async fn faults_leak_and_double_nothing_with_odd_seeds_on_k3s() -> Result<()> {
    run_seeds(1, Distribution::K3s).await
}

#[tokio::test]
async fn faults_leak_and_double_nothing_with_even_seeds_on_k0s() -> Result<()> {
    run_seeds(2, Distribution::K0s).await
}

async fn run_seeds(first: u64, distribution: Distribution) -> Result<()> {
    let last = std::env::var("LAB_SEEDS").map_or(Ok(2), |seeds| seeds.parse())?;
    for seed in (first..=last).step_by(2) {
        Lab::run(distribution, async |lab| run(lab, seed).await)
            .await
            .with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

async fn run(lab: &Lab, seed: u64) -> Result<()> {
    let mut dice = StdRng::seed_from_u64(seed);
    let neighbours = add_neighbours(lab)?;
    let offerings = json!({"serverTypes": ["cx23", "cax11"], "locations": ["fsn1", "nbg1"]});
    let pool = json!({"limits": {"maxNodes": MAX_NODES}, "disruption": {"budget": 2, "replace": false}, "hetzner": offerings});
    lab.apply_pool("workers", pool).await?;
    lab.deploy("web", 0, "1500m", json!({})).await?;
    let launch = lab.scaler()?.flag("cloud-sync-interval", "2s").flag("sold-out-rest", "5s");
    let scaler = launch.start().await?;
    let kills = inject_faults(lab, &scaler, &mut dice);

    let suffered = || (kills.load(Ordering::Relaxed), lab.purchases());
    let is_enough = |(kills, purchases)| kills >= FEWEST_KILLS && purchases >= FEWEST_PURCHASES;
    for round in (0..MOST_ROUNDS).take_while(|round| *round < FEWEST_ROUNDS || !is_enough(suffered())) {
        let pods = if round % 2 == 0 { dice.random_range(2..=MOST_PODS) } else { 1 };
        lab.scale("web", pods).await?;
        upset(lab, &mut dice, round).await?;
        let started = Instant::now();
        while started.elapsed() < LONGEST_ROUND && check_fleet(lab, &neighbours, pods).await.is_err() {
            lab.revive(&scaler).await?;
            check_limits(lab, &neighbours).await?;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }
    println!("seed {seed}: (kills, purchases) = {:?}", suffered());
    ensure!(is_enough(suffered()), "the faults missed");

    calm_down(lab).await?;
    lab.scale("web", MOST_PODS).await?;
    await_fleet(lab, &scaler, &neighbours, MOST_PODS).await?;
    lab.scale("web", 0).await?;
    await_fleet(lab, &scaler, &neighbours, 0).await?;
    ensure!(
        lab.api.list("Node").await?.is_empty() && lab.join_tokens().await?.is_empty(),
        "a Node or token is left"
    );
    check_history(lab, &neighbours)
}

/// Another cluster's server from a pool of the same name, and one made by hand to look like ours.
fn add_neighbours(lab: &Lab) -> Result<Vec<u64>> {
    let other_cluster = json!({
        "slipway.dev/cluster": "another", "slipway.dev/scaler": "kube-system.cluster-autoscaler",
        "slipway.dev/pool": "workers", "slipway.dev/machine": "workers-other",
    });
    let servers =
        [("workers-other", other_cluster), ("workers-by-hand", json!({"hcloud/node-group": "workers"}))];
    let order =
        |(name, labels)| json!({"name": name, "labels": labels, "server_type": "cx23", "image": "debian-13"});
    servers.into_iter().map(|server| lab.hetzner.create_server(order(server))).collect()
}

fn sometimes(dice: &mut StdRng, odds: f64, applies: fn(&Call) -> bool) -> Rule {
    let mut dice = StdRng::seed_from_u64(dice.random());
    Rule::when(move |call| applies(call) && dice.random_bool(odds))
}

fn inject_faults(lab: &Lab, scaler: &Scaler, dice: &mut StdRng) -> Arc<AtomicUsize> {
    let kills = Arc::new(AtomicUsize::new(0));
    let kill = || {
        let (scaler, kills) = (scaler.clone(), kills.clone());
        move |_: &Call| {
            scaler.kill();
            kills.fetch_add(1, Ordering::Relaxed);
        }
    };
    let matters =
        |call: &Call| call.is_write() && !call.path.contains("/leases") && !call.path.contains("/events");
    let apis: [(&Traffic, f64, _); 2] = [
        (lab.hetzner.traffic(), 0.12, ["rate_limit_exceeded", "unavailable"]),
        (lab.proxy.traffic(), 0.025, ["TooManyRequests", "ServiceUnavailable"]),
    ];
    for (traffic, odds, [throttled, down]) in apis {
        traffic.inject(sometimes(dice, odds, matters).before(kill()).fault(Fault::LoseRequest));
        traffic.inject(sometimes(dice, odds, matters).after(kill()));
        traffic.inject(sometimes(dice, odds, matters).fault(Fault::LoseReply));
        for fault in [Fault::Refuse(429, throttled), Fault::Refuse(503, down), Fault::BadGateway] {
            traffic.inject(sometimes(dice, 0.02, |call| !call.path.contains("/leases")).fault(fault));
        }
    }
    kills
}

async fn upset(lab: &Lab, dice: &mut StdRng, round: usize) -> Result<()> {
    let how = [SoldOut::AtCall, SoldOut::InAction, SoldOut::InActionLeavingServer][dice.random_range(0..3)];
    let location = ["fsn1", "nbg1", "*"][dice.random_range(0..3)];
    let hidden = lab
        .hetzner
        .servers()
        .into_iter()
        .map(|server| server.id)
        .filter(|_| dice.random_bool(0.25))
        .collect();
    lab.hetzner.configure(|settings| {
        (settings.sold_out, settings.unlisted) = (vec![("cx23", location, how)], hidden)
    });
    lab.proxy.drop_watches();
    if round == FEWEST_ROUNDS / 2 {
        lab.plane.restart_api_server().await?;
    }
    Ok(())
}

async fn calm_down(lab: &Lab) -> Result<()> {
    lab.hetzner.traffic().clear_rules();
    lab.proxy.traffic().clear_rules();
    lab.hetzner.configure(|settings| (settings.sold_out, settings.unlisted) = Default::default());
    // Machines in doubt hold their places for minutes, which the test need not sit out.
    lab.api.patch("NodePool", "workers", json!({"spec": {"limits": {"maxNodes": 100}}})).await
}

fn our_servers(lab: &Lab, neighbours: &[u64]) -> BTreeSet<String> {
    lab.hetzner
        .servers()
        .into_iter()
        .filter(|server| !neighbours.contains(&server.id))
        .map(|server| server.name)
        .collect()
}

/// A Machine is made before its server and outlives it, so one that is missing from both sides of a listing
/// of Machines means a leak.
async fn check_limits(lab: &Lab, neighbours: &[u64]) -> Result<()> {
    let before = our_servers(lab, neighbours);
    let machines = lab.api.list("Machine").await?;
    let servers = our_servers(lab, neighbours);
    for server in servers.intersection(&before) {
        ensure!(machines.iter().any(|machine| machine.name() == server), "{server} has no Machine");
    }
    ensure!(servers.len() <= MAX_NODES, "the pool's maximum is exceeded: {servers:?}");
    let draining = machines.iter().filter(|machine| machine["status"]["phase"] == "Draining").count();
    ensure!(draining <= 2, "the pool's budget is exceeded: {machines:?}");
    Ok(())
}

async fn await_fleet(lab: &Lab, scaler: &Scaler, neighbours: &[u64], count: usize) -> Result<()> {
    wait::until(&format!("the fleet has settled at {count}"), async || {
        lab.revive(scaler).await?;
        check_fleet(lab, neighbours, count).await
    })
    .await
}

/// Checks that there are `count` servers, each with a Machine and a running pod.
async fn check_fleet(lab: &Lab, neighbours: &[u64], count: usize) -> Result<()> {
    let servers = our_servers(lab, neighbours);
    let pods = lab.pods("web").await?;
    let in_use: BTreeSet<_> =
        pods.iter().filter(|pod| pod.is("Ready")).map(|pod| pod.text("/spec/nodeName").to_owned()).collect();
    ensure!(servers == in_use && servers.len() == count, "servers {servers:?}, in use {in_use:?}");
    // A Machine that never learnt of a server waits minutes, in case one turns up.
    let mut machines = lab.api.list("Machine").await?;
    machines.retain(|machine| {
        machine["status"]["phase"] != "Deleting" || machine["status"]["nodeName"].is_string()
    });
    ensure!(
        machines.len() == count && machines.iter().all(|it| it["status"]["phase"] == "Ready"),
        "{machines:?}"
    );
    ensure!(lab.join_tokens().await?.is_empty(), "a token is left");
    Ok(())
}

fn check_history(lab: &Lab, neighbours: &[u64]) -> Result<()> {
    let mut booted = BTreeSet::new();
    for name in lab.hosts.all().iter().map(|host| host.hardware().hostname) {
        ensure!(booted.insert(name.clone()), "two servers have booted for the Machine {name}");
    }
    for call in lab.hetzner.traffic().calls("*").iter().filter(|call| call.is_write()) {
        ensure!(
            !neighbours.iter().any(|id| call.path.contains(&id.to_string())),
            "{} {}",
            call.method,
            call.path
        );
    }
    Ok(())
}
