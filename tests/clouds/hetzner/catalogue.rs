//! What a pool can buy, and what it is told when it names something wrong.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use slipway_api::Problem;
use slipway_lab::wait;
use slipway_providers::{Catalogue, CatalogueError};

use crate::{Bench, HOUR, pool};

impl Bench {
    async fn catalogue(&self, changes: Value) -> Result<Catalogue, CatalogueError> {
        self.cloud.offerings(&pool(changes)).await
    }

    async fn problem(&self, changes: Value) -> Problem {
        match self.catalogue(changes.clone()).await {
            Err(CatalogueError::Invalid(problem)) => problem,
            other => panic!("{changes} gives {other:?}"),
        }
    }
}

fn offered(catalogue: &Catalogue) -> Vec<String> {
    catalogue.offers.iter().map(|offer| offer.id.to_string()).collect()
}

fn image(key: &str, value: impl Into<Value>) -> Value {
    json!({"image": {"selector": null, key: value.into()}})
}

#[tokio::test]
async fn one_selector_finds_the_newest_snapshot_of_each_architecture_whatever_the_case_of_names() -> Result<()>
{
    let bench = Bench::new()?;
    let arm = bench.hetzner.add_snapshot("arm", json!({"role": "node"}), HOUR);
    let older = bench.hetzner.add_snapshot("x86", json!({"role": "node"}), HOUR * 2);
    bench.hetzner.add_snapshot("x86", json!({"role": "other"}), HOUR / 2);

    let catalogue = bench
        .catalogue(json!({"serverTypes": ["CAX11", "cx2*", "cx23"], "locations": ["NBG1", "fsn1"]}))
        .await?;

    assert_eq!(offered(&catalogue), ["cx23 in nbg1", "cx23 in fsn1", "cax11 in nbg1", "cax11 in fsn1"]);
    let images = |index: usize| {
        catalogue.offers[index].images.iter().map(|image| image.id.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(images(0), [bench.snapshot, older].map(|id| id.to_string()));
    assert_eq!(images(2), [arm.to_string()]);
    assert_eq!(catalogue.offers[0].topology_labels["topology.kubernetes.io/zone"], "nbg1-dc3");
    assert_eq!(catalogue.warnings, []);
    Ok(())
}

#[tokio::test]
async fn an_image_is_found_by_id_by_name_and_as_cluster_autoscaler_names_it() -> Result<()> {
    let bench = Bench::new()?;
    let found = async |changes| {
        Ok::<_, CatalogueError>(bench.catalogue(changes).await?.offers[0].images[0].id.parse::<u64>())
    };
    for (key, value) in [
        ("id", json!(bench.snapshot)),
        ("amd64", json!(bench.snapshot)),
        ("amd64", json!("role=node")),
        ("amd64", json!("role")),
    ] {
        assert_eq!(found(image(key, value)).await?, Ok(bench.snapshot), "{key}");
    }
    let is_debian = |image: &Value| image["name"] == "debian-13" && image["architecture"] == "x86";
    let debian =
        bench.hetzner.all("images").into_iter().find(is_debian).and_then(|image| image["id"].as_u64());
    for key in ["name", "amd64"] {
        assert_eq!(found(image(key, "Debian-13")).await?.ok(), debian, "{key}");
    }
    Ok(())
}

#[tokio::test]
async fn the_price_includes_the_ipv4_address_only_if_there_is_one() -> Result<()> {
    let bench = Bench::new()?;
    for (public, monthly) in [(true, "5.99"), (false, "5.49")] {
        let price = bench.catalogue(json!({"publicIPv4": public})).await?.offers[0].price.clone().unwrap();
        assert_eq!((&*price.currency, price.monthly.to_string().as_str()), ("EUR", monthly));
    }
    Ok(())
}

#[tokio::test]
async fn every_bad_name_gets_its_field_and_a_fix() -> Result<()> {
    let bench = Bench::new()?;
    bench.hetzner.add_firewall("nodes");
    bench.hetzner.add_ssh_key("admin")?;
    let arm = bench.hetzner.add_snapshot("arm", json!({}), HOUR);
    for (changes, field, fix) in [
        (json!({"serverTypes": ["cx22"]}), "serverTypes[0]", "did you mean cpx22 or cx23?"),
        (json!({"serverTypes": ["cpx11"]}), "serverTypes[0]", "a location from [ash, hil]"),
        (json!({"serverTypes": []}), "serverTypes", "name at least one"),
        (json!({"locations": ["fsn1", "fsn"]}), "locations[1]", "did you mean fsn1?"),
        (json!({"locations": ["ash"]}), "locations", "zone us-east"),
        (json!({"network": "clustr"}), "network", "did you mean cluster?"),
        (json!({"network": null, "publicIPv4": false, "publicIPv6": false}), "network", "no address"),
        (json!({"subnet": "10.0.3.0/24"}), "subnet", "10.0.1.0/24 or 10.0.2.0/24"),
        (json!({"subnet": "10.0.3.0"}), "subnet", "write it like"),
        (json!({"firewalls": ["nodes", 17]}), "firewalls[1]", "choose from nodes"),
        (json!({"sshKeys": ["admins"]}), "sshKeys[0]", "did you mean admin?"),
        (json!({"placementGroup": "spread"}), "placementGroup", "create it"),
        (json!({"serverLabels": {"url": "a/b"}}), "serverLabels[\"url\"]", "not a valid value"),
        (
            json!({"serverLabels": {"slipway.dev/cluster": "x"}}),
            "serverLabels[\"slipway.dev/cluster\"]",
            "remove it",
        ),
        (image("selector", "role=nod"), "image.selector", "no amd64 snapshot matches"),
        (image("selector", "role in (node"), "image.selector", "write a selector like"),
        (image("name", "my-snapshot"), "image.name", "use a selector"),
        (image("id", 1), "image.id", "no image 1"),
        (image("id", arm), "image.id", "is not for amd64"),
    ] {
        let problem = bench.problem(changes).await;
        assert_eq!(problem.field, format!("spec.hetzner.{field}"), "{problem}");
        assert!(problem.message.contains(fix), "{problem}");
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_arm_snapshot_and_types_that_are_going_or_gone_only_narrow_the_pool() -> Result<()> {
    let bench = Bench::new()?;
    for (name, last_day) in [("cx33", "2020-01-01T00:00:00Z"), ("cx43", "2999-01-01T00:00:00Z")] {
        let deprecation = json!({"announced": "2019-01-01T00:00:00Z", "unavailable_after": last_day});
        bench.hetzner.edit("server_types", name, |kind| kind["locations"][0]["deprecation"] = deprecation)?;
    }

    let catalogue =
        bench.catalogue(json!({"serverTypes": ["cx22", "cx23", "cx33", "cx43", "cax11"]})).await?;

    assert_eq!(offered(&catalogue), ["cx23 in fsn1", "cx43 in fsn1"]);
    let reasons: Vec<_> = catalogue.warnings.iter().map(|warning| warning.reason.as_str()).collect();
    assert_eq!(reasons, ["UnknownImage", "UnknownServerType", "ServerTypeRetired", "ServerTypeDeprecated"]);
    Ok(())
}

#[tokio::test]
async fn a_name_that_was_missing_is_found_without_waiting_for_a_sync() -> Result<()> {
    let bench = Bench::new()?;
    let changes = json!({"firewalls": ["late"]});
    assert_eq!(bench.problem(changes.clone()).await.reason, "UnknownFirewall");
    bench.hetzner.add_firewall("late");
    wait::until("the firewall is found", async || Ok(bench.catalogue(changes.clone()).await.map(drop)?)).await
}

#[tokio::test]
async fn a_placement_group_s_cap_is_what_others_leave_of_ten() -> Result<()> {
    let bench = Bench::new()?;
    let group = bench.hetzner.add_placement_group("spread");
    let by_hand =
        json!({"name": "by-hand", "server_type": "cx23", "image": "debian-13", "placement_group": group});
    bench.hetzner.create_server(by_hand)?;
    let changes = json!({"placementGroup": "spread"});
    bench.launch(&pool(changes.clone()), "ours").await?;
    for _ in 0..4 {
        bench.cloud.list().await?;
        assert_eq!(bench.catalogue(changes.clone()).await?.shared_cap.map(|cap| cap.max_nodes), Some(9));
    }
    Ok(())
}

#[tokio::test]
async fn an_idle_hour_of_a_hundred_pools_stays_within_its_calls() -> Result<()> {
    for (nodes, most) in [(100, 60), (1000, 300)] {
        let bench = Bench::new()?;
        bench.hetzner.add_firewall("nodes");
        bench.hetzner.add_ssh_key("admin")?;
        for number in 0..nodes {
            let labels = json!({"slipway.dev/cluster": "our-cluster"});
            let name = format!("n{number}");
            let order = json!({"name": name, "server_type": "cx23", "image": "debian-13", "labels": labels});
            bench.hetzner.create_server(order)?;
        }
        let pool = pool(json!({"firewalls": ["nodes"], "sshKeys": ["admin"]}));
        for _sync in 0..12 {
            assert_eq!(bench.cloud.list().await?.len(), nodes);
            futures::future::try_join_all((0..100).map(|_| bench.cloud.offerings(&pool))).await?;
        }
        println!("{nodes} nodes: {} calls", bench.calls());
        ensure!(bench.calls() <= most, "{nodes} nodes cost {} calls", bench.calls());
    }
    Ok(())
}
