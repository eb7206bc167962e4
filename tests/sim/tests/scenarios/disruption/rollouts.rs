//! The order of a rollout: among pools, and between the old node and the new.

use slipway_planner::{Budget, Replacement};
use slipway_sim::{HOURLY, PER_SECOND, hours, pool, seconds};

use super::*;
use crate::loners;

const NEW: &str = "image-2";

fn renewed(sim: &Sim, pool: &str) -> usize {
    sim.machines().iter().filter(|it| &*it.spec.pool == pool && &*it.spec.image == NEW).count()
}

/// Two nodes in each of `workers` and `staging`, which rolls first.
fn with_staging() -> Sim {
    let mut sim = started(plain_pool(PER_SECOND), [big(2).in_pool(POOL)]);
    let mut staging = pool("staging", PER_SECOND);
    (staging.disruption.roll_order, staging.disruption.soak_time) = (-1, minutes(20));
    sim.add_pool(staging);
    sim.deploy(loners("api", 2).in_pool("staging"));
    sim.run_for(minutes(3));
    sim
}

fn publish_to_staging(sim: &mut Sim) {
    sim.edit_pool("staging", |pool| pool.offerings.iter_mut().for_each(|it| it.images.insert(0, NEW.into())));
}

#[test]
fn a_later_pool_waits_for_an_earlier_one_even_if_it_finds_the_image_first() {
    let mut sim = with_staging();
    publish_image(&mut sim);
    sim.run_for(minutes(4));
    publish_to_staging(&mut sim);
    assert!(sim.wait_for("the later pool", minutes(40), |sim| renewed(sim, POOL) > 0) > minutes(20));
    assert_eq!((renewed(&sim, "staging"), sim.servers().len()), (2, 4));
    assert!(sim.said("AwaitingEarlierPool")[0].starts_with("pool staging rolls first"));
}

#[test]
fn an_image_that_fails_in_an_earlier_pool_never_reaches_a_later_one() {
    let mut sim = with_staging();
    sim.faults.broken_images.insert(NEW.into());
    publish_image(&mut sim);
    publish_to_staging(&mut sim);
    assert!(!sim.run_until(hours(3), |sim| renewed(sim, POOL) > 0));
    assert!(sim.said("AwaitingEarlierPool").last().unwrap().contains("did not work"));
}

#[test]
fn a_first_node_that_turns_not_ready_soaks_again() {
    let mut sim = full(PER_SECOND, 2);
    set(&mut sim, |rules| rules.soak_time = minutes(30));
    publish_image(&mut sim);
    sim.run_for(minutes(20));
    let canary = nodes(&sim).pop().unwrap();
    sim.set_node_ready(&canary, false);
    sim.set_node_ready(&canary, true);
    assert!(sim.wait_for("the second node", minutes(35), |sim| renewed(sim, POOL) == 2) >= minutes(29));
}

#[test]
fn a_first_node_that_dies_while_it_soaks_ends_the_rollout() {
    let mut sim = full(PER_SECOND, 3);
    set(&mut sim, |rules| (rules.soak_time, rules.budget) = (minutes(30), Budget::Percent(100)));
    publish_image(&mut sim);
    sim.run_for(minutes(10));
    let mut untouched = nodes(&sim);
    sim.set_node_ready(&untouched.pop().unwrap(), false);
    sim.run_for(hours(2));
    assert!(untouched.iter().all(|node| nodes(&sim).contains(node)) && sim.all_running());
    assert_eq!(renewed(&sim, POOL), 0);
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains(NEW));
}

#[test]
fn no_node_is_tainted_for_its_jobs_while_the_first_soaks() {
    let mut sim = full(PER_SECOND, 1);
    sim.deploy(endless_job(3000));
    sim.run_for(minutes(3));
    let busy = nodes(&sim).pop().unwrap();
    set(&mut sim, |rules| rules.soak_time = minutes(30));
    publish_image(&mut sim);
    assert!(sim.wait_for("the taint", minutes(35), |sim| crate::is_tainted(sim, &busy)) > minutes(30));
}

