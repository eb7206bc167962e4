//! Servers that do not help the workload that they were bought for, whatever the cause.

use rand::RngExt;
use rand::seq::IndexedRandom;
use slipway_planner::{Name, Owner, Subject};
use slipway_sim::*;

use crate::{bought, for_each_seed, loners};

/// Something that Slipway cannot foresee takes most of each node of pool `cursed`, and preempts what is there.
fn curse(sim: &mut Sim) {
    sim.edit_new_nodes(seconds(15), |node| drop(node.labels.insert("agent".into(), "wanted".into())));
    let mut hog =
        Workload { owner: Owner::Custom, preempts_on_every_node: true, ..Workload::new("hog", 0, 1000, 64) };
    hog.node_selector.insert("agent".into(), "wanted".into());
    sim.deploy(hog.in_pool("cursed"));
}

fn cursed(replicas: usize) -> Sim {
    let mut sim = Sim::new(1);
    sim.add_pool(pool_of("cursed", vec![offering(HOURLY, "small", 2, 8_800)]));
    curse(&mut sim);
    sim.deploy(Workload::new("web", replicas, 1500, 64).in_pool("cursed"));
    sim
}

#[test]
fn a_loop_of_unknown_cause_ends_after_three_servers_and_says_so_on_the_pod_and_the_pool() {
    let mut sim = cursed(1);
    sim.run_for(minutes(30));
    assert_eq!(bought(&sim).len(), 3);
    let told = "3 servers bought for ReplicaSet default/web left no more of its pods running";
    assert!(sim.condition("cursed", "BackedOff").unwrap().contains(told));
    let mut to_pods =
        sim.notices.iter().filter(|(_, notice)| matches!(notice.subject, Subject::Pod(_)) && notice.warning);
    assert!(to_pods.any(|(_, notice)| notice.reason.message.contains(told)));

    sim.run_for(hours(24));
    assert_eq!(bought(&sim).len(), 3 + 6, "after half an hour, then 1, 2, 4, 8 and 8 hours");
}

#[test]
fn restarts_do_not_let_it_buy_more() {
    for period in [7, 20, 45, 61, 200] {
        let mut sim = cursed(1);
        while sim.now() < START + minutes(28) {
            sim.run_for(seconds(period));
            sim.stop_scaler(0, seconds(1));
        }
        assert_eq!(bought(&sim).len(), 3, "every {period}s");
    }
}

#[test]
fn other_workloads_keep_scaling_in_the_same_pool() {
    let mut sim = cursed(1);
    sim.run_for(minutes(10));
    sim.deploy(Workload { one_per_node: true, ..Workload::new("api", 12, 500, 64) });
    sim.wait_for("the servers", seconds(5), |sim| bought(sim).len() == 12);
}

#[test]
fn it_lifts_when_the_workload_or_a_pool_changes() {
    let changes: [fn(&mut Sim); 3] = [
        |sim| {
            sim.scale("web", 0);
            sim.run_for(seconds(1));
            sim.deploy(Workload::new("web", 1, 1400, 64).in_pool("cursed"));
        },
        |sim| sim.edit_pool("cursed", |pool| (pool.hash, pool.disruption.roll) = ("1:mended".into(), false)),
        |sim| {
            sim.edit_pool("cursed", |pool| {
                *pool = pool_of("cursed", vec![offering(HOURLY, "medium", 4, 13_600)])
            })
        },
    ];
    for change in changes {
        let mut sim = cursed(1);
        sim.run_for(minutes(10));
        change(&mut sim);
        sim.wait_for("another server", seconds(5), |sim| bought(sim).len() == 4);
        assert_eq!(sim.condition("cursed", "BackedOff"), None);
    }
}

#[test]
fn once_a_try_works_the_workload_scales_freely_and_is_forgotten() {
    let mut sim = cursed(1);
    sim.run_for(minutes(10));
    sim.faults = Faults::default();
    sim.wait_for("the pod", minutes(30), Sim::all_running);
    sim.run_for(minutes(2));
    sim.scale("web", 9);
    sim.wait_for("the servers", seconds(5), |sim| bought(sim).len() == 12);
    sim.run_for(minutes(20));
    assert_eq!(sim.cluster.pools["cursed"].record.workloads, []);
}

#[test]
fn a_burst_that_fails_for_a_reason_that_is_then_learned_goes_on_with_the_right_type() {
    let mut sim = Sim::new(1);
    sim.add_pool(pool("workers", HOURLY));
    sim.deploy(Workload { owner: Owner::Mirror, ..Workload::daemon("kube-proxy", 600, 64) });
    sim.deploy(Workload { one_per_node: true, ..Workload::new("web", 8, 1500, 64) });
    sim.wait_for("the pods", minutes(4), Sim::all_running);
    assert_eq!(bought(&sim), [["small"; 8], ["medium"; 8]].concat());
}

/// Workloads and Jobs that come and go, and take each other's new nodes.
fn churn(seed: u64) {
    let mut sim = Sim::new(seed);
    sim.add_pool(slipway_planner::Pool {
        max_nodes: 200,
        ..pool("workers", [HOURLY, PER_SECOND][seed as usize % 2])
    });
    let workloads: Vec<_> = (0..5)
        .map(|index| Workload {
            one_per_node: index == 0,
            job_length: (index >= 3).then(|| seconds(sim.rng.random_range(5..200))),
            ..Workload::new(&format!("app{index}"), 0, sim.rng.random_range(2..30) * 100, 256)
        })
        .collect();
    for _ in 0..25 {
        let workload = workloads.choose(&mut sim.rng).unwrap().clone();
        let (replicas, lull) = (sim.rng.random_range(0..12), seconds(sim.rng.random_range(1..90)));
        sim.deploy(Workload { replicas, ..workload });
        sim.run_for(lull);
    }
    let slowed = sim.said("NotTriggerScaleUp");
    sim.ensure(slowed.is_empty(), || format!("an honest scale-out was slowed: {slowed:?}"));
}

