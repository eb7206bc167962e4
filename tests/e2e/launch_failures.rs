//! When buying goes wrong.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::hetzner::SoldOut;
use slipway_lab::host::Boot;
use slipway_lab::{Lab, Object, wait};

fn orders(lab: &Lab) -> usize {
    lab.hetzner.traffic().calls("POST /servers").len()
}

async fn event_reasons(lab: &Lab) -> Result<Vec<String>> {
    Ok(lab.api.list("Event").await?.iter().map(|event| event.text("/reason").to_owned()).collect())
}

in_the_lab!(each_way_of_being_sold_out_leads_to_the_next_cheapest_offering);
async fn each_way_of_being_sold_out_leads_to_the_next_cheapest_offering(lab: &Lab) -> Result<()> {
    lab.hetzner.sell_out("cx23", "*", SoldOut::AtCall);
    lab.hetzner.sell_out("cax11", "*", SoldOut::InAction);
    lab.hetzner.sell_out("cx33", "*", SoldOut::InActionLeavingServer);
    let types = json!({"serverTypes": ["cpx22", "cax21", "cx33", "cax11", "cx23"]});
    lab.apply_pool("workers", json!({"hetzner": types})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;

    let node = lab.await_running("web", 1).await?.remove(0);
    assert_eq!(lab.server(node.name())?.server_type, "cax21");
    lab.await_event("NodePool", "SoldOut").await?;
    lab.await_machines(1).await?;
    assert_eq!((orders(lab), lab.hetzner.servers().len()), (4, 1));
    Ok(())
}

in_the_long_run!(pods_get_their_node_unaided_when_stock_returns);
async fn pods_get_their_node_unaided_when_stock_returns(lab: &Lab) -> Result<()> {
    lab.hetzner.sell_out("*", "*", SoldOut::AtCall);
    lab.apply_pool("workers", json!({"hetzner": {"locations": ["fsn1", "nbg1"]}})).await?;
    lab.scaler()?.flag("sold-out-rest", "5s").start().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    lab.await_event("Pod", "sold out").await?;

    lab.hetzner.configure(|settings| settings.sold_out.clear());
    lab.await_running("web", 1).await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(a_quota_is_reported_as_such_and_buying_resumes_when_it_is_raised);
async fn a_quota_is_reported_as_such_and_buying_resumes_when_it_is_raised(lab: &Lab) -> Result<()> {
    lab.hetzner.configure(|settings| settings.server_limit = 1);
    lab.apply_pool("workers", json!({})).await?;
    lab.scaler()?.flag("sold-out-rest", "1s").start().await?;
    lab.deploy("web", 2, "1500m", json!({})).await?;
    let event = lab.await_event("NodePool", "OverQuota").await?;
    assert!(event.text("/message").contains("server_limit"), "{}", event.text("/message"));

    lab.hetzner.configure(|settings| settings.server_limit = 2);
    lab.await_running("web", 2).await?;
    assert!(!event_reasons(lab).await?.contains(&"SoldOut".into()));
    Ok(())
}

in_the_long_run!(throttling_outages_and_lost_replies_delay_an_order_but_never_change_or_double_it);
async fn throttling_outages_and_lost_replies_delay_an_order_but_never_change_or_double_it(
    lab: &Lab,
) -> Result<()> {
    lab.apply_pool(
        "workers",
        json!({"hetzner": {"serverTypes": ["cx23", "cpx22"]}, "disruption": {"shrink": false}}),
    )
    .await?;
    lab.start_scaler().await?;
    lab.deploy("web", 0, "1500m", json!({})).await?;
    let faults = [
        Fault::Refuse(429, "rate_limit_exceeded"),
        Fault::Refuse(503, "unavailable"),
        Fault::BadGateway,
        Fault::LoseRequest,
        Fault::LoseReply,
    ];
    for (replicas, fault) in (1..).zip(faults) {
        lab.hetzner.traffic().inject(Rule::on("POST /servers").times(1).fault(fault));
        lab.scale("web", replicas).await?;
        lab.await_purchases(replicas).await?;
    }

    lab.await_running("web", faults.len()).await?;
    lab.await_machines(faults.len()).await?;
    assert_eq!(lab.purchases(), faults.len());
    assert!(lab.hetzner.servers().iter().all(|server| server.server_type == "cx23"));
    assert!(!event_reasons(lab).await?.contains(&"SoldOut".into()));
    Ok(())
}

in_the_lab!(a_server_left_stopped_halfway_through_its_creation_is_finished);
async fn a_server_left_stopped_halfway_through_its_creation_is_finished(lab: &Lab) -> Result<()> {
    let scaler = lab.start_scaler().await?;
    let victim = scaler.clone();
    lab.hetzner.traffic().inject(Rule::on("POST /attach_to_network").times(1).after(move |_| victim.kill()));
    lab.apply_pool("workers", json!({"hetzner": {"subnet": "10.0.2.0/24"}})).await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    scaler.await_death().await?;
    assert_eq!(lab.hetzner.servers()[0].json["status"], "off");

    lab.revive(&scaler).await?;
    lab.await_running("web", 1).await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(a_server_whose_create_failed_while_no_scaler_ran_does_not_wait_for_its_deadline);
async fn a_server_whose_create_failed_while_no_scaler_ran_does_not_wait_for_its_deadline(
    lab: &Lab,
) -> Result<()> {
    let scaler = lab.start_scaler().await?;
    let victim = scaler.clone();
    lab.hetzner.sell_out("cx23", "*", SoldOut::InActionLeavingServer);
    lab.hetzner.traffic().inject(Rule::on("POST /servers").times(1).after(move |_| victim.kill()));
    lab.apply_pool("workers", json!({})).await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    scaler.await_death().await?;

    lab.revive(&scaler).await?;
    lab.await_running("web", 1).await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_long_run!(a_slow_create_makes_one_server_whose_token_is_still_good);
async fn a_slow_create_makes_one_server_whose_token_is_still_good(lab: &Lab) -> Result<()> {
    lab.hetzner.configure(|settings| settings.create_time = Duration::from_secs(10));
    lab.apply_pool("workers", json!({})).await?;
    lab.scaler()?.flag("cloud-sync-interval", "1s").start().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;

    lab.await_running("web", 1).await?;
    assert_eq!(orders(lab), 1);
    Ok(())
}

in_the_lab!(three_missed_deadlines_pause_a_pool_across_restarts_until_it_is_mended);
async fn three_missed_deadlines_pause_a_pool_across_restarts_until_it_is_mended(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", json!({"boot": {"joinTimeout": "3s"}})).await?;
    let scaler = lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;

    lab.await_object("NodePool", "workers", "is paused", |pool| pool.is("Paused")).await?;
    lab.await_event("NodePool", "no boot stage was reported").await?;
    scaler.stop().await?;
    scaler.restart().await?;
    // Their Machines stay some minutes more: a new leader cannot know that no second order is on its way.
    let none_is_left = async || lab.hetzner.servers().is_empty().then_some(()).context("some are");
    wait::until("the failed servers are gone", none_is_left).await?;
    lab.stays_at_purchases(3, Duration::from_secs(3)).await?;

    lab.hosts.on_boot(|_, _| {});
    lab.apply_pool("workers", json!({"node": {"labels": {"mended": "yes"}}})).await?;
    lab.await_running("web", 1).await?;
    lab.await_object("NodePool", "workers", "is no longer paused", |pool| !pool.is("Paused")).await?;
    assert_eq!(lab.purchases(), 4);
    Ok(())
}

in_the_long_run!(a_server_that_misses_its_deadline_is_replaced_and_its_last_stage_kept);
async fn a_server_that_misses_its_deadline_is_replaced_and_its_last_stage_kept(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.unit_failure = Some("no space left on device"));
    lab.apply_pool("workers", json!({"boot": {"joinTimeout": "20s"}})).await?;
    lab.start_scaler().await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    let broken = lab.await_host(0).await?;
    lab.hosts.on_boot(|_, _| {});

    lab.await_running("web", 1).await?;
    let explains = |event: &Object| {
        event["reason"] == "ScaleUpTimedOut" && event.text("/message").contains("no space left")
    };
    lab.await_any("Event", "keeps the last stage", explains).await?;
    lab.await_machines(1).await?;
    wait::until("the broken server and its token are gone", async || {
        ensure!(!broken.exists() && lab.join_tokens().await?.is_empty());
        Ok(())
    })
    .await
}
