//! Whose a server is, and what Slipway does with those that are not proven its own.

use std::sync::Arc;

use slipway_planner::{Name, Node, Phase, ServerOwner};
use slipway_sim::*;

use crate::{first_machine, first_node, loners, pending, running};

/// A server of the pool's group, as cluster-autoscaler or a person would have made it.
fn add_group_server(sim: &mut Sim, name: &str, foreign: bool) -> Name {
    let offering = sim.cluster.pools["workers"].pool.offerings[0].clone();
    sim.add_server(
        name,
        &offering,
        ServerOwner { group: Some("workers".into()), ..ServerOwner::default() },
        foreign,
    )
}

fn cloud_writes(sim: &Sim) -> u64 {
    sim.calls(Call::Launch) + sim.calls(Call::DeleteServer)
}

#[test]
fn a_pool_s_server_counts_while_it_boots_and_is_adopted_with_no_write_to_the_cloud() {
    for cloud in [HOURLY, GROUP] {
        let mut sim = pending(cloud, 1);
        sim.cloud(cloud).visibility_delay = seconds(0);
        let server = add_group_server(&mut sim, "inherited", false);
        sim.run_for(minutes(7));
        assert!(sim.all_running());
        let status = first_machine(&sim).status;
        assert_eq!((status.phase, status.provider_id, cloud_writes(&sim)), (Phase::Ready, Some(server), 0));

        sim.scale("web", 0);
        sim.run_for(hours(1));
        assert!(sim.servers().is_empty());
        sim.ensure_nothing_leaked();
    }
}

#[test]
fn a_pool_s_server_whose_node_never_comes_stops_counting_and_is_never_deleted() {
    let mut sim = pending(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.max_nodes = 1);
    add_group_server(&mut sim, "elsewhere", true);
    sim.run_for(minutes(9));
    assert!(sim.machines().is_empty());
    sim.run_for(hours(2));
    assert!(sim.all_running());
    assert_eq!(sim.calls(Call::DeleteServer), 0);
}

#[test]
fn only_this_cluster_s_servers_go_when_three_kinds_share_a_project_and_a_pool_name() {
    let mut sim = running(HOURLY, 2);
    let offering = sim.cluster.pools["workers"].pool.offerings[0].clone();
    let neighbour = ServerOwner { cluster: Some("another-cluster".into()), ..sim.servers()[0].owner.clone() };
    let server = sim.add_server("neighbour", &offering, neighbour, true);
    sim.add_static_node("neighbour", Some(&server), 2);
    add_group_server(&mut sim, "hand-made", true);
    let server = sim.add_server("static", &offering, ServerOwner::default(), true);
    sim.add_static_node("static", Some(&server), 2);
    let server = add_group_server(&mut sim, "control-2", true);
    sim.add_static_node("control-2", Some(&server), 2);
    sim.edit_node("control-2", |node| node.control_plane = true);
    sim.run_for(minutes(6));
    sim.edit_pool("workers", |pool| pool.deleting = true);
    sim.run_for(hours(2));
    assert_eq!((sim.cloud(HOURLY).live().count(), sim.calls(Call::CreateMachine)), (4, 2));
    sim.ensure_nothing_leaked();
}

#[test]
fn foreign_nodes_are_capacity_and_nothing_more_whatever_their_provider_id() {
    let mut sim = pending(HOURLY, 8);
    let ids = [
        None,
        Some(""),
        Some("k3s://a"),
        Some("rke2://b"),
        Some("hrobot://1"),
        Some("aws:///z/i-1"),
        Some("://?"),
    ];
    for (number, id) in ids.into_iter().enumerate() {
        sim.add_static_node(&format!("foreign-{number}"), id, 2);
    }
    sim.run_for(minutes(3));
    assert!(sim.all_running());
    assert_eq!(sim.servers().len(), 1);
    sim.scale("web", 0);
    sim.set_node_ready("foreign-0", false);
    sim.run_for(hours(2));
    assert_eq!((sim.servers().len(), sim.cluster.nodes.len()), (0, 8));
}

