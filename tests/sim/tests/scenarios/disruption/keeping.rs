//! Volumes, annotations and policies that keep a node.

use slipway_planner::{NodeMarks, Owner, Server};
use slipway_sim::*;

use super::{POOL, assert_stays, await_servers, big, full, nodes, plain_pool, publish_image, set, started};
use crate::{first_machine, first_node};

fn idle_with_volume() -> Sim {
    let mut sim = full(PER_SECOND, 1);
    sim.cluster.local_volumes.insert("data".into(), first_node(&sim));
    sim.scale("big", 0);
    sim
}

#[test]
fn a_bound_local_volume_keeps_its_node_idle_outdated_dead_or_deleted() {
    let upsets: [fn(&mut Sim); 5] = [
        |_| (),
        publish_image,
        |sim| sim.set_node_ready(&first_node(sim), false),
        |sim| sim.delete_node(&first_node(sim)),
        |sim| sim.delete_machine(&first_machine(sim).name),
    ];
    for upset in upsets {
        let mut sim = idle_with_volume();
        sim.run_for(minutes(5));
        upset(&mut sim);
        assert_stays(&mut sim, "LocalVolume");
        assert!(
            sim.said("LocalVolume")
                .iter()
                .all(|message| message.contains("volume data of claim default/data"))
        );
        sim.cluster.local_volumes.clear();
        await_servers(&mut sim, 0, 15);
    }
}

#[test]
fn a_volume_that_is_tied_by_a_label_keeps_its_server_after_the_node_is_deleted_and_the_scaler_restarts() {
    let mut sim = idle_with_volume();
    sim.cluster.local_volume_label = Some("disk".into());
    sim.edit_node(&first_node(&sim), |node| drop(node.labels.insert("disk".into(), "data".into())));
    sim.run_for(minutes(5));
    sim.stop_scaler(0, seconds(10));
    sim.delete_node(&first_node(&sim));
    assert_stays(&mut sim, "LocalVolume");
    sim.cluster.local_volumes.clear();
    await_servers(&mut sim, 0, 15);
}

#[test]
fn a_scratch_pool_lets_its_volumes_go() {
    let mut sim = idle_with_volume();
    set(&mut sim, |rules| rules.kept_by_local_volumes = false);
    await_servers(&mut sim, 0, 5);
}

#[test]
fn do_not_disrupt_keeps_a_node_for_as_long_as_it_says() {
    let until = START + minutes(140);
    let on_pod = |owner| {
        move |sim: &mut Sim| {
            let mut workload = Workload { owner, ..Workload::new("precious", 1, 10, 10).in_pool(POOL) };
            (workload.eviction.do_not_disrupt_until, workload.eviction.safe_to_evict) =
                (Some(until), Some(true));
            sim.deploy(workload);
        }
    };
    let on_node =
        |sim: &mut Sim| sim.edit_node(&first_node(sim), |node| node.do_not_disrupt_until = Some(until));
    for annotate in [&on_pod(Owner::Workload) as &dyn Fn(&mut Sim), &on_pod(Owner::DaemonSet), &on_node] {
        let mut sim = full(PER_SECOND, 1);
        annotate(&mut sim);
        sim.run_for(seconds(10));
        publish_image(&mut sim);
        assert_stays(&mut sim, "DoNotDisrupt");
        sim.wait_for("a replacement", minutes(10), |sim| sim.bought().count() == 2);
        assert_eq!(sim.now().since(until).as_secs(), 0);
        assert!(sim.now() >= until);
    }
}

#[test]
fn a_pool_may_let_only_empty_nodes_go() {
    let mut small = Workload::new("small", 1, 100, 100);
    small.eviction.safe_to_evict = Some(true);
    let mut sim = started(plain_pool(PER_SECOND), [small]);
    set(&mut sim, |rules| rules.only_when_empty = true);
    sim.add_static_node("static", None, 8);
    publish_image(&mut sim);
    assert_stays(&mut sim, "NotEmpty");
    assert_eq!(sim.condition(POOL, "RolloutBlocked"), None);
    sim.scale("small", 0);
    await_servers(&mut sim, 0, 5);
}

#[test]
fn a_crashing_pod_that_kubernetes_would_let_go_keeps_no_node() {
    let mut sim = full(PER_SECOND, 1);
    sim.deploy(Workload {
        max_unavailable: Some(0),
        startup: hours(9),
        ..Workload::new("crasher", 1, 100, 100)
    });
    sim.run_for(seconds(1));
    sim.add_static_node("static", None, 2);
    sim.scale("big", 0);
    await_servers(&mut sim, 0, 5);
}

fn rolling_under_a_closed_budget() -> Sim {
    let mut sim = started(plain_pool(PER_SECOND), [Workload { max_unavailable: Some(0), ..big(1) }]);
    publish_image(&mut sim);
    sim.wait_for("a cordon", seconds(5), |sim| sim.cluster.nodes[&first_node(sim)].cordoned_by_slipway);
    sim
}

#[test]
fn a_rollout_cordons_a_node_so_that_an_operator_can_open_its_budget() {
    let mut sim = rolling_under_a_closed_budget();
    let old = nodes(&sim);
    sim.run_for(minutes(1));
    sim.stop_scaler(0, seconds(15));
    sim.deploy(big(1));
    sim.wait_for("the old node to go", minutes(3), |sim| !nodes(sim).contains(&old[0]));
    assert_eq!(sim.bought().count(), 2);
}

#[test]
fn a_budget_that_never_opens_costs_no_server_and_the_cordon_is_lifted_at_the_deadline() {
    let mut sim = rolling_under_a_closed_budget();
    let is_in_service = |sim: &Sim| sim.cluster.nodes[&first_node(sim)].bears(NodeMarks::default());
    assert_eq!(sim.wait_for("the cordon to go", minutes(11), is_in_service).as_secs().div_ceil(60), 10);
    assert!(!sim.run_until(minutes(59), |sim| !is_in_service(sim)));
    assert_stays(&mut sim, "ScaleDownFailed");
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains("PodDisruptionBudget default/big"));
}

#[test]
fn a_new_image_soaks_on_one_node_of_one_pool_before_any_other_gets_it() {
    let mut sim = full(PER_SECOND, 2);
    sim.add_pool(pool("other", PER_SECOND));
    sim.deploy(crate::loners("api", 1).in_pool("other"));
    sim.run_for(minutes(3));
    let before = sim.bought().count();
    for name in [POOL, "other"] {
        sim.edit_pool(name, |pool| {
            pool.disruption.soak_time = minutes(30);
            pool.offerings.iter_mut().for_each(|it| it.images.insert(0, "image-2".into()));
        });
    }
    sim.run_for(minutes(30));
    assert_eq!(sim.bought().count(), before + 1);
    let is_new = |server: &&Server| server.image.as_deref() == Some("image-2");
    sim.wait_for("the rest", minutes(45), |sim| sim.servers().iter().all(is_new));
}
