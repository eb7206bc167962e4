//! Where other autoscalers' picture of a node has turned out wrong.

use std::sync::Arc;

use slipway_planner::{Claim, Memory, Money, NodeTerm, PodKey, Shape, StorageClass, Volume};
use slipway_sim::scene::{Scene, purchases, shape};
use slipway_sim::{POOL_LABEL, minutes, resources, seconds};

use crate::*;

#[test]
fn a_pod_that_asks_for_scratch_disk_scales_from_zero_onto_a_type_with_enough() {
    let mut pool = workers();
    for (offering, gib) in pool.offerings.iter_mut().zip([30, 60, 120]) {
        offering.node.allocatable.storage_bytes = gib << 30;
    }
    let mut scene = Scene::new([pool]);
    let mut scratch = shape("build", 100, 64);
    scratch.requests.storage_bytes = 50 << 30;
    scene.pend(1, scratch);
    assert_eq!(scene.buy(), ["medium"]);
}

#[test]
fn a_pod_with_a_volume_gets_a_server_where_the_volume_is_or_none() {
    let mut scene = Scene::new([in_zones(workers(), &["a", "b"])]);
    let nodes = vec![NodeTerm { labels: label(ZONE, "b"), ..NodeTerm::default() }];
    scene.snapshot.volumes.push(Arc::new(Volume { name: "disk".into(), driver: None, nodes }));
    let key = PodKey { namespace: "default".into(), name: "data".into() };
    scene.snapshot.claims.push(Arc::new(Claim { key, volume: Some("disk".into()), ..Claim::default() }));
    scene.pend(1, Shape { claims: vec!["data".into()], ..shape("db", 1000, 64) });
    edit_pool(&mut scene).offerings.iter_mut().for_each(|it| it.in_stock = &*it.id.location == "a");
    assert_eq!(locations(&scene.clone().plan()), ["b"]);

    edit_pool(&mut scene).offerings.retain(|offering| offering.in_stock);
    assert_eq!(refusals(&scene.plan()), ["workers: claim data cannot be mounted there"]);
}

#[test]
fn a_type_that_turns_out_too_small_is_not_bought_for_that_pod_again_even_after_a_restart() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, shape("web", 100, 3500));
    assert_eq!(scene.buy(), ["small"]);
    scene.arrive(0).allocatable.memory_bytes = 3400 << 20;
    assert_eq!(scene.buy(), ["medium"]);

    (scene.snapshot.machines, scene.snapshot.nodes) = (Vec::new(), Vec::new());
    scene.memory = Memory::restored(scene.memory.records);
    scene.pend(1, shape("similar", 7000, 15_000));
    assert_eq!(scene.buy(), ["large", "medium"]);
}

#[test]
fn a_type_that_turns_out_larger_than_predicted_is_used_to_the_full() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, shape("first", 1900, 64));
    scene.plan();
    scene.arrive(0).allocatable.memory_bytes = 3800 << 20;
    scene.schedule();
    scene.pend(1, shape("second", 1000, 3700));
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn an_adopted_node_speaks_for_its_type_only_if_new_ones_boot_as_it_did() {
    for (boots_by_agent, server_type) in [(false, "small"), (true, "medium")] {
        let mut scene = Scene::new([Pool { boots_by_agent, ..workers() }]);
        scene.pend(1, shape("first", 1900, 64));
        scene.plan();
        scene.arrive(0).allocatable.memory_bytes = 3800 << 20;
        Arc::make_mut(&mut scene.snapshot.machines[0].spec).adopted = Some("scene://machine-0".into());
        scene.schedule();
        scene.pend(1, shape("second", 1000, 3700));
        assert_eq!(scene.buy(), [server_type]);
    }
}

#[test]
fn a_pod_that_the_image_brings_along_counts_against_its_type() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, shape("web", 1800, 64));
    assert_eq!(scene.buy(), ["small"]);
    let node = scene.arrive(0).name.clone();
    scene.run_on(&node, 1, Shape { owner: slipway_planner::Owner::Mirror, ..shape("kube-proxy", 250, 64) });
    assert_eq!(scene.buy(), ["medium"]);
}

#[test]
fn a_daemon_set_that_came_after_the_purchase_bars_a_type_only_while_it_exists() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, shape("web", 1800, 64));
    assert_eq!(scene.buy(), ["small"]);
    scene.add_daemon_set(shape("profiler", 500, 64));
    scene.arrive(0);
    assert_eq!(scene.buy(), ["medium"]);

    (scene.snapshot.machines, scene.snapshot.nodes) = (Vec::new(), Vec::new());
    scene.snapshot.daemon_sets.clear();
    scene.snapshot.pods.truncate(1);
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn a_pod_that_is_merely_displaced_gets_the_same_type_again() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, shape("web", 1500, 64));
    assert_eq!(scene.buy(), ["small"]);
    let node = scene.arrive(0).name.clone();
    scene.run_on(&node, 1, shape("quicker", 1500, 64));
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn a_label_that_never_reaches_the_node_costs_one_server_and_is_reported() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, selecting(shape("web", 100, 64), POOL_LABEL, "workers"));
    assert_eq!(scene.buy(), ["small"]);
    scene.arrive(0).labels.remove(POOL_LABEL);
    scene.wait(seconds(119));
    assert_eq!(scene.buy(), NOTHING);
    scene.wait(seconds(1));
    let plan = scene.plan();
    let expected =
        "workers: a new node could not hold such a pod even when empty: the pod selects pool=workers";
    assert_eq!((refusals(&plan), purchases(&plan).len()), (vec![expected], 0));

    scene.wait(minutes(60));
    assert_eq!(scene.buy(), NOTHING);
    edit_pool(&mut scene).hash = "1:mended".into();
    edit_pool(&mut scene).disruption.roll = false;
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn an_unknown_price_is_never_taken_for_zero() {
    let mut pool = workers();
    pool.offerings[0].price = None;
    let mut scene = Scene::new([pool]);
    scene.pend(1, shape("web", 100, 64));
    assert_eq!(scene.clone().buy(), ["medium"]);

    edit_pool(&mut scene).offerings.truncate(1);
    assert_eq!(scene.clone().buy(), ["small"]);
    edit_pool(&mut scene).max_monthly_cost = Some(Money(1_000_000_000));
    assert_eq!(
        refusals(&scene.plan()),
        ["workers: small in here has no known price to hold against maxMonthlyCost"]
    );
}

