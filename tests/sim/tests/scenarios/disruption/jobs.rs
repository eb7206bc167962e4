//! A node that should go while Jobs run on it.

use std::time::Duration;

use slipway_planner::Disruption;
use slipway_sim::*;

use super::{await_servers, big, nodes, plain_pool, publish_image, set, started};
use crate::is_tainted;

fn job(name: &str, pods: usize, cpu_millis: i64, length: Duration) -> Workload {
    Workload { job_length: Some(length), ..Workload::new(name, pods, cpu_millis, 100) }
}

fn tainted(sim: &Sim) -> usize {
    nodes(sim).iter().filter(|node| sim.cluster.nodes.contains_key(*node) && is_tainted(sim, node)).count()
}

/// A Job of an hour on the pool's only node, which is not needed.
fn unneeded() -> Sim {
    let mut sim = started(plain_pool(PER_SECOND), [job("build", 1, 1000, hours(1))]);
    sim.add_static_node("static", None, 2);
    sim
}

#[test]
fn a_new_image_interrupts_no_job_and_buys_no_idle_server() {
    for cloud in [HOURLY, PER_SECOND] {
        let mut sim = started(plain_pool(cloud), [job("build", 2, 3000, minutes(30))]);
        publish_image(&mut sim);
        sim.wait_for("a taint", seconds(5), |sim| tainted(sim) == 1);
        sim.run_for(minutes(10));
        sim.stop_scaler(0, minutes(1));
        await_servers(&mut sim, 1, 22);
        await_servers(&mut sim, 0, 30);
        assert_eq!((sim.stats.evictions, sim.bought().count()), (0, 2));
    }
}

#[test]
fn new_work_goes_to_a_new_node_while_an_outdated_one_finishes_its_jobs() {
    let mut sim = started(plain_pool(PER_SECOND), [job("first", 1, 1000, minutes(30))]);
    let old = nodes(&sim).remove(0);
    publish_image(&mut sim);
    sim.run_for(seconds(5));
    sim.deploy(job("second", 1, 1000, hours(2)));
    sim.wait_for("the old node to go", minutes(30), |sim| !nodes(sim).contains(&old));
    assert_eq!((sim.stats.evictions, sim.bought().count()), (0, 2));
}

#[test]
fn the_other_pods_of_an_outdated_node_move_to_a_replacement_once_its_jobs_end() {
    let mut sim = started(plain_pool(PER_SECOND), [big(1), job("build", 1, 500, minutes(30))]);
    let old = nodes(&sim).remove(0);
    publish_image(&mut sim);
    assert!(!sim.run_until(minutes(27), |sim| sim.bought().count() > 1));
    sim.wait_for("the old node to go", minutes(5), |sim| !nodes(sim).contains(&old));
    assert_eq!((sim.stats.evictions, sim.bought().count()), (1, 2));
}

#[test]
fn an_unneeded_node_takes_no_new_pod_and_goes_when_its_job_ends() {
    let mut sim = unneeded();
    sim.wait_for("a taint", minutes(4), |sim| tainted(sim) == 1);
    assert!(!sim.cluster.nodes[&nodes(&sim)[0]].excluded_by_slipway, "it still serves traffic");
    sim.wait_for("the Job", hours(1), |sim| sim.workload("build").replicas == 0);
    await_servers(&mut sim, 0, 1);
    assert_eq!(sim.stats.evictions, 0);
}

#[test]
fn an_unneeded_node_is_used_again_rather_than_another_bought() {
    let mut sim = unneeded();
    sim.wait_for("a taint", minutes(4), |sim| tainted(sim) == 1);
    sim.deploy(Workload::new("web", 1, 2500, 100));
    sim.wait_for("the pod", seconds(10), Sim::all_running);
    assert_eq!((sim.bought().count(), tainted(&sim)), (1, 0));
}

#[test]
fn the_pool_s_deadline_bounds_the_wait_even_across_a_restart() {
    let mut sim = unneeded();
    set(&mut sim, |rules| rules.job_timeout = minutes(20));
    sim.wait_for("a taint", minutes(4), |sim| tainted(sim) == 1);
    sim.after(minutes(10), |sim| sim.stop_scaler(0, seconds(15)));
    assert_eq!(await_servers(&mut sim, 0, 25).as_secs() / 60, 20);
    assert!(sim.said("JobTimeout")[0].contains("default/build-"));
}

#[test]
fn pools_from_flags_and_pods_that_allow_it_wait_for_no_job() {
    let mut sim = unneeded();
    set(&mut sim, |rules| *rules = Disruption::upstream());
    await_servers(&mut sim, 0, 12);

    let mut restartable = job("build", 1, 1000, hours(1));
    restartable.eviction.safe_to_evict = Some(true);
    let mut sim = started(plain_pool(PER_SECOND), [restartable]);
    sim.add_static_node("static", None, 2);
    await_servers(&mut sim, 0, 5);
}

#[test]
fn a_node_that_waits_for_a_job_holds_up_no_other() {
    let mut sim = started(plain_pool(PER_SECOND), [job("build", 1, 3000, hours(9)), big(2)]);
    sim.scale("big", 0);
    publish_image(&mut sim);
    await_servers(&mut sim, 1, 15);
    assert_eq!((sim.stats.evictions, tainted(&sim)), (0, 1));
}