#[test]
fn a_node_is_matched_by_name_only_while_no_provider_id_says_otherwise() {
    for (provider_id, phase) in [(None, Phase::Ready), (Some("hourly://other"), Phase::Launched)] {
        let mut sim = pending(HOURLY, 1);
        sim.cloud(HOURLY).boot_time = hours(1);
        sim.run_for(seconds(10));
        sim.add_static_node(&first_machine(&sim).name, provider_id, 2);
        sim.run_for(minutes(2));
        assert_eq!(first_machine(&sim).status.phase, phase);
    }
}

/// The Node of a group's instance, as its own bootstrap might register it.
fn register(sim: &mut Sim, domain: &str, made_up_id: bool, own_address: bool) -> Name {
    let (server, now) = (sim.servers()[0].clone(), sim.now());
    let name = format!("{}{domain}", server.name);
    sim.add_static_node(&name, made_up_id.then(|| format!("rke2://{name}")).as_deref(), 2);
    let addresses = if own_address { server.private_ips } else { vec!["100.64.0.9".into()] };
    sim.edit_node(&name, |node| (node.internal_ips, node.created) = (addresses, now));
    name.into()
}

#[test]
fn an_ordered_instance_finds_its_node_under_a_full_name_or_at_a_vpn_address() {
    for (domain, made_up_id, own_address) in [
        (".compute.internal", false, true),
        (".compute.internal", false, false),
        (".compute.internal", true, false),
        ("", true, false),
    ] {
        let mut sim = pending(GROUP, 1);
        sim.cloud(GROUP).boot_time = hours(9);
        sim.run_for(seconds(10));
        let node = register(&mut sim, domain, made_up_id, own_address);
        sim.run_for(minutes(30));
        let status = first_machine(&sim).status;
        assert_eq!((status.phase, status.node, sim.calls(Call::DeleteServer)), (Phase::Ready, Some(node), 0));
    }
}

#[test]
fn an_instance_is_adopted_by_the_address_of_a_node_without_a_provider_id() {
    let mut sim = pending(GROUP, 0);
    sim.cloud(GROUP).boot_time = hours(9);
    sim.edit_pool("workers", |pool| pool.disruption.shrink = false);
    add_group_server(&mut sim, "inherited", false);
    let node = register(&mut sim, ".compute.internal", false, true);
    sim.run_for(minutes(30));
    assert_eq!((first_machine(&sim).status.node, cloud_writes(&sim)), (Some(node), 0));
}

#[test]
fn a_host_name_alone_gets_no_instance_adopted() {
    let mut sim = pending(GROUP, 0);
    sim.cloud(GROUP).boot_time = hours(9);
    add_group_server(&mut sim, "inherited", false);
    register(&mut sim, ".compute.internal", true, false);
    sim.run_for(hours(2));
    assert_eq!((sim.machines().len(), cloud_writes(&sim)), (0, 0));
    assert!(sim.said("AmbiguousNode").last().unwrap().contains("inherited.compute.internal"));
}

#[test]
fn an_instance_whose_address_fits_two_nodes_is_never_deleted() {
    let mut sim = pending(GROUP, 1);
    sim.run_for(seconds(10));
    let twin = Node {
        name: "on-premises".into(),
        provider_id: Some("rke2://on-premises".into()),
        internal_ips: sim.servers()[0].private_ips.clone(),
        ready: true,
        ..Node::default()
    };
    sim.cluster.nodes.insert(twin.name.clone(), Arc::new(twin));
    sim.run_for(minutes(5));
    sim.scale("web", 0);
    sim.delete_machine(&first_machine(&sim).name);
    sim.run_for(hours(2));
    assert_eq!((sim.servers().len(), sim.bought().count()), (1, 1));
    assert!(sim.said("AmbiguousNode").last().unwrap().contains("or on-premises"));

    sim.delete_node("on-premises");
    sim.run_for(minutes(1));
    assert!(sim.servers().is_empty());
    sim.ensure_nothing_leaked();
}

