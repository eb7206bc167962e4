//! What holds of every plan, checked on seeded clusters with every kind of limit and constraint.

use std::collections::BTreeSet;
use std::panic::{RefUnwindSafe, catch_unwind};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use slipway_planner::{Fate, HostPort, Machine, Money, Purchase, Shape, SharedCap, Toleration};
use slipway_sim::scene::{HOSTNAME, Scene, purchases, shape};
use slipway_sim::{HOURLY, PER_SECOND, POOL_LABEL, pool, resources, seconds};

use crate::*;

const POOLS: [&str; 3] = ["one", "two", "three"];
const ZONES: [&str; 3] = ["a", "b", "c"];

/// Seeds that a long run has found a fault with.
const ONCE_WRONG: [u64; 3] = [2850, 4109, 18494];

/// `SEEDS=20000` makes a long run.
fn for_each_scene(check: impl Fn(u64, Scene) + RefUnwindSafe) {
    let seeds = std::env::var("SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    let fails = |&seed: &u64| catch_unwind(|| check(seed, random_scene(seed))).is_err();
    let failing: Vec<_> = (0..seeds).chain(ONCE_WRONG).filter(fails).take(10).collect();
    assert!(failing.is_empty(), "seeds {failing:?} fail");
}

fn sometimes<T>(rng: &mut StdRng, make: impl FnOnce(&mut StdRng) -> T) -> Option<T> {
    rng.random_bool(0.3).then(|| make(rng))
}

fn random_pool(rng: &mut StdRng, name: &str) -> Pool {
    let cloud = [HOURLY, PER_SECOND].choose(rng).unwrap();
    let mut pool = in_zones(pool(name, cloud), &ZONES[..rng.random_range(1..=3)]);
    let taints = Vec::from_iter(sometimes(rng, |_| taint("dedicated")));
    for offering in &mut pool.offerings {
        offering.in_stock = rng.random_bool(0.9);
        offering.price = offering.price.take().filter(|_| rng.random_bool(0.95));
        offering.node.taints = taints.clone();
    }
    Pool {
        weight: sometimes(rng, |_| 1).unwrap_or(0),
        min_nodes: sometimes(rng, |rng| rng.random_range(1..3)).unwrap_or(0),
        max_nodes: rng.random_range(2..25),
        max_monthly_cost: sometimes(rng, |rng| Money(rng.random_range(0..120_000_000))),
        shared_cap: sometimes(rng, |_| SharedCap { name: "group".into(), max_nodes: 6 }),
        headroom: (0..2)
            .filter_map(|_| sometimes(rng, |rng| (resources(rng.random_range(100..3000), 512), 3)))
            .collect(),
        ..pool
    }
}

fn random_shape(rng: &mut StdRng, app: usize) -> Shape {
    let (name, other) = (format!("app-{app}"), format!("app-{}", rng.random_range(0..=app)));
    let key = [HOSTNAME, ZONE].choose(rng).unwrap();
    let mut shape = shape(&name, rng.random_range(0..45) * 100, rng.random_range(0..24) * 256);
    shape.priority = sometimes(rng, |_| 100).unwrap_or(0);
    shape.tolerations.extend(sometimes(rng, |_| Toleration::default()));
    match rng.random_range(0..12) {
        0 => shape = selecting(shape, POOL_LABEL, POOLS.choose(rng).unwrap()),
        1 => shape = selecting(shape, ZONE, ZONES.choose(rng).unwrap()),
        2 => shape.anti_affinity = term(&other, key),
        3 => shape.affinity = term(&other, key),
        4 => shape.spread = spread(&name, key, rng.random_range(1..=3)),
        5 => shape.host_ports = vec![HostPort { port: 80, protocol: "TCP".into(), address: None }],
        _ => {}
    }
    shape
}

fn random_scene(seed: u64) -> Scene {
    let rng = &mut StdRng::seed_from_u64(seed);
    let pools: Vec<_> = POOLS[..rng.random_range(1..=3)].iter().map(|name| random_pool(rng, name)).collect();
    let mut scene = Scene::new(pools);
    let settings = &mut scene.snapshot.settings;
    settings.max_nodes_total = sometimes(rng, |rng| rng.random_range(2..20));
    settings
        .max_monthly_cost
        .extend(sometimes(rng, |rng| ("".into(), Money(rng.random_range(0..200_000_000)))));
    if rng.random() {
        scene.add_daemon_set(Shape { tolerations: vec![Toleration::default()], ..shape("logs", 100, 128) });
    }
    for zone in &ZONES[..rng.random_range(0..=2)] {
        scene
            .add_node(zone, resources(rng.random_range(0..4000), 8192))
            .labels
            .insert(ZONE.into(), (*zone).into());
    }
    for app in 0..rng.random_range(0..7) {
        scene.pend(rng.random_range(1..9), random_shape(rng, app));
    }
    scene
}

fn monthly<'m>(machines: impl Iterator<Item = &'m Machine>) -> Money {
    machines.map(|machine| machine.spec.price.as_ref().expect("an unknown price under a cap").monthly).sum()
}

