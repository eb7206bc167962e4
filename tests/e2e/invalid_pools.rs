//! A pool that cannot work says so when it is applied, and harms no other.

use anyhow::Result;
use serde_json::{Value, json};
use slipway_lab::{Lab, Object};

/// A pool's name, its mistake, and what its condition must mention: the field, then the value or the fix.
fn mistakes() -> Vec<(&'static str, Value, [&'static str; 2])> {
    let hetzner = |fields| json!({"hetzner": fields});
    let node = |fields| json!({"node": fields});
    let huge = "#".repeat(33 << 10);
    vec![
        ("type", hetzner(json!({"serverTypes": ["cx22"]})), ["spec.hetzner.serverTypes", "cx23"]),
        ("location", hetzner(json!({"locations": ["fsn2"]})), ["spec.hetzner.locations", "fsn1"]),
        (
            "zone",
            hetzner(json!({"serverTypes": ["ccx13"], "locations": ["ash"]})),
            ["spec.hetzner.locations", "ash"],
        ),
        ("network", hetzner(json!({"network": "clustre"})), ["spec.hetzner.network", "clustre"]),
        ("subnet", hetzner(json!({"subnet": "10.0.9.0/24"})), ["spec.hetzner.subnet", "10.0.2.0/24"]),
        ("firewall", hetzner(json!({"firewalls": ["absent"]})), ["spec.hetzner.firewalls", "absent"]),
        ("key", hetzner(json!({"sshKeys": ["absent"]})), ["spec.hetzner.sshKeys", "absent"]),
        ("group", hetzner(json!({"placementGroup": "absent"})), ["spec.hetzner.placementGroup", "absent"]),
        (
            "image",
            hetzner(json!({"image": {"selector": "role=absent"}})),
            ["spec.hetzner.image", "role=absent"],
        ),
        ("server-label", hetzner(json!({"serverLabels": {"v": "1+1"}})), ["spec.hetzner.serverLabels", "63"]),
        ("label", node(json!({"labels": {"team": "web & shop"}})), ["spec.node.labels", "team"]),
        (
            "taint",
            node(json!({"taints": [{"key": "a", "effect": "Never"}]})),
            ["spec.node.taints[0]", "NoSchedule"],
        ),
        (
            "user-data",
            json!({"boot": {"agent": null, "userData": {"inline": huge}}}),
            ["spec.boot.userData", "32"],
        ),
        (
            "a-name-that-leaves-no-room-for-a-suffix-in-a-host-name-of-63",
            json!({}),
            ["metadata.name", "host"],
        ),
    ]
}

in_the_lab!(each_mistake_is_named_before_any_pod_waits_and_other_pools_keep_scaling);
async fn each_mistake_is_named_before_any_pod_waits_and_other_pools_keep_scaling(lab: &Lab) -> Result<()> {
    lab.start_scaler().await?;
    for (name, mistake, _) in mistakes() {
        lab.apply_pool(name, mistake).await?;
    }
    for (name, _, mentions) in mistakes() {
        let explains = |ready: &Value| {
            let message = ready["message"].to_string();
            ready["status"] == "False" && mentions.iter().all(|mention| message.contains(mention))
        };
        let judged = |pool: &Object| pool.condition("Ready").is_some_and(explains);
        lab.await_object("NodePool", name, &format!("is not Ready and mentions {mentions:?}"), judged)
            .await?;
    }

    lab.apply_pool("good", json!({})).await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    assert_eq!(lab.await_running("web", 1).await?[0].label("slipway.dev/pool"), Some("good"));
    assert_eq!(lab.hetzner.traffic().calls("POST /servers").len(), 1);

    lab.apply_pool("network", json!({})).await?;
    lab.await_object("NodePool", "network", "is Ready once mended", |pool| pool.is("Ready")).await.map(drop)
}

in_the_lab!(a_missing_arm64_snapshot_disables_only_arm64);
async fn a_missing_arm64_snapshot_disables_only_arm64(lab: &Lab) -> Result<()> {
    lab.hetzner.edit("images", lab.snapshots.arm64, |image| image["labels"] = json!({}))?;
    lab.apply_pool("workers", json!({"hetzner": {"serverTypes": ["cx23", "cax11"]}})).await?;
    lab.scaler()?.flag("cloud-sync-interval", "2s").start().await?;
    for arch in ["amd64", "arm64"] {
        lab.deploy(arch, 1, "1", json!({"nodeSelector": {"kubernetes.io/arch": arch}})).await?;
    }

    lab.await_running("amd64", 1).await?;
    let warns =
        |pool: &Object| pool.is("Ready") && pool["status"]["conditions"].to_string().contains("arm64");
    lab.await_object("NodePool", "workers", "is Ready, and warns of arm64", warns).await?;
    assert_eq!(lab.hetzner.traffic().calls("POST /servers").len(), 1);

    lab.add_snapshot("arm64", std::time::Duration::ZERO);
    lab.await_running("arm64", 1).await.map(drop)
}
