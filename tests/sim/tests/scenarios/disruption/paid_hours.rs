//! A server billed by the hour is used for all of it, and never starts one that it does not need.

use slipway_planner::Window;
use slipway_sim::{HOURLY, PER_SECOND, seconds};

use super::*;

fn lifetimes_in_seconds(sim: &Sim) -> Vec<u64> {
    sim.bought().filter_map(|bought| Some(bought.ended?.since(bought.server.created).as_secs())).collect()
}

#[test]
fn an_idle_node_stays_until_shortly_before_its_paid_hour_ends() {
    let mut sim = full(HOURLY, 1);
    sim.scale("big", 0);
    await_servers(&mut sim, 0, 60);
    assert!((56 * 60..3600).contains(&lifetimes_in_seconds(&sim)[0]));
    assert!(sim.said("HeldForPaidHour")[0].contains("01:00 UTC"));
}

#[test]
fn a_held_node_takes_new_pods_without_a_purchase() {
    let mut sim = full(HOURLY, 1);
    sim.scale("big", 0);
    sim.run_for(minutes(50));
    sim.scale("big", 1);
    sim.wait_for("the pod", seconds(10), Sim::all_running);
    assert_stays(&mut sim, "NoRoomElsewhere");
}

#[test]
fn a_node_that_turns_idle_too_late_is_kept_for_the_hour_that_it_starts() {
    let mut sim = full(HOURLY, 1);
    sim.run_for(minutes(56) + seconds(40));
    sim.scale("big", 0);
    await_servers(&mut sim, 0, 70);
    assert!((116 * 60..7200).contains(&lifetimes_in_seconds(&sim)[0]));
}

#[test]
fn nothing_is_held_if_that_is_turned_off_or_billing_is_by_the_second() {
    for (cloud, hold) in [(HOURLY, false), (PER_SECOND, true)] {
        let mut sim = full(cloud, 1);
        set(&mut sim, |rules| rules.hold_paid_hour = hold);
        sim.scale("big", 0);
        await_servers(&mut sim, 0, 6);
    }
}

#[test]
fn a_whole_burst_gets_through_a_small_budget_before_its_second_hour() {
    let mut sim = started(Pool { max_nodes: 40, ..plain_pool(HOURLY) }, [big(40)]);
    sim.deploy(Workload::new("small", 10, 300, 64));
    sim.run_for(minutes(10));
    sim.scale("big", 0);
    sim.run_for(minutes(120));
    let lifetimes = lifetimes_in_seconds(&sim);
    assert_eq!((lifetimes.len(), sim.servers().len()), (39, 1));
    assert!(lifetimes.iter().all(|lifetime| (40 * 60..3600).contains(lifetime)), "{lifetimes:?}");
}

#[test]
fn a_drain_starts_early_enough_for_its_pods_grace_period() {
    let mut slow = Workload { shutdown: minutes(8), ..big(1) };
    slow.eviction.grace_period = minutes(8);
    let mut sim = started(plain_pool(HOURLY), [slow]);
    sim.add_static_node("static", None, 4);
    await_servers(&mut sim, 0, 60);
    assert!((55 * 60..3600).contains(&lifetimes_in_seconds(&sim)[0]));
}

#[test]
fn a_busy_node_is_not_drained_onto_an_empty_one_that_is_only_being_held() {
    let mut sim = full(HOURLY, 1);
    sim.run_for(minutes(30));
    sim.scale("big", 2);
    sim.run_for(minutes(5));
    sim.scale("big", 1);
    await_servers(&mut sim, 1, 60);
    assert_eq!(sim.stats.evictions, 0);
}

#[test]
fn a_window_that_misses_the_end_of_the_hour_is_used_all_the_same() {
    let mut sim = full(HOURLY, 1);
    set(&mut sim, |rules| rules.windows = vec![Window { start: minutes(130), length: minutes(20) }]);
    sim.scale("big", 0);
    assert!(await_servers(&mut sim, 0, 150) > minutes(125));
}
