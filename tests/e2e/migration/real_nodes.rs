//! What only a pool's real nodes show, with the real scheduler and admission.

use std::time::Duration;

use anyhow::Result;
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::host::Boot;
use slipway_lab::lab::{Launch, merge};
use slipway_lab::{Lab, wait};

use super::{GROUP_LABEL, Setup};

const WHILE: Duration = Duration::from_secs(3);

/// A pool of each of two types. The user data of pool `small` gives its kubelets these flags.
fn two_pools(lab: &Lab, flags: &'static [&'static str]) -> Result<Launch> {
    lab.hosts.on_boot(move |hardware, options| {
        let flags = flags.iter().filter(|_| hardware.hostname.starts_with("small"));
        options.boot = Boot::AsNode(flags.map(ToString::to_string).collect());
    });
    Setup::new("--cloud-provider=hetzner --nodes=0:9:cx23:fsn1:small --nodes=0:9:cx33:fsn1:medium")
        .with("CLOUD_INIT", BASE64_STANDARD.encode("#cloud-config\n"))
        .with("IMAGE", "debian-13")
        .launch(lab)
}

/// A node of pool `small` from before the switch.
async fn inherit_a_full_node(lab: &Lab) -> Result<()> {
    let server = json!({"name": "small-1", "server_type": "cx23", "location": "fsn1", "image": "debian-13"});
    lab.hetzner.create_server(merge(server, json!({"labels": {GROUP_LABEL: "small"}})))?;
    lab.deploy("filler", 1, "1100m", json!({"tolerations": [{"operator": "Exists"}], "nodeName": "small-1"}))
        .await?;
    lab.await_running("filler", 1).await.map(drop)
}

async fn bought_for(lab: &Lab, cpu: &str, spec: Value) -> Result<String> {
    lab.deploy("web", 1, cpu, spec).await?;
    let node = lab.await_running("web", 1).await?.remove(0);
    lab.stays_at_purchases(1, WHILE).await?;
    Ok(node.text("/metadata/labels/node.kubernetes.io~1instance-type").to_owned())
}

async fn on_every_node(lab: &Lab, namespace: &str, pod: Value) -> Result<()> {
    let labels = json!({"app": "agent"});
    let pod = merge(json!({"containers": [{"name": "app", "image": "app.invalid/app"}]}), pod);
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let metadata = json!({"name": "agent", "namespace": namespace});
    lab.api
        .apply(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}))
        .await
}

in_the_lab!(a_label_from_the_user_data_is_bought_for_and_explain_names_the_node_that_showed_it);
async fn a_label_from_the_user_data_is_bought_for_and_explain_names_the_node_that_showed_it(
    lab: &Lab,
) -> Result<()> {
    let scaler = two_pools(lab, &["node-labels=workload=batch"])?;
    inherit_a_full_node(lab).await?;
    scaler.start().await?;
    assert_eq!(bought_for(lab, "1500m", json!({"nodeSelector": {"workload": "batch"}})).await?, "cx23");

    lab.deploy("huge", 1, "9", json!({})).await?;
    lab.await_event("Pod", "not enough cpu").await?;
    let pod = lab.pods("huge").await?.remove(0);
    let said = String::from_utf8(lab.administrator()?.output(&["explain", pod.name()]).await?.stdout)?;
    assert!(
        said.lines().any(|line| line.contains("node small-") && line.contains("workload=batch")),
        "{said}"
    );
    Ok(())
}

in_the_lab!(a_taint_from_the_user_data_sends_a_pod_to_the_other_pool);
async fn a_taint_from_the_user_data_sends_a_pod_to_the_other_pool(lab: &Lab) -> Result<()> {
    let scaler = two_pools(lab, &["register-with-taints=dedicated=ci:NoSchedule"])?;
    inherit_a_full_node(lab).await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    scaler.start().await?;
    assert_eq!(bought_for(lab, "1500m", json!({})).await?, "cx33");
    Ok(())
}

