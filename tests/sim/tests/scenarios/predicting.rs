//! Real nodes differ from what their pool declares.

use std::time::Duration;

use slipway_planner::{Name, Owner, Pool, Resources, ServerOwner, Taint, TaintEffect};
use slipway_sim::*;

use crate::{bought, first_node};

const AT_ONCE: Duration = Duration::ZERO;
const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const GPU: &str = "nvidia.com/gpu";

/// A pool for each of `small` and `medium`, as flags make them.
fn two_pools() -> Sim {
    let mut sim = Sim::new(1);
    for (name, offering) in ["small", "medium"].into_iter().zip(pool("any", HOURLY).offerings) {
        sim.add_pool(pool_of(name, vec![offering]));
    }
    sim
}

/// The scaler first starts beside a full node of pool `small`.
fn inherit_a_node(sim: &mut Sim) {
    sim.stop_scaler(0, minutes(20));
    let offering = sim.cluster.pools["small"].pool.offerings[0].clone();
    sim.add_server(
        "old",
        &offering,
        ServerOwner { group: Some("small".into()), ..ServerOwner::default() },
        false,
    );
    sim.deploy(Workload {
        tolerates_everything: true,
        ..Workload::new("filler", 1, 1200, 64).in_pool("small")
    });
    sim.run_for(minutes(19));
}

fn selecting(mut workload: Workload, key: &str, value: &str) -> Workload {
    workload.node_selector.insert(key.into(), value.into());
    workload
}

fn label_new_nodes(sim: &mut Sim, delay: Duration, key: &'static str, value: &'static str) {
    sim.edit_new_nodes(delay, move |node| drop(node.labels.insert(key.into(), value.into())));
}

/// Tells what has been bought by the time that the workload runs, and for a while after.
fn serve(sim: &mut Sim, workload: Workload) -> Vec<&str> {
    sim.deploy(workload);
    sim.wait_for("the pods", minutes(9), Sim::all_running);
    sim.run_for(minutes(5));
    assert!(sim.all_running());
    bought(sim)
}

fn scale_to_zero_and_restart(sim: &mut Sim, workload: &str) {
    sim.scale(workload, 0);
    sim.wait_for("the pools to empty", hours(3), |sim| sim.machines().is_empty());
    sim.stop_scaler(0, seconds(1));
}

#[test]
fn a_daemon_set_that_comes_with_a_late_label_costs_one_server_once() {
    const AVX2: &str = "feature.node.kubernetes.io/cpu-cpuid.AVX2";
    let mut one_pool = Sim::new(1);
    one_pool.add_pool(pool("workers", HOURLY));
    for mut sim in [two_pools(), one_pool] {
        label_new_nodes(&mut sim, seconds(15), AVX2, "true");
        sim.deploy(selecting(
            Workload { preempts_on_every_node: true, ..Workload::daemon("nfd", 600, 64) },
            AVX2,
            "true",
        ));
        assert_eq!(serve(&mut sim, Workload::new("web", 1, 1500, 64)), ["small", "medium"]);
        scale_to_zero_and_restart(&mut sim, "web");
        assert_eq!(serve(&mut sim, Workload::new("other", 1, 1400, 64))[2..], ["medium"]);
    }
}

#[test]
fn anti_affinity_on_an_undeclared_label_waits_for_one_node_and_then_buys_the_other_zones() {
    let mut sim = Sim::new(1);
    sim.add_pool(in_zones(pool("workers", HOURLY), &["a", "b", "c"]));
    sim.edit_new_nodes(seconds(3), |node| {
        drop(node.labels.insert(OLD_ZONE.into(), node.labels[ZONE].clone()))
    });
    assert_eq!(
        serve(&mut sim, Workload { apart_by: Some(OLD_ZONE.into()), ..Workload::new("db", 3, 500, 64) })
            .len(),
        3
    );
    assert!(sim.said("NotTriggerScaleUp")[0].contains("no node has shown yet"));
    sim.scale("db", 4);
    sim.run_for(hours(1));
    assert_eq!(bought(&sim).len(), 3);
}

#[test]
fn anti_affinity_on_a_label_that_no_node_gets_or_each_gets_its_own_holds_nothing_up_for_good() {
    for (is_set, cpu_millis) in [(false, 1500), (true, 100)] {
        let mut sim = two_pools();
        sim.edit_new_nodes(AT_ONCE, move |node| {
            node.labels.extend(is_set.then(|| ("host".into(), node.name.clone())))
        });
        let bought = serve(
            &mut sim,
            Workload { apart_by: Some("host".into()), ..Workload::new("db", 5, cpu_millis, 64) },
        );
        assert!(bought.len() <= 5, "{bought:?}");
    }
}

