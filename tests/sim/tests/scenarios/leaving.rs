//! How a node leaves load balancers, DaemonSets and volumes behind, and what happens when it cannot leave.

use slipway_planner::{CloudErrorKind, NodeMarks, OUT_OF_SERVICE_TAINT, Owner, Phase};
use slipway_sim::*;

use crate::{first_machine, first_node, hosting, is_tainted, loners, phase_of, running, until_draining};

fn is_stopping(sim: &Sim, workload: &str) -> bool {
    sim.cluster.pods().any(|pod| pod.key.name.starts_with(workload) && pod.terminating.is_some())
}

#[test]
fn a_node_is_out_of_load_balancers_for_the_pool_s_delay_before_any_pod_is_evicted() {
    let mut sim = hosting(loners("web", 1));
    sim.edit_pool("workers", |pool| pool.disruption.load_balancer_delay = seconds(45));
    let node = first_node(&sim);
    sim.wait_for("the label", minutes(10), |sim| sim.cluster.nodes[&node].excluded_by_slipway);
    assert_eq!(sim.wait_for("an eviction", minutes(1), |sim| sim.stats.evictions > 0).as_secs(), 45);
}

#[test]
fn daemon_sets_are_evicted_last_from_an_occupied_node_and_not_from_an_empty_one() {
    let mut sim = hosting(Workload { shutdown: seconds(20), ..loners("web", 1) });
    let mut staying = Workload::daemon("staying", 10, 10);
    staying.eviction.evict_daemon = Some(false);
    sim.deploy(staying);
    sim.wait_for("the log shipper's shutdown", minutes(10), |sim| is_stopping(sim, "logs"));
    assert!(!is_stopping(&sim, "web") && sim.servers().len() == 1);
    sim.wait_for("the server to go", seconds(10), |sim| sim.servers().is_empty());
    assert_eq!(sim.stats.evictions, 2);

    let mut sim = hosting(loners("web", 1));
    sim.scale("web", 0);
    sim.wait_for("the server to go", minutes(10), |sim| sim.servers().is_empty());
    assert_eq!(sim.stats.evictions, 0);
}

#[test]
fn a_delay_deletion_annotation_holds_the_server_until_it_goes_or_its_time_is_up() {
    for (taken_off_after, expected) in [(seconds(50), 40..60), (hours(1), 130..150)] {
        let mut sim = hosting(loners("web", 1));
        let node = first_node(&sim);
        sim.edit_node(&node, |node| node.delays_deletion = true);
        until_draining(&mut sim);
        sim.after(taken_off_after, move |sim| sim.edit_node(&node, |node| node.delays_deletion = false));
        let took = sim.wait_for("the server to go", minutes(5), |sim| sim.servers().is_empty());
        assert!(expected.contains(&took.as_secs()), "{took:?}");
    }
}

#[test]
fn a_refused_eviction_holds_up_no_other_pod_and_is_named_and_the_node_is_cordoned() {
    let mut sim = hosting(Workload { max_unavailable: Some(0), ..Workload::new("guarded", 1, 1000, 100) });
    sim.deploy(Workload::new("free", 2, 100, 100).in_pool("workers"));
    sim.run_for(seconds(10));
    let node = first_node(&sim);
    sim.delete_machine_with(&first_machine(&sim).name, slipway_planner::Replacement::Never);
    sim.run_for(seconds(20));
    assert_eq!(sim.stats.evictions, 2);
    assert!(sim.said("EvictionRefused")[0].contains("default/guarded-"));
    assert!(sim.cluster.nodes[&node].cordoned_by_slipway);
}

#[test]
fn a_pod_that_tolerates_everything_and_lands_on_a_draining_node_undoes_the_drain_if_it_is_protected() {
    let mut sim = hosting(Workload { shutdown: seconds(25), ..loners("web", 1) });
    let node = first_node(&sim);
    sim.wait_for("an eviction", minutes(10), |sim| sim.stats.evictions == 1);
    let mut precious =
        Workload { tolerates_everything: true, ..Workload::new("precious", 1, 10, 10).in_pool("workers") };
    (precious.eviction.safe_to_evict, precious.max_unavailable) = (Some(false), Some(0));
    sim.deploy(precious);
    sim.run_for(hours(1));
    assert!(sim.said("ScaleDownFailed")[0].contains("default/precious-"));
    assert!(sim.cluster.nodes[&node].bears(NodeMarks::default()) && sim.all_running());
}

/// As Longhorn's instance manager: a pod on every node, under a budget that opens only for a cordoned one.
fn helper(max_unavailable: Option<usize>) -> Workload {
    let mut helper = Workload {
        owner: Owner::Custom,
        max_unavailable,
        ..Workload::new("manager", 1, 468, 10).in_pool("workers")
    };
    (helper.eviction.node_helper, helper.eviction.local_storage) = (true, true);
    helper
}

#[test]
fn a_node_s_helper_keeps_it_only_through_a_budget_that_a_cordon_does_not_open() {
    let mut sim = hosting(loners("web", 1));
    let node = first_node(&sim);
    sim.deploy(helper(Some(0)));
    sim.wait_for("a cordon", minutes(10), |sim| sim.cluster.nodes[&node].cordoned_by_slipway);
    sim.wait_for("the drain to be undone", minutes(15), |sim| {
        sim.cluster.nodes[&node].bears(NodeMarks::default())
    });
    assert!(
        !sim.run_until(minutes(55), |sim| is_tainted(sim, &node)),
        "it is tried again only after an hour"
    );

    sim.wait_for("another cordon", minutes(15), |sim| sim.cluster.nodes[&node].cordoned_by_slipway);
    sim.deploy(helper(None));
    sim.wait_for("the server to go", minutes(1), |sim| sim.servers().is_empty());
}

