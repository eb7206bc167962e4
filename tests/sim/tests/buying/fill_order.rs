//! Which new nodes the scheduler is asked to fill first.

use slipway_planner::{Memory, NodeTerm, Toleration, WAVE_TAINTS};
use slipway_sim::burst::{Burst, landed, scene_of};
use slipway_sim::scene::{HOSTNAME, shape};
use slipway_sim::{minutes, resources, seconds, soft_taints};

use crate::*;

/// Pods that wait for `nodes` small nodes, whose purchase has been seen.
fn booting(nodes: usize, pods: impl IntoIterator<Item = (usize, Shape)>) -> Scene {
    let mut pool = workers();
    pool.offerings.truncate(1);
    let mut scene = Scene::new([pool]);
    pods.into_iter().for_each(|(count, shape)| scene.pend(count, shape));
    assert_eq!(scene.buy().len(), nodes);
    scene.plan();
    scene
}

/// Spread evenly, the small pods would leave two of the ten nodes with room for a large one.
fn small_then_large() -> Scene {
    booting(10, [(8, shape("small", 900, 64)), (6, shape("large", 1800, 64))])
}

fn arrive(scene: &mut Scene, machines: impl IntoIterator<Item = usize>) -> Plan {
    machines.into_iter().for_each(|machine| _ = scene.arrive(machine));
    scene.plan()
}

/// Each node's, in the order of their arrival.
fn taints(scene: &Scene) -> Vec<usize> {
    scene.snapshot.nodes.iter().map(|node| soft_taints(node)).collect()
}

#[test]
fn nodes_get_their_waves_as_they_register_and_lose_them_once_the_pods_have_landed() {
    let mut scene = small_then_large();
    let plan = arrive(&mut scene, [9, 2, 5]);
    assert!(plan.notices.iter().any(|notice| &*notice.reason.code == "FillingInWaves"));
    for machine in [0, 8, 1, 7, 3, 6, 4] {
        arrive(&mut scene, [machine]);
    }
    assert_eq!(taints(&scene), [0, 0, 0, 0, 1, 1, 1, 2, 2, 3]);
    assert_eq!(scene.plan().waves, []);
    scene.schedule();
    assert_eq!((scene.pending(), scene.buy().len()), (0, 0));
    assert_eq!(taints(&scene), [0; 10]);
}

#[test]
fn waves_save_a_twentieth_of_a_fleet_of_many_small_servers() {
    for seed in [1, 9, 15] {
        let with = scene_of(&Burst::new(seed, 200));
        let mut without = with.clone();
        without.snapshot.settings.fill_in_waves = false;
        let ratio = landed(with, usize::MAX) / landed(without, usize::MAX);
        assert!(ratio < 0.95, "seed {seed}: {ratio}");
    }
}

#[test]
fn no_node_is_tainted_where_waves_would_not_help_or_are_not_wanted() {
    let loner = Shape { anti_affinity: term("loner", HOSTNAME), ..shape("loner", 900, 64) };
    let mut turned_off = small_then_large();
    turned_off.snapshot.settings.fill_in_waves = false;
    let beside_large = |small| booting(10, [(8, small), (6, shape("large", 1800, 64))]);
    let mut fussy = shape("small", 900, 64);
    fussy.node_affinity.preferred.push((1, NodeTerm { labels: label(ZONE, "a"), ..NodeTerm::default() }));
    let tolerant = Shape { tolerations: vec![Toleration::default()], ..shape("small", 900, 64) };
    let cases = [
        ("pods that tolerate every taint", beside_large(tolerant)),
        ("preferred node affinity", beside_large(fussy)),
        ("soft anti-affinity", beside_large(Shape { prefers_neighbours: true, ..shape("small", 900, 64) })),
        ("pods of one size", booting(10, [(20, shape("web", 900, 64))])),
        ("a small lot", booting(7, [(6, shape("small", 900, 64)), (4, shape("large", 1800, 64))])),
        (
            "one large pod to a node",
            booting(10, [(20, shape("small", 400, 64)), (10, shape("large", 1000, 64))]),
        ),
        ("pods that keep apart", booting(10, [(10, shape("web", 900, 64)), (10, loner)])),
        ("--no-waves", turned_off),
    ];
    for (what, mut scene) in cases {
        let machines = scene.booting();
        assert_eq!(arrive(&mut scene, machines).waves, [], "{what}");
    }
}

#[test]
fn a_pod_that_gets_no_node_keeps_no_taint_in_place() {
    let mut scene = small_then_large();
    scene.pend(1, shape("huge", 99_000, 64));
    assert_eq!(arrive(&mut scene, 0..10).waves.len(), 6);
    scene.schedule();
    scene.plan();
    assert_eq!((scene.pending(), taints(&scene)), (1, vec![0; 10]));
}

#[test]
fn the_taints_go_after_five_minutes_even_if_pods_still_wait() {
    let mut scene = small_then_large();
    arrive(&mut scene, 0..10);
    scene.wait(minutes(5) - seconds(1));
    assert_eq!(scene.plan().wake_at, Some(scene.now + seconds(1)));
    assert_ne!(taints(&scene), [0; 10]);
    scene.wait(seconds(1));
    scene.plan();
    assert_eq!(taints(&scene), [0; 10]);
}

#[test]
fn a_new_leader_takes_the_taints_off_its_own_nodes_alone() {
    let mut scene = small_then_large();
    arrive(&mut scene, 0..10);
    let of_another_scaler = Taint { effect: TaintEffect::PreferNoSchedule, ..taint(WAVE_TAINTS[0]) };
    scene.add_node("foreign", resources(0, 0)).taints.push(of_another_scaler);
    scene.memory = Memory::restored(scene.memory.records);
    scene.plan();
    assert_eq!(taints(&scene), [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
}

#[test]
fn a_server_that_is_late_leaves_no_place_for_the_next_lot() {
    let mut scene = small_then_large();
    arrive(&mut scene, 0..9);
    scene.schedule();
    scene.pend(1, shape("later", 1800, 64));
    assert_eq!(scene.buy(), ["small"]);
    scene.plan();
    arrive(&mut scene, [10]);
    arrive(&mut scene, [9]);
    assert_eq!(taints(&scene)[9..], [0, 3]);
}

#[test]
fn every_location_has_nodes_in_the_first_wave() {
    let mut pool = Pool { max_nodes: 30, ..in_zones(workers(), &["a", "b", "c"]) };
    pool.offerings.retain(|offering| &*offering.id.server_type == "small");
    let mut scene = Scene::new([pool]);
    for (zone, small, large) in [("a", 8, 6), ("b", 8, 6), ("c", 2, 1)] {
        scene.pend(small, selecting(shape("small", 900, 64), ZONE, zone));
        scene.pend(large, selecting(shape("large", 1800, 64), ZONE, zone));
    }
    assert_eq!(scene.buy().len(), 22);
    scene.plan();
    arrive(&mut scene, 0..22);
    let in_first_wave = ["a", "b", "c"].map(|zone| {
        scene
            .snapshot
            .nodes
            .iter()
            .filter(|node| &*node.labels[ZONE] == zone && soft_taints(node) == 0)
            .count()
    });
    assert_eq!(in_first_wave, [4, 4, 2]);
}