#[test]
fn pruning_the_crds_leaves_servers_running_and_a_new_installation_adopts_them() {
    let mut sim = running(HOURLY, 3);
    sim.cluster.uninstalling = true;
    sim.edit_pool("workers", |pool| pool.deleting = true);
    sim.cluster.machines.values_mut().for_each(|object| object.machine.deletion_requested = true);
    sim.wait_for("the objects to go", minutes(1), |sim| {
        sim.cluster.pools.is_empty() && sim.machines().is_empty()
    });
    sim.run_for(hours(2));
    assert_eq!((sim.servers().len(), sim.stats.evictions), (3, 0));

    sim.cluster.uninstalling = false;
    sim.add_pool(pool("workers", HOURLY));
    sim.run_for(minutes(1));
    assert_eq!(cloud_writes(&sim), 3);
    sim.ensure_nothing_leaked();
}

#[test]
fn dropping_a_pool_s_flag_leaves_its_servers_running_even_in_mid_drain() {
    let mut sim = running(HOURLY, 2);
    sim.deploy(Workload { max_unavailable: Some(0), ..loners("web", 2) });
    let node = first_node(&sim);
    sim.delete_machine(&first_machine(&sim).name);
    sim.edit_pool("workers", |pool| pool.max_nodes = 2);
    sim.run_for(minutes(1));
    assert!(!sim.cluster.nodes[&node].taints.is_empty());
    sim.cluster.pools.clear();
    sim.run_for(hours(2));
    assert_eq!((sim.servers().len(), sim.machines().len()), (2, 0));
    assert!(sim.cluster.nodes[&node].taints.is_empty());
}

#[test]
fn two_scalers_in_one_cluster_leave_each_other_s_servers_alone() {
    let mut sim = pending(HOURLY, 0);
    sim.deploy(loners("web", 2).in_pool("workers"));
    let second = sim.add_scaler("second");
    let mut batch = pool("batch", HOURLY);
    batch.group = Some("workers".into());
    sim.add_pool_for(second, batch);
    sim.deploy(loners("jobs", 3).in_pool("batch"));
    sim.run_for(minutes(12));
    assert!(sim.all_running() && sim.said("Adopted").is_empty() && sim.said("StrayServers").is_empty());

    // Even with the other's Machines gone, its servers still say whose they are.
    sim.stop_scaler(second, hours(9));
    sim.cluster.machines.retain(|_, object| object.scaler != second);
    sim.scale("web", 0);
    sim.scale("jobs", 0);
    sim.run_for(hours(2));
    assert!(sim.machines().is_empty());
    assert_eq!(
        sim.servers().iter().map(|server| server.owner.pool.as_deref()).collect::<Vec<_>>(),
        [Some("batch"); 3]
    );
}

#[test]
fn a_pool_that_is_given_to_another_scaler_takes_its_servers_along() {
    let mut sim = running(HOURLY, 2);
    let second = sim.add_scaler("second");
    sim.add_pool_for(second, pool("workers", HOURLY));
    sim.run_for(minutes(1));
    assert!(sim.cluster.machines.values().all(|object| object.scaler == second));
    assert_eq!(cloud_writes(&sim), 2);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_server_that_was_adopted_twice_keeps_one_machine() {
    let mut sim = pending(HOURLY, 1);
    add_group_server(&mut sim, "inherited", false);
    sim.run_for(minutes(2));
    let mut twin = sim.cluster.machines.values().next().unwrap().clone();
    twin.machine.name = "workers-twin".into();
    sim.cluster.machines.insert(twin.machine.name.clone(), twin);
    sim.run_for(minutes(30));
    assert_eq!(cloud_writes(&sim), 0);
    sim.ensure_nothing_leaked();
}
