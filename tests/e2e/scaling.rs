//! Variations on the main story of `tests/smoke`: other user data, limits, DaemonSets and taints.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use slipway_lab::{Lab, Object, wait};

in_the_lab!(a_server_joins_from_ignition_user_data: rke2 = Rke2);
async fn a_server_joins_from_ignition_user_data(lab: &Lab) -> Result<()> {
    lab.hetzner.edit("images", lab.snapshots.amd64, |image| {
        image["labels"]["slipway.dev/first-boot"] = "ignition".into()
    })?;
    lab.apply_pool("workers", json!({"boot": {"agent": {"format": "ignition"}}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1", json!({})).await?;

    let node = lab.await_running("web", 1).await?.remove(0);
    let user_data: Value = serde_json::from_str(&lab.server(node.name())?.user_data)?;
    assert!(user_data["ignition"].is_object());
    Ok(())
}

for_k3s_and_k0s!(a_pool_with_its_own_user_data_scales_up_and_down);
async fn a_pool_with_its_own_user_data_scales_up_and_down(lab: &Lab) -> Result<()> {
    let user_data = lab.own_user_data("team=web").await?;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": {"cloud-init": user_data},
        "metadata": {"name": "workers", "namespace": "kube-system", "labels": {"slipway.dev/node-secret": "true"}},
    });
    lab.api.apply(secret).await?;
    let boot = json!({"agent": null, "userData": {"secretRef": {"name": "workers", "key": "cloud-init"}}});
    lab.apply_pool("workers", json!({"boot": boot, "node": {"labels": {"team": "web"}}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 2, "1500m", json!({"nodeSelector": {"team": "web"}})).await?;

    for node in lab.await_running("web", 2).await? {
        assert_eq!(lab.server(node.name())?.user_data, user_data);
    }
    lab.await_machines(2).await?;
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 2);
    Ok(())
}

in_the_lab!(no_pod_is_bought_for_twice_while_the_machine_watch_lags);
async fn no_pod_is_bought_for_twice_while_the_machine_watch_lags(lab: &Lab) -> Result<()> {
    let lag = Duration::from_secs(4);
    lab.proxy.lag_watches("machines", lag);
    lab.hosts.on_boot(move |_, options| options.delay = lag);
    lab.apply_pool("workers", json!({"disruption": {"shrink": false}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;

    // Each new pod starts a pass in which the watch has not shown the last purchase.
    for replicas in 2..=4 {
        lab.await_purchases(replicas - 1).await?;
        lab.scale("web", replicas).await?;
    }
    lab.await_running("web", 4).await?;
    lab.await_machines(4).await?;
    lab.stays_at_purchases(4, lag).await
}

in_the_long_run!(a_pool_keeps_between_its_minimum_and_its_maximum);
async fn a_pool_keeps_between_its_minimum_and_its_maximum(lab: &Lab) -> Result<()> {
    lab.apply_pool("workers", json!({"limits": {"minNodes": 2, "maxNodes": 3}})).await?;
    lab.start_scaler().await?;
    lab.await_machines(2).await?;

    lab.deploy("web", 4, "1500m", json!({})).await?;
    lab.await_purchases(3).await?;
    lab.await_event("Pod", "maxNodes of 3").await?;

    lab.scale("web", 0).await?;
    lab.await_machines(2).await?;
    wait::holds("the minimum is kept", Duration::from_secs(5), async || {
        ensure!(lab.hetzner.servers().len() == 2);
        Ok(())
    })
    .await?;
    assert_eq!(lab.purchases(), 3);
    Ok(())
}

in_the_lab!(daemon_sets_count_against_a_new_node_and_do_not_keep_it);
async fn daemon_sets_count_against_a_new_node_and_do_not_keep_it(lab: &Lab) -> Result<()> {
    let daemon = "
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: logs, image: app.invalid/logs, resources: {requests: {cpu: 800m}}}]}
";
    lab.api.apply(daemon).await?;
    lab.apply_pool("workers", json!({"hetzner": {"serverTypes": ["cx23", "cx33"]}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;

    let node = lab.await_running("web", 1).await?.remove(0);
    lab.await_running("logs", 1).await?;
    assert_eq!(lab.server(node.name())?.server_type, "cx33");
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(a_node_behind_a_startup_taint_still_counts_as_coming);
async fn a_node_behind_a_startup_taint_still_counts_as_coming(lab: &Lab) -> Result<()> {
    let taint = json!({"key": "cni.test/not-ready", "effect": "NoSchedule"});
    lab.apply_pool("workers", json!({"node": {"startupTaints": [taint]}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;

    let name = lab.await_purchases(1).await?.remove(0).name;
    let held = |node: &Object| node.is("Ready") && node.items("/spec/taints") == [taint.clone()];
    lab.await_object("Node", &name, "has only its startup taint", held).await?;
    lab.stays_at_purchases(1, Duration::from_secs(4)).await?;

    lab.api.patch("Node", &name, json!({"spec": {"taints": null}})).await?;
    lab.await_running("web", 1).await?;
    lab.await_machines(1).await.map(drop)
}
