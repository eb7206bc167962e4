//! What bursts cost with the real scaler buying and the real kube-scheduler placing, against the pattern bound.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use slipway_burst::{Burst, ServerType};
use slipway_lab::host::Boot;
use slipway_lab::{Distribution, Lab, quantity, wait};

const TARGET_PERCENT: f64 = 10.0;

/// The lab's types that are made over into a burst's.
const TYPES: [&str; 5] = ["cx23", "cx33", "cx43", "cx53", "cpx22"];

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 20)]
    bursts: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    #[arg(long, default_value_t = 1000)]
    pods: usize,
    #[arg(long, value_enum, default_value_t = Source::Waiting)]
    source: Source,
    /// Give the scaler this flag
    #[arg(long)]
    no_waves: bool,
}

struct Landing {
    servers: usize,
    /// For a month.
    cost: f64,
    /// From when the scaler could first see a pod until the last had a node.
    took: Duration,
}

/// How a burst's pods come to be.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Source {
    /// All pending, in the burst's order, when the scaler starts.
    Waiting,
    /// Made in that order while the scaler runs, as fast as the API server takes them.
    Pods,
    /// A Deployment for each shape. The controller manager works on five at a time, so shapes come in runs.
    Deployments,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments @ Arguments { bursts, first_seed, pods, .. } = Arguments::parse();
    println!(
        "Bursts of {pods} pods in the lab, with no consolidation\nseed  servers     cost    bound  excess  seconds"
    );
    let mut sum = 0.0;
    for seed in first_seed..first_seed + bursts {
        Lab::run(Distribution::K3s, async |lab| {
            let mut burst = Burst::new(seed, pods);
            let Landing { servers, cost, took } = land(lab, &mut burst, seed, &arguments).await?;
            let bound = burst.bound();
            let excess = 100.0 * (cost / bound - 1.0);
            println!("{seed:>4} {servers:>8} {cost:>8.2} {bound:>8.2} {excess:>6.1}% {:>8}", took.as_secs());
            sum += excess;
            Ok(())
        })
        .await?;
    }
    let mean = sum / bursts as f64;
    println!("mean excess {mean:.1}%; target {TARGET_PERCENT}%");
    ensure!(mean <= TARGET_PERCENT, "the target is missed");
    Ok(())
}

/// What was bought until every pod had a node.
async fn land(lab: &Lab, burst: &mut Burst, seed: u64, arguments: &Arguments) -> Result<Landing> {
    let Arguments { source, no_waves, .. } = *arguments;
    let start_scaler = async || lab.scaler()?.flag("no-waves", no_waves).start().await;
    lab.hetzner.configure(|settings| settings.server_limit = 10_000);
    TYPES.iter().zip(&burst.types).try_for_each(|(name, kind)| make_over(lab, name, kind))?;
    let pool = |shrink: bool| {
        let hetzner = json!({"serverTypes": TYPES, "network": null, "publicIPv4": false});
        json!({"limits": {"maxNodes": 1000}, "disruption": {"shrink": shrink, "replace": false}, "hetzner": hetzner})
    };
    lab.hosts.on_boot(|_, options| options.boot = Boot::AsNode(Vec::new()));
    lab.apply_pool("workers", pool(true)).await?;
    let scaler = start_scaler().await?;
    measure_types(lab, burst).await?;
    lab.apply_pool("workers", pool(false)).await?;

    let mut rng = StdRng::seed_from_u64(seed);
    lab.hosts.on_boot(move |_, options| {
        options.boot = Boot::AsNode(Vec::new());
        options.delay = Duration::from_millis(rng.random_range(20_000..30_000));
    });
    if source == Source::Waiting {
        scaler.stop().await?;
    }
    let mut began = Instant::now();
    make_pods(lab, burst, source).await?;
    if source == Source::Waiting {
        let last = format!("pod-{:06}", burst.pods.len() - 1);
        lab.await_object("Pod", &last, "has been tried", |pod| pod.condition("PodScheduled").is_some())
            .await?;
        began = Instant::now();
        start_scaler().await?;
    }
    wait::until("every pod has a node", async || {
        tokio::time::sleep(Duration::from_secs(5)).await;
        let pods = lab.api.list("Pod").await?;
        let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count();
        ensure!(bound == burst.pods.len(), "{bound} have");
        Ok(())
    })
    .await?;

    let servers = lab.hetzner.servers();
    let price =
        |name: &str| Some(TYPES.iter().zip(&burst.types).find(|(known, _)| **known == name)?.1.monthly);
    let cost: Option<f64> = servers.iter().map(|server| price(&server.server_type)).sum();
    let cost = cost.context("a server is of an unknown type")?;
    Ok(Landing { servers: servers.len(), cost, took: began.elapsed() })
}

async fn make_pods(lab: &Lab, burst: &Burst, source: Source) -> Result<()> {
    let spec = |shape: usize| -> Value {
        let (cpu, memory) = burst.shapes[shape];
        let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
        json!({"containers": [{"name": "app", "image": "app.invalid/app", "resources": {"requests": requests}}]})
    };
    match source {
        Source::Waiting | Source::Pods => {
            for (index, &shape) in burst.pods.iter().enumerate() {
                let metadata = json!({"name": format!("pod-{index:06}")});
                let pod =
                    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec(shape)});
                lab.api.apply(pod).await?;
            }
        }
        Source::Deployments => {
            let deploy = async |shape| {
                let replicas = burst.pods.iter().filter(|&&pod| pod == shape).count();
                lab.deploy(&format!("app-{shape}"), replicas, "0", spec(shape)).await
            };
            try_join_all((0..burst.shapes.len()).map(deploy)).await?;
        }
    }
    Ok(())
}

fn make_over(lab: &Lab, name: &str, kind: &ServerType) -> Result<()> {
    lab.hetzner.edit("server_types", name, |json| {
        (json["cores"], json["memory"]) = (kind.cores.into(), (kind.gib as f64).into());
        for price in json["prices"].as_array_mut().into_iter().flatten() {
            price["price_monthly"]["net"] = format!("{:.2}", kind.monthly).into();
            price["price_hourly"]["net"] = format!("{:.4}", kind.monthly / 624.0).into();
        }
    })
}

/// Boots one node of each type and lets it go again, since the bound is about what nodes really offer.
async fn measure_types(lab: &Lab, burst: &mut Burst) -> Result<()> {
    for name in TYPES {
        lab.deploy(name, 1, "0", json!({"nodeSelector": {"node.kubernetes.io/instance-type": name}})).await?;
    }
    for (name, kind) in TYPES.iter().zip(&mut burst.types) {
        let node = lab.await_running(name, 1).await?.remove(0);
        let amount = |resource| quantity(node.text(&format!("/status/allocatable/{resource}")));
        kind.room = ((amount("cpu")? * 1000.0).round() as i64, amount("memory")? as i64 >> 20);
    }
    lab.await_machines(TYPES.len()).await?;
    for name in TYPES {
        lab.api.delete("Deployment", name).await?;
    }
    lab.await_nothing_left().await
}
