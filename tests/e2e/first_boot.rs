//! The real agent on servers that boot badly.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::host::{AGENT_LOG, COMMAND_LOG, Host, JOURNAL, PrivateLink};
use slipway_lab::{Distribution, Lab, Object, wait};

async fn await_agent_exits(host: &Host, codes: &[Option<i32>]) -> Result<()> {
    wait::until("the agent has ended", async || {
        ensure!(host.agent_exits() == codes, "its exit codes are {:?}", host.agent_exits());
        Ok(())
    })
    .await
}

in_the_lab!(an_agent_given_the_wrong_ca_sends_nothing);
async fn an_agent_given_the_wrong_ca_sends_nothing(lab: &Lab) -> Result<()> {
    let wrong_ca = lab.plane.ca_pem().to_owned();
    lab.hosts.on_boot(move |_, options| {
        let wrong_ca = wrong_ca.clone();
        options.edit_boot_file = Some(Box::new(move |boot| {
            boot["ca"] = wrong_ca.as_str().into();
            boot["timeoutSeconds"] = 5.into();
        }));
    });
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    lab.start_scaler().await?;

    let host = lab.await_host(0).await?;
    await_agent_exits(&host, &[Some(1)]).await?;
    assert!(host.log(AGENT_LOG).contains("certificate"), "the agent says why it gave up");
    let machine = lab.api.get("Machine", &host.hardware().hostname).await?;
    assert!(machine["status"]["boot"].is_null(), "any message would have bound the ticket: {machine:?}");
    assert_eq!(lab.join_tokens().await?, []);
    Ok(())
}

for_k3s_and_k0s!(a_node_that_fails_to_join_shows_its_stage_and_reason);
async fn a_node_that_fails_to_join_shows_its_stage_and_reason(lab: &Lab) -> Result<()> {
    let too_new = if lab.distribution() == Distribution::K0s { "v1.99.0+k0s.0" } else { "v1.99.0+k3s1" };
    lab.hosts.on_boot(move |hardware, options| match hardware.hostname.starts_with("crashing") {
        true => options.unit_failure = Some("failed to find memory cgroup (v2)"),
        false => options.release = Some(too_new),
    });
    lab.start_scaler().await?;
    let cases =
        [("crashing", "Registering", "failed to find memory cgroup"), ("too-new", "CheckingVersion", "1.99")];
    for (pool, ..) in cases {
        lab.apply_pool(pool, json!({"limits": {"minNodes": 1}})).await?;
    }

    for (pool, stage, reason) in cases {
        let explains = |machine: &Object| {
            machine["spec"]["pool"] == pool && machine.text("/status/boot/failure").contains(reason)
        };
        let machine = lab.await_any("Machine", &format!("of pool {pool} says {reason:?}"), explains).await?;
        assert_eq!(machine.text("/status/boot/stage"), stage);
    }
    assert_eq!(lab.api.list("Node").await?, []);
    Ok(())
}

for_k3s_and_k0s!(a_late_or_flapping_private_interface_still_becomes_the_nodes_address);
async fn a_late_or_flapping_private_interface_still_becomes_the_nodes_address(lab: &Lab) -> Result<()> {
    let trouble = Duration::from_secs(4);
    lab.hosts.on_boot(move |hardware, options| {
        let late = hardware.hostname.starts_with("late");
        options.private_link = if late { PrivateLink::Late(trouble) } else { PrivateLink::Flapping(trouble) };
    });
    lab.apply_pool("late", json!({"limits": {"minNodes": 1}})).await?;
    lab.apply_pool(
        "flapping",
        json!({"limits": {"minNodes": 1}, "boot": {"agent": {"privateInterface": "eth1"}}}),
    )
    .await?;
    lab.start_scaler().await?;

    for machine in lab.await_machines(2).await? {
        let node = lab.api.get("Node", machine.text("/status/nodeName")).await?;
        assert_eq!(
            node.text("/status/addresses/0/address"),
            lab.server(node.name())?.json.text("/private_net/0/ip")
        );
        let interface = if machine["spec"]["pool"] == "late" { "enp7s0" } else { "eth1" };
        let disk = &lab.hosts.named(node.name())?.disk;
        assert!(disk.has(&format!("/sys/class/net/{interface}")));
        if lab.distribution() == Distribution::K3s {
            assert!(
                disk.read("/etc/rancher/k3s/config.yaml")?.contains(&format!("flannel-iface: {interface}"))
            );
        }
    }
    Ok(())
}

for_k3s_and_k0s!(a_joined_node_reboots_without_scaler_token_or_metadata);
async fn a_joined_node_reboots_without_scaler_token_or_metadata(lab: &Lab) -> Result<()> {
    lab.apply_pool(
        "workers",
        json!({"limits": {"minNodes": 1}, "boot": {"agent": {"privateInterface": "eth1"}}}),
    )
    .await?;
    let scaler = lab.start_scaler().await?;
    lab.await_machines(1).await?;
    let host = lab.await_host(0).await?;
    await_agent_exits(&host, &[Some(0)]).await?;
    scaler.stop().await?;
    assert_eq!(lab.join_tokens().await?, []);
    let token_file = if lab.distribution() == Distribution::K0s {
        "/etc/k0s/join-token"
    } else {
        "/etc/rancher/k3s/config.yaml"
    };
    assert_eq!(host.disk.mode(token_file)?, 0o600);
    let before = (host.metadata_calls(), host.log(COMMAND_LOG));

    lab.hetzner.act(lab.hetzner.servers()[0].id, "reboot")?;
    await_agent_exits(&host, &[Some(0), Some(0)]).await?;
    wait::until("the distribution runs again", async || {
        ensure!(host.log(JOURNAL).matches("Successfully registered").count() == 2, "{}", host.log(JOURNAL));
        Ok(())
    })
    .await?;
    assert_eq!((host.metadata_calls(), host.log(COMMAND_LOG)), before);
    assert!(host.disk.has("/sys/class/net/eth1"), "the interface keeps its new name");
    Ok(())
}