in_the_lab!(a_daemon_set_is_as_large_as_a_limit_range_makes_its_pods);
async fn a_daemon_set_is_as_large_as_a_limit_range_makes_its_pods(lab: &Lab) -> Result<()> {
    let scaler = two_pools(lab, &[])?;
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "500m"}}]});
    lab.api.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": limits})).await?;
    inherit_a_full_node(lab).await?;
    on_every_node(lab, "default", json!({})).await?;
    lab.await_running("agent", 1).await?;
    scaler.start().await?;
    assert_eq!(bought_for(lab, "1600m", json!({})).await?, "cx33");
    Ok(())
}

in_the_lab!(a_pod_that_selects_the_node_group_gets_a_node_with_that_label);
async fn a_pod_that_selects_the_node_group_gets_a_node_with_that_label(lab: &Lab) -> Result<()> {
    two_pools(lab, &[])?.start().await?;
    assert_eq!(bought_for(lab, "500m", json!({"nodeSelector": {GROUP_LABEL: "medium"}})).await?, "cx33");
    Ok(())
}

in_the_lab!(a_reservation_in_the_user_data_does_not_split_a_burst_over_two_boots);
async fn a_reservation_in_the_user_data_does_not_split_a_burst_over_two_boots(lab: &Lab) -> Result<()> {
    let scaler = two_pools(lab, &["kube-reserved=cpu=100m"])?;
    lab.deploy("web", 4, "1", json!({"nodeSelector": {GROUP_LABEL: "small"}})).await?;
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    scaler.start().await?;
    lab.await_purchases(4).await.map(drop)
}

in_the_lab!(a_daemon_set_that_comes_with_a_late_label_and_preempts_the_pod_costs_one_server);
async fn a_daemon_set_that_comes_with_a_late_label_and_preempts_the_pod_costs_one_server(
    lab: &Lab,
) -> Result<()> {
    let labels = json!({"feature.node.kubernetes.io/cpu-cpuid.AVX2": "true"});
    let container =
        json!({"name": "app", "image": "app.invalid/app", "resources": {"requests": {"cpu": "600m"}}});
    let pod = json!({"containers": [container], "priorityClassName": "system-node-critical", "nodeSelector": labels});
    on_every_node(lab, "kube-system", pod).await?;
    two_pools(lab, &[])?.start().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    let first = lab.await_running("web", 1).await?.remove(0);
    lab.api.patch("Node", first.name(), json!({"metadata": {"labels": labels}})).await?;
    let servers = lab.await_purchases(2).await?;
    assert!(servers[0].name.starts_with("small") && servers[1].name.starts_with("medium"));
    Ok(())
}

in_the_lab!(nodes_that_something_unknown_spoils_stop_after_three_across_a_restart);
async fn nodes_that_something_unknown_spoils_stop_after_three_across_a_restart(lab: &Lab) -> Result<()> {
    let scaler = two_pools(lab, &[])?.start().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    for _ in 0..3 {
        let node = lab.await_running("web", 1).await?.remove(0);
        // As another controller's own pod would, with no DaemonSet to go by.
        let name = format!("hog-{}", node.name());
        let container =
            json!({"name": "app", "image": "app.invalid/app", "resources": {"requests": {"cpu": "1"}}});
        let spec = json!({"containers": [container], "priorityClassName": "system-node-critical", "nodeSelector": {"kubernetes.io/hostname": node.name()}});
        lab.api
            .apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
            .await?;
        lab.await_object("Pod", &name, "runs", |pod| pod.is("Ready")).await?;
    }
    lab.await_event("Pod", "3 servers bought for ReplicaSet default/web-").await?;
    scaler.restart().await?;
    wait::until("the metric shows it", async || {
        let metrics = scaler.get("/metrics").await?;
        anyhow::ensure!(metrics.contains("slipway_backed_off_workloads{pool=\"small\"} 1"), "{metrics}");
        Ok(())
    })
    .await?;
    lab.await_object("NodePool", "small", "says so", |pool| pool.is("BackedOff")).await?;
    lab.stays_at_purchases(3, WHILE).await?;

    lab.deploy("web", 1, "1400m", json!({})).await?;
    lab.await_purchases(4).await.map(drop)
}
