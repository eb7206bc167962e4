//! Minimums, headroom, and caps in nodes and in money.

use slipway_planner::{Money, Name, Node, PodMatch, Shape, SharedCap};
use slipway_sim::scene::{Scene, purchases, shape};
use slipway_sim::{HOURLY, PER_SECOND, POOL_LABEL, minutes, pool, resources};

use crate::*;

#[test]
fn a_minimum_is_bought_with_no_pod_unless_it_is_not_enforced() {
    assert_eq!(Scene::new([Pool { min_nodes: 2, ..workers() }]).buy(), ["small", "small"]);
    assert_eq!(Scene::new([Pool { min_nodes: 2, enforce_min: false, ..workers() }]).buy(), NOTHING);
}

#[test]
fn a_minimum_and_pending_pods_share_their_nodes() {
    for (cpu, fleet) in [(1000, ["small", "small"]), (7000, ["large", "small"])] {
        let mut scene = Scene::new([pool("other", HOURLY), Pool { min_nodes: 2, max_nodes: 2, ..workers() }]);
        scene.pend(
            1,
            if cpu > 1000 {
                selecting(shape("web", cpu, 64), POOL_LABEL, "workers")
            } else {
                shape("web", cpu, 64)
            },
        );
        assert_eq!(scene.buy(), fleet);
    }
}

#[test]
fn headroom_is_kept_free_as_pods_use_it_up() {
    let mut scene = Scene::new([Pool { headroom: vec![(resources(1000, 512), 3)], ..workers() }]);
    scene.add_node("foreign", resources(0, 0)).allocatable = resources(64_000, 1 << 20);
    assert_eq!(scene.buy(), ["medium"]);
    let node = scene.arrive(0).name.clone();
    assert_eq!(scene.buy(), NOTHING);
    scene.run_on(&node, 1, shape("web", 1000, 512));
    assert_eq!(scene.buy(), ["small"]);
}

/// One `medium` node that holds the pool's headroom and nothing else.
fn with_headroom_met() -> (Scene, Name) {
    let mut scene = Scene::new([Pool { headroom: vec![(resources(1000, 512), 3)], ..workers() }]);
    assert_eq!(scene.buy(), ["medium"]);
    let node = scene.arrive(0).name.clone();
    (scene, node)
}

#[test]
fn pods_that_buy_no_node_do_not_use_up_headroom() {
    let (mut scene, node) = with_headroom_met();
    let ignored = PodMatch { namespace: None, selector: label("app", "ignored") };
    edit_pool(&mut scene).disruption.ignored_pods.push(ignored);
    for filler in [Shape { priority: -100, ..shape("expendable", 1000, 512) }, shape("ignored", 1000, 512)] {
        let mut scene = scene.clone();
        scene.run_on(&node, 3, filler);
        let mut scene = shrinking_at_once(scene);
        scene.wait(minutes(20));
        assert_eq!(changes(&scene.plan()), Vec::<&Action>::new());
    }
}

#[test]
fn a_node_that_is_cordoned_or_under_pressure_holds_no_headroom() {
    let bought_after = |spoil: fn(&mut Node)| {
        let (mut scene, _) = with_headroom_met();
        scene.wait(minutes(5));
        spoil(Arc::make_mut(&mut scene.snapshot.nodes[0]));
        scene.buy()
    };
    assert_eq!(bought_after(|node| node.cordoned = true), ["medium"]);
    assert_eq!(bought_after(|node| node.taints.push(taint("node.kubernetes.io/disk-pressure"))), ["medium"]);
    assert_eq!(bought_after(|node| node.taints.push(taint("example.com/dedicated"))), NOTHING);
}

#[test]
fn a_pool_near_its_maximum_buys_nodes_that_are_large_enough_for_all() {
    let mut pool = Pool { max_nodes: 2, ..workers() };
    pool.offerings[0].price.as_mut().unwrap().monthly = Money(1_000_000);
    let mut scene = Scene::new([pool]);
    scene.pend(10, shape("web", 1000, 512));
    assert_eq!(scene.buy(), ["large", "medium"]);
}

#[test]
fn the_last_node_goes_to_the_pods_of_highest_priority() {
    let mut scene = Scene::new([Pool { max_nodes: 1, ..workers() }]);
    scene.pend(7, shape("batch", 1000, 512));
    scene.pend(1, Shape { priority: 10, ..shape("urgent", 7000, 512) });
    let plan = scene.plan();
    assert_eq!(&*purchases(&plan)[0].pods[0].name, "pod-7");
    assert_eq!(refusals(&plan), ["workers: the pool is at its maxNodes of 1"; 7]);
    assert_eq!(plan.conditions.iter().map(|condition| condition.kind).collect::<Vec<_>>(), ["Limited"]);
}

