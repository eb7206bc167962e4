//! Deletion costs that make a shrinking ReplicaSet empty the nodes that should go.

use std::collections::BTreeMap;

use slipway_planner::{DeletionCost, Name, Placement, Pool};
use slipway_sim::*;

use super::{await_servers, nodes, plain_pool, set, started};

fn with_deletion_costs(cloud: &str) -> Pool {
    let mut pool = plain_pool(cloud);
    pool.disruption.steer_scale_in = true;
    pool
}

/// Four of them fill a node.
fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 900, 512)
}

/// How many running pods of `web` each node has, by name.
fn layout(sim: &Sim) -> BTreeMap<Name, usize> {
    let mut counts: BTreeMap<_, _> = nodes(sim).into_iter().map(|node| (node, 0)).collect();
    for pod in sim.cluster.pods().filter(|pod| pod.terminating.is_none() && pod.key.name.starts_with("web")) {
        if let Placement::Bound(node) = &pod.placement {
            *counts.get_mut(node).unwrap() += 1;
        }
    }
    counts
}

fn pods_with_cost(sim: &Sim) -> usize {
    sim.cluster.pods().filter(|pod| pod.has_cost_of_slipway()).count()
}

/// Pods that were dealt out to four nodes in turn, so that the newest are not together.
fn dealt_out(workload: Workload) -> Sim {
    let mut sim = started(Pool { min_nodes: 4, ..with_deletion_costs(PER_SECOND) }, []);
    sim.deploy(workload);
    sim.run_for(minutes(1));
    sim
}

#[test]
fn sixteen_replicas_on_four_nodes_that_become_eight_free_two_nodes_with_no_eviction() {
    let mut sim = dealt_out(web(16));
    sim.edit_pool(super::POOL, |pool| pool.min_nodes = 0);
    sim.scale("web", 8);
    await_servers(&mut sim, 2, 10);
    assert_eq!((sim.stats.evictions, sim.calls(Call::SetDeletionCost)), (0, 16));
}

#[test]
fn of_nodes_that_are_as_full_the_one_whose_paid_hour_ends_first_is_emptied() {
    let mut sim = started(with_deletion_costs(HOURLY), [web(4)]);
    let older = nodes(&sim).remove(0);
    sim.run_for(minutes(40));
    sim.scale("web", 8);
    // The first node is in its second hour then, and the other near the end of its first.
    sim.run_for(minutes(40));
    sim.scale("web", 4);
    await_servers(&mut sim, 1, 25);
    assert_eq!((nodes(&sim), sim.stats.evictions), (vec![older], 0));
}

#[test]
fn a_node_that_has_to_stay_is_emptied_last() {
    for kept in 0..4 {
        let mut sim = dealt_out(web(16));
        let node = nodes(&sim).remove(kept);
        sim.edit_node(&node, |node| node.scale_down_disabled = true);
        sim.run_for(minutes(11));
        sim.scale("web", 4);
        sim.run_for(seconds(1));
        assert_eq!(layout(&sim)[&node], 4);
    }
}

#[test]
fn pods_that_must_be_spread_stay_so_however_many_go() {
    for replicas in [13, 10, 8, 5, 2] {
        let mut sim = dealt_out(Workload { spreads: true, ..web(16).in_pool(super::POOL) });
        assert_eq!((pods_with_cost(&sim), nodes(&sim).len()), (16, 4));
        sim.scale("web", replicas);
        sim.run_for(seconds(1));
        let counts: Vec<_> = layout(&sim).into_values().collect();
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
    }
}

#[test]
fn a_replica_set_with_a_cost_of_the_user_s_is_left_to_the_user() {
    let mut sim = dealt_out(web(16));
    let chosen = sim.cluster.pods().next().unwrap().key.clone();
    sim.edit_pod(&chosen, |pod| pod.deletion_cost = DeletionCost::SetByUser);
    sim.run_for(minutes(1));
    assert_eq!((pods_with_cost(&sim), sim.calls(Call::SetDeletionCost)), (0, 16 + 15));
}

#[test]
fn writes_are_paced_stop_once_they_are_in_place_and_are_undone_when_it_is_turned_off() {
    let mut sim = started(Pool { min_nodes: 5, ..with_deletion_costs(PER_SECOND) }, []);
    sim.deploy(Workload::new("web", 500, 10, 10));
    sim.wait_for("the first costs", seconds(11), |sim| pods_with_cost(sim) > 0);
    sim.run_for(seconds(5));
    assert_eq!(pods_with_cost(&sim), 200);
    sim.run_for(minutes(30));
    assert_eq!((pods_with_cost(&sim), sim.calls(Call::SetDeletionCost)), (500, 500));

    set(&mut sim, |rules| rules.steer_scale_in = false);
    sim.wait_for("the costs to be taken off", minutes(1), |sim| pods_with_cost(sim) == 0);
}