fn assert_within_limits(seed: u64, scene: &Scene) {
    let (machines, settings) = (&scene.snapshot.machines, &scene.snapshot.settings);
    let mut sharing = 0;
    for pool in &scene.snapshot.pools {
        let own = || machines.iter().filter(|machine| machine.spec.pool == pool.name);
        assert!(own().count() <= pool.max_nodes as usize, "seed {seed}");
        assert!(pool.max_monthly_cost.is_none_or(|most| monthly(own()) <= most), "seed {seed}");
        sharing += pool.shared_cap.as_ref().map_or(0, |_| own().count());
    }
    assert!(sharing <= 6, "seed {seed}");
    let nodes = scene.snapshot.nodes.len() + scene.booting().len();
    assert!(settings.max_nodes_total.is_none_or(|most| nodes <= most as usize), "seed {seed}");
    for (most, cloud) in
        settings.max_monthly_cost.values().flat_map(|most| [(most, HOURLY), (most, PER_SECOND)])
    {
        assert!(
            monthly(machines.iter().filter(|it| &*it.spec.offering.cloud == cloud)) <= *most,
            "seed {seed}"
        );
    }
}

#[test]
fn no_limit_or_cap_is_ever_passed() {
    for_each_scene(|seed, mut scene| {
        for wave in 0..3 {
            scene.plan();
            assert_within_limits(seed, &scene);
            scene.booting().into_iter().step_by(2).for_each(|machine| _ = scene.arrive(machine));
            scene.schedule();
            scene.pend(8, shape(&format!("wave-{wave}"), 1700, 1024));
            scene.wait(seconds(40));
        }
    });
}

#[test]
fn every_purchase_has_pods_that_fit_it_or_a_minimum_or_headroom_behind_it() {
    for_each_scene(|seed, mut scene| {
        let plan = scene.plan();
        let mut served = BTreeSet::new();
        for purchase in purchases(&plan) {
            let pool = scene.snapshot.pools.iter().find(|pool| pool.name == purchase.pool).unwrap();
            let is_alike =
                |other: &&Purchase| other.pool == pool.name && other.reason.code == purchase.reason.code;
            let bought = purchases(&plan).into_iter().filter(is_alike).count();
            let is_justified = match &*purchase.reason.code {
                "PendingPods" => !purchase.pods.is_empty(),
                "MinNodes" => bought <= pool.min_nodes as usize,
                "Headroom" => bought <= pool.headroom.iter().map(|(_, count)| *count as usize).sum(),
                _ => false,
            };
            let mut load = Resources::default();
            scene.snapshot.daemon_sets.iter().for_each(|set| load += &set.shape.requests);
            for pod in scene.snapshot.pods.iter().filter(|pod| purchase.pods.contains(&pod.key)) {
                load += &pod.shape.requests;
                assert!(served.insert(&pod.key), "seed {seed}: {} is bought for twice", pod.key);
                assert!(pod.shape.node_affinity.selector.matches(&purchase.node.labels), "seed {seed}");
                assert!(purchase.node.taints.is_empty() || !pod.shape.tolerations.is_empty(), "seed {seed}");
            }
            assert!(is_justified && load.fits_in(&purchase.node.allocatable), "seed {seed}: {purchase:?}");
        }
    });
}

#[test]
fn a_pod_is_refused_only_when_no_pool_could_take_it() {
    for_each_scene(|seed, scene| {
        let pods = slipway_planner::explain(&scene.snapshot, &scene.memory, scene.now);
        for pod in pods.iter().filter(|pod| pod.fate == Fate::Nothing) {
            assert!(pod.pools.iter().all(|verdict| &*verdict.reason.code != "Fits"), "seed {seed}: {pod:?}");
        }
    });
}

#[test]
fn planning_again_after_applying_a_plan_changes_nothing() {
    for_each_scene(|seed, scene| {
        let mut scene = shrinking_at_once(scene);
        scene.plan();
        for pause in [0, 1, 60] {
            scene.wait(seconds(pause));
            assert_eq!(changes(&scene.plan()), Vec::<&Action>::new(), "seed {seed}");
        }
    });
}

#[test]
fn planning_again_once_the_nodes_have_come_buys_nothing_unless_pods_spread() {
    for_each_scene(|seed, mut scene| {
        // A new node can be a new domain, and so unseat a spreading pod that has not been bound yet.
        scene.snapshot.pods.retain(|pod| pod.shape.spread.is_empty());
        scene.plan();
        scene.booting().into_iter().for_each(|machine| _ = scene.arrive(machine));
        for pause in [0, 60, 120] {
            scene.wait(seconds(pause));
            assert_eq!(purchases(&scene.plan()), Vec::<&Purchase>::new(), "seed {seed}");
        }
    });
}

#[test]
fn pods_under_the_cut_off_cause_no_purchase_wherever_they_run() {
    for_each_scene(|seed, mut scene| {
        scene.snapshot.pods.clear();
        scene.plan();
        for machine in scene.booting() {
            let node = scene.arrive(machine).name.clone();
            scene.run_on(&node, 3, Shape { priority: -100, ..shape("filler", 500, 256) });
        }
        assert_eq!(purchases(&scene.plan()), Vec::<&Purchase>::new(), "seed {seed}");
    });
}

#[test]
fn the_same_input_gives_the_same_plan() {
    for_each_scene(|seed, mut scene| {
        // Made anew, so that everything lies at other addresses.
        let mut twin = random_scene(seed);
        assert_eq!(scene.plan(), twin.plan(), "seed {seed}");
    });
}
