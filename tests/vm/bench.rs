//! From the create call to a running pod, three ways: `make bench-boot`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use slipway_lab::guest::{Cluster, SERVER};
use slipway_lab::lab::ScriptedJoin;
use slipway_lab::{Distribution, wait};

use crate::disk::{Contents, Disk, Factory};
use crate::machine::{Machine, accelerator};
use crate::network::{METADATA, MIRROR, create_taps};

/// Of the script's time.
const TARGET: f64 = 0.5;

struct Row {
    name: &'static str,
    disk: Disk,
    pool: Value,
    samples: Vec<Sample>,
}

/// In seconds.
#[derive(Debug)]
struct Sample {
    to_pod: f64,
    cpu: f64,
    /// By the guest's clock, until cloud-init has written the user data's files. All rows spend it.
    to_files: f64,
    /// The host's load average over the last minute, at the end.
    load: f64,
}

pub async fn run(cluster: &mut Cluster, factory: &Factory, runs: u8) -> Result<()> {
    create_taps().await?;
    let mut rows = Vec::new();
    for (name, contents, pool) in [
        ("A cloud-init script installs the worker", Contents::NoWorker, scripted_pool(cluster).await?),
        ("The agent, with all unpacked at boot", Contents::Packed, json!({})),
        ("The agent, with all unpacked in the image", Contents::Unpacked, json!({})),
    ] {
        rows.push(Row { name, disk: factory.build(contents, false).await?, pool, samples: Vec::new() });
    }
    let _scaler = cluster.start_scaler()?;
    // In turns, so that a change in the host's load falls on all rows.
    for _ in 0..runs {
        for row in &mut rows {
            let sample = measure(cluster, row).await.with_context(|| cluster.logs())?;
            println!("{}: {sample:.1?}", row.name);
            row.samples.push(sample);
        }
    }
    report(&rows);
    Ok(())
}

/// A pool whose user data downloads the program and only the images that the pod needs, and joins with a
/// standing token.
async fn scripted_pool(cluster: &Cluster) -> Result<Value> {
    let (distribution, ca_pem) = (cluster.distribution, &cluster.ca_pem().await?);
    let join = ScriptedJoin { api: &cluster.api, distribution, server: SERVER, ca_pem };
    let mut config = join.cloud_config("team=web").await?;

    let images = if distribution == Distribution::K0s { "k0s/images" } else { "rancher/k3s/agent/images" };
    let install = format!(
        "curl -fsS {MIRROR}/program -o /usr/local/bin/{distribution}; chmod +x /usr/local/bin/{distribution}
        curl -fsS {MIRROR}/worker-images.tar --create-dirs -o /var/lib/{images}/worker.tar
        id=hcloud://$(curl -fsS {METADATA}/hetzner/v1/metadata/instance-id)"
    );
    let commands = config["runcmd"].as_array_mut().context("there are no commands")?;
    if distribution == Distribution::K0s {
        let words: Vec<String> = serde_json::from_value(commands[0].take())?;
        commands[0] = json!(format!("{} --kubelet-extra-args=--provider-id=$id", words.join(" ")));
    } else {
        let unit = include_str!("../../images/node/units/k3s-agent.service");
        let configure = format!(
            "echo \"kubelet-arg: [provider-id=$id]\" >/etc/rancher/k3s/config.yaml.d/id.yaml
            cat >/etc/systemd/system/k3s-agent.service <<'UNIT'\n{unit}UNIT"
        );
        commands.insert(0, json!(configure));
    }
    commands.insert(0, json!(install));
    let user_data = json!({"inline": format!("#cloud-config\n{config}\n")});
    Ok(json!({"node": {"taints": null}, "boot": {"agent": null, "userData": user_data}}))
}

async fn measure(cluster: &mut Cluster, row: &Row) -> Result<Sample> {
    let server = cluster.buy_for_greeter(row.pool.clone()).await?;
    let calls = cluster.hetzner.traffic().log();
    let created: Instant =
        calls.iter().rfind(|it| it.call.is("POST /servers")).context("no create call")?.call.at;
    let machine = Machine::boot(&row.disk, &server).await?;
    let work = async {
        wait::until("the pod runs", async || {
            let pod = cluster.api.get("Pod", "greeter").await?;
            ensure!(pod["status"]["phase"] == "Running", "{pod:?}");
            Ok(())
        })
        .await?;
        let (to_pod, cpu) = (created.elapsed().as_secs_f64(), machine.cpu_time()?.as_secs_f64());
        let load = std::fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().parse()?;
        let stage = "systemctl show cloud-init-network --value --property ActiveEnterTimestampMonotonic";
        let to_files = machine.run(stage).await?.trim().parse::<f64>()? / 1e6;
        cluster.delete_pool().await?;
        cluster.await_nothing_left().await?;
        Ok(Sample { to_pod, cpu, to_files, load })
    };
    machine.watch(work).await
}

fn median(row: &Row, of: impl Fn(&Sample) -> f64) -> f64 {
    let mut values: Vec<_> = row.samples.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn report(rows: &[Row]) {
    println!(
        "\nMedians of {} runs, in QEMU with the accelerator {}.\n",
        rows[0].samples.len(),
        accelerator()
    );
    println!(
        "| Way | Create to pod running | After cloud-init's files | QEMU's CPU | Host's load |\n|---|---|---|---|---|"
    );
    for row in rows {
        println!(
            "| {} | {:.0} s | {:.0} s | {:.0} s | {:.1} |",
            row.name,
            median(row, |it| it.to_pod),
            median(row, |it| it.to_pod - it.to_files),
            median(row, |it| it.cpu),
            median(row, |it| it.load),
        );
    }
    let [script, ours] = [&rows[0], &rows[rows.len() - 1]].map(|row| median(row, |it| it.to_pod));
    let verdict = if ours / script <= TARGET { "met" } else { "missed" };
    println!(
        "\nThe image takes {:.0}% of the script's time. The target of {:.0}% is {verdict}.",
        100.0 * ours / script,
        100.0 * TARGET
    );
}