#[test]
fn a_dead_node_is_put_out_of_service_and_stays_until_its_volumes_are_free() {
    let mut sim = hosting(Workload { detach: Some(hours(1)), ..loners("web", 1) });
    let machine = first_machine(&sim);
    let node = first_node(&sim);
    sim.destroy(machine.status.provider_id.as_ref().unwrap());
    sim.wait_for("the taint", minutes(1), |sim| sim.cluster.nodes[&node].has_taint(OUT_OF_SERVICE_TAINT));
    assert!(!sim.run_until(seconds(4), |sim| phase_of(sim, &machine).is_none()));
    sim.wait_for("the Machine to go", seconds(3), |sim| phase_of(sim, &machine).is_none());
    sim.ensure_nothing_leaked();
}

#[test]
fn the_pods_of_a_deleted_node_are_evicted_and_get_their_grace_period() {
    let mut slow = Workload { shutdown: minutes(4), ..loners("web", 1) };
    slow.eviction.grace_period = minutes(5);
    let mut sim = hosting(slow);
    sim.edit_pool("workers", |pool| pool.disruption.shrink = false);
    sim.run_for(minutes(5));
    sim.delete_node(&first_node(&sim));
    sim.wait_for("an eviction", seconds(15), |sim| sim.stats.evictions == 1);
    assert_eq!(
        sim.wait_for("the server to go", minutes(6), |sim| sim.servers().is_empty()).as_secs() / 60,
        5
    );
}

#[test]
fn a_deletion_that_is_accepted_and_then_fails_is_reported_and_made_again() {
    for cloud in [HOURLY, PER_SECOND, GROUP] {
        for crash in [false, true] {
            let mut sim = running(cloud, 1);
            sim.strict = true;
            sim.edit_pool("workers", |pool| pool.max_nodes = 1);
            sim.inject(Call::DeleteServer, Fault::FailLater);
            sim.delete_machine(&first_machine(&sim).name);
            sim.wait_for("the call", minutes(1), |sim| sim.calls(Call::DeleteServer) == 1);
            if crash {
                sim.stop_scaler(0, seconds(1));
            }
            sim.wait_for("another server", minutes(10), |sim| sim.bought().count() == 2);
            assert!(crash || sim.said("DeleteFailed")[0].contains("still there"));
            sim.wait_for("the pod", minutes(2), Sim::all_running);
            sim.ensure_nothing_leaked();
        }
    }
}

#[test]
fn so_is_one_of_a_server_that_is_too_new_for_its_cloud_to_show() {
    for cloud in [PER_SECOND, GROUP] {
        let mut sim = crate::pending(cloud, 1);
        sim.strict = true;
        sim.cloud(cloud).visibility_delay = seconds(170);
        sim.wait_for("the pod", seconds(80), Sim::all_running);
        sim.inject(Call::DeleteServer, Fault::FailLater);
        sim.scale("web", 0);
        sim.delete_machine(&first_machine(&sim).name);
        sim.wait_for("the call", seconds(80), |sim| sim.calls(Call::DeleteServer) == 1);
        sim.wait_for("the Machine to go", minutes(10), |sim| sim.machines().is_empty());
        assert!(sim.servers().is_empty());
    }
}

#[test]
fn a_server_with_delete_protection_is_not_drained() {
    let mut sim = running(HOURLY, 1);
    sim.edit_server(first_machine(&sim).status.provider_id.as_ref().unwrap(), |server| {
        server.delete_protected = true
    });
    sim.scale("web", 0);
    assert!(!sim.run_until(hours(3), |sim| first_machine(sim).status.phase != Phase::Ready));
    assert!(!sim.said("DeleteProtected").is_empty());
}

#[test]
fn a_node_whose_server_the_cloud_will_not_delete_is_reported_at_once_and_used_again() {
    let mut sim = running(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.max_nodes = 1);
    sim.inject(Call::DeleteServer, Fault::Refuse(CloudErrorKind::Misconfigured));
    sim.scale("web", 0);
    sim.wait_for("the call", hours(1), |sim| sim.calls(Call::DeleteServer) == 1);
    sim.scale("web", 1);
    sim.wait_for("the pod", seconds(10), Sim::all_running);
    assert!(sim.said("DeleteFailed")[0].contains("answered Misconfigured"));
}

#[test]
fn a_deleted_machine_that_waits_on_a_budget_for_ever_stops_neither_repair_nor_shrinking() {
    let mut sim = running(PER_SECOND, 2);
    let others: Vec<_> = sim.machines().into_iter().cloned().collect();
    sim.deploy(Workload { max_unavailable: Some(0), ..loners("guarded", 1) });
    sim.wait_for("a third node", minutes(2), Sim::all_running);
    let stuck = sim.machines()[2].clone();
    sim.edit_pool("workers", |pool| pool.disruption.repair_after = Some(minutes(1)));
    sim.delete_machine(&stuck.name);
    sim.scale("web", 0);
    sim.set_node_ready(&others[0].name, false);
    sim.wait_for("the others to go", minutes(5), |sim| others.iter().all(|it| phase_of(sim, it).is_none()));
    let condition = sim.condition("workers", "RemovalBlocked").unwrap();
    assert!(condition.contains(&*stuck.name) && condition.contains("default/guarded-"), "{condition}");
}
