//! A fixed set of addresses limits a pool like a cap.

use slipway_planner::{FixedAddresses, Pool};
use slipway_sim::*;

use crate::{bought, loners, running};

fn fix(pool: &mut Pool, location: &str, count: u32) {
    let name = format!("addresses in {location}").into();
    pool.addresses.insert(location.into(), FixedAddresses { name, count, holders: Vec::new() });
}

#[test]
fn pools_share_the_addresses_of_each_location() {
    let mut sim = Sim::new(1);
    for name in ["one", "other"] {
        let mut pool = in_zones(pool(name, PER_SECOND), &["a", "b"]);
        fix(&mut pool, "a", 1);
        fix(&mut pool, "b", 2);
        sim.add_pool(pool);
    }
    sim.deploy(loners("web", 5));
    sim.run_for(minutes(5));
    sim.stop_scaler(0, seconds(1));
    sim.run_for(minutes(5));
    let mut locations: Vec<_> = sim.bought().map(|it| &*it.server.offering.location).collect();
    locations.sort_unstable();
    assert_eq!(locations, ["a", "b", "b"]);
    assert!(sim.said("NotTriggerScaleUp").iter().any(|message| message.contains("no address is free")));
}

#[test]
fn nodes_from_before_hold_no_address_and_a_replacement_needs_a_spare_one() {
    let mut sim = running(PER_SECOND, 2);
    sim.edit_pool("workers", |pool| {
        pool.hash = "1:fixed".into();
        fix(pool, "here", 2);
    });
    sim.run_for(minutes(30));
    assert_eq!((bought(&sim).len(), sim.servers().len()), (4, 2));

    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|it| it.images.insert(0, "new".into()))
    });
    sim.run_for(minutes(30));
    assert_eq!(bought(&sim).len(), 4);
    assert!(sim.condition("workers", "RolloutBlocked").unwrap().contains("no address is free"));

    sim.edit_pool("workers", |pool| fix(pool, "here", 3));
    sim.run_for(minutes(30));
    assert_eq!((bought(&sim).len(), sim.servers().len()), (6, 2));
}

#[test]
fn an_edit_that_is_applied_in_place_frees_no_address() {
    let mut sim = Sim::new(1);
    let mut workers = Pool { revision: Some(Default::default()), ..pool("workers", PER_SECOND) };
    fix(&mut workers, "here", 2);
    sim.add_pool(workers);
    sim.deploy(loners("web", 3));
    sim.run_for(seconds(20));
    sim.revise_pool("workers", |it| _ = it.labels.insert("team".into(), "web".into()));
    sim.run_for(minutes(10));
    assert_eq!(bought(&sim).len(), 2);
}

#[test]
fn addresses_that_someone_else_has_taken_hold_up_no_other_pool() {
    let mut sim = Sim::new(1);
    let mut egress = pool("egress", HOURLY);
    fix(&mut egress, "here", 1);
    sim.add_pool(egress);
    sim.add_pool(pool("workers", HOURLY));
    sim.cloud(HOURLY).out_of_addresses.insert("egress".into());
    sim.deploy(loners("proxy", 1).in_pool("egress"));
    for replicas in 1..=10 {
        sim.run_for(seconds(45));
        sim.deploy(loners("web", replicas).in_pool("workers"));
        sim.wait_for("a purchase", seconds(5), |sim| bought(sim).len() == replicas);
    }
    assert_eq!(sim.condition("workers", "LaunchesFailing"), None);
    assert!(sim.condition("egress", "LaunchesFailing").unwrap().contains("no address is free"));

    sim.cloud(HOURLY).out_of_addresses.clear();
    sim.wait_for("the proxy", minutes(10), Sim::all_running);
}

#[test]
fn an_address_that_is_freed_a_little_late_costs_no_machine() {
    let mut sim = crate::pending(HOURLY, 1);
    sim.cloud(HOURLY).out_of_addresses.insert("workers".into());
    sim.run_for(seconds(20));
    let ordered = sim.machines()[0].name.clone();
    sim.cloud(HOURLY).out_of_addresses.clear();
    sim.wait_for("the pod", minutes(2), Sim::all_running);
    assert_eq!(sim.machines()[0].name, ordered);
}