#[test]
fn the_last_node_goes_to_the_pod_of_highest_priority_though_a_heavier_pool_has_pods_to_buy_for() {
    let mut scene = Scene::new([Pool { weight: 1, ..workers() }, pool("special", HOURLY)]);
    scene.pend(1, shape("batch", 7000, 512));
    scene.pend(1, selecting(Shape { priority: 10, ..shape("urgent", 1000, 512) }, POOL_LABEL, "special"));
    for (most, buyers) in [(1, &["special"][..]), (2, &["workers", "special"])] {
        let mut scene = scene.clone();
        scene.snapshot.settings.max_nodes_total = Some(most);
        assert_eq!(purchases(&scene.plan()).iter().map(|it| &*it.pool).collect::<Vec<_>>(), buyers);
    }
}

#[test]
fn a_cap_in_money_counts_booting_servers_and_the_blocked_pod_says_so() {
    let mut scene = Scene::new([Pool { max_monthly_cost: Some(Money(22_000_000)), ..workers() }]);
    scene.pend(1, shape("first", 7500, 512));
    assert_eq!(scene.buy(), ["large"]);
    scene.pend(2, shape("second", 1500, 512));
    let plan = scene.plan();
    assert_eq!(&*purchases(&plan)[0].offering.server_type, "small");
    assert_eq!(refusals(&plan), ["workers: another server would pass the pool's maxMonthlyCost of 22.00"]);
}

#[test]
fn a_server_counts_against_a_cap_at_the_higher_of_its_own_price_and_todays() {
    let mut scene = Scene::new([Pool { max_monthly_cost: Some(Money(22_000_000)), ..workers() }]);
    scene.pend(1, shape("first", 7500, 512));
    assert_eq!(scene.buy(), ["large"]);
    scene.pend(1, shape("second", 1500, 512));
    let bought_at = |today, cap| {
        let mut scene = scene.clone();
        edit_pool(&mut scene).offerings[2].price.as_mut().unwrap().monthly = Money(today);
        edit_pool(&mut scene).max_monthly_cost = Some(Money(cap));
        scene.buy()
    };
    assert_eq!(bought_at(17_000_000, 23_000_000), ["small"]);
    assert_eq!(bought_at(17_000_000, 22_000_000), NOTHING);
    assert_eq!(bought_at(10_000_000, 21_000_000), NOTHING);
}

#[test]
fn the_clusters_cap_holds_for_each_currency_apart() {
    let mut scene = Scene::new([pool("dollars", PER_SECOND), pool("euros", HOURLY)]);
    scene.snapshot.settings.max_monthly_cost =
        [("".into(), Money(20_000_000)), ("EUR".into(), Money(35_000_000))].into();
    scene.pend(5, shape("web", 7500, 512));
    let plan = scene.plan();
    assert_eq!(
        purchases(&plan).iter().map(|it| &*it.pool).collect::<Vec<_>>(),
        ["euros", "euros", "dollars"]
    );
    assert_eq!(refusals(&plan).len(), 2);
}

#[test]
fn a_cap_in_a_currency_that_no_pool_uses_is_reported_on_the_pools_that_it_leaves_uncapped() {
    let uncapped = |currencies: &[&str]| {
        let mut scene = Scene::new([pool("dollars", PER_SECOND), pool("euros", HOURLY)]);
        let caps = currencies.iter().map(|&currency| (currency.into(), Money(20_000_000)));
        scene.snapshot.settings.max_monthly_cost = caps.collect();
        scene.plan().conditions.iter().map(|it| format!("{} {}", it.pool, it.kind)).collect::<Vec<_>>()
    };
    assert_eq!(uncapped(&["USD", "ERU"]), ["euros Uncapped"]);
    assert_eq!(uncapped(&["USD"]), NOTHING);
    assert_eq!(uncapped(&["", "ERU"]), NOTHING);
}

#[test]
fn pools_share_a_placement_groups_cap() {
    let shared_cap = Some(SharedCap { name: "placement group \"spread\"".into(), max_nodes: 3 });
    let mut scene = Scene::new(["one", "two"].map(|name| Pool {
        max_nodes: 2,
        shared_cap: shared_cap.clone(),
        ..pool(name, HOURLY)
    }));
    scene.pend(4, shape("web", 7500, 512));
    let plan = scene.plan();
    assert_eq!(purchases(&plan).len(), 3);
    assert!(refusals(&plan)[0].contains("two: placement group \"spread\" is full"), "{:?}", refusals(&plan));
}

#[test]
fn the_total_counts_foreign_nodes_too() {
    let mut scene = Scene::new([workers()]);
    scene.snapshot.settings.max_nodes_total = Some(2);
    scene.add_node("control-plane", resources(0, 0));
    scene.pend(3, shape("web", 7500, 512));
    assert_eq!(scene.buy(), ["large"]);
}

#[test]
fn an_absurd_headroom_is_cut_to_ten_thousand_pods() {
    let pool = Pool { headroom: vec![(resources(1, 1), u32::MAX)], max_nodes: u32::MAX, ..workers() };
    assert_eq!(Scene::new([Pool { offerings: Vec::new(), ..pool.clone() }]).buy(), NOTHING);
    assert_eq!(Scene::new([pool]).buy().len(), 10_000_usize.div_ceil(110));
}
