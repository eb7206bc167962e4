//! ProvisioningRequests, as Kueue makes them.

use std::sync::Arc;

use slipway_planner::ProvisioningClass::{AtomicScaleUp, CheckCapacity};
use slipway_planner::{CloudErrorKind, Labels, Phase, Pool};
use slipway_sim::*;

use crate::{bought, loners};

/// An empty pool whose idle nodes go within a minute.
fn empty_pool(max_nodes: u32) -> Sim {
    let mut sim = Sim::new(1);
    let mut workers = pool("workers", PER_SECOND);
    (workers.max_nodes, workers.disruption.idle_after) = (max_nodes, seconds(30));
    workers.disruption.delay_after_add = seconds(0);
    sim.add_pool(workers);
    sim
}

fn until(sim: &mut Sim, request: &str, condition: &str) {
    sim.wait_for(condition, minutes(15), |sim| sim.demand_is(request, condition));
}

#[test]
fn a_queued_workload_is_admitted_onto_ready_nodes_and_buys_nothing_more() {
    let mut sim = empty_pool(20);
    let pod_sets = [Workload::new("leader", 1, 500, 512), Workload::new("worker", 6, 3000, 1024)];
    sim.enqueue("train", &pod_sets);
    until(&mut sim, "train", "NodesRequested");
    assert!(sim.demand_is("train", "Accepted"));
    assert!(sim.demand_says("train", "Provisioned").starts_with("NodesBooting"));
    sim.stop_scaler(0, seconds(5));
    until(&mut sim, "train", "Provisioned");
    assert!(
        sim.machines()
            .iter()
            .all(|it| it.status.phase == Phase::Ready && &*it.spec.bought_for == "ProvisioningRequest")
    );
    assert_eq!(bought(&sim), ["large"; 3]);

    until(&mut sim, "train", "BookingExpired");
    assert!(sim.demand_says("train", "BookingExpired").starts_with("CapacityBookingConsumed"));
    sim.wait_for("the pods", minutes(1), Sim::all_running);
    assert_eq!(bought(&sim).len(), 3);

    pod_sets.iter().for_each(|workload| sim.scale(&workload.name, 0));
    sim.delete_demand("train");
    sim.wait_for("an empty pool", minutes(10), |sim| sim.machines().is_empty());
}

#[test]
fn a_request_that_cannot_be_met_in_full_buys_nothing_and_holds_up_no_smaller_one() {
    let mut sim = empty_pool(3);
    sim.enqueue("large", &[loners("large", 4)]);
    sim.run_for(minutes(5));
    assert!(bought(&sim).is_empty());
    assert_eq!(
        sim.demand_says("large", "Provisioned"),
        "CapacityIsNotFound: nothing is bought, as only 3 of its 4 pods would get a node; workers: the pool is at its maxNodes of 3"
    );
    let passes = sim.stats.passes;
    sim.run_for(minutes(10));
    assert!(sim.stats.passes - passes < 10, "a request that waits keeps the scaler busy");

    sim.enqueue("small", &[loners("small", 2)]);
    until(&mut sim, "small", "BookingExpired");
    assert_eq!((bought(&sim).len(), sim.demand_is("large", "Provisioned")), (2, false));
    sim.edit_pool("workers", |pool| pool.max_nodes = 6);
    until(&mut sim, "large", "BookingExpired");
}

#[test]
fn the_room_is_kept_across_a_restart_until_the_booking_ends() {
    let mut sim = empty_pool(20);
    sim.request("idle", AtomicScaleUp, &[loners("job", 2)]);
    until(&mut sim, "idle", "Provisioned");
    sim.stop_scaler(0, seconds(20));
    let booked_for = sim.wait_for("a drain", minutes(15), |sim| {
        sim.machines().iter().any(|it| it.status.phase > Phase::Ready)
    });
    assert!(booked_for > minutes(10), "{booked_for:?}");
    assert!(sim.demand_says("idle", "BookingExpired").starts_with("CapacityReservationTimeExpired"));
    assert!(
        sim.said("ProvisioningRequest")
            .contains(&"the pods of ProvisioningRequest default/idle would fit on no other node")
    );
    sim.wait_for("an empty pool", minutes(10), |sim| sim.machines().is_empty());
    assert_eq!(bought(&sim).len(), 2);
}