fn at_its_cap(count: usize) -> Sim {
    let mut sim = started(Pool { max_nodes: count as u32, ..plain_pool(HOURLY) }, [big(count)]);
    set(&mut sim, |rules| (rules.old_node_first_at_cap, rules.budget) = (true, Budget::Percent(100)));
    sim
}

#[test]
fn a_pool_at_its_cap_rolls_old_node_first_and_one_at_a_time() {
    let mut sim = at_its_cap(3);
    set(&mut sim, |rules| rules.soak_time = minutes(10));
    publish_image(&mut sim);
    sim.after(seconds(20), |sim| sim.stop_scaler(0, seconds(15)));
    let taken = sim.wait_for("the end", minutes(25), |sim| {
        assert!(in_phase(sim, Phase::Ready) >= 2);
        renewed(sim, POOL) == 3 && sim.all_running()
    });
    assert!(taken > minutes(10));
    assert_eq!((sim.bought().count(), sim.stats.evictions), (6, 3));
}

#[test]
fn an_old_node_that_goes_first_waits_for_no_new_pod() {
    let mut sim =
        started(Pool { max_nodes: 1, ..plain_pool(HOURLY) }, [Workload { max_surge: Some(1), ..big(1) }]);
    set(&mut sim, |rules| (rules.old_node_first_at_cap, rules.surge) = (true, true));
    publish_image(&mut sim);
    sim.wait_for("the end", minutes(5), |sim| renewed(sim, POOL) == 1 && sim.all_running());
}

fn endless_job(cpu_millis: i64) -> Workload {
    Workload { job_length: Some(hours(99)), ..Workload::new("build", 1, cpu_millis, 100) }
}

#[test]
fn a_job_that_has_timed_out_does_not_call_off_the_drain_of_a_node_that_goes_first() {
    let mut sim = started(Pool { max_nodes: 1, ..plain_pool(HOURLY) }, [endless_job(3000)]);
    set(&mut sim, |rules| (rules.old_node_first_at_cap, rules.job_timeout) = (true, minutes(20)));
    publish_image(&mut sim);
    sim.wait_for("the drain", minutes(21), |sim| in_phase(sim, Phase::Draining) == 1);
    set(&mut sim, |rules| rules.old_node_first_at_cap = false);
    sim.stop_scaler(0, seconds(15));
    sim.wait_for("the end", minutes(5), |sim| renewed(sim, POOL) == 1 && sim.all_running());
    assert_eq!((sim.stats.evictions, sim.said("DrainCancelled").len()), (1, 0));
}

/// A pool that could roll old node first, but has room. Its node has begun to drain, as its Job has timed out.
fn below_its_cap_after_a_job_timeout(surge: bool) -> Sim {
    let web = Workload { max_surge: Some(1), startup: seconds(20), ..Workload::new("web", 1, 1500, 100) };
    let mut sim = started(plain_pool(HOURLY), [endless_job(100), web]);
    set(&mut sim, |rules| {
        (rules.old_node_first_at_cap, rules.job_timeout, rules.surge) = (true, minutes(20), surge)
    });
    publish_image(&mut sim);
    sim.wait_for("the drain", minutes(45), |sim| in_phase(sim, Phase::Draining) == 1);
    sim
}

#[test]
fn below_the_cap_a_drain_after_a_job_timeout_starts_new_pods_first_and_can_be_called_off() {
    let mut sim = below_its_cap_after_a_job_timeout(true);
    let serves = |sim: &Sim| {
        sim.cluster
            .pods()
            .any(|pod| pod.key.name.starts_with("web") && pod.ready && pod.terminating.is_none())
    };
    assert!(!sim.run_until(minutes(3), |sim| !serves(sim)));
    assert_eq!((sim.servers().len(), renewed(&sim, POOL)), (1, 1));

    let mut sim = below_its_cap_after_a_job_timeout(false);
    sim.deploy(big(1));
    sim.run_for(minutes(1));
    assert!(sim.all_running());
    assert_eq!((sim.bought().count(), in_phase(&sim, Phase::Ready)), (2, 2));
}

