//! Replays weeks of load on simulated time, under Slipway's defaults and under a baseline policy.
//!
//! Arguments are the seeds of the weeks.

mod load;

use std::error::Error;
use std::time::Duration;

use slipway_planner::{Disruption, Pool};
use slipway_sim::{Call, HOURLY, Sim, offering, pool_of};

/// Not among the seeds that the defaults were chosen by, which were 1 to 3.
const SEEDS: [u64; 3] = [101, 102, 103];
/// Of the baseline's bill.
const TARGET_SHARE: f64 = 0.8;
/// Boot times are random, so two policies that wait alike still differ a little.
const WAITING_TOLERANCE: f64 = 1.01;

#[derive(Default)]
struct Outcome {
    bill: f64,
    waiting: Duration,
    evictions: u64,
    servers: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let given: Vec<u64> = std::env::args().skip(1).map(|seed| seed.parse()).collect::<Result<_, _>>()?;
    let seeds = if given.is_empty() { &SEEDS[..] } else { &given };
    println!("| Policy | Bill for a week | Pod waiting time | Evictions | Servers bought |");
    println!("| --- | --- | --- | --- | --- |");
    let (mut baseline, mut is_met) = (None, false);
    for (name, policy) in policies() {
        let outcome = mean(seeds, &policy);
        let (bill, waiting) = (outcome.bill, outcome.waiting.as_secs_f64() / 3600.0);
        let (usual_bill, usual_waiting) = *baseline.get_or_insert((bill, waiting));
        println!(
            "| {name} | {bill:.2} EUR ({:+.1}%) | {waiting:.1} h ({:+.1}%) | {} | {} |",
            (bill / usual_bill - 1.0) * 100.0,
            (waiting / usual_waiting - 1.0) * 100.0,
            outcome.evictions,
            outcome.servers
        );
        is_met = bill <= usual_bill * TARGET_SHARE && waiting <= usual_waiting * WAITING_TOLERANCE;
    }
    if is_met {
        Ok(())
    } else {
        Err("the target, a fifth off the bill with no more waiting, is missed".into())
    }
}

/// The baseline removes a node after ten idle minutes under 50% use, replaces none, and buys as Slipway does.
fn policies() -> [(&'static str, Disruption); 2] {
    let baseline = Disruption { delay_after_add: Duration::ZERO, ..Disruption::upstream() };
    [("Baseline", baseline), ("Slipway's defaults", Disruption::default())]
}

fn mean(seeds: &[u64], policy: &Disruption) -> Outcome {
    let mut total = Outcome::default();
    for &seed in seeds {
        let sim = week(seed, policy.clone());
        total.bill += sim.bill().0 as f64 / 1e6;
        total.waiting += sim.stats.waits.iter().chain(&sim.stats.abandoned_waits).sum();
        total.evictions += sim.stats.evictions;
        total.servers += sim.calls(Call::Launch);
    }
    let weeks = seeds.len() as u32;
    Outcome {
        bill: total.bill / f64::from(weeks),
        waiting: total.waiting / weeks,
        evictions: total.evictions / u64::from(weeks),
        servers: total.servers / u64::from(weeks),
    }
}

fn week(seed: u64, disruption: Disruption) -> Sim {
    // Priced like Hetzner's CX line: cores, and millionths of a euro an hour.
    let types = [("cx23", 2, 8_800), ("cx33", 4, 13_600), ("cx43", 8, 25_600), ("cx53", 16, 47_300)];
    let offerings = types.map(|(name, cores, hourly)| offering(HOURLY, name, cores, hourly));
    let mut sim = Sim::new(seed);
    sim.add_pool(Pool { max_nodes: 200, disruption, ..pool_of("workers", offerings.into()) });
    load::schedule(&mut sim, seed);
    sim.run_for(load::WEEK);
    sim
}
