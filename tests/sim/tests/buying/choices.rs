//! Which of the offerings that would do is bought.

use slipway_planner::{NodeTerm, PodMatch, PoolRecord, Shape};
use slipway_sim::burst::{Burst, scene_of};
use slipway_sim::scene::{HOSTNAME, Scene, purchases, shape};
use slipway_sim::{HOURLY, offering, pool, pool_of};

use crate::*;

#[test]
fn the_cheapest_fleet_wins_and_not_the_cheapest_node() {
    for (pods, fleet) in
        [(1, vec!["small"]), (3, vec!["medium"]), (7, vec!["large"]), (10, vec!["large", "medium"])]
    {
        let mut scene = Scene::new([workers()]);
        scene.pend(pods, shape("web", 1000, 512));
        assert_eq!(scene.buy(), fleet, "{pods} pods");
    }
}

#[test]
fn pods_that_lean_opposite_ways_share_nodes() {
    let mut scene = Scene::new([pool_of("workers", vec![offering(HOURLY, "medium", 4, 13_600)])]);
    scene.pend(10, shape("thinker", 3000, 512));
    scene.pend(10, shape("hoarder", 500, 7000));
    assert_eq!(scene.buy().len(), 10);
}

#[test]
fn plain_pods_fill_the_nodes_that_anti_affinity_forces() {
    let mut scene = Scene::new([workers()]);
    scene.pend(3, Shape { anti_affinity: term("db", HOSTNAME), ..shape("db", 500, 512) });
    scene.pend(3, shape("web", 1400, 512));
    assert_eq!(scene.buy(), ["small"; 3]);
}

#[test]
fn bursts_cost_within_three_percent_of_the_pattern_bound() {
    let excess = |seed| {
        let burst = Burst::new(seed, 1000);
        let mut scene = scene_of(&burst);
        assert_eq!(purchases(&scene.plan()).iter().map(|it| it.pods.len()).sum::<usize>(), 1000);
        scene.monthly_cost() / burst.bound() - 1.0
    };
    let excess = [0, 1, 2, 3].map(excess);
    assert!(excess.iter().all(|&it| it >= -1e-6) && excess.iter().sum::<f64>() / 4.0 < 0.03, "{excess:?}");
}

#[test]
fn a_heavier_pool_is_filled_first_whatever_it_costs() {
    let dear = Pool { weight: 1, max_nodes: 1, ..pool_of("dear", vec![offering(HOURLY, "gold", 2, 90_000)]) };
    let mut scene = Scene::new([workers(), dear]);
    scene.pend(2, shape("web", 1500, 512));
    assert_eq!(scene.buy(), ["gold", "small"]);
}

#[test]
fn what_is_marked_out_of_stock_is_tried_last() {
    let mut pool = workers();
    (pool.offerings[0].in_stock, pool.offerings[2].in_stock) = (false, false);
    let mut scene = Scene::new([pool]);
    scene.pend(1, shape("web", 1000, 512));
    assert_eq!(scene.buy(), ["medium"]);
    scene.pend(1, shape("huge", 7000, 512));
    assert_eq!(scene.buy(), ["large"]);
}

#[test]
fn preferred_affinity_breaks_ties_and_nothing_more() {
    let preferring = |key, value| {
        let mut shape = shape("web", 1000, 512);
        shape.node_affinity.preferred =
            vec![(50, NodeTerm { labels: label(key, value), ..NodeTerm::default() })];
        let mut scene = Scene::new([in_zones(workers(), &["a", "b", "c"])]);
        scene.pend(1, shape);
        purchases(&scene.plan())[0].offering.to_string()
    };
    assert_eq!(preferring(ZONE, "b"), "small in b");
    assert_eq!(preferring("node.kubernetes.io/instance-type", "large"), "small in a");
}

#[test]
fn a_bad_image_is_passed_over() {
    let mut pool = workers();
    pool.offerings.iter_mut().for_each(|offering| offering.images = vec!["new".into(), "old".into()]);
    let mut scene = Scene::new([pool]);
    scene
        .memory
        .records
        .insert("workers".into(), PoolRecord { bad_images: vec!["new".into()], ..PoolRecord::default() });
    scene.pend(1, shape("web", 1000, 512));
    assert_eq!(&*purchases(&scene.plan())[0].image, "old");
}

#[test]
fn a_refused_pod_hears_from_every_pool() {
    let mut ignoring = pool("ignoring", HOURLY);
    ignoring.offerings.push(offering(HOURLY, "vast", 32, 90_000));
    ignoring.disruption.ignored_pods = vec![PodMatch { namespace: None, selector: label("app", "dns") }];
    let fault = Some(slipway_planner::Reason::new("UnknownType", "cx11 is retired"));
    let broken = Pool { fault, offerings: Vec::new(), ..pool("broken", HOURLY) };
    let mut scene = Scene::new([broken, ignoring, workers()]);
    scene.pend(1, shape("dns", 9000, 512));
    let expected = "broken: cx11 is retired; ignoring: the pool lists it among the pods that buy no node; \
                    workers: not enough cpu, even on large";
    assert_eq!(refusals(&scene.plan()), [expected]);
}

#[test]
fn a_pod_that_is_too_large_is_told_what_the_type_with_the_most_of_it_lacks() {
    let refusal = |cpu, gib: i64| {
        let mut pool = workers();
        pool.offerings[1].node.allocatable.memory_bytes = 64 << 30;
        let mut scene = Scene::new([pool]);
        scene.pend(1, shape("web", cpu, gib << 10));
        refusals(&scene.plan()).concat()
    };
    assert_eq!(refusal(9000, 1), "workers: not enough cpu, even on large");
    assert_eq!(refusal(3000, 70), "workers: not enough memory, even on medium");
    assert_eq!(refusal(6000, 100), "workers: not enough memory, even on medium");
    assert_eq!(refusal(6000, 40), "workers: no type has enough cpu and memory at once");
}
