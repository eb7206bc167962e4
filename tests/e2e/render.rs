//! `slipway render`.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use slipway_lab::Lab;
use slipway_lab::host::AGENT_LOG;

use crate::node_settings::{apply_secret, secret_file};

/// What it prints and what it notes, or else its complaint. A person runs it, with a person's rights.
async fn render(lab: &Lab, arguments: &[&str]) -> Result<(String, String)> {
    let launch = lab.scaler()?.flag("kubeconfig", lab.plane.kubeconfig().display());
    let output = launch.output(&[&["render"], arguments].concat()).await?;
    let (text, notes) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    ensure!(output.status.success(), notes);
    Ok((text, notes))
}

in_the_lab!(standalone_cloud_init_joins_with_neither_agent_nor_scaler: k3s = K3s, k0s = K0s, rke2 = Rke2);
async fn standalone_cloud_init_joins_with_neither_agent_nor_scaler(lab: &Lab) -> Result<()> {
    let taint = json!({"key": "dedicated", "value": "web", "effect": "NoSchedule"});
    let node = json!({"labels": {"team": "web", "node-role.kubernetes.io/worker": ""}, "taints": [taint], "maxPods": 42});
    lab.apply_pool("workers", json!({"node": node})).await?;
    let before = Timestamp::now();
    let (cloud_init, notes) = render(lab, &["workers", "--standalone", "--token-lifetime=2h"]).await?;
    let order =
        json!({"name": "by-hand", "server_type": "cx23", "image": "debian-13", "user_data": cloud_init});
    lab.hetzner.create_server(order)?;

    lab.deploy("web", 1, "1", json!({"nodeSelector": {"team": "web"}, "tolerations": [taint]})).await?;
    let node = lab.await_running("web", 1).await?.remove(0);
    assert_eq!((node.name(), node.text("/status/capacity/pods")), ("by-hand", "42"));
    assert!(node.items("/spec/taints").contains(&taint) && node.label("slipway.dev/pool").is_none());
    assert!(!lab.hosts.named("by-hand")?.disk.has(AGENT_LOG));

    let stated = cloud_init.lines().last().and_then(|line| line.strip_prefix("# The join token expires at "));
    let stated = stated.context("no life is stated")?.trim_end_matches('.');
    let token = lab.join_tokens().await?.remove(0);
    assert_eq!(
        token["data"]["expiration"],
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, stated)
    );
    let made = stated.parse::<Timestamp>()? - SignedDuration::from_hours(2);
    assert!((before.as_second()..=Timestamp::now().as_second()).contains(&made.as_second()));
    assert!(notes.contains(token.name()) && notes.contains("node-role.kubernetes.io/worker"), "{notes}");
    Ok(())
}

for_k3s_and_k0s!(render_shows_the_files_that_a_node_gets_without_their_secrets);
async fn render_shows_the_files_that_a_node_gets_without_their_secrets(lab: &Lab) -> Result<()> {
    apply_secret(lab, json!({"slipway.dev/node-secret": "true"})).await?;
    let agent = json!({
        "files": [secret_file(), {"path": "/etc/motd", "content": "\u{1b}[2Jhello"}],
        "registries": [{"host": "registry.invalid", "mirrors": ["https://mirror.invalid"], "loginSecret": "for-nodes"}],
    });
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}, "boot": {"agent": agent}})).await?;
    lab.start_scaler().await?;
    lab.await_machines(1).await?;
    let (host, (text, _)) = (lab.await_host(0).await?, render(lab, &["workers"]).await?);

    let titles = text
        .lines()
        .filter_map(|line| line.strip_prefix("==> ")?.strip_suffix(") <==")?.split_once(" (mode "));
    let files: Vec<_> = titles.collect();
    assert_eq!(files.len(), 5, "{text}");
    for (path, mode) in files {
        assert_eq!(format!("{:04o}", host.disk.mode(path)?), mode);
    }
    let boot: serde_json::Value = serde_json::from_str(&host.log(slipway_lab::host::BOOT_FILE))?;
    for shown in [
        "#cloud-config",
        &boot["ca"].to_string(),
        "slipway.dev/pool=workers",
        "max-pods=110",
        r"\u{1b}[2Jhello",
    ] {
        assert!(text.contains(shown), "{shown} is not in {text}");
    }
    assert!(text.contains("/etc/app/key (mode 0600) <==\nREDACTED\n") && !text.contains("battery"));

    let refusal =
        render(lab, &["workers", "--standalone"]).await.err().context("a Secret went into user data")?;
    assert!(refusal.to_string().contains("spec.boot.agent.files: comes from a Secret"), "{refusal}");
    assert!(
        render(lab, &["absent"]).await.is_err_and(|error| error.to_string().contains("there is no NodePool"))
    );
    assert_eq!(lab.join_tokens().await?, []);
    Ok(())
}

in_the_lab!(the_hetzner_k3s_example_keeps_flannel_on_the_private_network);
async fn the_hetzner_k3s_example_keeps_flannel_on_the_private_network(lab: &Lab) -> Result<()> {
    lab.api.apply(include_str!("../../examples/hetzner-k3s/pools.yaml")).await?;
    let (text, _) = render(lab, &["workers"]).await?;
    for line in ["flannel-iface: enp7s0", "node-ip: 198.51.100.2", "node-external-ip: 203.0.113.2"] {
        assert!(text.replace('"', "").lines().any(|shown| shown == line), "{line} is not in {text}");
    }
    Ok(())
}
