//! Quotas and stock under a burst.

use slipway_planner::{CloudErrorKind, Pool, ServerOwner};
use slipway_sim::*;

use crate::{bought, loners};

const ZONES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn burst_of(pods: usize, pool: Pool) -> Sim {
    let mut sim = Sim::new(1);
    sim.add_pool(Pool { max_nodes: 200, ..pool });
    sim.deploy(loners("web", pods));
    sim
}

#[test]
fn offerings_that_are_sold_out_are_each_probed_by_one_create() {
    for (is_in_the_catalogue, refuses_late) in [(true, false), (true, true), (false, false)] {
        let mut pool = in_zones(pool("workers", HOURLY), &ZONES);
        pool.offerings.iter_mut().for_each(|offering| offering.in_stock = !is_in_the_catalogue);
        let mut sim = burst_of(60, pool);
        sim.cloud(HOURLY).sold_out = ["small", "medium", "large"].map(Into::into).into();
        sim.cloud(HOURLY).refuses_late = refuses_late;
        sim.run_for(seconds(170));
        assert_eq!(sim.calls(Call::Launch), if is_in_the_catalogue { 18 } else { 60 + 17 });

        sim.cloud(HOURLY).sold_out.clear();
        sim.wait_for("the whole burst", seconds(30), |sim| sim.servers().len() == 60);
    }
}

#[test]
fn a_spent_quota_rests_all_that_it_covers_and_the_next_quota_is_tried_at_once() {
    let mut pool = in_zones(pool("workers", HOURLY), &ZONES);
    pool.quotas = [("small", "shared"), ("medium", "shared"), ("large", "dedicated")]
        .map(|(key, quota)| (key.into(), quota.into()))
        .into();
    let mut sim = burst_of(5, pool);
    sim.cloud(HOURLY).over_quota = ["small", "medium"].map(Into::into).into();
    sim.wait_for("the servers", seconds(4), |sim| bought(sim) == ["large"; 5]);
    assert_eq!(sim.calls(Call::Launch), 10);
}

#[test]
fn a_spent_spot_quota_falls_back_to_on_demand() {
    let mut pool = in_zones(pool("workers", PER_SECOND), &ZONES);
    for mut offering in pool.offerings.clone() {
        (offering.id.spot, offering.id.server_type) =
            (true, format!("spot-{}", offering.id.server_type).into());
        offering.price.as_mut().unwrap().monthly.0 /= 10;
        pool.offerings.push(offering);
    }
    let mut sim = burst_of(3, pool);
    sim.cloud(PER_SECOND).over_quota = ["spot-small", "spot-medium", "spot-large"].map(Into::into).into();
    sim.wait_for("the servers", seconds(4), |sim| bought(sim) == ["small"; 3]);
}

#[test]
fn however_many_offerings_are_refused_the_one_that_works_gets_its_turn() {
    let mut sim = burst_of(1, in_zones(pool("workers", HOURLY), &ZONES));
    (0..12).for_each(|_| sim.inject(Call::Launch, Fault::Refuse(CloudErrorKind::Misconfigured)));
    sim.wait_for("a server", minutes(20), |sim| sim.servers().len() == 1);
    assert_eq!(bought(&sim), ["large"]);
}

#[test]
fn a_rollout_whose_image_never_joins_costs_one_trial_server() {
    let (mut sim, mut pool) = (Sim::new(1), pool("workers", HOURLY));
    (pool.max_nodes, pool.boots_by_agent, pool.disruption.replace) = (60, true, false);
    for index in 0..40 {
        let owner = ServerOwner { group: Some("workers".into()), ..ServerOwner::default() };
        sim.add_server(&format!("old{index}"), &pool.offerings[0], owner, false);
    }
    sim.deploy(loners("web", 40));
    sim.run_for(minutes(2));
    pool.offerings.iter_mut().for_each(|offering| offering.images = vec!["broken".into()]);
    sim.faults.broken_images.insert("broken".into());
    sim.add_pool(pool);
    sim.run_for(hours(2));
    sim.ensure((bought(&sim).len(), sim.servers().len()) == (1, 40), || {
        format!("{:?}", sim.said("ScaledUpGroup"))
    });
    assert!(sim.condition("workers", "RolloutBlocked").unwrap().contains("the last new node did not join"));

    sim.edit_pool("workers", |pool| {
        pool.offerings.iter_mut().for_each(|it| it.images = vec!["mended".into()])
    });
    sim.wait_for("the rollout", minutes(10), |sim| bought(sim).len() > 3);
}
