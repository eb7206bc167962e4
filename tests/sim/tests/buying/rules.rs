//! Scheduling rules as they bear on nodes that do not exist yet. The lab compares them with kube-scheduler.

use std::sync::Arc;

use slipway_planner::{Claim, HostPort, Money, NodeTerm, Placement, PodKey, Shape, StorageClass, Toleration};
use slipway_sim::scene::{HOSTNAME, Scene, purchases, shape};
use slipway_sim::{minutes, resources, seconds};

use crate::*;

#[test]
fn nothing_is_bought_for_a_pod_that_fits_a_foreign_node() {
    let mut scene = Scene::new([workers()]);
    scene.add_node("static", resources(2000, 4096));
    scene.pend(2, shape("web", 1000, 512));
    assert_eq!(scene.buy(), NOTHING);
    scene.pend(1, shape("more", 1000, 512));
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn daemons_take_their_share_only_of_the_nodes_that_they_select() {
    let mut scene = Scene::new([workers()]);
    scene.add_daemon_set(selecting(shape("gpu-driver", 3000, 64), "gpu", "true"));
    scene.add_daemon_set(shape("logs", 500, 64));
    scene.pend(1, shape("web", 1500, 512));
    assert_eq!(scene.buy(), ["medium"]);
}

#[test]
fn a_pod_must_tolerate_a_taint_but_not_a_startup_taint() {
    let mut pool = workers();
    for offering in &mut pool.offerings {
        (offering.node.taints, offering.node.startup_taints) =
            (vec![taint("dedicated")], vec![taint("warming")]);
    }
    let mut scene = Scene::new([pool]);
    scene.pend(1, shape("web", 100, 64));
    assert_eq!(refusals(&scene.plan()), ["workers: the pod does not tolerate dedicated:NoSchedule"]);

    let tolerations = vec![Toleration { key: Some("dedicated".into()), ..Toleration::default() }];
    scene.pend(1, Shape { tolerations, ..shape("batch", 100, 64) });
    assert_eq!(scene.buy(), ["small"]);
    scene.arrive(0).taints.push(taint("warming"));
    assert_eq!(scene.buy(), NOTHING);
}

#[test]
fn a_declared_resource_scales_from_zero_and_may_appear_late() {
    let mut pool = workers();
    pool.offerings[1].node.allocatable.other.insert("example.com/gpu".into(), 1);
    let mut scene = Scene::new([pool]);
    scene.pend(
        2,
        Shape { requests: with_other(resources(100, 64), "example.com/gpu", 1), ..shape("train", 0, 0) },
    );
    assert_eq!(scene.buy(), ["medium", "medium"]);
    scene.arrive(0).allocatable.other.clear();
    scene.wait(minutes(1));
    assert_eq!(scene.buy(), NOTHING);
}

#[test]
fn a_pool_whose_nodes_turned_a_pod_away_is_not_said_to_fit_it() {
    let mut scene = Scene::new([Pool { weight: 1, ..workers() }, pool("others", HOURLY)]);
    scene.pend(1, shape("web", 100, 64));
    scene.plan();
    scene.arrive(0).taints.push(taint("unforeseen"));
    scene.plan();
    scene.wait(minutes(2));
    assert_eq!(&*purchases(&scene.plan())[0].pool, "others");
    let pod = slipway_planner::explain(&scene.snapshot, &scene.memory, scene.now).remove(0);
    assert_eq!(pod.pools.iter().map(|it| &*it.reason.code).collect::<Vec<_>>(), ["DoesNotFit", "Fits"]);
}

#[test]
fn tiny_pods_are_limited_by_their_number() {
    let mut scene = Scene::new([workers()]);
    scene.pend(221, shape("tiny", 0, 0));
    assert_eq!(scene.buy(), ["small"; 3]);
}

#[test]
fn pods_that_share_a_host_port_or_shun_each_other_get_a_node_each() {
    let port = HostPort { port: 443, protocol: "TCP".into(), address: None };
    let with_port = Shape { host_ports: vec![port], ..shape("edge", 100, 64) };
    for shape in [with_port, Shape { anti_affinity: term("db", HOSTNAME), ..shape("db", 100, 64) }] {
        let mut scene = Scene::new([workers()]);
        scene.pend(3, shape);
        assert_eq!(scene.buy(), ["small"; 3]);
    }
}

#[test]
fn a_running_pod_that_shuns_newcomers_keeps_them_out_of_its_zone() {
    let mut scene = Scene::new([in_zones(workers(), &["a", "b"])]);
    scene.add_node("static", resources(8000, 8192)).labels.insert(ZONE.into(), "a".into());
    scene.run_on("static", 1, Shape { anti_affinity: term("noisy", ZONE), ..shape("quiet", 100, 64) });
    scene.pend(1, shape("noisy", 100, 64));
    assert_eq!(locations(&scene.plan()), ["b"]);
}

#[test]
fn a_pod_that_seeks_or_shuns_a_daemon_is_not_moved_to_a_cheaper_type_that_differs_in_it() {
    let seeks = Shape { affinity: term("agent", HOSTNAME), ..shape("web", 100, 64) };
    let shuns = Shape { anti_affinity: term("agent", HOSTNAME), ..shape("web", 100, 64) };
    for (pod, daemon_on) in [(seeks, "medium"), (shuns, "small")] {
        let mut scene = Scene::new([workers()]);
        scene.add_daemon_set(selecting(
            shape("agent", 10, 10),
            "node.kubernetes.io/instance-type",
            daemon_on,
        ));
        scene.pend(1, pod);
        assert_eq!(scene.buy(), ["medium"]);
    }
}

#[test]
fn a_node_keeps_its_type_if_a_pod_on_another_seeks_its_daemon() {
    const TYPE: &str = "node.kubernetes.io/instance-type";
    let mut scene = Scene::new([in_zones(workers(), &["a"])]);
    scene.add_daemon_set(selecting(shape("agent", 10, 10), TYPE, "medium"));
    let port = HostPort { port: 443, protocol: "TCP".into(), address: None };
    scene.pend(1, Shape { host_ports: vec![port], ..shape("edge", 1700, 64) });
    scene
        .pend(1, selecting(Shape { affinity: term("agent", ZONE), ..shape("web", 1600, 64) }, TYPE, "small"));
    let mut bought = scene.buy();
    bought.sort();
    assert_eq!(bought, ["medium", "small"]);
}

#[test]
fn a_pod_and_the_pending_pod_that_it_seeks_get_one_node() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, Shape { affinity: term("cache", HOSTNAME), ..shape("web", 2000, 64) });
    scene.pend(1, shape("cache", 1000, 64));
    let web = slipway_planner::explain(&scene.snapshot, &scene.memory, scene.now).remove(0);
    assert_eq!((&*web.reason.code, &*web.pools[0].reason.code), ("TriggeredScaleUp", "Fits"));
    let plan = scene.plan();
    assert_eq!(purchases(&plan).iter().map(|it| it.pods.len()).collect::<Vec<_>>(), [2]);
}

