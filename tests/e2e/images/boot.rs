//! The boot tier: the scaler's user data goes through real cloud-init and systemd to the static agent, and
//! a real kubelet and containerd run a real container.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use slipway_lab::guest::greeter::{self, await_greeting, check_node, web_node};
use slipway_lab::guest::{Guest, isolated};
use slipway_lab::hardware::Hardware;
use slipway_lab::host::Boot;
use slipway_lab::{Distribution, Lab, tools, wait};

/// A guest with the node image, whose `k3s` is a stand-in around the real kubelet and containerd.
pub async fn k3s_guest(lab: &Lab) -> Result<Guest> {
    let guest = Guest::new().await?;
    guest.write("/etc/lab/ca.crt", lab.plane.ca_pem())?;
    guest.write("/etc/lab/k3s-version", lab.plane.release())?;
    guest.provision(&lab.plane.release(), &tools::repository().join("tests/boot/guest/k3s.py")).await?;
    Ok(guest)
}

/// Applies a pool, and returns the first server that the scaler buys after that. The lab does not boot it.
pub async fn next_server(lab: &Lab, pool: &str, changes: Value) -> Result<Hardware> {
    let earlier = lab.hosts.all().len();
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool(pool, changes).await?;
    wait::until("a server is powered on", async || {
        Ok(lab.hosts.all().get(earlier).context("there is none")?.hardware())
    })
    .await
}

async fn joins_and_survives_a_reboot(lab: &Lab) -> Result<()> {
    let guest = k3s_guest(lab).await?;
    let scaler = lab.start_scaler().await?;
    lab.api.apply(greeter::pod()).await?;
    let agent = json!({"privateInterface": "eth1", "defaultRoute": "gateway"});
    let server = next_server(lab, "web", json!({"node": web_node(), "boot": {"agent": agent}})).await?;
    let metadata = guest.plug_in(&server).await?;

    let read = async |file: &str| guest.read(file);
    let booted = guest.boot()?;
    let first_boot = async {
        check_node(&await_greeting(&lab.api, read, 0).await?, &server);
        lab.await_machines(1).await?;
        wait::until("the token is revoked and the agent has ended", async || {
            ensure!(lab.join_tokens().await?.is_empty(), "there is a token");
            guest.run("slipway-agent status").await
        })
        .await
    };
    booted.explain(&guest, first_boot.await).await?;
    assert!(guest.run("ip route").await?.contains("default via 10.0.0.1 dev eth1"));

    scaler.kill();
    drop(metadata);
    booted.shut_down().await;
    let booted = guest.boot()?;
    booted.explain(&guest, await_greeting(&lab.api, read, 1).await).await?;
    booted.shut_down().await;

    assert_eq!(lab.purchases(), 1);
    let agent_log = guest.journal("--unit slipway-agent").await?;
    assert_eq!(agent_log.matches("Deactivated successfully").count(), 2, "{agent_log}");
    assert!(!guest.journal("--identifier systemd").await?.contains("ordering cycle"));
    let secret = guest.run(r"grep -oP '::\w{6}\.\K\w{16}' /etc/rancher/k3s/config.yaml").await?;
    assert!(!guest.journal("").await?.contains(secret.trim()), "the journal shows the token");
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn a_booted_node_runs_a_container_and_comes_back_without_the_scaler_or_its_token() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, joins_and_survives_a_reboot).await).await
}