#[test]
fn checking_capacity_buys_nothing_and_promises_no_room_twice() {
    let mut sim = empty_pool(20);
    sim.add_static_node("static", None, 4);
    for (name, retries) in [("first", true), ("second", true), ("third", false)] {
        sim.request(name, CheckCapacity { retries }, &[Workload::new(name, 3, 1000, 64)]);
        sim.run_for(seconds(5));
    }
    assert!(sim.demand_says("first", "Provisioned").starts_with("CapacityIsFound"));
    assert!(sim.demand_says("second", "Provisioned").contains("room for 1 of its 3 pods"));
    assert!(sim.demand_is("third", "Failed") && !sim.demand_is("second", "Failed"));
    until(&mut sim, "second", "Provisioned");
    assert!(sim.demand_is("first", "BookingExpired") && bought(&sim).is_empty());
}

#[test]
fn consumers_buy_only_what_their_request_was_given() {
    let mut sim = empty_pool(3);
    let consuming =
        |request: &str, workload| Workload { provisioning_request: Some(request.into()), ..workload };
    sim.request("large", AtomicScaleUp, &[loners("early", 4)]);
    sim.deploy(consuming("large", loners("early", 4)));
    sim.deploy(consuming("missing", loners("stray", 1)));
    sim.run_for(minutes(5));
    assert!(bought(&sim).is_empty());
    ["early", "stray"].into_iter().for_each(|workload| sim.scale(workload, 0));

    // Its pods are there before it is provisioned, and there is one too many.
    sim.request("pair", AtomicScaleUp, &[loners("pair", 2)]);
    sim.deploy(consuming("pair", loners("pair", 3)));
    until(&mut sim, "pair", "BookingExpired");
    sim.run_for(minutes(5));
    assert_eq!(bought(&sim).len(), 2);

    sim.scale("pair", 2);
    let lost = sim.servers()[0].provider_id.clone();
    sim.destroy(&lost);
    sim.wait_for("another server", minutes(30), |sim| bought(sim).len() == 3 && sim.all_running());
}

#[test]
fn a_request_waits_for_its_template_until_it_is_no_longer_valid() {
    let mut sim = empty_pool(20);
    for name in ["late", "never"] {
        sim.request(name, AtomicScaleUp, &[loners(name, 1)]);
        sim.cluster.demand.templates.clear();
    }
    Arc::make_mut(sim.cluster.demand.requests.get_mut("never").unwrap()).valid_for = Some(minutes(3));
    sim.run_for(minutes(1));
    assert!(
        sim.demand_says("late", "Provisioned").ends_with("there is no PodTemplate late in namespace default")
    );
    sim.add_template(&loners("late", 1));
    until(&mut sim, "late", "Provisioned");
    until(&mut sim, "never", "Failed");

    sim.request("huge", AtomicScaleUp, &[loners("huge", 2_000_000_000)]);
    until(&mut sim, "huge", "Failed");
    assert_eq!(bought(&sim).len(), 1);
}

#[test]
fn servers_of_a_request_that_the_cloud_cannot_complete_are_given_up() {
    let mut sim = empty_pool(20);
    sim.edit_pool("workers", |pool| pool.disruption.idle_after = minutes(10));
    let on = |server_type: &str| {
        let mut workload = Workload::new(server_type, 1, 1000, 64);
        workload.node_selector.insert("node.kubernetes.io/instance-type".into(), server_type.into());
        workload
    };
    sim.cloud(PER_SECOND).sold_out.insert("large".into());
    sim.enqueue("train", &[on("small"), on("large")]);
    sim.wait_for("the request to fail", minutes(62), |sim| sim.demand_is("train", "Failed"));
    sim.wait_for("an empty pool", minutes(20), |sim| sim.machines().is_empty());
    assert!(
        !sim.demand_is("train", "Provisioned") && (1..=4).contains(&bought(&sim).len()),
        "{:?}",
        bought(&sim)
    );
}

