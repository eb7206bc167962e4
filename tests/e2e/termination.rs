//! What a leaving node shows to load balancers and operators, and deletions that go wrong.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::{Lab, Object, wait};

use crate::draining::{add_spare_node, await_gone, budget, fleet};
use crate::scale_down_blockers::has_taint;

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

in_the_lab!(a_budget_s_refusal_delays_only_its_own_pod_and_is_named_and_the_node_is_cordoned);
async fn a_budget_s_refusal_delays_only_its_own_pod_and_is_named_and_the_node_is_cordoned(
    lab: &Lab,
) -> Result<()> {
    let node = fleet(lab, 1, json!({"disruption": {"shrink": false}})).await?.remove(0);
    lab.deploy("free", 2, "100m", json!({})).await?;
    lab.await_running("free", 2).await?;
    budget(lab, "web", 0).await?;
    add_spare_node(lab).await?;
    let delaying = |value| json!({"metadata": {"annotations": {"delay-deletion.cluster-autoscaler.kubernetes.io/logs": value}}});
    lab.api.patch("Node", node.name(), delaying(Some("true"))).await?;
    lab.api.delete("Machine", node.name()).await?;

    lab.await_event("Machine", "The disruption budget web needs").await?;
    wait::until("the other pods have moved", async || {
        ensure!(lab.await_running("free", 2).await?.iter().all(|node| node.name() == "spare"));
        Ok(())
    })
    .await?;
    let signals = |node: &Object| node["spec"]["unschedulable"] == true && node.label(EXCLUDED).is_some();
    lab.await_object("Node", node.name(), "is cordoned and out of load balancers", signals).await?;

    budget(lab, "web", 1).await?;
    wait::until("the guarded pod has moved", async || {
        ensure!(lab.await_running("web", 1).await?[0].name() == "spare");
        Ok(())
    })
    .await?;
    let waits = async || lab.server(node.name()).map(drop);
    wait::holds("the server waits for the annotation", Duration::from_secs(4), waits).await?;
    lab.api.patch("Node", node.name(), delaying(None)).await?;
    await_gone(lab, node.name()).await
}

in_the_lab!(a_node_whose_server_turns_out_to_be_protected_is_put_back_into_service);
async fn a_node_whose_server_turns_out_to_be_protected_is_put_back_into_service(lab: &Lab) -> Result<()> {
    lab.apply_pool("workers", json!({"limits": {"maxNodes": 1}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    let node = lab.await_running("web", 1).await?.remove(0);
    lab.hetzner.edit("servers", lab.server(node.name())?.id, |server| {
        server["protection"]["delete"] = true.into()
    })?;
    lab.scale("web", 0).await?;

    lab.await_event("Node", "lift the server's delete protection").await?;
    lab.scale("web", 1).await?;
    assert_eq!(lab.await_running("web", 1).await?[0].label(EXCLUDED), None);
    Ok(())
}

in_the_lab!(a_deletion_whose_action_fails_is_reported_and_made_again);
async fn a_deletion_whose_action_fails_is_reported_and_made_again(lab: &Lab) -> Result<()> {
    fleet(lab, 1, json!({})).await?;
    lab.hetzner.configure(|settings| settings.fails_next_deletion = true);
    lab.scale("web", 0).await?;
    lab.await_event("Machine", "the server is still there").await?;
    lab.await_nothing_left().await
}

in_the_lab!(a_dead_node_is_put_out_of_service_until_its_volumes_are_detached);
async fn a_dead_node_is_put_out_of_service_until_its_volumes_are_detached(lab: &Lab) -> Result<()> {
    let node = fleet(lab, 1, json!({})).await?.remove(0);
    let attached = json!([{"name": "kubernetes.io/csi/disks.invalid^1", "devicePath": ""}]);
    lab.api.patch_status("Node", node.name(), json!({"volumesAttached": attached})).await?;
    lab.hetzner.delete_server(lab.server(node.name())?.id)?;

    let is_out = |node: &Object| has_taint(node, "node.kubernetes.io/out-of-service");
    lab.await_object("Node", node.name(), "is out of service", is_out).await?;
    lab.api.patch_status("Node", node.name(), json!({"volumesAttached": null})).await?;
    await_gone(lab, node.name()).await
}
