//! Pools whose servers take their addresses from Primary IPs.

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};
use slipway_api::NodePool;
use slipway_lab::faults::{Fault, Rule};
use slipway_planner::CloudErrorKind;

use crate::{Bench, pool};

fn egress_pool() -> NodePool {
    pool(json!({"primaryIPs": {"selector": "role=egress"}, "locations": ["fsn1", "nbg1"]}))
}

fn add(bench: &Bench, family: &str) -> u64 {
    bench.hetzner.add_primary_ip(family, "fsn1", json!({"role": "egress"}))
}

fn held(bench: &Bench, family: &str) -> Vec<Value> {
    bench.hetzner.servers().iter().map(|server| server.json["public_net"][family]["id"].clone()).collect()
}

#[tokio::test]
async fn only_addresses_that_a_new_server_could_get_count() -> Result<()> {
    let bench = Bench::new()?;
    let [_, blocked, taken] = [(); 3].map(|()| add(&bench, "ipv4"));
    bench.hetzner.add_primary_ip("ipv4", "nbg1", json!({"role": "other"}));
    bench.hetzner.edit("primary_ips", blocked, |ip| ip["blocked"] = true.into())?;
    let order = json!({
        "name": "theirs", "server_type": "cx23", "location": "fsn1", "image": bench.snapshot,
        "public_net": {"ipv4": taken},
    });
    bench.hetzner.create_server(order)?;

    let catalogue = bench.cloud.offerings(&egress_pool()).await?;

    assert_eq!((catalogue.addresses["fsn1"].count, catalogue.offers.len()), (1, 1));
    assert!(catalogue.warnings[0].message.contains("no ipv4 Primary IP in nbg1"));
    for (selector, cause) in [("role=typo", "label one"), (" ", "every Primary IP")] {
        let refused = bench.cloud.offerings(&pool(json!({"primaryIPs": {"selector": selector}}))).await;
        assert!(refused.unwrap_err().to_string().contains(cause));
    }
    Ok(())
}

#[tokio::test]
async fn servers_made_at_once_get_one_address_each_and_never_another_kind() -> Result<()> {
    let (bench, pool) = (Bench::new()?, egress_pool());
    let [ipv4, ipv6] = ["ipv4", "ipv6"].map(|family| [add(&bench, family), add(&bench, family)]);
    bench.hetzner.traffic().inject(Rule::on("POST /servers").times(1).fault(Fault::LoseReply));

    let launches = join_all(["one", "two", "three"].map(|name| bench.launch(&pool, name))).await;

    let refusals: Vec<_> = launches.into_iter().filter_map(|launch| Some(launch.err()?.kind)).collect();
    assert_eq!(refusals, [CloudErrorKind::NoFreeAddress]);
    assert_eq!((json!(held(&bench, "ipv4")), json!(held(&bench, "ipv6"))), (json!(ipv4), json!(ipv6)));
    let again = bench.launch(&pool, &bench.hetzner.servers()[1].name).await?;
    assert_eq!(*again.server.provider_id, bench.hetzner.servers()[1].provider_id());
    Ok(())
}

#[tokio::test]
async fn an_address_outlives_its_server_though_it_was_set_to_go_with_it() -> Result<()> {
    let (bench, pool) = (Bench::new()?, egress_pool());
    let address = add(&bench, "ipv4");
    let go_with_server = || bench.hetzner.edit("primary_ips", address, |ip| ip["auto_delete"] = true.into());

    go_with_server()?;
    bench.launch(&pool, "deleted-by-hand").await?;
    bench.hetzner.delete_server(bench.hetzner.servers()[0].id)?;

    let server = bench.launch(&pool, "deleted-by-slipway").await?.server;
    go_with_server()?;
    assert_eq!(
        bench.cloud.offerings(&pool).await?.addresses["fsn1"].holders,
        std::slice::from_ref(&server.provider_id)
    );
    bench.cloud.delete(&server.provider_id).await?;

    assert_eq!(bench.hetzner.all("primary_ips").len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_mistyped_selector_stops_no_deletion_in_another_pool() -> Result<()> {
    let bench = Bench::new()?;
    let server = bench.launch(&pool(json!({})), "plain").await?.server;
    let mistyped = pool(json!({"primaryIPs": {"selector": "role: egress"}}));
    assert!(bench.cloud.offerings(&mistyped).await.unwrap_err().to_string().contains("label_selector"));

    bench.cloud.delete(&server.provider_id).await?;

    assert!(bench.hetzner.servers().is_empty());
    Ok(())
}