#[test]
fn workloads_that_do_get_to_run_are_never_slowed() {
    for_each_seed(40, churn);
}

/// Makes new nodes differ from their prediction in one way.
fn add_quirk(sim: &mut Sim, kind: u32) {
    let delay = seconds(sim.rng.random_range(0..100));
    let cpu_millis = sim.rng.random_range(1..40) * 100;
    let label = move |node: &mut slipway_planner::Node| drop(node.labels.insert("late".into(), "yes".into()));
    let on_labelled = |mut workload: Workload| {
        workload.node_selector.insert("late".into(), "yes".into());
        Workload { preempts_on_every_node: true, ..workload.in_pool("cursed") }
    };
    let only_cursed = |edit: Box<dyn Fn(&mut slipway_planner::Node)>| {
        let edit = std::rc::Rc::new(edit);
        move |node: &mut slipway_planner::Node| {
            if &*node.labels[POOL_LABEL] == "cursed" {
                edit(node);
            }
        }
    };
    match kind {
        0 => sim.edit_new_nodes(
            seconds(0),
            only_cursed(Box::new(move |node| {
                node.allocatable.cpu_millis = (node.allocatable.cpu_millis - cpu_millis).max(100)
            })),
        ),
        1 => sim.edit_new_nodes(
            seconds(0),
            only_cursed(Box::new(|node| node.taints.push(no_schedule("undeclared")))),
        ),
        2 => sim.edit_new_nodes(
            seconds(0),
            only_cursed(Box::new(|node| node.taints.push(no_schedule(&node.name)))),
        ),
        3 => sim.edit_new_nodes(seconds(0), only_cursed(Box::new(|node| node.cordoned = true))),
        4 => sim.edit_new_nodes(
            seconds(0),
            only_cursed(Box::new(|node| node.taints.push(no_schedule("node.kubernetes.io/disk-pressure")))),
        ),
        5 => sim.deploy(Workload {
            owner: Owner::Mirror,
            ..Workload::daemon("static", cpu_millis, 64).in_pool("cursed")
        }),
        6 => sim.deploy(Workload {
            admitted_cpu_millis: cpu_millis,
            ..Workload::daemon("limited", 0, 64).in_pool("cursed")
        }),
        7 | 8 => {
            sim.edit_new_nodes(delay, label);
            let owner = if kind == 7 { Owner::DaemonSet } else { Owner::Custom };
            sim.deploy(on_labelled(Workload {
                owner,
                ..Workload::new(&format!("hog{kind}"), 0, cpu_millis, 64)
            }));
        }
        _ => sim.edit_new_nodes(seconds(0), |node| drop(node.labels.insert("rack".into(), "one".into()))),
    }
}

/// Returns whether the guard came to hold.
fn differ(seed: u64) -> bool {
    let mut sim = Sim::new(seed);
    let mut cursed = in_zones(pool("cursed", [HOURLY, PER_SECOND][seed as usize % 2]), &["a", "b", "c"]);
    (cursed.boots_by_agent, cursed.disruption.hold_paid_hour) = (sim.rng.random(), false);
    cursed.disruption.idle_after = seconds(sim.rng.random_range(5..200));
    sim.add_pool(cursed);
    sim.add_pool(pool("honest", PER_SECOND));
    for _ in 0..sim.rng.random_range(1..=3) {
        let kind = sim.rng.random_range(0..10);
        add_quirk(&mut sim, kind);
    }
    let replicas = *[1, 1, 1, 2, 3, 5].choose(&mut sim.rng).unwrap();
    let apart_by = sim.rng.random_bool(0.3).then(|| Name::from("rack"));
    let cpu_millis = sim.rng.random_range(1..19) * 100;
    sim.deploy(Workload { apart_by, ..Workload::new("web", replicas, cpu_millis, 64).in_pool("cursed") });
    let count = |sim: &Sim, pool: &str| sim.bought().filter(|it| it.pool.as_deref() == Some(pool)).count();
    sim.run_for(seconds(5));
    let first = count(&sim, "cursed");
    for _ in 0..6 {
        let lull = seconds(sim.rng.random_range(1..250));
        sim.run_for(lull);
        if seed.is_multiple_of(3) {
            sim.stop_scaler(0, seconds(1));
        }
    }
    sim.deploy(loners("api", 4).in_pool("honest"));
    sim.wait_for("the other workload's servers", seconds(10), |sim| count(sim, "honest") == 4);
    sim.run_for((START + minutes(29)).since(sim.now()));

    // A server is not in vain if a pod runs on it in the end.
    let is_running =
        |pod: &&std::sync::Arc<slipway_planner::Pod>| pod.key.name.starts_with("web") && pod.ready;
    let helpful =
        sim.cluster.nodes.keys().filter(|node| sim.cluster.pods_on(node).any(|pod| is_running(&pod))).count();
    let (in_vain, allowed) = (count(&sim, "cursed") - helpful, if replicas == 1 { 3 } else { first + 3 });
    sim.ensure(in_vain <= allowed, || {
        format!("{in_vain} servers were bought in vain for {replicas} pods, {first} of them at first")
    });
    sim.condition("cursed", "BackedOff").is_some()
}

#[test]
fn no_difference_between_nodes_and_their_prediction_makes_a_loop_that_costs_more_than_three_servers() {
    let held = for_each_seed(200, differ);
    assert!(held.len() < 100 || held.contains(&true) && held.contains(&false));
}