#[test]
fn a_server_counts_against_a_cap_whatever_its_labels_and_even_without_a_price() {
    let mut scene =
        Scene::new([Pool { max_monthly_cost: Some(Money(20_000_000)), ..in_zones(workers(), &["a"]) }]);
    scene.pend(1, shape("first", 7900, 64));
    scene.plan();
    scene.arrive(0).labels.insert(ZONE.into(), "a-dc14".into());
    scene.schedule();
    scene.pend(1, shape("second", 100, 64));
    assert_eq!(scene.buy(), NOTHING);
    Arc::make_mut(&mut scene.snapshot.machines[0].spec).price = None;
    assert_eq!(scene.buy(), NOTHING);
}

const GPU: &str = "example.com/gpu";

/// The last node was bought for a pod that needs a GPU, and has settled without reporting one.
fn with_a_missing_device(good_nodes: usize) -> Scene {
    let mut pool = workers();
    pool.offerings[1].node.allocatable.other.insert(GPU.into(), 1);
    let mut scene = Scene::new([pool]);
    let train = Arc::new(Shape { requests: with_other(resources(100, 64), GPU, 1), ..shape("train", 0, 0) });
    for machine in 0..=good_nodes {
        scene.pend(1, train.clone());
        assert_eq!(scene.buy(), ["medium"]);
        scene.arrive(machine);
        if machine < good_nodes {
            scene.schedule();
            scene.wait(minutes(20));
        }
    }
    Arc::make_mut(&mut scene.snapshot.nodes[good_nodes]).allocatable.other.clear();
    scene.plan();
    scene.wait(minutes(2));
    assert_eq!(scene.buy(), NOTHING);
    scene
}

#[test]
fn a_device_that_never_appears_bars_its_type_for_a_day_even_if_an_older_node_has_one() {
    let mut scene = with_a_missing_device(1);
    scene.wait(minutes(23 * 60));
    assert_eq!(scene.buy(), NOTHING);
    scene.wait(minutes(60));
    assert_eq!(scene.buy(), ["medium"]);
}

#[test]
fn a_device_that_appears_very_late_clears_its_type() {
    let mut scene = with_a_missing_device(0);
    Arc::make_mut(&mut scene.snapshot.nodes[0]).allocatable.other.insert(GPU.into(), 1);
    scene.schedule();
    scene.pend(1, scene.snapshot.pods[0].shape.clone());
    assert_eq!(scene.buy(), ["medium"]);
}

#[test]
fn a_label_that_appears_very_late_clears_its_pool() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, selecting(shape("web", 1500, 64), POOL_LABEL, "workers"));
    scene.plan();
    scene.arrive(0).labels.remove(POOL_LABEL);
    scene.plan();
    scene.wait(minutes(2));
    assert_eq!(scene.buy(), NOTHING);
    Arc::make_mut(&mut scene.snapshot.nodes[0]).labels.insert(POOL_LABEL.into(), "workers".into());
    scene.schedule();
    scene.pend(1, scene.snapshot.pods[0].shape.clone());
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn a_claim_that_is_promised_to_another_node_is_not_held_against_the_pool() {
    let mut scene = Scene::new([workers()]);
    let class = StorageClass {
        name: "fast".into(),
        provisioner: Some("disks".into()),
        waits_for_pod: true,
        ..StorageClass::default()
    };
    scene.snapshot.storage_classes.push(Arc::new(class));
    let key = PodKey { namespace: "default".into(), name: "data".into() };
    scene.snapshot.claims.push(Arc::new(Claim { key, class: Some("fast".into()), ..Claim::default() }));
    scene.pend(1, Shape { claims: vec!["data".into()], ..shape("db", 1500, 64) });
    assert_eq!(scene.buy(), ["small"]);
    let node = scene.arrive(0).name.clone();
    Arc::make_mut(&mut scene.snapshot.claims[0]).selected_node = Some("elsewhere".into());
    assert_eq!(scene.buy(), NOTHING);

    Arc::make_mut(&mut scene.snapshot.claims[0]).selected_node = None;
    scene.run_on(&node, 1, shape("quicker", 1500, 64));
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn a_server_without_a_price_counts_against_the_clusters_cap_though_its_pool_has_none_or_is_gone() {
    let mut old = pool("old", HOURLY);
    old.offerings.iter_mut().for_each(|offering| offering.price = None);
    let mut scene = Scene::new([old]);
    scene.pend(1, shape("first", 7900, 64));
    assert_eq!(scene.buy(), ["large"]);
    scene.arrive(0);
    scene.schedule();
    scene.snapshot.pools.push(Arc::new(workers()));
    scene.pend(1, shape("second", 100, 64));
    for (cap, fleet) in [(20_000_000, &[][..]), (22_000_000, &["small"])] {
        for pools_gone in [0, 1] {
            let mut scene = scene.clone();
            scene.snapshot.pools.drain(..pools_gone);
            scene.snapshot.settings.max_monthly_cost = [("".into(), Money(cap))].into();
            assert_eq!(scene.buy(), fleet);
        }
    }
}