#[test]
fn a_label_that_only_the_user_data_sets_is_taken_from_an_adopted_node_and_kept_at_zero() {
    let mut sim = two_pools();
    label_new_nodes(&mut sim, AT_ONCE, "workload", "batch");
    inherit_a_node(&mut sim);
    let batch = selecting(Workload::new("batch", 1, 1500, 64), "workload", "batch");
    assert_eq!(serve(&mut sim, batch.clone()), ["small"]);

    sim.scale("filler", 0);
    scale_to_zero_and_restart(&mut sim, "batch");
    assert_eq!(serve(&mut sim, batch.clone()).len(), 2);

    scale_to_zero_and_restart(&mut sim, "batch");
    sim.edit_pool("small", |pool| pool.hash = "1:changed".into());
    sim.deploy(batch);
    sim.run_for(minutes(10));
    assert_eq!(bought(&sim).len(), 2, "what was learned goes with the settings");
}

#[test]
fn a_declared_taint_that_the_nodes_lose_keeps_no_pod_from_the_pool() {
    for key in ["node.cilium.io/agent-not-ready", "example.com/warming-up"] {
        let mut sim = two_pools();
        sim.edit_pool("small", |pool| pool.offerings[0].node.taints.push(no_schedule(key)));
        sim.edit_new_nodes(seconds(30), move |node| node.taints.retain(|taint| &*taint.key != key));
        inherit_a_node(&mut sim);
        assert_eq!(serve(&mut sim, Workload::new("web", 1, 1500, 64)), ["small"], "{key}");
    }
}

#[test]
fn a_taint_that_only_the_user_data_sets_sends_other_pods_to_another_pool_at_once() {
    let mut sim = two_pools();
    sim.edit_new_nodes(AT_ONCE, |node| {
        node.taints.extend((&*node.labels[POOL_LABEL] == "small").then(|| no_schedule("ci")))
    });
    inherit_a_node(&mut sim);
    assert_eq!(serve(&mut sim, Workload::new("web", 1, 1500, 64)), ["medium"]);
}

#[test]
fn a_taint_or_label_that_a_person_gives_the_only_node_is_not_expected_of_new_ones() {
    let mut sim = Sim::new(1);
    sim.add_pool(Pool { boots_by_agent: true, ..pool("workers", HOURLY) });
    serve(&mut sim, Workload::new("web", 1, 1500, 64));
    sim.run_for(minutes(10));
    sim.edit_node(&first_node(&sim), |node| {
        node.taints.push(no_schedule("maintenance"));
        node.labels.insert("disk".into(), "ssd".into());
    });
    sim.deploy(selecting(Workload::new("db", 1, 1500, 64), "disk", "ssd"));
    sim.run_for(minutes(5));
    assert_eq!(bought(&sim).len(), 1);
    sim.scale("db", 0);
    assert_eq!(serve(&mut sim, Workload::new("web", 2, 1500, 64)).len(), 2);
}

#[test]
fn a_taint_that_empties_the_only_node_while_it_is_new_is_not_expected_of_the_next() {
    let mut sim = Sim::new(1);
    sim.add_pool(Pool { boots_by_agent: true, ..pool("workers", HOURLY) });
    serve(&mut sim, Workload::new("web", 1, 1500, 64));
    sim.run_for(seconds(10));
    let taint = Taint { effect: TaintEffect::NoExecute, ..no_schedule("maintenance") };
    sim.edit_node(&first_node(&sim), |node| node.taints.push(taint));
    sim.scale("web", 0);
    sim.run_for(minutes(3));
    assert_eq!(serve(&mut sim, Workload::new("web", 1, 1500, 64)).len(), 2);
}

#[test]
fn a_taint_that_is_slow_to_lift_is_waited_for_the_next_time() {
    let mut sim = two_pools();
    sim.edit_new_nodes(AT_ONCE, |node| {
        node.taints.extend((&*node.labels[POOL_LABEL] == "small").then(|| no_schedule("init")))
    });
    sim.edit_new_nodes(minutes(4), |node| node.taints.retain(|taint| &*taint.key != "init"));
    assert_eq!(serve(&mut sim, Workload::new("web", 1, 1500, 64)), ["small", "medium"]);
    scale_to_zero_and_restart(&mut sim, "web");
    assert_eq!(serve(&mut sim, Workload::new("web", 1, 1500, 64))[2..], ["small"]);
}

#[test]
fn a_learned_taint_is_tested_again_after_a_day_at_zero() {
    let mut sim = two_pools();
    inherit_a_node(&mut sim);
    sim.edit_node("old", |node| node.taints.push(no_schedule("by-hand")));
    sim.run_for(minutes(2));
    scale_to_zero_and_restart(&mut sim, "filler");
    sim.deploy(Workload::new("web", 1, 100, 64).in_pool("small"));
    assert!(sim.wait_for("the pod", hours(25), Sim::all_running) > hours(23));
}