#[test]
fn the_next_node_goes_only_once_the_last_one_s_pods_are_ready() {
    let mut sim = at_its_cap(2);
    sim.deploy(Workload { startup: minutes(3), ..big(2) });
    publish_image(&mut sim);
    sim.wait_for("the end", minutes(15), |sim| {
        sim.ensure(sim.cluster.pods().any(|pod| pod.ready && pod.terminating.is_none()), || {
            "an outage".into()
        });
        renewed(sim, POOL) == 2 && sim.all_running()
    });
}

#[test]
fn no_node_is_cordoned_for_a_budget_that_the_last_one_s_pod_is_using() {
    let mut sim = at_its_cap(3);
    sim.deploy(Workload { max_unavailable: Some(1), ..big(3) });
    publish_image(&mut sim);
    sim.wait_for("the end", minutes(15), |sim| {
        let is_booting = in_phase(sim, Phase::Launched) > 0;
        let is_cordoned = sim.cluster.nodes.values().any(|node| node.cordoned_by_slipway);
        sim.ensure(!(is_booting && is_cordoned), || "a second node is out of service".into());
        renewed(sim, POOL) == 3 && sim.all_running()
    });
}

#[test]
fn no_node_goes_first_if_a_budget_would_stop_its_drain_halfway() {
    let web = Workload { max_unavailable: Some(1), ..Workload::new("web", 2, 1500, 100) };
    let mut sim = started(Pool { max_nodes: 1, ..plain_pool(HOURLY) }, [web]);
    set(&mut sim, |rules| rules.old_node_first_at_cap = true);
    publish_image(&mut sim);
    assert_stays(&mut sim, "PodDisruptionBudget");
}

#[test]
fn nor_does_a_node_that_a_person_replaces() {
    let web = Workload { max_unavailable: Some(1), ..Workload::new("web", 2, 1500, 100) };
    let mut sim = started(Pool { max_nodes: 1, ..plain_pool(HOURLY) }, [web]);
    set(&mut sim, |rules| rules.old_node_first_at_cap = true);
    let old = nodes(&sim);
    sim.delete_machine_with(&old[0], Replacement::Always);
    assert!(!sim.run_until(hours(1), |sim| !sim.all_running()));
    assert!(sim.condition(POOL, "RemovalBlocked").unwrap().contains("with the node's other pods pending"));

    sim.edit_pool(POOL, |pool| pool.max_nodes = 2);
    sim.wait_for("the end", minutes(10), |sim| sim.all_running() && !nodes(sim).contains(&old[0]));
}

#[test]
fn nodes_that_a_person_replaces_at_the_cap_go_one_at_a_time_too() {
    let mut sim = at_its_cap(3);
    let old = nodes(&sim);
    old.iter().for_each(|machine| sim.delete_machine_with(machine, Replacement::Always));
    sim.wait_for("the end", minutes(15), |sim| {
        sim.ensure(in_phase(sim, Phase::Ready) >= 2, || "a second node is out of service".into());
        sim.all_running() && !nodes(sim).iter().any(|node| old.contains(node))
    });
    assert_eq!(sim.bought().count(), 6);
}

#[test]
fn a_bad_image_costs_such_a_pool_one_node_for_a_while() {
    let mut sim = at_its_cap(3);
    sim.faults.broken_images.insert(NEW.into());
    publish_image(&mut sim);
    assert!(!sim.run_until(hours(3), |sim| in_phase(sim, Phase::Ready) < 2));
    assert!(sim.all_running());
    assert_eq!(sim.stats.evictions, 1);
}

#[test]
fn no_node_goes_first_if_that_would_leave_no_room_for_its_replacement() {
    let mut sim = at_its_cap(3);
    sim.edit_pool(POOL, |pool| pool.max_nodes = 2);
    publish_image(&mut sim);
    assert_stays(&mut sim, "AtCap");
}
