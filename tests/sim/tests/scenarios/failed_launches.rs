//! The cloud says no, or says nothing.

use std::time::Duration;

use slipway_planner::CloudErrorKind::{Misconfigured, SoldOut, Throttled, Transient};
use slipway_sim::*;

use crate::{pending, running};

fn types(sim: &Sim) -> Vec<&str> {
    sim.servers().into_iter().map(|server| &*server.offering.server_type).collect()
}

#[test]
fn a_sold_out_type_gives_way_to_the_next_at_once() {
    let mut sim = pending(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.max_nodes = 1);
    sim.cloud(HOURLY).sold_out.insert("small".into());
    sim.wait_for("the refusal", seconds(5), |sim| sim.calls(Call::Launch) == 1);
    sim.wait_for("another purchase", Duration::from_millis(200), |sim| sim.calls(Call::CreateMachine) == 2);
    sim.run_for(minutes(2));
    assert_eq!(types(&sim), ["medium"]);
    assert!(sim.said("SoldOut")[0].contains("small in here is sold out"));
    assert_eq!(sim.calls(Call::Find), 0);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_refused_machine_is_not_launched_again_by_a_leader_that_never_heard_the_refusal() {
    let mut sim = pending(HOURLY, 1);
    sim.inject(Call::Launch, Fault::Refuse(SoldOut));
    sim.wait_for("the refusal", seconds(5), |sim| sim.calls(Call::Launch) == 1);
    sim.inject(Call::StoreStatus, Fault::Refuse(Transient));
    sim.inject(Call::Launch, Fault::CrashAfter);
    sim.run_for(minutes(5));
    assert_eq!(types(&sim), ["medium"]);
    sim.ensure_nothing_leaked();
}

#[test]
fn an_order_that_fails_after_it_was_accepted_gives_way_too() {
    let mut sim = pending(HOURLY, 4);
    sim.edit_pool("workers", |pool| pool.max_nodes = 4);
    sim.cloud(HOURLY).sold_out.insert("small".into());
    sim.cloud(HOURLY).refuses_late = true;
    sim.wait_for("a probe, and then the others", seconds(12), |sim| types(sim) == ["medium"; 4]);
    sim.run_for(minutes(2));
    assert_eq!(sim.condition("workers", "Paused"), None);
    sim.ensure_nothing_leaked();
}

#[test]
fn when_stock_returns_pods_get_a_node_with_no_human_step() {
    let mut sim = pending(HOURLY, 1);
    sim.cloud(HOURLY).sold_out = ["small", "medium", "large"].map(Into::into).into();
    sim.run_for(minutes(29));
    assert_eq!(sim.calls(Call::Launch), 30, "each of three types, every three minutes");
    sim.cloud(HOURLY).sold_out.clear();
    sim.wait_for("the pod", minutes(5), Sim::all_running);
    assert_eq!(types(&sim), ["small"]);
}

fn two_clouds(pods: usize) -> Sim {
    let mut sim = pending(HOURLY, pods);
    sim.edit_pool("workers", |pool| pool.weight = 10);
    sim.add_pool(pool("overflow", PER_SECOND));
    sim
}

fn clouds(sim: &Sim) -> Vec<&str> {
    sim.servers().into_iter().map(|server| &*server.offering.cloud).collect()
}

#[test]
fn pods_go_to_another_cloud_only_while_the_preferred_one_is_sold_out() {
    let mut sim = two_clouds(1);
    sim.cloud(HOURLY).sold_out = ["small", "medium", "large"].map(Into::into).into();
    sim.wait_for("the pod", seconds(90), Sim::all_running);
    sim.cloud(HOURLY).sold_out.clear();
    sim.run_for(minutes(3));
    sim.scale("web", 2);
    sim.wait_for("the second pod", seconds(90), Sim::all_running);
    assert_eq!(clouds(&sim), [HOURLY, PER_SECOND]);
}

#[test]
fn a_cloud_that_is_down_or_refuses_its_credentials_stops_no_other_and_loses_nothing() {
    for outage in [Transient, Misconfigured] {
        let mut sim = two_clouds(2);
        sim.run_for(minutes(6));
        sim.cloud(HOURLY).outage = Some(outage);
        sim.scale("web", 5);
        sim.wait_for("the pods", minutes(4), Sim::all_running);
        sim.run_for(minutes(30));
        assert_eq!(clouds(&sim), [HOURLY, HOURLY, PER_SECOND, PER_SECOND, PER_SECOND]);
        assert!(sim.said("SoldOut").is_empty());
    }
}

#[test]
fn one_429_or_503_delays_a_create_by_seconds() {
    for (kind, code) in [(Throttled, "Throttled"), (Transient, "CloudUnavailable")] {
        let mut sim = pending(HOURLY, 1);
        sim.inject(Call::Launch, Fault::Refuse(kind));
        sim.wait_for("a server", seconds(3), |sim| types(sim) == ["small"]);
        assert_eq!((sim.calls(Call::CreateMachine), sim.said(code).len()), (1, 1));
    }
}

#[test]
fn long_throttling_slows_creates_down_and_is_never_taken_for_sold_out() {
    let mut sim = running(HOURLY, 1);
    sim.cloud(HOURLY).outage = Some(Throttled);
    sim.scale("web", 2);
    sim.run_for(minutes(8));
    assert!(sim.calls(Call::Launch) < 25, "{:?}", sim.stats.calls);
    sim.cloud(HOURLY).outage = None;
    sim.wait_for("the pod", minutes(2), Sim::all_running);
    assert_eq!((types(&sim), sim.calls(Call::CreateMachine)), (vec!["small"; 2], 2));
}

#[test]
fn a_full_project_is_told_apart_from_a_sold_out_type_and_is_asked_rarely() {
    let mut sim = pending(HOURLY, 6);
    sim.cloud(HOURLY).quota = Some(2);
    sim.run_for(hours(1));
    assert!(sim.condition("workers", "LaunchesFailing").unwrap().contains("server limit reached"));
    assert!(sim.said("SoldOut").is_empty());
    assert!(sim.calls(Call::Launch) < 45, "{:?}", sim.stats.calls);
    sim.cloud(HOURLY).quota = None;
    sim.wait_for("the pods", minutes(4), Sim::all_running);
    assert_eq!(sim.condition("workers", "LaunchesFailing"), None);
}

#[test]
fn an_offering_that_is_refused_for_one_pool_still_serves_another() {
    let mut sim = pending(HOURLY, 1);
    sim.inject(Call::Launch, Fault::Refuse(Misconfigured));
    sim.wait_for("another type", seconds(5), |sim| types(sim) == ["medium"]);
    sim.add_pool(pool("other", HOURLY));
    sim.deploy(crate::loners("api", 1).in_pool("other"));
    sim.wait_for("the refused type", seconds(5), |sim| types(sim) == ["medium", "small"]);
}

#[test]
fn a_create_with_an_unknown_outcome_makes_one_server() {
    for (cloud, call) in [(HOURLY, Call::Launch), (PER_SECOND, Call::Launch), (GROUP, Call::ResizeGroup)] {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply, Fault::ArriveLate] {
            let mut sim = pending(cloud, 1);
            sim.inject(call, fault);
            sim.run_for(minutes(5));
            assert_eq!(sim.faults.struck, [(call, fault)]);
            assert!(sim.all_running(), "{cloud} {fault:?}");
            assert_eq!((sim.bought().count(), sim.machines().len()), (1, 1), "{cloud} {fault:?}");
        }
    }
}

