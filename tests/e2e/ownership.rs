//! Servers are deleted only when they are proven ours, and never in doubt.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::lab::{Launch, Scaler};
use slipway_lab::{Lab, Object, wait};

/// Longer than it takes an idle node of the lab's pools to go.
const WHILE: Duration = Duration::from_secs(8);

fn often_listing(lab: &Lab) -> Result<Launch> {
    Ok(lab.scaler()?.flag("cloud-sync-interval", "1s"))
}

/// Starts a scaler and lets it buy a server for each of `count` pods.
async fn fleet(lab: &Lab, count: usize) -> Result<Scaler> {
    lab.apply_pool("workers", json!({})).await?;
    let scaler = often_listing(lab)?.start().await?;
    lab.deploy("web", count, "1500m", json!({})).await?;
    lab.await_running("web", count).await?;
    lab.await_machines(count).await?;
    Ok(scaler)
}

/// A cloud may take minutes to list a new server, so only an older one can be missed.
async fn age_machines(lab: &Lab) -> Result<()> {
    let launched = format!("{:.0}", jiff::Timestamp::now() - Duration::from_secs(600));
    for machine in lab.api.list("Machine").await? {
        lab.api.patch_status("Machine", machine.name(), json!({"launchedAt": launched})).await?;
    }
    Ok(())
}

async fn nothing_is_deleted(lab: &Lab, servers: usize) -> Result<()> {
    wait::holds("no server is deleted", WHILE, async || {
        ensure!(lab.hetzner.traffic().calls("DELETE /servers/*").is_empty());
        ensure!(lab.hetzner.servers().len() == servers, "there are {:?}", lab.hetzner.servers());
        Ok(())
    })
    .await
}

async fn await_condition(lab: &Lab, condition: &str) -> Result<Object> {
    lab.await_object("NodePool", "workers", &format!("reports {condition}"), |pool| pool.is(condition)).await
}

in_the_lab!(a_server_deleted_by_hand_is_cleaned_up_and_replaced);
async fn a_server_deleted_by_hand_is_cleaned_up_and_replaced(lab: &Lab) -> Result<()> {
    fleet(lab, 2).await?;
    let server = lab.hetzner.servers().remove(0);
    lab.hetzner.delete_server(server.id)?;

    lab.await_event("NodePool", "ServerGone").await?;
    lab.await_purchases(3).await?;
    lab.await_machines(2).await?;
    assert!(lab.await_running("web", 2).await?.iter().all(|node| node.name() != server.name));
    assert!(lab.api.get("Node", &server.name).await.is_err());
    Ok(())
}

in_the_lab!(a_token_for_the_wrong_project_deletes_and_buys_nothing);
async fn a_token_for_the_wrong_project_deletes_and_buys_nothing(lab: &Lab) -> Result<()> {
    fleet(lab, 3).await?.stop().await?;
    age_machines(lab).await?;
    let staging = lab.hetzner.another_project();
    staging.add_network("cluster", &["10.0.1.0/24"]);
    staging.add_snapshot("x86", lab.snapshot_labels("amd64"), Duration::ZERO);
    let misled = often_listing(lab)?.env("HCLOUD_TOKEN", staging.token()).start().await?;

    await_condition(lab, "DeletionsStopped").await?;
    lab.scale("web", 0).await?;
    lab.deploy("large", 4, "1500m", json!({})).await?;
    nothing_is_deleted(lab, 3).await?;
    assert_eq!((lab.api.list("Machine").await?.len(), lab.api.list("Node").await?.len()), (3, 3));
    assert!(!staging.traffic().calls("*").iter().any(|call| call.is_write()));

    misled.stop().await?;
    lab.scale("large", 0).await?;
    often_listing(lab)?.start().await?;
    lab.await_nothing_left().await
}

in_the_long_run!(a_failing_or_partial_listing_deletes_nothing);
async fn a_failing_or_partial_listing_deletes_nothing(lab: &Lab) -> Result<()> {
    fleet(lab, 2).await?;
    age_machines(lab).await?;
    let hidden = lab.hetzner.servers()[1].id;
    lab.hetzner.configure(|settings| settings.unlisted = [hidden].into());
    nothing_is_deleted(lab, 2).await?;
    assert_eq!((lab.await_machines(2).await?.len(), lab.purchases()), (2, 2));

    lab.hetzner.configure(|settings| settings.unlisted.clear());
    lab.hetzner.traffic().inject(Rule::on("GET /servers").fault(Fault::Refuse(503, "unavailable")));
    let failed =
        |pool: &Object| pool.condition("DeletionsStopped").is_some_and(|it| it["reason"] == "ListingFailed");
    lab.await_object("NodePool", "workers", "reports the failed listing", failed).await?;
    lab.scale("web", 0).await?;
    nothing_is_deleted(lab, 2).await?;

    lab.hetzner.traffic().clear_rules();
    lab.await_nothing_left().await
}

