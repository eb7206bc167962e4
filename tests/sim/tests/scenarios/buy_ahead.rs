//! Buying for the replicas that a controller has yet to create.

use std::time::Duration;

use slipway_planner::Pool;
use slipway_sim::*;

use crate::bought;

/// Seven of its pods fill a `large`, and it creates two a second.
fn slow(name: &str, replicas: usize) -> Workload {
    Workload {
        creation_interval: Some(Duration::from_millis(500)),
        ..Workload::new(name, replicas, 1000, 512)
    }
}

fn large_only(name: &str) -> Pool {
    let mut pool = pool(name, PER_SECOND);
    pool.offerings.retain(|offering| &*offering.id.server_type == "large");
    pool
}

fn started(pool: Pool, workload: Workload) -> Sim {
    let mut sim = Sim::new(1);
    sim.add_pool(pool);
    sim.run_for(seconds(10));
    sim.deploy(workload);
    sim
}

#[test]
fn the_whole_fleet_is_bought_at_the_first_pod_and_no_more_later_even_after_a_restart() {
    let mut sim = started(large_only("workers"), slow("web", 70));
    sim.run_for(seconds(2));
    assert_eq!(bought(&sim).len(), 10);
    assert!(sim.said("ScaledUpGroup").iter().any(|message| message.contains("about to be created")));
    sim.stop_scaler(0, seconds(1));
    sim.run_for(minutes(3));
    assert!(sim.all_running());
    assert_eq!(bought(&sim).len(), 10);
}

#[test]
fn pods_of_several_shapes_take_the_places_that_were_planned_for_them() {
    let mut sim = Sim::new(1);
    sim.add_pool(Pool { max_nodes: 100, ..pool("workers", PER_SECOND) });
    sim.run_for(seconds(10));
    for (name, cpu, memory) in [("a", 1500, 700), ("b", 500, 2000), ("c", 1100, 3000), ("d", 250, 1000)] {
        sim.deploy(Workload { requests: Workload::new(name, 0, cpu, memory).requests, ..slow(name, 40) });
    }
    sim.run_for(seconds(2));
    let at_first = bought(&sim).len();
    sim.run_for(seconds(20));
    assert_eq!(sim.cluster.pods().count(), 160);
    assert_eq!(bought(&sim).len(), at_first);
}

#[test]
fn a_workload_that_waits_for_its_turn_is_planned_with_the_others_unless_admission_changes_pods() {
    for (admitted_cpu_millis, at_first) in [(0, 30), (100, 20)] {
        let first = Workload { admitted_cpu_millis, ..slow("first", 140) };
        let mut sim = started(Pool { max_nodes: 100, ..large_only("workers") }, first);
        // Its turn comes after more than a minute.
        sim.deploy(Workload { waits_for: Some("first".into()), admitted_cpu_millis, ..slow("second", 70) });
        sim.run_for(seconds(2));
        assert_eq!(bought(&sim).len(), at_first);
        sim.wait_for("all pods", minutes(5), Sim::all_running);
        assert_eq!(bought(&sim).len(), 30);
        assert!(sim.said("ReplicasNotCreated").is_empty());
    }
}

#[test]
fn workloads_that_a_slow_client_applies_are_bought_for_together() {
    let mut sim = started(large_only("workers"), slow("a", 21));
    for (pause, name) in [(500, "b"), (1000, "c"), (1500, "d")] {
        sim.run_for(Duration::from_millis(pause));
        assert!(bought(&sim).is_empty());
        sim.deploy(slow(name, 21));
    }
    sim.run_for(seconds(3));
    assert_eq!(bought(&sim).len(), 12);
}

#[test]
fn a_quota_a_cap_and_the_limit_on_pending_pods_each_bound_it() {
    let mut sim = started(large_only("workers"), Workload { admitted_replicas: 14, ..slow("web", 70) });
    sim.cluster.pod_quota = Some(14);
    sim.run_for(minutes(3));
    assert_eq!((bought(&sim).len(), sim.condition("workers", "BackedOff")), (2, None));

    let mut sim = started(Pool { max_nodes: 4, ..large_only("workers") }, slow("web", 70));
    sim.run_for(minutes(3));
    assert_eq!(bought(&sim).len(), 4);

    let mut sim = started(large_only("workers"), slow("web", 70));
    sim.scalers[0].settings.max_pending_pods = 21;
    sim.run_for(seconds(2));
    assert_eq!(bought(&sim).len(), 3);
}

#[test]
fn a_workload_whose_replicas_did_not_come_gets_nodes_for_real_pods_only() {
    let refused = |admitted_replicas| Workload { admitted_replicas, ..slow("web", 70) };
    let mut sim = started(large_only("workers"), refused(1));
    sim.run_for(minutes(30));
    assert_eq!((bought(&sim).len(), sim.servers().len()), (10, 1));
    assert!(sim.condition("workers", "BackedOff").unwrap().contains("did not create the 70 pods"));

    sim.stop_scaler(0, seconds(1));
    sim.scale("web", 1);
    sim.run_for(minutes(1));
    assert_eq!(sim.condition("workers", "BackedOff"), None);
    sim.deploy(refused(8));
    sim.run_for(minutes(5));
    assert_eq!(bought(&sim).len(), 11);
    assert!(sim.condition("workers", "BackedOff").is_some());

    sim.deploy(refused(70));
    sim.run_for(minutes(5));
    assert!(sim.all_running());
    assert_eq!(sim.condition("workers", "BackedOff"), None);
}

#[test]
fn a_scale_up_that_is_taken_back_at_once_leaves_nothing_behind() {
    let mut sim = started(large_only("workers"), slow("web", 70));
    sim.run_for(seconds(2));
    sim.scale("web", 1);
    sim.run_for(minutes(30));
    assert!(sim.all_running());
    assert_eq!((bought(&sim).len(), sim.servers().len()), (10, 1));
}

#[test]
fn a_pool_that_may_have_no_node_does_not_stop_another_from_buying_ahead() {
    let mut sim = started(large_only("workers"), slow("web", 70));
    sim.add_pool(Pool { buys_ahead: false, max_nodes: 0, ..large_only("retired") });
    sim.run_for(seconds(2));
    assert_eq!(bought(&sim).len(), 10);
}

#[test]
fn a_pool_that_does_not_buy_ahead_loses_no_pods_to_one_that_does() {
    let mut sim = started(Pool { buys_ahead: false, weight: 1, ..large_only("preferred") }, slow("web", 70));
    sim.add_pool(large_only("fallback"));
    sim.run_for(seconds(2));
    assert_eq!(bought(&sim).len(), 1);
    sim.run_for(minutes(3));
    assert!(sim.all_running() && sim.machines().iter().all(|machine| &*machine.spec.pool == "preferred"));
}

#[test]
fn replicas_that_are_raised_in_small_steps_are_bought_for_in_batches() {
    // The second controller never catches up with the steps.
    for creation_interval in [None, Some(Duration::from_millis(60))] {
        let web = Workload { creation_interval, ..Workload::new("web", 0, 1000, 512) };
        let mut sim = started(Pool { max_nodes: 100, ..pool("workers", PER_SECOND) }, web);
        for replicas in (2..=140).step_by(2) {
            sim.scale("web", replicas);
            sim.run_for(Duration::from_millis(100));
        }
        assert!(!bought(&sim).is_empty(), "the first batch waits for the last step");
        sim.run_for(minutes(3));
        assert!(sim.all_running());
        // Twenty large ones would do, and each batch may end in a smaller one.
        assert!(bought(&sim).len() <= 24, "{:?}", bought(&sim));
    }
}
