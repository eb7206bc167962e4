//! From a purchase to a working Node, and what happens when that takes too long.

use slipway_planner::{Phase, Taint, TaintEffect};
use slipway_sim::*;

use crate::{first_machine, first_node, loners, pending, running};

#[test]
fn a_server_costs_one_cloud_call_and_few_writes_to_buy() {
    for (cloud, call, calls) in
        [(HOURLY, Call::Launch, 10), (PER_SECOND, Call::Launch, 10), (GROUP, Call::ResizeGroup, 1)]
    {
        let sim = running(cloud, 10);
        sim.ensure_nothing_leaked();
        assert_eq!((sim.calls(call), sim.calls(Call::Find)), (calls, 0), "{cloud}");
        assert!(sim.calls(Call::StoreStatus) <= 50, "{cloud}: {:?}", sim.stats.calls);
        assert!(
            sim.machines().iter().all(|machine| machine.status.phase == Phase::Ready && machine.status.used)
        );
    }
}

#[test]
fn an_idle_cluster_costs_nothing_but_listings() {
    let mut sim = running(HOURLY, 10);
    sim.run_for(minutes(10));
    sim.stats = Stats::default();
    sim.run_for(hours(1));
    assert_eq!(Vec::from_iter(sim.stats.calls), [(Call::List, 12)]);
}

#[test]
fn a_label_that_a_kubelet_may_not_set_arrives_even_if_the_leader_dies_first() {
    let role = ("node-role.kubernetes.io/worker".into(), "true".into());
    let mut sim = pending(HOURLY, 0);
    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|offering| offering.node.labels.extend([role.clone()]));
    });
    sim.deploy(Workload { node_selector: [role].into(), ..loners("web", 1) });
    sim.inject(Call::LabelNode, Fault::CrashBefore);
    sim.inject(Call::RevokeToken, Fault::CrashBefore);
    sim.run_for(minutes(5));
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 1);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_token_lasts_until_its_node_has_registered() {
    let mut sim = pending(HOURLY, 1);
    sim.faults.broken_images.insert(IMAGE.into());
    sim.run_for(minutes(9));
    assert_eq!((sim.cluster.tokens.len(), sim.calls(Call::RevokeToken)), (1, 0));
}

fn with_startup_taint(lasting: std::time::Duration) -> Sim {
    let mut sim = pending(HOURLY, 1);
    let taint = Taint { key: "cilium/not-ready".into(), value: "".into(), effect: TaintEffect::NoSchedule };
    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|offering| offering.node.startup_taints.push(taint.clone()));
    });
    sim.faults.startup_taints_last = lasting;
    sim
}

#[test]
fn a_node_with_a_startup_taint_is_still_booting() {
    let mut sim = with_startup_taint(minutes(5));
    sim.run_for(minutes(4));
    assert_eq!(first_machine(&sim).status.phase, Phase::Joining);
    sim.run_for(minutes(4));
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 1);
}

#[test]
fn a_startup_taint_that_is_never_lifted_is_named() {
    let mut sim = with_startup_taint(hours(9));
    sim.run_for(minutes(11));
    assert!(sim.said("ScaleUpTimedOut")[0].contains("kept the startup taint cilium/not-ready"));
    assert!(sim.bought().next().unwrap().ended.is_some());
}

#[test]
fn a_server_that_misses_its_deadline_is_replaced_and_its_last_stage_is_told() {
    let mut sim = pending(HOURLY, 1);
    sim.faults.broken_images.insert(IMAGE.into());
    sim.run_for(minutes(9));
    sim.faults.broken_images.clear();
    sim.run_for(minutes(5));
    assert!(
        sim.said("ScaleUpTimedOut")[0].ends_with("stage was StartingKubelet, which failed: the unit exited")
    );
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 2);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_fifteen_minute_create_under_a_twenty_minute_deadline_makes_one_server() {
    let mut sim = pending(HOURLY, 1);
    sim.edit_pool("workers", |pool| pool.join_timeout = minutes(20));
    sim.cloud(HOURLY).create_time = minutes(15);
    sim.run_for(minutes(25));
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 1);
}

#[test]
fn downtime_of_the_scaler_or_the_api_server_does_not_count_against_a_node() {
    let outages: [fn(&mut Sim); 2] =
        [|sim| sim.stop_scaler(0, hours(1)), |sim| sim.take_api_server_down(hours(1))];
    for outage in outages {
        let mut sim = pending(HOURLY, 1);
        sim.run_for(seconds(10));
        outage(&mut sim);
        sim.run_for(minutes(62));
        assert!(sim.all_running());
        assert_eq!(sim.bought().count(), 1);
    }
}

#[test]
fn an_unused_server_counts_once_however_often_the_scaler_restarts() {
    let mut sim = pending(HOURLY, 1);
    sim.faults.broken_images.insert(IMAGE.into());
    let unused = |sim: &Sim| sim.cluster.pools["workers"].record.unused_purchases.len();
    sim.wait_for("a server is given up", minutes(12), |sim| unused(sim) == 1);
    for _ in 0..4 {
        sim.stop_scaler(0, seconds(1));
        sim.run_for(seconds(6));
    }
    sim.run_for(minutes(5));
    assert_eq!(unused(&sim), 1);
}

