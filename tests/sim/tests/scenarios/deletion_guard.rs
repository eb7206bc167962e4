//! Servers and Nodes that vanish, or only seem to.

use slipway_planner::{CloudErrorKind, Name};
use slipway_sim::*;

use crate::{first_machine, first_node, pending, phase_of, running};

fn provider_ids(sim: &Sim) -> Vec<Name> {
    sim.servers().into_iter().map(|server| server.provider_id.clone()).collect()
}

#[test]
fn a_server_deleted_by_hand_has_its_node_cleaned_up_and_scaling_goes_on() {
    for cloud in [HOURLY, PER_SECOND, GROUP] {
        let mut sim = running(cloud, 3);
        let machine = first_machine(&sim);
        sim.destroy(machine.status.provider_id.as_ref().unwrap());
        sim.wait_for("its Machine to go", minutes(1), |sim| phase_of(sim, &machine).is_none());
        sim.run_for(minutes(2));
        assert!(sim.all_running() && !sim.said("ServerGone").is_empty());
        assert_eq!(sim.stats.evictions, 1, "its pod is not left for Kubernetes to find");
        sim.ensure_nothing_leaked();
    }
}

#[test]
fn a_server_deleted_by_hand_while_it_boots_is_replaced_before_its_deadline() {
    let mut sim = pending(HOURLY, 1);
    sim.run_for(seconds(10));
    sim.destroy(&provider_ids(&sim)[0]);
    sim.wait_for("the pod", minutes(7), Sim::all_running);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_server_that_survives_its_deletion_is_reported_as_a_stray() {
    let mut sim = running(HOURLY, 1);
    let instances = sim.cloud(HOURLY).instances.clone();
    sim.scale("web", 0);
    sim.wait_for("the Machine to go", hours(1), |sim| sim.machines().is_empty());
    sim.cloud(HOURLY).instances = instances;
    assert!(!sim.run_until(minutes(2), |sim| sim.condition("workers", "StrayServers").is_some()));
    sim.wait_for("a report", minutes(8), |sim| sim.condition("workers", "StrayServers").is_some());
}

#[test]
fn a_live_server_whose_node_was_deleted_is_replaced() {
    let mut sim = running(HOURLY, 2);
    sim.delete_node(&first_node(&sim));
    sim.run_for(minutes(3));
    assert!(sim.all_running() && !sim.said("NodeDeleted").is_empty());
    sim.ensure_nothing_leaked();
}

#[test]
fn a_node_that_registers_again_in_time_keeps_its_server() {
    let mut sim = running(HOURLY, 1);
    let node = sim.cluster.nodes[&first_node(&sim)].clone();
    sim.delete_node(&node.name);
    sim.run_for(seconds(30));
    sim.cluster.nodes.insert(node.name.clone(), node);
    sim.run_for(minutes(3));
    assert_eq!(sim.calls(Call::DeleteServer), 0);
}

#[test]
fn spot_instances_that_are_all_reclaimed_are_replaced_by_another_type() {
    let mut sim = pending(PER_SECOND, 4);
    sim.edit_pool("workers", |pool| pool.offerings.iter_mut().for_each(|offering| offering.id.spot = true));
    sim.run_for(minutes(6));
    provider_ids(&sim).iter().for_each(|server| sim.destroy(server));
    sim.run_for(minutes(3));
    assert!(sim.all_running() && !sim.said("ServerReclaimed").is_empty());
    assert!(sim.servers().iter().all(|server| &*server.offering.server_type == "medium"));
    sim.ensure_nothing_leaked();
}

#[test]
fn a_token_for_the_wrong_project_deletes_nothing_and_says_so() {
    for count in [1, 6] {
        let mut sim = running(HOURLY, count);
        sim.cloud(HOURLY).wrong_project = true;
        sim.run_for(minutes(5));
        sim.scale("web", 0);
        sim.delete_machine(&first_machine(&sim).name);
        sim.run_for(hours(3));
        assert!(sim.condition("workers", "DeletionsStopped").unwrap().contains("right project"));
        assert_eq!((sim.machines().len(), sim.cluster.nodes.len()), (count, count + 1));
        assert_eq!(sim.calls(Call::DeleteServer), 0);

        sim.cloud(HOURLY).wrong_project = false;
        sim.wait_for("the idle servers to go", hours(2), |sim| sim.machines().is_empty());
        sim.ensure_nothing_leaked();
    }
}

#[test]
fn a_not_found_from_the_wrong_project_is_not_believed_while_the_node_is_ready() {
    let mut sim = running(HOURLY, 1);
    sim.scale("web", 0);
    sim.cloud(HOURLY).wrong_project = true;
    sim.delete_machine(&first_machine(&sim).name);
    sim.run_for(minutes(20));
    assert!(sim.calls(Call::DeleteServer) > 0);
    assert_eq!((sim.machines().len(), sim.cluster.nodes.len()), (1, 2));
    sim.cloud(HOURLY).wrong_project = false;
    sim.run_for(minutes(7));
    assert!(sim.machines().is_empty());
    sim.ensure_nothing_leaked();
}

#[test]
fn when_every_server_vanishes_and_every_node_falls_silent_a_person_decides() {
    let mut sim = running(HOURLY, 4);
    let lost: Vec<_> = sim.machines().into_iter().cloned().collect();
    provider_ids(&sim).iter().for_each(|server| sim.destroy(server));
    sim.run_for(hours(1));
    assert!(sim.all_running(), "buying goes on");
    assert!(sim.condition("workers", "DeletionsStopped").is_some());
    assert!(lost.iter().all(|machine| phase_of(&sim, machine).is_some()));
    lost.iter().for_each(|machine| sim.delete_machine(&machine.name));
    sim.run_for(minutes(3));
    assert_eq!(sim.condition("workers", "DeletionsStopped"), None);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_failing_listing_stops_that_cloud_s_deletions_only() {
    let mut sim = running(HOURLY, 1);
    sim.add_pool(pool("other", PER_SECOND));
    sim.deploy(crate::loners("api", 1).in_pool("other"));
    sim.run_for(minutes(2));
    sim.cloud(HOURLY).outage = Some(CloudErrorKind::Transient);
    sim.scale("web", 0);
    sim.scale("api", 0);
    sim.run_for(hours(2));
    assert_eq!((sim.servers().len(), sim.calls(Call::DeleteServer)), (1, 1));
    assert!(sim.condition("workers", "DeletionsStopped").unwrap().contains("could not be listed"));
    assert_eq!(sim.condition("other", "DeletionsStopped"), None);
}

#[test]
fn doubt_follows_the_machines_of_a_pool_that_was_moved_to_another_cloud() {
    let mut sim = running(HOURLY, 1);
    sim.cloud(HOURLY).wrong_project = true;
    sim.add_pool(pool("workers", PER_SECOND));
    sim.run_for(minutes(5));
    sim.scale("web", 0);
    sim.run_for(hours(2));
    assert!(sim.condition("workers", "DeletionsStopped").is_some());
    assert_eq!(sim.calls(Call::DeleteServer), 0);
}

#[test]
fn a_listing_that_skips_servers_deletes_none_even_if_their_nodes_are_unwell() {
    let mut sim = running(HOURLY, 6);
    sim.edit_pool("workers", |pool| pool.disruption.repair_after = None);
    sim.set_node_ready(&first_node(&sim), false);
    for _ in 0..10 {
        sim.inject(Call::List, Fault::SkipSome);
    }
    sim.run_for(minutes(45));
    assert_eq!(sim.calls(Call::DeleteNode) + sim.calls(Call::DeleteServer), 0);
}

#[test]
fn nothing_is_bought_before_a_listing_has_succeeded() {
    let mut sim = pending(HOURLY, 1);
    for _ in 0..6 {
        sim.inject(Call::List, Fault::Refuse(CloudErrorKind::Transient));
    }
    sim.run_for(seconds(55));
    assert!(sim.machines().is_empty());
    sim.wait_for("the pod", minutes(2), Sim::all_running);
}

#[test]
fn restoring_etcd_to_before_a_scale_up_deletes_no_server_and_reports_the_strays() {
    let mut sim = running(HOURLY, 2);
    sim.edit_pool("workers", |pool| pool.max_nodes = 6);
    let backup = sim.cluster.clone();
    sim.scale("web", 5);
    sim.run_for(minutes(5));
    sim.cluster = backup;
    sim.stop_scaler(0, seconds(30));
    sim.run_for(hours(3));
    assert_eq!((sim.servers().len(), sim.calls(Call::DeleteServer)), (5, 0));
    let report = sim.condition("workers", "StrayServers").unwrap();
    assert_eq!(sim.servers().iter().filter(|server| report.contains(&*server.name)).count(), 3);

    sim.scale("web", 9);
    sim.run_for(minutes(5));
    assert_eq!(sim.servers().len(), 6, "strays count against the cap");
}

/// Starts a scaler in what could be a copy: its control plane is new, and the workers have `lost` their Nodes.
fn copy_of(count: usize, lose: impl Fn(&mut Sim, &str)) -> (Sim, Vec<Name>) {
    let mut sim = running(HOURLY, count);
    let (servers, now) = (provider_ids(&sim), sim.now());
    sim.stop_scaler(0, seconds(30));
    sim.edit_node("control", |node| node.ready_changed = now);
    for machine in sim.machines().into_iter().cloned().collect::<Vec<_>>() {
        lose(&mut sim, &machine.name);
    }
    (sim, servers)
}

fn fall_silent(sim: &mut Sim, node: &str) {
    let node = Name::from(node);
    sim.after(seconds(50), move |sim| sim.set_node_ready(&node, false));
}

#[test]
fn a_copy_of_the_cluster_deletes_none_of_the_original_s_servers() {
    for count in [1, 2, 4] {
        for lose in [Sim::delete_node, fall_silent] {
            let (mut sim, originals) = copy_of(count, lose);
            sim.scale("web", 9);
            sim.run_for(hours(1));
            assert!(sim.all_running(), "the copy buys servers of its own");
            sim.stop_scaler(0, seconds(30));
            sim.scale("web", 0);
            sim.run_for(hours(3));
            assert!(
                sim.condition("workers", "DeletionsStopped").unwrap().contains("a copy of their cluster")
            );
            assert!(originals.iter().all(|server| provider_ids(&sim).contains(server)));
        }
    }
}

#[test]
fn a_machine_restored_with_its_status_but_no_node_keeps_its_server() {
    let mut sim = running(HOURLY, 1);
    sim.delete_node(&first_node(&sim));
    let now = sim.now();
    sim.cluster.machines.values_mut().for_each(|restored| restored.machine.created = now);
    sim.run_for(hours(1));
    assert_eq!(sim.calls(Call::DeleteServer), 0);
}

#[test]
fn a_node_lost_while_no_scaler_watched_is_replaced_if_an_older_node_lives() {
    for lose in [Sim::delete_node, fall_silent] {
        let (mut sim, originals) = copy_of(1, lose);
        sim.add_static_node("old", None, 0);
        sim.edit_node("old", |node| node.created = START);
        sim.run_for(minutes(30));
        assert!(sim.all_running() && !provider_ids(&sim).contains(&originals[0]));
        sim.ensure_nothing_leaked();
    }
}

#[test]
fn a_cluster_s_only_node_is_repaired_by_a_scaler_that_saw_it_alive() {
    let mut sim = running(HOURLY, 1);
    let original = provider_ids(&sim).remove(0);
    sim.stop_scaler(0, seconds(30));
    sim.delete_node("control");
    sim.run_for(minutes(10));
    sim.delete_node(&first_node(&sim));
    sim.run_for(minutes(5));
    assert!(sim.all_running() && !provider_ids(&sim).contains(&original));
}

#[test]
fn when_most_nodes_are_deleted_at_once_a_person_decides() {
    let mut sim = running(HOURLY, 4);
    for machine in sim.machines().into_iter().cloned().collect::<Vec<_>>() {
        sim.delete_node(&machine.name);
    }
    sim.run_for(hours(3));
    assert!(sim.condition("workers", "DeletionsStopped").is_some());
    assert_eq!(sim.calls(Call::DeleteServer), 0);
}

#[test]
fn a_machine_restored_without_its_status_leaves_the_server_that_it_finds_running() {
    let mut sim = running(HOURLY, 1);
    sim.scale("web", 0);
    sim.delete_node(&first_node(&sim));
    sim.stop_scaler(0, seconds(30));
    let now = sim.now();
    let restored = &mut sim.cluster.machines.values_mut().next().unwrap().machine;
    (restored.status, restored.created) = (Default::default(), now);
    sim.run_for(hours(1));
    assert_eq!((sim.servers().len(), sim.machines().len()), (1, 0));
    assert!(sim.condition("workers", "StrayServers").is_some());
}

#[test]
fn servers_that_lose_their_labels_are_asked_for_by_id_and_stop_nothing() {
    for unlabelled in [1, 8] {
        let mut sim = running(HOURLY, 8);
        for server in &provider_ids(&sim)[..unlabelled] {
            sim.edit_server(server, |server| server.owner = Default::default());
        }
        sim.run_for(minutes(11));
        sim.scale("web", 9);
        sim.wait_for("the pod", minutes(2), Sim::all_running);
        assert!(sim.said("ServersVanished").is_empty() && !sim.said("ServerUnlabelled").is_empty());
        sim.scale("web", 0);
        sim.wait_for("every Machine to go", hours(2), |sim| sim.machines().is_empty());
        sim.ensure_nothing_leaked();
    }
}

#[test]
fn buying_resumes_seconds_after_a_cloud_that_denied_every_server_is_well_again() {
    let mut sim = running(HOURLY, 4);
    sim.cloud(HOURLY).wrong_project = true;
    sim.wait_for("the doubt", minutes(5), |sim| sim.condition("workers", "DeletionsStopped").is_some());
    sim.run_for(seconds(5));
    sim.cloud(HOURLY).wrong_project = false;
    sim.scale("web", 5);
    sim.wait_for("a purchase", seconds(10), |sim| sim.bought().count() == 5);
}

#[test]
fn credentials_for_the_wrong_project_cost_few_calls() {
    let mut sim = running(HOURLY, 20);
    sim.cloud(HOURLY).wrong_project = true;
    sim.stats = Stats::default();
    sim.run_for(hours(1));
    assert!(sim.calls(Call::List) + sim.calls(Call::Find) < 100, "{:?}", sim.stats.calls);
}
