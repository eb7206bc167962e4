//! Images of the first release, which carry its agent and turn SELinux on.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use slipway_lab::host::{Boot, rancher_settings};
use slipway_lab::lab::{JoinClient, merge};
use slipway_lab::{Distribution, Lab, Object};

use crate::node_settings::pool_with;

/// The newest image, labelled as the first release's template did.
pub fn add_released_image(lab: &Lab) -> u64 {
    let mut labels = lab.snapshot_labels("amd64");
    labels["slipway.dev/agent-version"] = "0.1.0".into();
    labels["slipway.dev/agent-revision"].take();
    lab.hetzner.add_snapshot("x86", merge(json!({}), labels), Duration::from_secs(1800))
}

in_the_lab!(a_released_agent_is_sent_todays_drop_ins_and_the_pool_says_what_it_cannot_do);
async fn a_released_agent_is_sent_todays_drop_ins_and_the_pool_says_what_it_cannot_do(
    lab: &Lab,
) -> Result<()> {
    add_released_image(lab);
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", pool_with(json!({"selinux": false, "externalIP": true}))).await?;
    let scaler = lab.start_scaler().await?;
    let caller = JoinClient::of(lab, &scaler, &lab.await_purchases(1).await?[0]).await?;
    let released: Value =
        serde_json::from_str(include_str!("../../join/tests/fixtures/0.1.0/join-request.json"))?;

    let reply = caller.post("/v1/join", json!({"capabilities": released["capabilities"]})).await?;
    let files = reply["worker"]["files"].as_array().context("it was refused")?;
    let paths: Vec<_> = files.iter().map(|file| &file["path"]).collect();
    let selinux = "/etc/rancher/k3s/config.yaml.d/zz-slipway-selinux.yaml";
    assert_eq!(paths, ["/etc/systemd/system/k3s-agent.service.d/slipway.conf", selinux]);
    let warns =
        |pool: &Object| pool.condition("Degraded").is_some_and(|it| it.to_string().contains("flannel"));
    lab.await_object("NodePool", "workers", "warns of flannel's interface", warns).await.map(drop)
}

in_the_lab!(a_pool_turns_the_images_selinux_off_and_each_stage_is_timed: k3s = K3s, k0s = K0s);
async fn a_pool_turns_the_images_selinux_off_and_each_stage_is_timed(lab: &Lab) -> Result<()> {
    let agent = json!({"selinux": false, "privateInterface": "eth1", "externalIP": lab.distribution() == Distribution::K3s});
    lab.apply_pool("workers", pool_with(agent)).await?;
    lab.start_scaler().await?;
    let name = lab.await_machines(1).await?[0].name().to_owned();

    let host = lab.hosts.named(&name)?;
    if lab.distribution() == Distribution::K0s {
        assert!(!host.disk.read("/etc/k0s/containerd.d/selinux.toml")?.contains("enable_selinux"));
    } else {
        let (distribution, settings) =
            (lab.distribution(), rancher_settings(&host.disk, lab.distribution())?);
        assert_eq!(settings["selinux"], false);
        assert_eq!(settings.get("flannel-iface").is_some(), distribution == Distribution::K3s);
        assert!(host.disk.has(&format!("/etc/systemd/system/{distribution}-agent.service.d/slipway.conf")));
    }

    let has_joined = |machine: &Object| machine.text("/status/boot/stage") == "Joined";
    let machine = lab.await_object("Machine", &name, "has joined", has_joined).await?;
    let node = lab.api.get("Node", &name).await?;
    assert_eq!(machine.text("/status/boot/registeredAt"), node.text("/metadata/creationTimestamp"));
    let user = lab.administrator()?;
    let status = user.output(&["status", "-o", "json"]).await?;
    let stages = serde_json::from_slice::<Value>(&status.stdout)?["bootTimes"][0]["stages"].take();
    let seconds = ["created", "agentStarted", "unitStarted", "registered", "ready"]
        .map(|stage| stages[stage]["worstSeconds"].as_i64().unwrap_or(-1));
    assert!(seconds.iter().all(|second| *second >= 0) && seconds[1] <= seconds[2], "{stages}");
    let text = String::from_utf8(user.output(&["status"]).await?.stdout)?;
    assert!(
        text.contains("BOOT (MEDIAN / WORST)") && text.contains(&format!("{0}s / {0}s\n", seconds[4])),
        "{text}"
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs the first release's agent, which `make test-released-agent` builds"]
async fn so_does_the_released_agent_itself() -> Result<()> {
    let agent = std::env::var("SLIPWAY_RELEASED_AGENT").context("SLIPWAY_RELEASED_AGENT is not set")?;
    for distribution in [Distribution::K3s, Distribution::Rke2, Distribution::K0s] {
        let agent = agent.clone();
        let test = async move |lab: &Lab| {
            add_released_image(lab);
            lab.hosts.on_boot(move |_, options| options.agent = Some(agent.clone().into()));
            a_pool_turns_the_images_selinux_off_and_each_stage_is_timed(lab).await
        };
        Lab::run(distribution, test).await?;
    }
    Ok(())
}
