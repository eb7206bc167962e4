//! A paused pool buys and removes nothing, and catches up when it is resumed.

use slipway_planner::{CloudErrorKind, Reason};
use slipway_sim::{HOURLY, PER_SECOND, hours, seconds};

use super::*;
use crate::{first_machine, is_tainted};

pub(super) fn pause(sim: &mut Sim, paused: bool) {
    sim.edit_pool(POOL, |pool| {
        pool.paused_by_user = paused.then(|| Reason::new("PoolPaused", "it is paused"))
    });
}

#[test]
fn nothing_that_would_change_the_fleet_does_so_until_the_pool_is_resumed() {
    let changes: [fn(&mut Sim); 7] = [
        |sim| sim.scale("big", 3),
        |sim| sim.scale("big", 0),
        |sim| sim.edit_pool(POOL, |pool| pool.min_nodes = 3),
        publish_image,
        |sim| sim.set_node_ready(&nodes(sim)[0], false),
        |sim| sim.delete_machine(&first_machine(sim).name),
        |sim| sim.edit_pool(POOL, |pool| pool.deleting = true),
    ];
    for change in changes {
        let mut sim = full(PER_SECOND, 2);
        let before = nodes(&sim);
        pause(&mut sim, true);
        sim.run_for(seconds(5));
        change(&mut sim);
        sim.stop_scaler(0, seconds(15));
        assert_stays(&mut sim, "PoolPaused");
        assert_eq!(sim.condition(POOL, "PausedByUser"), Some("it is paused"));
        pause(&mut sim, false);
        sim.wait_for("the fleet to change", minutes(5), |sim| nodes(sim) != before);
    }
}

#[test]
fn a_drain_under_way_is_undone() {
    let mut sim = full(HOURLY, 1);
    let old = nodes(&sim)[0].clone();
    publish_image(&mut sim);
    sim.wait_for("the drain", minutes(5), |sim| is_tainted(sim, &old));
    pause(&mut sim, true);
    assert_stays(&mut sim, "PoolPaused");
    assert!(!is_tainted(&sim, &old));
    pause(&mut sim, false);
    await_servers(&mut sim, 1, 70);
}

#[test]
fn an_order_that_the_cloud_has_not_taken_is_dropped_and_another_pool_buys() {
    let mut sim = started(Pool { weight: 1, ..plain_pool(HOURLY) }, []);
    sim.add_pool(slipway_sim::pool("other", PER_SECOND));
    sim.run_for(seconds(10));
    sim.cloud(HOURLY).outage = Some(CloudErrorKind::Throttled);
    sim.deploy(big(1));
    sim.run_for(seconds(20));
    assert_eq!(in_phase(&sim, Phase::Requested), 1);
    pause(&mut sim, true);
    sim.run_for(seconds(2));
    sim.cloud(HOURLY).outage = None;
    sim.wait_for("the pod", minutes(3), Sim::all_running);
    assert!(sim.bought().all(|instance| instance.pool.as_deref() == Some("other")));
}

#[test]
fn a_server_that_fails_to_join_stays_to_be_looked_at_but_one_that_has_gone_is_cleared_away() {
    let mut sim = full(HOURLY, 1);
    sim.faults.broken_images.insert(slipway_sim::IMAGE.into());
    sim.scale("big", 2);
    await_servers(&mut sim, 2, 1);
    pause(&mut sim, true);
    sim.destroy(&first_machine(&sim).status.provider_id.unwrap());
    sim.run_for(hours(1));
    assert_eq!((sim.servers().len(), sim.machines().len(), sim.bought().count()), (1, 1, 2));
}
