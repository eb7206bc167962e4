//! The cost ledger against the clouds' own invoices, and the cap on a pool's bill.

use rand::RngExt;
use slipway_planner::ledger::{DAY, PoolDay};
use slipway_planner::{CloudErrorKind, Money, Pool, Time};
use slipway_sim::*;

use crate::loners;

/// The first midnight of January, eleven days after the simulation starts.
const NEW_YEAR: Time = Time(START.0 + 11 * 86_400_000);

fn with_ledger(pools: impl IntoIterator<Item = Pool>) -> Sim {
    let mut sim = Sim::new(1);
    sim.keep_ledger();
    pools.into_iter().for_each(|pool| sim.add_pool(pool));
    sim
}

fn accrued(sim: &Sim, part: impl Fn(&PoolDay) -> Money) -> f64 {
    sim.cluster.ledger.days().iter().flat_map(|day| &day.pools).map(part).sum::<Money>().units()
}

fn share_of(pool: &PoolDay, workload: &str) -> Money {
    pool.shares().filter(|(consumer, _)| consumer.workload.ends_with(workload)).map(|(_, share)| share).sum()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, percent: f64) {
    assert!(expected > 0.0 && (found / expected - 1.0).abs() * 100.0 <= percent, "{found} is not {expected}");
}

#[test]
fn a_month_with_restarts_adds_up_to_each_pools_invoice() {
    let pools = [("steady", HOURLY), ("bursts", HOURLY), ("seconds", PER_SECOND)];
    let mut sim = with_ledger(pools.map(|(name, cloud)| pool(name, cloud)));
    sim.scalers[0].sync_interval = minutes(30);
    for (name, _) in pools {
        sim.deploy(loners(name, usize::from(name == "steady")).in_pool(name));
    }
    // Through all of January, so that the steady server reaches its monthly price.
    let (end, mut restarts) = (NEW_YEAR + DAY * 31, 0);
    while sim.now() < end {
        for name in ["bursts", "seconds"] {
            let replicas = sim.rng.random_range(1..4);
            sim.scale(name, replicas);
        }
        // Often while servers are being bought, and now and then for longer than a day.
        let (until_crash, longest) = (sim.rng.random_range(0..90), if restarts % 20 == 7 { 3000 } else { 5 });
        sim.run_for(seconds(until_crash));
        let downtime = minutes(sim.rng.random_range(0..longest));
        sim.stop_scaler(0, downtime);
        restarts += 1;
        sim.faults.chance = 0.02;
        let busy = minutes(sim.rng.random_range(5..200));
        sim.run_for(downtime + busy);
        ["bursts", "seconds"].into_iter().for_each(|name| sim.scale(name, 0));
        sim.run_for(hours(1));
        sim.faults.chance = 0.0;
        sim.run_for(hours(10));
    }

    assert!(restarts > 50 && sim.bought().count() > 150 && accrued(&sim, |pool| pool.in_gaps) > 0.0);
    for (name, _) in pools {
        let servers = || sim.bought().filter(|instance| instance.pool.as_deref() == Some(name));
        let invoice = servers().map(|instance| instance.invoice(sim.now())).sum::<Money>().units();
        let total = accrued(&sim, |pool| if &*pool.pool == name { pool.billed } else { Money(0) });
        println!("{name}: {total} accrued and {invoice} invoiced, for {} servers", servers().count());
        assert_near(total, invoice, 1.0);
        let uncapped = servers().map(|instance| instance.cost(sim.now())).sum::<Money>().units();
        assert_eq!(uncapped > invoice * 1.05, name == "steady", "only that one reaches its ceiling");
    }
}

#[test]
fn a_node_is_shared_out_by_requests_and_the_rest_is_idle() {
    let mut sim = with_ledger([pool_of("workers", vec![offering(HOURLY, "small", 2, 10_000)])]);
    // A half and a quarter of the node.
    sim.deploy(Workload::new("web", 1, 950, 1792));
    sim.deploy(Workload::new("api", 1, 950, 0));
    sim.run_for(seconds(10));
    assert_near(accrued(&sim, |pool| pool.billed), 0.01, 0.0);
    assert_near(accrued(&sim, |pool| pool.rest_of_hour), 0.01, 1.0);
    sim.run_for(hours(30) - minutes(1));
    assert_near(accrued(&sim, |pool| share_of(pool, "/web")), 0.15, 0.5);
    assert_near(accrued(&sim, |pool| share_of(pool, "/api")), 0.075, 0.5);
    assert_near(accrued(&sim, PoolDay::idle), 0.075, 1.0);
    assert!(sim.cluster.ledger.days().iter().all(|day| day.gaps.is_empty()));
}

