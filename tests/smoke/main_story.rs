//! A pending pod gets a server, the server joins, and it goes when the pod does.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::{Distribution, Lab, Object, quantity};

const DAY: Duration = Duration::from_secs(86_400);

#[tokio::test]
async fn on_k3s() -> Result<()> {
    Lab::run(Distribution::K3s, each_architecture_boots_its_newest_snapshot_and_nothing_is_left_afterwards)
        .await
}

#[tokio::test]
async fn on_k0s() -> Result<()> {
    Lab::run(Distribution::K0s, each_architecture_boots_its_newest_snapshot_and_nothing_is_left_afterwards)
        .await
}

async fn each_architecture_boots_its_newest_snapshot_and_nothing_is_left_afterwards(lab: &Lab) -> Result<()> {
    add_decoy_snapshots(lab)?;
    let taint = json!({"key": "dedicated", "value": "web", "effect": "NoSchedule"});
    let node =
        json!({"labels": {"team": "web", "node-role.kubernetes.io/worker": "true"}, "taints": [taint]});
    let types = json!({"serverTypes": ["cpx*", "cx33", "cx23", "cax21", "cax11"]});
    lab.apply_pool("workers", json!({"node": node, "hetzner": types})).await?;
    lab.start_scaler().await?;
    for arch in ["amd64", "arm64"] {
        let pod =
            json!({"nodeSelector": {"kubernetes.io/arch": arch, "team": "web"}, "tolerations": [taint]});
        lab.deploy(arch, 1, "1", pod).await?;
    }

    for (arch, cheapest, snapshot) in
        [("amd64", "cx23", lab.snapshots.amd64), ("arm64", "cax11", lab.snapshots.arm64)]
    {
        let node = lab.await_running(arch, 1).await?.remove(0);
        let server = lab.server(node.name())?;
        assert_eq!((server.server_type.as_str(), server.image), (cheapest, snapshot));
        assert_eq!(node.text("/spec/providerID"), server.provider_id());
        assert_eq!(node.text("/status/addresses/0/address"), server.json.text("/private_net/0/ip"));
        assert!(node.items("/spec/taints").contains(&taint), "{node:?}");
        let has_role = |node: &Object| node.label("node-role.kubernetes.io/worker") == Some("true");
        lab.await_object("Node", node.name(), "has its role", has_role).await?;
    }
    for machine in lab.await_machines(2).await? {
        check_prediction(&machine, &lab.api.get("Node", machine.text("/status/nodeName")).await?)?;
    }

    lab.api.delete("Deployment", "amd64").await?;
    lab.api.delete("Deployment", "arm64").await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 2);
    Ok(())
}

/// Older ones with higher IDs, and newer ones that are unfinished or not selected.
fn add_decoy_snapshots(lab: &Lab) -> Result<()> {
    for (arch, hetzner_arch) in [("amd64", "x86"), ("arm64", "arm")] {
        lab.add_snapshot(arch, DAY);
        lab.hetzner.add_snapshot(hetzner_arch, json!({"slipway.dev/image": "database"}), Duration::ZERO);
        lab.hetzner.edit("images", lab.add_snapshot(arch, Duration::ZERO), |image| {
            image["status"] = "creating".into()
        })?;
    }
    Ok(())
}

fn check_prediction(machine: &Object, node: &Object) -> Result<()> {
    for resource in ["cpu", "memory", "ephemeral-storage", "pods"] {
        let predicted = &machine["spec"]["node"]["allocatable"][resource];
        let predicted = quantity(predicted.to_string().trim_matches('"'))?;
        let real = quantity(node.text(&format!("/status/allocatable/{resource}")))?;
        ensure!((0.7 * real..=real).contains(&predicted), "{resource}: predicted {predicted}, real {real}");
    }
    for (key, value) in machine["spec"]["node"]["labels"].as_object().context("no labels are predicted")? {
        // Only Hetzner's CSI driver would add its own.
        ensure!(key.starts_with("csi.") || node.label(key) == value.as_str(), "the Node lacks {key}={value}");
    }
    Ok(())
}