fn paused() -> Sim {
    let mut sim = pending(HOURLY, 5);
    sim.faults.broken_images.insert(IMAGE.into());
    sim.wait_for("a pause", minutes(11), |sim| sim.condition("workers", "Paused").is_some());
    sim
}

#[test]
fn three_failed_joins_in_a_row_pause_a_pool_but_two_do_not() {
    let mut sim = pending(HOURLY, 1);
    sim.faults.broken_images.insert(IMAGE.into());
    sim.run_for(minutes(25));
    assert_eq!((sim.bought().count(), sim.condition("workers", "Paused")), (3, None));
    sim.run_for(minutes(7));
    assert!(sim.condition("workers", "Paused").unwrap().contains("StartingKubelet"));
    assert_eq!((sim.bought().count(), sim.servers().len()), (3, 0));
}

#[test]
fn a_paused_pool_probes_with_one_server_ever_more_rarely_whoever_leads() {
    let mut sim = paused();
    sim.run_for(minutes(1));
    for _ in 0..24 {
        assert!(!sim.run_until(minutes(30), |sim| sim.servers().len() > 1));
        sim.stop_scaler(0, seconds(5));
    }
    let probes: Vec<_> = sim.bought().skip(5).map(|instance| instance.server.created).collect();
    let gaps: Vec<_> = probes.windows(2).map(|pair| pair[1].since(pair[0])).collect();
    assert!((7..=10).contains(&probes.len()), "{gaps:?}");
    assert!(gaps[0] < minutes(40) && gaps[gaps.len() - 1] > hours(2), "{gaps:?}");
}

#[test]
fn a_probe_that_joins_ends_the_pause() {
    let mut sim = paused();
    sim.faults.broken_images.clear();
    sim.wait_for("the pods", minutes(9), Sim::all_running);
    assert_eq!((sim.condition("workers", "Paused"), sim.bought().count()), (None, 10));
}

#[test]
fn a_new_image_is_probed_at_once() {
    let mut sim = paused();
    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|offering| offering.images.insert(0, "mended".into()));
    });
    sim.wait_for("the pods", minutes(3), Sim::all_running);
}

#[test]
fn a_paused_pool_stops_no_other() {
    let mut sim = paused();
    let mut spare = pool("spare", HOURLY);
    spare.offerings.iter_mut().for_each(|offering| offering.images = vec!["sound".into()]);
    sim.add_pool(spare);
    sim.wait_for("the pods", minutes(2), Sim::all_running);
}

#[test]
fn a_server_left_switched_off_halfway_is_finished_by_the_next_leader() {
    for recorded in [false, true] {
        let mut sim = pending(HOURLY, 1);
        sim.cloud(HOURLY).needs_power_on = true;
        sim.wait_for("the create call", seconds(5), |sim| sim.calls(Call::Launch) == 1);
        sim.run_for(seconds(recorded.into()));
        sim.stop_scaler(0, seconds(15));
        sim.wait_for("the pod", minutes(2), Sim::all_running);
        assert_eq!((sim.bought().count(), sim.calls(Call::Launch)), (1, 2));
    }
}

#[test]
fn a_new_instance_that_no_listing_shows_is_not_gone() {
    let mut sim = pending(PER_SECOND, 3);
    sim.scalers[0].sync_interval = seconds(10);
    sim.cloud(PER_SECOND).visibility_delay = seconds(170);
    sim.cloud(PER_SECOND).boot_time = minutes(4);
    sim.inject(Call::Launch, Fault::LoseReply);
    sim.run_for(minutes(9));
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 3);
    sim.ensure_nothing_leaked();
}

#[test]
fn a_loop_of_purchases_that_are_never_used_meets_an_hourly_limit_that_survives_restarts() {
    let mut sim = pending(PER_SECOND, 1);
    sim.edit_pool("workers", |pool| pool.max_nodes = 5);
    // Someone deletes each Machine as soon as it has a server, so no join ever fails.
    for _ in 0..170 {
        sim.run_for(seconds(19));
        let launched = sim.machines().into_iter().filter(|machine| machine.status.phase == Phase::Launched);
        for machine in launched.cloned().collect::<Vec<_>>() {
            sim.delete_machine(&machine.name);
        }
        if sim.machines().is_empty() {
            sim.stop_scaler(0, seconds(1));
        }
    }
    sim.run_for(seconds(5));
    assert_eq!(sim.bought().count(), 15);
    assert!(sim.condition("workers", "PurchasesLimited").is_some());
    sim.wait_for("the pod, once the hour is over", minutes(10), Sim::all_running);
    assert!(sim.cluster.nodes.contains_key(&first_node(&sim)));
}

#[test]
fn a_few_servers_of_a_burst_that_never_join_do_not_pause_the_pool() {
    let mut sim = pending(HOURLY, 30);
    sim.edit_pool("workers", |pool| pool.max_nodes = 40);
    sim.run_for(seconds(5));
    for server in sim.servers()[..3].iter().map(|server| server.provider_id.clone()).collect::<Vec<_>>() {
        sim.edit_server(&server, |server| server.image = Some("corrupt".into()));
    }
    sim.faults.broken_images.insert("corrupt".into());
    sim.wait_for("every pod", minutes(12), Sim::all_running);
    assert_eq!((sim.said("JoinsFailing").len(), sim.bought().count()), (0, 33));
}