#[test]
fn a_gap_is_marked_and_only_servers_that_outlast_it_are_billed_for_it() {
    let mut sim = with_ledger([pool_of("workers", vec![offering(PER_SECOND, "small", 2, 10_000)])]);
    sim.deploy(loners("web", 2));
    sim.run_for(hours(1));
    let shared = accrued(&sim, |pool| share_of(pool, "/web"));
    sim.stop_scaler(0, hours(48));
    let lost = sim.servers()[0].provider_id.clone();
    sim.destroy(&lost);
    sim.run_for(hours(48) + seconds(10));

    let days = sim.cluster.ledger.days();
    let gaps = days.iter().flat_map(|day| &day.gaps).map(|gap| gap.to.since(gap.from).as_secs_f64());
    assert_near(gaps.sum::<f64>() / 3600.0, 48.0, 0.1);
    assert_near(accrued(&sim, |pool| pool.in_gaps), 0.48, 0.1);
    assert_near(accrued(&sim, |pool| pool.billed), sim.bill().units(), 0.5);
    assert_near(accrued(&sim, |pool| share_of(pool, "/web")), shared, 1.0);
}

#[test]
fn an_order_that_is_never_filled_costs_nothing() {
    let mut sim = with_ledger([pool("workers", HOURLY)]);
    sim.cloud(HOURLY).refuses_late = true;
    sim.cloud(HOURLY).sold_out.insert("small".into());
    sim.deploy(loners("web", 1));
    sim.run_for(minutes(2));
    assert_eq!(sim.bought().count(), 2);
    assert_near(accrued(&sim, |pool| pool.billed), sim.bill().units(), 0.5);
}

#[test]
fn the_forecast_knows_the_ceiling_and_the_daily_burst() {
    let mut sim = with_ledger([]);
    sim.run_for(NEW_YEAR.since(START));
    sim.add_pool(pool("workers", HOURLY));
    sim.deploy(loners("web", 1));
    for _ in 0..3 {
        sim.run_for(hours(12));
        sim.scale("web", 5);
        sim.run_for(minutes(150));
        sim.scale("web", 1);
        sim.run_for(minutes(570));
    }
    let bills = sim.cluster.ledger.ledger().unwrap().monthly_bills(sim.now());
    assert_near(bills[0].so_far.units(), sim.bill().units(), 1.0);
    assert_near(bills[0].forecast.units(), 0.0088 * (624.0 + 31.0 * 4.0 * 3.0), 3.0);
}

#[test]
fn a_pool_buys_until_its_bill_reaches_the_cap_and_again_in_the_next_month() {
    let small = pool_of("workers", vec![offering(HOURLY, "small", 2, 10_000)]);
    // Far less than one server's monthly price.
    let mut sim = with_ledger([Pool { max_monthly_bill: Some(Money(105_000)), ..small }]);
    sim.deploy(loners("ci", 0));
    for _ in 0..6 {
        sim.scale("ci", 3);
        sim.run_for(minutes(20));
        sim.scale("ci", 0);
        sim.run_for(hours(1));
        sim.stop_scaler(0, seconds(20));
    }
    assert_eq!((sim.bought().count(), sim.bill()), (10, Money(100_000)));

    sim.scale("ci", 3);
    sim.run_for(NEW_YEAR.since(sim.now()) - seconds(1));
    assert!(sim.condition("workers", "Limited").is_some());
    assert!(sim.said("NotTriggerScaleUp").iter().any(|it| it.contains("maxMonthlyBill of 0.105")));
    assert_eq!(sim.bought().count(), 10);
    sim.wait_for("the new month's servers", minutes(2), Sim::all_running);
}

#[test]
fn without_the_right_to_a_ledger_only_a_pool_that_caps_its_bill_waits() {
    let capped = Pool { max_monthly_bill: Some(Money(50_000_000)), ..pool("capped", HOURLY) };
    let mut sim = with_ledger([capped, pool("free", HOURLY)]);
    sim.inject(Call::ReadLedger, Fault::Refuse(CloudErrorKind::Misconfigured));
    ["capped", "free"].into_iter().for_each(|name| sim.deploy(loners(name, 1).in_pool(name)));
    sim.run_for(minutes(4));
    assert_eq!((sim.servers().len(), sim.calls(Call::StoreLedger)), (1, 0));
    assert!(sim.said("NotTriggerScaleUp").iter().any(|it| it.contains("needs the cost ledger")));
    sim.wait_for("the right to be noticed", minutes(3), Sim::all_running);
}