#[test]
fn a_pool_that_backs_off_is_tried_again_for_a_request() {
    let mut sim = empty_pool(20);
    sim.run_for(seconds(5));
    (0..3).for_each(|_| sim.inject(Call::Launch, Fault::Refuse(CloudErrorKind::Misconfigured)));
    sim.enqueue("train", &[loners("train", 3)]);
    sim.wait_for("a back-off", minutes(5), |sim| sim.condition("workers", "LaunchesFailing").is_some());
    sim.wait_for("the request", minutes(50), |sim| sim.demand_is("train", "Provisioned"));
}

#[test]
fn nodes_that_cannot_hold_its_pods_are_not_bought_over_and_over() {
    let mut sim = empty_pool(20);
    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|it| _ = it.node.allocatable.other.insert("gpu".into(), 1))
    });
    let mut train = Workload::new("train", 1, 1000, 64);
    train.requests.other.insert("gpu".into(), 1);
    sim.request("train", AtomicScaleUp, std::slice::from_ref(&train));
    sim.buffer("spare", &train);
    sim.edit_new_nodes(seconds(0), |node| node.allocatable.other.clear());
    sim.run_for(hours(3));
    assert!(!sim.demand_is("train", "Provisioned"));
    assert!(bought(&sim).len() <= 6 && sim.machines().is_empty(), "{:?}", bought(&sim));
}

#[test]
fn a_new_node_provisions_no_request_while_a_taint_keeps_its_pods_out() {
    let mut sim = empty_pool(1);
    sim.edit_new_nodes(seconds(0), |node| node.taints.push(no_schedule("dedicated")));
    sim.edit_new_nodes(seconds(60), |node| node.taints.clear());
    sim.request("train", AtomicScaleUp, &[loners("job", 1)]);
    until(&mut sim, "train", "Provisioned");
    assert!(!sim.cluster.nodes.values().any(|node| node.has_taint("dedicated")));
    assert_eq!(bought(&sim).len(), 1);
}

#[test]
fn nor_before_it_has_a_label_that_they_select() {
    let mut sim = empty_pool(2);
    sim.edit_new_nodes(seconds(60), |node| drop(node.labels.insert("disk".into(), "fast".into())));
    sim.deploy(loners("job", 1));
    sim.run_for(minutes(10));
    let node_selector = Labels::from([("disk".into(), "fast".into())]);
    sim.request("train", AtomicScaleUp, &[Workload { node_selector, ..loners("job", 1) }]);
    until(&mut sim, "train", "Provisioned");
    assert_eq!(sim.cluster.nodes.values().filter(|node| node.labels.contains_key("disk")).count(), 2);
}

#[test]
fn a_booking_that_has_lost_its_room_says_so_and_stays_provisioned() {
    let mut sim = empty_pool(1);
    sim.request("train", AtomicScaleUp, &[loners("job", 1)]);
    until(&mut sim, "train", "Provisioned");

    let mut scene = scene::Scene::new([Pool { max_nodes: 0, ..pool("workers", PER_SECOND) }]);
    scene.now = sim.now();
    scene.snapshot.settings.demand.provisioning_requests = true;
    scene.snapshot.provisioning_requests = sim.cluster.demand.requests.values().cloned().collect();
    scene.snapshot.pod_templates = sim.cluster.demand.templates.values().cloned().collect();
    let report = scene.plan().demands.remove(0);
    assert!(report.is_refused && report.new_status.is_none());
    assert_eq!(
        report.reason.message,
        "the room for 1 of its 1 pod is lost; workers: the pool is at its maxNodes of 0"
    );
}
