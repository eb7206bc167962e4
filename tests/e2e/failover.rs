//! Two replicas, one Lease.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use serde_json::json;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::host::Boot;
use slipway_lab::lab::{LEASE, NAMESPACE};
use slipway_lab::{Lab, Object, wait};

async fn holder(lab: &Lab) -> Result<String> {
    let held = |lease: &Object| !lease.text("/spec/holderIdentity").is_empty();
    let lease = lab.await_object("Lease", &format!("{NAMESPACE}/{LEASE}"), "is held", held).await?;
    Ok(lease.text("/spec/holderIdentity").to_owned())
}

in_the_lab!(a_server_joins_through_the_other_replica_while_nobody_leads);
async fn a_server_joins_through_the_other_replica_while_nobody_leads(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    // Nobody can take over from a dead leader within the test, so the join cannot be a new leader's doing.
    let launch =
        lab.scaler()?.flag("leader-elect-lease-duration", "1h").flag("leader-elect-renew-deadline", "30m");
    let [leader, standby] = launch.start_replicas().await?;
    standby.stop().await?;
    lab.apply_pool("workers", json!({})).await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    lab.await_any("Machine", "is launched", |machine| machine["status"]["phase"] == "Launched").await?;
    lab.await_host(0).await?;
    let first = holder(lab).await?;
    standby.restart().await?;

    leader.kill();
    lab.hosts.on_boot(|_, _| {});
    lab.hetzner.act(lab.hetzner.servers()[0].id, "reset")?;
    lab.await_running("web", 1).await?;
    assert_eq!(holder(lab).await?, first);
    Ok(())
}

in_the_lab!(sigterm_hands_over_without_waiting_for_the_lease_to_run_out);
async fn sigterm_hands_over_without_waiting_for_the_lease_to_run_out(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.delay = Duration::from_secs(3));
    let launch =
        lab.scaler()?.flag("leader-elect-lease-duration", "1h").flag("leader-elect-renew-deadline", "30m");
    let [leader, standby] = launch.start_replicas().await?;
    standby.stop().await?;
    holder(lab).await?;
    standby.restart().await?;
    lab.apply_pool("workers", json!({})).await?;
    lab.deploy("web", 2, "1500m", json!({})).await?;
    lab.await_purchases(2).await?;

    leader.stop().await?;
    lab.scale("web", 3).await?;
    lab.await_running("web", 3).await?;
    lab.await_machines(3).await?;
    assert_eq!(lab.purchases(), 3);
    Ok(())
}

in_the_lab!(a_leader_that_cannot_renew_its_lease_stops_acting);
async fn a_leader_that_cannot_renew_its_lease_stops_acting(lab: &Lab) -> Result<()> {
    lab.apply_pool("workers", json!({})).await?;
    lab.scaler()?.flag("cloud-sync-interval", "1s").start().await?;
    lab.await_object("NodePool", "workers", "is Ready", |pool| pool.is("Ready")).await?;

    let renewal = Rule::when(|call| call.is_write() && call.path.contains("/leases"));
    lab.proxy.traffic().inject(renewal.fault(Fault::Refuse(503, "ServiceUnavailable")));
    wait::until("its calls to the cloud have ceased", async || {
        let quiet = lab.hetzner.traffic().log().last().map(|exchange| exchange.call.at.elapsed());
        ensure!(quiet > Some(Duration::from_secs(4)));
        Ok(())
    })
    .await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    lab.stays_at_purchases(0, Duration::from_secs(4)).await?;

    lab.proxy.traffic().clear_rules();
    lab.await_running("web", 1).await.map(drop)
}

in_the_lab!(time_without_a_scaler_does_not_count_against_a_booting_server);
async fn time_without_a_scaler_does_not_count_against_a_booting_server(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", json!({"boot": {"joinTimeout": "20s"}})).await?;
    let scaler = lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    let machine =
        lab.await_any("Machine", "is launched", |machine| machine["status"]["phase"] == "Launched").await?;
    lab.await_host(0).await?;
    scaler.stop().await?;
    let long_ago = format!("{:.0}", jiff::Timestamp::now() - Duration::from_secs(3600));
    lab.api.patch_status("Machine", machine.name(), json!({"deadline": long_ago})).await?;

    lab.hosts.on_boot(|_, _| {});
    lab.hetzner.act(lab.hetzner.servers()[0].id, "reset")?;
    scaler.restart().await?;
    assert_eq!(lab.await_running("web", 1).await?[0].name(), machine.name());
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(a_leader_that_is_frozen_while_it_retries_creates_makes_no_server_when_it_wakes);
async fn a_leader_that_is_frozen_while_it_retries_creates_makes_no_server_when_it_wakes(
    lab: &Lab,
) -> Result<()> {
    let [leader, standby] = lab.scaler()?.start_replicas().await?;
    standby.stop().await?;
    let first = holder(lab).await?;
    lab.hetzner.traffic().inject(Rule::on("POST /servers").fault(Fault::Refuse(503, "unavailable")));
    lab.apply_pool("workers", json!({})).await?;
    lab.deploy("web", 8, "1500m", json!({})).await?;
    let attempts = || lab.hetzner.traffic().calls("POST /servers").len();
    wait::until("each create has been refused", async || {
        ensure!(attempts() >= 8);
        Ok(())
    })
    .await?;
    leader.signal(Signal::SIGSTOP);

    lab.api.delete("NodePool", "workers").await?;
    standby.restart().await?;
    wait::until("the standby leads", async || {
        ensure!(holder(lab).await? != first);
        Ok(())
    })
    .await?;
    lab.await_any("Machine", "is given up", |machine| machine["status"]["phase"] == "Deleting").await?;
    lab.hetzner.traffic().clear_rules();
    leader.signal(Signal::SIGCONT);
    wait::until("the old leader has noticed", async || {
        ensure!(leader.log().contains("lost the Lease"));
        Ok(())
    })
    .await?;
    lab.stays_at_purchases(0, Duration::from_secs(2)).await
}