/// Deletes the pod, and then the Machine that was bought for it.
fn call_off(sim: &mut Sim) {
    sim.scale("web", 0);
    sim.wait_for("the pod to go", seconds(1), |sim| sim.cluster.pods().next().is_none());
    sim.delete_machine(&crate::first_machine(sim).name);
}

#[test]
fn a_late_order_that_makes_a_second_server_after_the_first_has_gone_leaks_nothing() {
    for crash in [false, true] {
        let mut sim = pending(HOURLY, 1);
        sim.inject(Call::Launch, Fault::ArriveLate);
        sim.wait_for("the retry's server", seconds(5), |sim| sim.servers().len() == 1);
        if crash {
            sim.stop_scaler(0, seconds(1));
        }
        call_off(&mut sim);
        sim.run_for(minutes(12));
        assert_eq!((sim.bought().count(), sim.servers().len(), sim.machines().len()), (2, 0, 0));
    }
}

#[test]
fn such_a_second_server_passes_no_limit() {
    let mut sim = pending(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.max_nodes = 1);
    sim.inject(Call::Launch, Fault::ArriveLate);
    sim.wait_for("the retry's server", seconds(5), |sim| sim.servers().len() == 1);
    sim.delete_machine(&crate::first_machine(&sim).name);
    sim.wait_for("the pod", minutes(12), |sim| {
        assert!(sim.servers().len() <= 1);
        sim.all_running()
    });
    assert_eq!(sim.bought().count(), 3);
}