#[test]
fn replicas_that_must_share_a_host_get_one_that_holds_them_all_though_smaller_ones_are_better_value() {
    let mut pool = workers();
    pool.offerings[0].price.as_mut().unwrap().monthly = Money(1_000_000);
    for (replicas, server_type) in [(3, "medium"), (6, "large")] {
        let mut scene = Scene::new([pool.clone()]);
        scene.pend(replicas, Shape { affinity: term("web", HOSTNAME), ..shape("web", 1000, 64) });
        assert_eq!(scene.buy(), [server_type]);
    }
}

#[test]
fn spread_reckons_with_a_zone_that_the_same_plan_opens_for_another_pod() {
    let mut scene = Scene::new([in_zones(workers(), &["a", "b"])]);
    scene.pend(4, Shape { spread: spread("web", ZONE, 1), ..shape("web", 900, 64) });
    scene.pend(1, selecting(shape("db", 1800, 64), ZONE, "b"));
    let plan = scene.plan();
    let in_a = purchases(&plan).into_iter().filter(|it| &*it.offering.location == "a");
    assert_eq!(in_a.map(|it| it.pods.len()).sum::<usize>(), 2);
    scene.booting().into_iter().for_each(|machine| _ = scene.arrive(machine));
    scene.plan();
    scene.wait(minutes(1));
    scene.plan();
    assert_eq!(scene.snapshot.machines.len(), purchases(&plan).len());
}

#[test]
fn spread_opens_as_many_zones_as_it_needs_from_no_nodes() {
    let mut scene = Scene::new([in_zones(workers(), &["a", "b", "c"])]);
    scene.pend(9, Shape { spread: spread("web", ZONE, 3), ..shape("web", 1000, 64) });
    let plan = scene.plan();
    assert_eq!(locations(&plan), ["a", "b", "c"]);
    assert!(purchases(&plan).iter().all(|it| it.pods.len() == 3 && &*it.offering.server_type == "medium"));
}

#[test]
fn spread_buys_only_in_the_zone_that_holds_the_others_back() {
    let mut scene = Scene::new([in_zones(workers(), &["a", "b"])]);
    let web = Arc::new(Shape { spread: spread("web", ZONE, 1), ..shape("web", 500, 64) });
    scene.add_node("roomy", resources(8000, 8192)).labels.insert(ZONE.into(), "a".into());
    scene.add_node("full", resources(100, 8192)).labels.insert(ZONE.into(), "b".into());
    scene.run_on("roomy", 1, web.clone());
    scene.pend(5, web);
    assert_eq!(locations(&scene.plan()), ["b"]);
}

