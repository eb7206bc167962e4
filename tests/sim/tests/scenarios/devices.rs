//! Pods with device claims.

use std::time::Duration;

use slipway_planner::Pool;
use slipway_sim::devices::gpu;
use slipway_sim::*;

use crate::bought;

fn training(replicas: usize) -> Workload {
    Workload { claims_device: true, ..Workload::new("train", replicas, 100, 64) }
}

/// Its nodes have two devices each, and its pool declares that its `medium` ones have `declared`.
fn cluster(declared: u32, driver_starts_after: Duration) -> Sim {
    let mut sim = Sim::new(1);
    (sim.cluster.driver.per_node, sim.cluster.driver.starts_after) = (2, driver_starts_after);
    let devices = (declared > 0).then(|| ("medium".into(), vec![(gpu(), declared)]));
    sim.add_pool(Pool { devices: devices.into_iter().collect(), ..pool("workers", PER_SECOND) });
    sim
}

#[test]
fn a_pool_scales_from_zero_and_waits_for_a_slow_driver_even_over_a_restart() {
    let mut sim = cluster(2, minutes(12));
    sim.deploy(training(3));
    sim.run_for(minutes(6));
    sim.stop_scaler(0, seconds(1));
    sim.run_for(minutes(60));
    assert!(sim.all_running());
    assert_eq!((bought(&sim), sim.stats.evictions), (vec!["medium"; 2], 0));

    sim.scale("train", 0);
    sim.wait_for("an empty pool", minutes(30), |sim| sim.servers().is_empty());
}

#[test]
fn devices_that_nobody_declared_are_learned_and_remembered_at_zero() {
    let mut sim = cluster(0, seconds(30));
    sim.deploy(training(2));
    sim.run_for(minutes(5));
    assert!(bought(&sim).is_empty());
    assert!(sim.said("NotTriggerScaleUp")[0].contains("too few suitable devices for claim gpu"));

    sim.deploy(Workload::new("web", 1, 100, 64));
    sim.wait_for("the pods", minutes(5), Sim::all_running);
    sim.scale("web", 0);
    sim.scale("train", 0);
    sim.wait_for("an empty pool", minutes(30), |sim| sim.servers().is_empty());
    sim.stop_scaler(0, seconds(1));
    sim.scale("train", 4);
    sim.wait_for("the pods", minutes(5), Sim::all_running);
    assert_eq!(bought(&sim), ["small"; 3]);
}

#[test]
fn a_quick_driver_does_not_hide_the_devices_of_a_slow_one() {
    let mut sim = cluster(2, minutes(12));
    sim.cluster.driver.has_quick_second_driver = true;
    sim.edit_pool("workers", |pool| {
        (pool.disruption.idle_after, pool.disruption.delay_after_add) = (minutes(1), minutes(1))
    });
    sim.deploy(training(1));
    sim.wait_for("the pod", minutes(20), Sim::all_running);
    assert_eq!((bought(&sim), sim.said("NotTriggerScaleUp")), (vec!["medium"], vec![]));
}

#[test]
fn a_device_that_fails_on_an_old_node_is_still_expected_of_new_ones() {
    let mut sim = cluster(2, seconds(30));
    sim.deploy(training(1));
    sim.run_for(hours(1));
    sim.cluster.driver.per_node = 1;
    sim.scale("train", 0);
    sim.wait_for("an empty pool", minutes(30), |sim| sim.servers().is_empty());

    sim.cluster.driver.per_node = 2;
    sim.scale("train", 2);
    sim.wait_for("the pods", minutes(5), Sim::all_running);
    assert_eq!(bought(&sim), ["medium"; 2]);
}

#[test]
fn a_driver_that_never_starts_costs_one_server() {
    let mut sim = cluster(2, hours(100));
    sim.deploy(training(1));
    sim.run_for(hours(6));
    assert_eq!((bought(&sim).len(), sim.servers().len()), (1, 0));
}

#[test]
fn one_node_without_its_devices_is_bought_again_if_its_siblings_have_theirs() {
    let mut sim = cluster(2, seconds(30));
    sim.cluster.driver.broken_nodes = 1;
    sim.deploy(training(6));
    sim.wait_for("the pods", minutes(25), Sim::all_running);
    sim.run_for(hours(1));
    assert_eq!((bought(&sim).len(), sim.servers().len()), (4, 3));
}

#[test]
fn a_driver_that_stops_starting_costs_one_server_although_older_nodes_work() {
    let mut sim = cluster(2, seconds(30));
    sim.deploy(training(2));
    sim.run_for(hours(1));
    sim.cluster.driver.broken_nodes = 100;
    sim.scale("train", 3);
    sim.run_for(hours(6));
    assert_eq!((bought(&sim).len(), sim.servers().len()), (2, 1));
}

#[test]
fn a_rollout_evicts_no_pod_before_the_new_node_has_its_devices() {
    let mut sim = cluster(2, minutes(5));
    sim.deploy(training(2));
    sim.run_for(minutes(20));
    sim.stats.waits.clear();
    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|it| it.images.insert(0, "new".into()))
    });
    sim.run_for(minutes(40));
    assert!(
        sim.all_running() && sim.stats.waits.iter().all(|wait| *wait < seconds(10)),
        "{:?}",
        sim.stats.waits
    );
    assert_eq!((bought(&sim).len(), sim.servers().len()), (2, 1));
}