#[test]
fn a_scaler_that_keeps_restarting_still_frees_the_place_of_a_machine_that_got_no_server() {
    let mut sim = pending(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.max_nodes = 1);
    sim.inject(Call::Launch, Fault::CrashBefore);
    sim.wait_for("the call", seconds(5), |sim| sim.calls(Call::Launch) == 1);
    sim.delete_machine(&crate::first_machine(&sim).name);
    for _ in 0..6 {
        sim.run_for(minutes(1));
        sim.stop_scaler(0, seconds(1));
    }
    assert_eq!(sim.bought().count(), 1);
    assert!(sim.all_running());
}

#[test]
fn an_instance_that_its_cloud_does_not_show_yet_is_drained_before_it_is_deleted() {
    let mut sim = pending(GROUP, 1);
    sim.strict = true;
    sim.cloud(GROUP).visibility_delay = seconds(170);
    sim.wait_for("the instance", seconds(30), |sim| {
        sim.machines().iter().any(|it| it.status.phase == slipway_planner::Phase::Launched)
    });
    sim.stop_scaler(0, seconds(1));
    let first = crate::first_machine(&sim).name.clone();
    sim.wait_for("the pod", seconds(90), Sim::all_running);
    sim.delete_machine(&first);
    sim.wait_for("another node", minutes(15), |sim| {
        sim.all_running() && sim.machines().iter().all(|it| it.name != first)
    });
    sim.ensure_nothing_leaked();
}

#[test]
fn an_instance_that_a_group_launches_after_its_machine_was_deleted_is_not_leaked() {
    let mut sim = pending(GROUP, 1);
    sim.inject(Call::ResizeGroup, Fault::LoseReply);
    sim.wait_for("the call", seconds(5), |sim| sim.calls(Call::ResizeGroup) == 1);
    call_off(&mut sim);
    sim.run_for(minutes(15));
    assert_eq!((sim.bought().count(), sim.servers().len()), (1, 0));
    sim.ensure_nothing_leaked();
}

#[test]
fn a_machine_outlives_a_create_that_the_cloud_carries_out_late() {
    let mut sim = pending(HOURLY, 1);
    sim.inject(Call::Launch, Fault::ArriveLate);
    sim.wait_for("the call", seconds(5), |sim| sim.calls(Call::Launch) == 1);
    call_off(&mut sim);
    sim.run_for(Duration::from_secs(29));
    assert_eq!((sim.machines().len(), sim.servers().len()), (1, 0));
    sim.run_for(minutes(5));
    assert_eq!((sim.bought().count(), sim.servers().len(), sim.machines().len()), (1, 0, 0));
}

#[test]
fn a_bad_token_stops_being_blamed_as_soon_as_it_is_fixed() {
    let mut sim = running(HOURLY, 1);
    sim.cloud(HOURLY).outage = Some(Misconfigured);
    sim.scale("web", 2);
    sim.run_for(seconds(30));
    assert!(sim.condition("workers", "LaunchesFailing").is_some());
    sim.scale("web", 1);
    sim.cloud(HOURLY).outage = None;
    sim.wait_for("every trace to go", seconds(15), |sim| {
        sim.cluster.pools["workers"].conditions.is_empty()
            && sim.scalers[0].memory().unavailable_offerings().is_empty()
    });
}

#[test]
fn editing_a_pool_ends_the_back_off_from_its_refused_orders() {
    let mut sim = pending(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.offerings.truncate(1));
    sim.inject(Call::Launch, Fault::Refuse(Misconfigured));
    sim.run_for(seconds(30));
    assert!(sim.servers().is_empty());
    sim.edit_pool("workers", |pool| pool.hash = "1:mended".into());
    sim.wait_for("a server", seconds(5), |sim| types(sim) == ["small"]);
}
