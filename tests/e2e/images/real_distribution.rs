//! The boot tier with a real k0s or k3s as both control plane and worker, and no stand-in for either.

use anyhow::{Context, Result};
use serde_json::json;
use slipway_lab::guest::greeter::{await_greeting, check_node};
use slipway_lab::guest::{Cluster, Guest, Real, isolated};

/// `prepare` gives the worker what it needs in the lab, beside the image.
async fn joins_and_survives_a_reboot(real: &Real, prepare: &str) -> Result<()> {
    let mut cluster = Cluster::start(Some(real)).await?;
    let guest = Guest::new().await?;
    guest.provision(&cluster.release, &real.program()?).await?;
    guest.run(prepare).await?;
    let read = async |file: &str| guest.read(file);

    let scaler = cluster.start_scaler()?;
    let server = cluster.buy_for_greeter(json!({})).await.with_context(|| cluster.logs())?;
    let metadata = guest.plug_in(&server).await?;
    let booted = guest.boot()?;
    let node = booted.explain(&guest, await_greeting(&cluster.api, read, 0).await).await;
    check_node(&node.with_context(|| cluster.logs())?, &server);
    cluster.await_revocation().await.with_context(|| cluster.logs())?;

    drop((scaler, metadata));
    booted.shut_down().await;
    let booted = guest.boot()?;
    booted.explain(&guest, await_greeting(&cluster.api, read, 1).await).await.map(drop)
}

#[tokio::test]
#[ignore = "needs the k0s program, named by SLIPWAY_TEST_K0S"]
async fn a_real_k0s_worker_joins_a_real_k0s_controller() -> Result<()> {
    let prepare = "install -D -t /etc/k0s/containerd.d /etc/lab/containerd.toml";
    isolated(async || joins_and_survives_a_reboot(&Real::K0S, prepare).await).await
}

#[tokio::test]
#[ignore = "needs the k3s program, named by SLIPWAY_TEST_K3S"]
async fn a_real_k3s_agent_joins_a_real_k3s_server() -> Result<()> {
    let prepare =
        "install -D /dev/stdin /etc/rancher/k3s/config.yaml.d/lab.yaml <<<'pause-image: lab.test/busybox:1'";
    isolated(async || joins_and_survives_a_reboot(&Real::K3S, prepare).await).await
}