#[test]
fn replicas_that_spread_over_hosts_all_fit_when_their_nodes_come_together() {
    for replicas in 1..=50 {
        let mut scene = Scene::new([workers()]);
        scene.pend(replicas, Shape { spread: spread("web", HOSTNAME, 1), ..shape("web", 1000, 64) });
        let plan = scene.plan();
        // No node may hold more than one beyond what the smallest can.
        let room = purchases(&plan).into_iter().map(|it| it.node.allocatable.cpu_millis as usize / 1000);
        let level = room.clone().min().unwrap() + 1;
        assert!(room.map(|room| room.min(level)).sum::<usize>() >= replicas, "{replicas} replicas");
        assert!(purchases(&plan).len() <= replicas.div_ceil(7), "{replicas} replicas");

        scene.booting().into_iter().for_each(|machine| _ = scene.arrive(machine));
        assert_eq!(scene.buy(), NOTHING, "{replicas} replicas");
    }
}

#[test]
fn new_claims_follow_their_class_and_the_attach_limit() {
    let mut pool = in_zones(workers(), &["a", "b"]);
    pool.offerings.iter_mut().for_each(|offering| offering.node.volume_limits = [("disks".into(), 2)].into());
    let mut scene = Scene::new([pool]);
    scene.snapshot.storage_classes.push(Arc::new(StorageClass {
        name: "fast".into(),
        provisioner: Some("disks".into()),
        is_default: false,
        waits_for_pod: true,
        nodes: vec![NodeTerm { labels: label(ZONE, "b"), ..NodeTerm::default() }],
    }));
    for name in ["one", "two", "three"] {
        let key = PodKey { namespace: "default".into(), name: name.into() };
        scene.snapshot.claims.push(Arc::new(Claim { key, class: Some("fast".into()), ..Claim::default() }));
        scene.pend(1, Shape { claims: vec![name.into()], ..shape("db", 100, 64) });
    }
    assert_eq!(locations(&scene.plan()), ["b", "b"]);
}

#[test]
fn a_pod_that_no_node_would_help_is_told_so_and_gets_none() {
    let mut scene = Scene::new([workers()]);
    scene.pend(1, Shape { unmodelled: Some("a device claim".into()), ..shape("train", 200, 64) });
    scene.pend(1, Shape { claims: vec!["data".into()], ..shape("db", 100, 64) });
    let plan = scene.plan();
    let expected = ["the pod needs a device claim, which Slipway cannot model", "claim data does not exist"];
    assert_eq!((refusals(&plan), purchases(&plan).len()), (expected.into(), 0));
}

#[test]
fn gated_nominated_and_expendable_pods_buy_nothing() {
    let mut scene = Scene::new([workers()]);
    scene.add_node("static", resources(100, 128));
    scene.add_pods(1, shape("gated", 1000, 64).into(), Placement::Undecided);
    scene.add_pods(1, shape("urgent", 1000, 64).into(), Placement::Nominated("static".into()));
    scene.pend(1, Shape { priority: -11, ..shape("filler", 1000, 64) });
    assert_eq!(scene.buy(), NOTHING);
    let reasons = slipway_planner::explain(&scene.snapshot, &scene.memory, scene.now);
    let codes: Vec<_> = reasons.iter().map(|pod| &*pod.reason.code).collect();
    assert_eq!(codes, ["NotUnschedulable", "Nominated", "UnderPriorityCutoff"]);
}

#[test]
fn room_that_a_terminating_pod_is_about_to_free_is_waited_for_but_not_for_ever() {
    let mut scene = Scene::new([workers()]);
    scene.add_node("static", resources(1000, 1024));
    scene.run_on("static", 1, shape("old", 1000, 64));
    Arc::make_mut(&mut scene.snapshot.pods[0]).terminating = Some(scene.now + seconds(30));
    scene.pend(1, shape("new", 1000, 64));
    let plan = scene.plan();
    assert_eq!((purchases(&plan).len(), plan.wake_at), (0, Some(scene.now + seconds(40))));
    scene.wait(seconds(40));
    assert_eq!(scene.buy(), ["small"]);
}

#[test]
fn a_node_in_a_planned_reboot_is_waited_for_but_a_cordoned_one_is_not() {
    let drained = |by_kured: bool, by_upgrade: bool| {
        let mut scene = Scene::new([workers()]);
        let node = scene.add_node("static", resources(2000, 4096));
        (node.cordoned, node.planned_reboot) = (true, by_kured);
        let labels = [("upgrade.cattle.io/plan".into(), "k3s".into())].into();
        scene.run_on("static", by_upgrade.into(), Shape { labels, ..Shape::default() });
        scene.pend(1, shape("web", 1000, 64));
        scene
    };
    assert_eq!(drained(false, false).buy(), ["small"]);
    for mut scene in [drained(true, false), drained(false, true)] {
        assert_eq!(scene.buy(), NOTHING);
        scene.wait(minutes(30));
        assert_eq!(scene.buy(), ["small"]);
    }
}

#[test]
fn a_pod_that_the_scheduler_keeps_refusing_for_no_known_reason_is_warned() {
    let mut scene = Scene::new([workers()]);
    scene.add_node("static", resources(2000, 4096));
    scene.pend(1, shape("web", 1000, 64));
    let first = scene.plan();
    assert_eq!(refusals(&first), NOTHING);
    scene.now = first.wake_at.unwrap();
    assert!(refusals(&scene.plan())[0].starts_with("it fits node static by every rule"));
}
