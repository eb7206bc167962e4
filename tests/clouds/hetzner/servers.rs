//! Creating, finding, listing and deleting, with and without faults.

use anyhow::Result;
use futures::future::try_join_all;
use prometheus_client::registry::Registry;
use serde_json::json;
use slipway_api::MachineStatus;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::hetzner::SoldOut;
use slipway_planner::CloudErrorKind;

use crate::{Bench, connect, pool};

#[tokio::test]
async fn a_server_gets_all_that_its_pool_names_and_goes_when_deleted() -> Result<()> {
    let bench = Bench::new()?;
    let (firewall, key) = (bench.hetzner.add_firewall("nodes"), bench.hetzner.add_ssh_key("admin")?);
    let pool = pool(json!({
        "subnet": "10.0.2.0/24", "firewalls": ["nodes", firewall], "sshKeys": [key], "publicIPv4": false,
        "serverLabels": {"team": "web"}, "nodeGroup": "Old_Name",
    }));

    bench.launch(&pool, "one").await?.finished.await?;

    let order = bench.hetzner.traffic().calls("POST /servers")[0].json();
    assert_eq!((&order["firewalls"], &order["ssh_keys"]), (&json!([{"firewall": firewall}]), &json!([key])));
    let made = &bench.hetzner.servers()[0].json;
    assert_eq!((made.text("/status"), made["public_net"]["ipv4"].is_null()), ("running", true));
    let labels = json!({
        "team": "web", "hcloud/node-group": "Old_Name", "slipway.dev/cluster": "our-cluster",
        "slipway.dev/scaler": "kube-system.slipway", "slipway.dev/pool": "workers", "slipway.dev/machine": "one",
    });
    assert_eq!(made["labels"], labels);
    let mut machine = bench.machine("one");
    let server = bench.cloud.find(&machine).await?.unwrap();
    assert!(server.private_ips[0].starts_with("10.0.2."), "{server:?}");

    machine.status =
        Some(MachineStatus { provider_id: Some(server.provider_id.to_string()), ..Default::default() });
    for outcome in [Ok(()), Err(CloudErrorKind::Gone)] {
        assert_eq!(bench.cloud.delete(&server.provider_id).await.map_err(|error| error.kind), outcome);
        assert_eq!(bench.cloud.find(&machine).await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_is_looked_for_and_finished_not_repeated() -> Result<()> {
    let bench = Bench::new()?;
    for path in ["POST /servers", "POST /attach_to_network"] {
        bench.hetzner.traffic().inject(Rule::on(path).times(1).fault(Fault::LoseReply));
    }
    bench.launch(&pool(json!({"subnet": "10.0.2.0/24"})), "one").await?.finished.await?;
    assert_eq!(bench.creates(), 1);
    assert_eq!(bench.hetzner.servers()[0].json.text("/status"), "running");
    Ok(())
}

#[tokio::test]
async fn a_blip_or_a_repeated_order_makes_exactly_one_server() -> Result<()> {
    let blips =
        [Fault::Refuse(429, "rate_limit_exceeded"), Fault::Refuse(503, "unavailable"), Fault::BadGateway];
    let check = async |fault| {
        let (bench, pool) = (Bench::new()?, pool(json!({})));
        bench.hetzner.traffic().inject(Rule::on("POST /servers").times(1).fault(fault));
        let (first, again) = (bench.launch(&pool, "one").await?, bench.launch(&pool, "one").await?);
        assert_eq!(first.server.provider_id, again.server.provider_id);
        assert_eq!(bench.hetzner.servers().len(), 1);
        anyhow::Ok(())
    };
    try_join_all(blips.map(check)).await.map(drop)
}

#[tokio::test]
async fn after_a_create_of_unknown_outcome_no_refusal_is_taken_for_certain() -> Result<()> {
    let bench = Bench::new()?;
    bench.hetzner.traffic().inject(Rule::on("POST /servers").times(1).fault(Fault::LoseRequest));
    bench.hetzner.sell_out("*", "*", SoldOut::AtCall);
    let error = bench.launch(&pool(json!({})), "one").await.err();
    assert_eq!(error.map(|error| error.kind), Some(CloudErrorKind::OutcomeUnknown));
    Ok(())
}

#[tokio::test]
async fn sold_out_is_told_from_the_call_and_from_its_action_without_a_retry() -> Result<()> {
    for how in [SoldOut::AtCall, SoldOut::InAction, SoldOut::InActionLeavingServer] {
        let bench = Bench::new()?;
        bench.hetzner.sell_out("cx23", "fsn1", how);
        let outcome = async { bench.launch(&pool(json!({})), "one").await?.finished.await }.await;
        assert_eq!(
            (outcome.map_err(|error| error.kind), bench.creates()),
            (Err(CloudErrorKind::SoldOut), 1),
            "{how:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn others_servers_are_neither_listed_nor_found_by_name() -> Result<()> {
    let bench = Bench::new()?;
    for (name, labels) in [
        ("ours", json!({"slipway.dev/cluster": "our-cluster", "hcloud/node-group": "a"})),
        ("upstreams", json!({"hcloud/node-group": "a"})),
        (
            "theirs",
            json!({"slipway.dev/cluster": "other", "slipway.dev/machine": "theirs", "hcloud/node-group": "a"}),
        ),
        ("by-hand", json!({})),
    ] {
        bench.hetzner.create_server(
            json!({"name": name, "server_type": "cx23", "image": "debian-13", "labels": labels}),
        )?;
    }
    let listed: Vec<_> = bench.cloud.list().await?.iter().map(|server| server.name.to_string()).collect();
    assert_eq!(listed, ["ours", "upstreams"]);
    for name in ["theirs", "by-hand"] {
        assert_eq!(bench.cloud.find(&bench.machine(name)).await?, None);
    }
    for foreign in ["hcloud://bm-1", "hrobot://1", "hcloud://1/../2"] {
        assert!(bench.cloud.delete(foreign).await.is_err(), "{foreign}");
    }
    assert!(bench.hetzner.traffic().calls("DELETE").is_empty());
    Ok(())
}

#[tokio::test]
async fn a_listing_that_loses_a_page_fails_whole() -> Result<()> {
    let bench = Bench::new()?;
    let pool = pool(json!({}));
    for number in 0..51 {
        bench.launch(&pool, &format!("n{number}")).await?;
    }
    let second_page = Rule::when(|call| call.parameter("page").as_deref() == Some("2"));
    bench.hetzner.traffic().inject(second_page.fault(Fault::Refuse(403, "forbidden")));
    assert!(bench.cloud.list().await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_burst_costs_at_most_one_and_a_half_calls_a_server() -> Result<()> {
    let (bench, pool) = (Bench::new()?, pool(json!({})));
    bench.cloud.offerings(&pool).await?;
    let before = bench.calls();
    let launch = async |number| bench.launch(&pool, &format!("n{number}")).await?.finished.await;
    try_join_all((0..100).map(launch)).await?;
    println!("100 servers: {} calls", bench.calls() - before);
    assert!(bench.calls() - before <= 150, "{}", bench.calls() - before);

    let mut metrics = String::new();
    prometheus_client::encoding::text::encode(&mut metrics, &bench.registry)?;
    assert!(
        metrics
            .contains(r#"hcloud_api_requests_total{code="201",method="post",api_endpoint="/servers"} 100"#),
        "{metrics}"
    );
    assert!(bench.cloud.calls_left().is_some_and(|calls| (3400..3600).contains(&calls)));
    Ok(())
}

#[tokio::test]
async fn a_rotated_token_file_takes_effect_at_the_next_call() -> Result<()> {
    let (bench, file) = (Bench::new()?, tempfile::NamedTempFile::new()?);
    std::fs::write(&file, "revoked")?;
    let cloud = connect(
        &bench.hetzner,
        ["--hcloud-token-file", &file.path().to_string_lossy()],
        &mut Registry::default(),
    )?;
    assert_eq!(
        cloud.delete("hcloud://1").await.map_err(|error| error.kind),
        Err(CloudErrorKind::Misconfigured)
    );
    std::fs::write(&file, bench.hetzner.token())?;
    assert_eq!(cloud.delete("hcloud://1").await.map_err(|error| error.kind), Err(CloudErrorKind::Gone));
    Ok(())
}