#[test]
fn static_pods_and_what_admission_adds_to_a_daemon_set_are_foreseen() {
    let kube_proxy = Workload { owner: Owner::Mirror, ..Workload::daemon("kube-proxy", 250, 64) };
    let limited = Workload { admitted_cpu_millis: 250, ..Workload::daemon("logs", 0, 64) };
    for resident in [kube_proxy, limited] {
        let mut sim = two_pools();
        sim.deploy(resident);
        inherit_a_node(&mut sim);
        assert_eq!(serve(&mut sim, Workload::new("web", 1, 1800, 64)), ["medium"]);
    }
}

#[test]
fn what_one_type_reserves_is_expected_of_the_others_and_its_hardware_labels_are_not() {
    let mut sim = Sim::new(1);
    sim.add_pool(pool("workers", HOURLY));
    sim.edit_new_nodes(AT_ONCE, |node| node.allocatable.cpu_millis -= 500);
    label_new_nodes(&mut sim, AT_ONCE, "nvidia.com/gpu.present", "true");
    serve(&mut sim, Workload::new("first", 1, 1000, 64));
    sim.deploy(selecting(Workload::new("train", 1, 3000, 64), "nvidia.com/gpu.present", "true"));
    sim.run_for(minutes(1));
    sim.scale("train", 0);
    assert_eq!(serve(&mut sim, Workload::new("second", 1, 3600, 64)), ["small", "large"]);
}

#[test]
fn a_reservation_that_nobody_declared_is_allowed_for_from_zero() {
    let mut sim = Sim::new(1);
    let mut medium = offering(HOURLY, "medium", 4, 13_600);
    medium.node.allocatable.cpu_millis = 4000;
    sim.add_pool(Pool { assumed_overhead: resources(100, 0), ..pool_of("workers", vec![medium]) });
    sim.edit_new_nodes(AT_ONCE, |node| node.allocatable.cpu_millis -= 100);
    sim.deploy(Workload::daemon("logs", 1000, 64));
    assert_eq!(serve(&mut sim, Workload::new("web", 4, 1500, 64)).len(), 4);
    assert!(sim.stats.waits.iter().all(|wait| *wait < seconds(70)), "{:?}", sim.stats.waits);
}

fn with_devices_after(delay: Duration) -> (Sim, Workload) {
    let (mut sim, mut pool) = (Sim::new(1), pool("workers", HOURLY));
    pool.offerings.iter_mut().for_each(|offering| _ = offering.node.allocatable.other.insert(GPU.into(), 1));
    sim.add_pool(pool);
    sim.edit_new_nodes(AT_ONCE, |node| node.allocatable.other.clear());
    sim.edit_new_nodes(delay, |node| _ = node.allocatable.other.insert(GPU.into(), 1));
    let requests = Resources { other: [(Name::from(GPU), 1)].into(), ..resources(1500, 64) };
    (sim, Workload { requests, ..Workload::new("train", 1, 0, 0) })
}

#[test]
fn a_slow_device_is_waited_for_and_for_longer_once_it_has_been_seen_to_be_slow() {
    let (mut sim, train) = with_devices_after(minutes(4));
    assert_eq!(serve(&mut sim, train), ["small"]);

    let (mut sim, train) = with_devices_after(minutes(20));
    for servers in [2, 3] {
        sim.deploy(train.clone());
        sim.wait_for("the pod", minutes(25), Sim::all_running);
        assert_eq!(bought(&sim).len(), servers);
        scale_to_zero_and_restart(&mut sim, "train");
    }
}

#[test]
fn a_node_that_is_adopted_in_the_middle_of_a_reboot_buys_nothing() {
    let mut sim = two_pools();
    inherit_a_node(&mut sim);
    sim.edit_node("old", |node| (node.cordoned, node.planned_reboot) = (true, true));
    sim.deploy(Workload::new("web", 1, 500, 64));
    sim.run_for(minutes(5));
    assert_eq!((sim.machines().len(), bought(&sim).len()), (1, 0));
}

#[test]
fn each_assumption_names_its_source() {
    let mut sim = two_pools();
    label_new_nodes(&mut sim, AT_ONCE, "workload", "batch");
    inherit_a_node(&mut sim);
    sim.run_for(minutes(2));
    let snapshot = slipway_planner::Snapshot::default();
    let pools = sim.cluster.pools.values().map(|object| object.pool.clone()).collect();
    let said = slipway_planner::assumptions(
        &slipway_planner::Snapshot { pools, ..snapshot },
        sim.scalers[0].memory(),
        sim.now(),
    );
    let said: Vec<_> = said.iter().map(|it| format!("{}: {}, by {}", it.pool, it.what, it.source)).collect();
    assert_eq!(
        said,
        [
            "medium: sizes, labels and taints are as declared, since no node has been seen, by the pool's settings and the cloud's catalogue",
            "small: sizes, labels and taints are as declared, except as follows, by the pool's settings and the cloud's catalogue",
            "small: a small offers 1900m of CPU and 3584Mi of memory, by the smallest small seen",
            "small: a small in here gets the labels workload=batch, by node old",
        ]
    );
}
