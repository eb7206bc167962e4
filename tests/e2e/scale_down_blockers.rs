//! What keeps a node, as the API server's own objects say it.

use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use slipway_lab::host::Boot;
use slipway_lab::node::NEVER_READY;
use slipway_lab::{Lab, Object, wait};

use crate::draining::{add_spare_node, await_gone, evictions, fleet};

const LEAVING: &str = "slipway.dev/leaving";

pub fn has_taint(node: &Object, key: &str) -> bool {
    node.items("/spec/taints").iter().any(|taint| taint["key"] == key)
}

fn pod(name: &str, node: &str, metadata: Value) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app.invalid/app"}]});
    let metadata = slipway_lab::lab::merge(json!({"name": name}), metadata);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

in_the_lab!(a_pod_that_lands_while_the_pod_watch_is_silent_keeps_its_server_and_the_silence_is_noticed);
async fn a_pod_that_lands_while_the_pod_watch_is_silent_keeps_its_server_and_the_silence_is_noticed(
    lab: &Lab,
) -> Result<()> {
    // The node never has another pod: if the silence hid that one's end, the drain would wait for it.
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    lab.start_scaler().await?;
    let node = lab.await_machines(1).await?.remove(0);
    lab.proxy.silence_watches("pods");
    let precious = json!({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}});
    lab.api.apply(pod("precious", node.name(), precious)).await?;
    lab.apply_pool("workers", json!({})).await?;

    lab.await_event("Machine", "the last check before deleting the server failed: pod default/precious")
        .await?;
    lab.await_event("Node", "the removal was undone").await?;
    lab.await_object("Node", node.name(), "takes pods again", |node| !has_taint(node, LEAVING)).await?;
    assert!(lab.hetzner.traffic().calls("DELETE /servers/*").is_empty() && lab.server(node.name()).is_ok());
    Ok(())
}

in_the_lab!(a_bound_local_path_volume_keeps_an_empty_node_of_a_pool_from_flags_and_a_zonal_one_does_not);
async fn a_bound_local_path_volume_keeps_an_empty_node_of_a_pool_from_flags_and_a_zonal_one_does_not(
    lab: &Lab,
) -> Result<()> {
    let scaler = (lab.scaler()?.flag("nodes", "0:2:cx23:fsn1:work"))
        .flag("scale-down-unneeded-time", "1s")
        .flag("scale-down-delay-after-add", "0s")
        .flag("node-delete-delay-after-taint", "0s")
        .env("HCLOUD_IMAGE", lab.snapshots.amd64)
        .env("HCLOUD_CLOUD_INIT", BASE64_STANDARD.encode(lab.own_user_data("disks=network").await?));
    scaler.start().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    let node = lab.await_running("web", 1).await?.remove(0);
    let local = ("kubernetes.io/hostname", node.name(), json!({"hostPath": {"path": "/data"}}));
    let zonal = ("disks", "network", json!({"csi": {"driver": "disks.invalid", "volumeHandle": "1"}}));
    for (name, (key, value, source)) in [("local", local), ("zonal", zonal)] {
        let there = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        let size = json!({"storage": "1Gi"});
        let volume = json!({"accessModes": ["ReadWriteOnce"], "capacity": size, "nodeAffinity": {"required": {"nodeSelectorTerms": [there]}}});
        let claim =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": name});
        for (kind, spec) in
            [("PersistentVolume", slipway_lab::lab::merge(volume, source)), ("PersistentVolumeClaim", claim)]
        {
            lab.api
                .apply(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))
                .await?;
        }
    }
    lab.scale("web", 0).await?;

    lab.await_event("Node", "volume local of claim default/local lives on its disk").await?;
    wait::holds("the server stays", Duration::from_secs(5), async || lab.server(node.name()).map(drop))
        .await?;
    lab.api.erase("PersistentVolumeClaim", |claim| claim.name() == "local").await?;
    await_gone(lab, node.name()).await
}

in_the_lab!(a_new_snapshot_waits_for_a_running_job);
async fn a_new_snapshot_waits_for_a_running_job(lab: &Lab) -> Result<()> {
    lab.apply_pool("workers", json!({})).await?;
    lab.scaler()?.flag("cloud-sync-interval", "1s").start().await?;
    let container =
        json!({"name": "app", "image": "app.invalid/app", "resources": {"requests": {"cpu": "1"}}});
    let template = json!({"metadata": {"labels": {"app": "build"}}, "spec": {"restartPolicy": "Never", "containers": [container]}});
    let spec = json!({"backoffLimit": 0, "template": template});
    lab.api
        .apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "build"}, "spec": spec}))
        .await?;
    let node = lab.await_running("build", 1).await?.remove(0);
    lab.add_snapshot("amd64", Duration::ZERO);

    lab.await_object("Node", node.name(), "takes no new pod", |node| has_taint(node, LEAVING)).await?;
    lab.stays_at_purchases(1, Duration::from_secs(4)).await?;
    let pod = lab.pods("build").await?.remove(0);
    lab.api.patch_status("Pod", pod.name(), json!({"phase": "Succeeded"})).await?;
    lab.await_nothing_left().await?;
    assert_eq!((evictions(lab), lab.purchases()), (0, 1));
    Ok(())
}

in_the_lab!(neither_a_crashing_pod_nor_longhorn_s_instance_manager_keeps_a_node_but_do_not_disrupt_does);
async fn neither_a_crashing_pod_nor_longhorn_s_instance_manager_keeps_a_node_but_do_not_disrupt_does(
    lab: &Lab,
) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::AsNode(Vec::new()));
    let node = fleet(lab, 1, json!({})).await?.remove(0);
    let annotate = async |value| {
        lab.api
            .patch(
                "Node",
                node.name(),
                json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}}),
            )
            .await
    };
    annotate("true").await?;
    let crasher = lab.pods("web").await?.remove(0);
    lab.api.patch("Pod", crasher.name(), json!({"metadata": {"annotations": {NEVER_READY: "true"}}})).await?;
    lab.api
        .patch_status("Pod", crasher.name(), json!({"conditions": [{"type": "Ready", "status": "False"}]}))
        .await?;
    let spec = json!({"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": {"app": "web"}}});
    lab.api.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": spec})).await?;
    let owner = json!({"apiVersion": "longhorn.io/v1beta2", "kind": "InstanceManager", "name": "it", "uid": "1", "controller": true});
    lab.api.apply(pod("instance-manager", node.name(), json!({"ownerReferences": [owner]}))).await?;
    add_spare_node(lab).await?;

    lab.await_event("Node", "DoNotDisrupt").await?;
    wait::holds("nothing is evicted", Duration::from_secs(4), async || {
        ensure!(evictions(lab) == 0);
        Ok(())
    })
    .await?;
    annotate("1s").await?;
    lab.await_nothing_left().await?;
    assert_eq!(evictions(lab), 2);
    Ok(())
}