in_the_lab!(pruned_crds_leave_servers_running_and_reinstalling_adopts_them);
async fn pruned_crds_leave_servers_running_and_reinstalling_adopts_them(lab: &Lab) -> Result<()> {
    fleet(lab, 2).await?;
    for crd in ["nodepools.slipway.dev", "machines.slipway.dev"] {
        lab.api.delete("CustomResourceDefinition", crd).await?;
    }
    wait::until("the CRDs are gone", async || {
        let mut crds = lab.api.list("CustomResourceDefinition").await?;
        crds.retain(|crd| crd.text("/spec/group") == "slipway.dev");
        ensure!(crds.is_empty(), "still there: {:?}", crds.iter().map(Object::name).collect::<Vec<_>>());
        Ok(())
    })
    .await?;
    nothing_is_deleted(lab, 2).await?;
    lab.await_running("web", 2).await?;

    lab.install_crds().await?;
    lab.apply_pool("workers", json!({})).await?;
    lab.await_machines(2).await?;
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 2);
    Ok(())
}

in_the_lab!(restoring_etcd_to_before_a_scale_up_deletes_no_server_and_reports_the_strays);
async fn restoring_etcd_to_before_a_scale_up_deletes_no_server_and_reports_the_strays(
    lab: &Lab,
) -> Result<()> {
    let scaler = fleet(lab, 1).await?;
    let known = lab.hetzner.servers().remove(0).name;
    let backup = lab.plane.snapshot_etcd()?;
    lab.scale("web", 3).await?;
    lab.await_machines(3).await?;

    scaler.kill();
    lab.plane.restore_etcd(&backup).await?;
    lab.revive(&scaler).await?;

    let report = await_condition(lab, "StrayServers").await?["status"]["conditions"].to_string();
    for server in lab.hetzner.servers() {
        assert_eq!(report.contains(&server.name), server.name != known, "{report}");
    }
    nothing_is_deleted(lab, 3).await
}

in_the_long_run!(a_cloned_cluster_leaves_the_originals_servers_alone);
async fn a_cloned_cluster_leaves_the_originals_servers_alone(lab: &Lab) -> Result<()> {
    fleet(lab, 3).await?.stop().await?;
    // What a backup tool restores elsewhere: the same ID and Machines, but no kubelet and no Node.
    lab.api.delete("Deployment", "web").await?;
    lab.api.erase("Node", |_| true).await?;
    let clone = often_listing(lab)?.start().await?;

    await_condition(lab, "DeletionsStopped").await?;
    nothing_is_deleted(lab, 3).await?;

    // And the same without the Machines.
    clone.stop().await?;
    lab.api.erase("Machine", |_| true).await?;
    clone.restart().await?;
    await_condition(lab, "StrayServers").await?;
    nothing_is_deleted(lab, 3).await
}

in_the_lab!(two_scalers_in_one_cluster_keep_to_their_own);
async fn two_scalers_in_one_cluster_keep_to_their_own(lab: &Lab) -> Result<()> {
    let blue = often_listing(lab)?.start().await?;
    lab.another_scaler("green").await?.flag("cloud-sync-interval", "1s").start().await?;
    for (colour, lease) in [("blue", slipway_lab::lab::LEASE), ("green", "green")] {
        lab.apply_pool(colour, json!({"scaler": lease, "node": {"labels": {"colour": colour}}})).await?;
        lab.deploy(colour, 1, "1500m", json!({"nodeSelector": {"colour": colour}})).await?;
    }
    let blue_node = lab.await_running("blue", 1).await?.remove(0);
    lab.await_running("green", 1).await?;
    lab.await_machines(2).await?;

    blue.stop().await?;
    lab.scale("blue", 0).await?;
    lab.scale("green", 0).await?;
    assert_eq!(lab.await_machines(1).await?[0].name(), blue_node.name());
    wait::holds("the stopped scaler's idle node stays", WHILE, async || {
        lab.server(blue_node.name()).map(drop)
    })
    .await?;

    blue.restart().await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 2);
    Ok(())
}
