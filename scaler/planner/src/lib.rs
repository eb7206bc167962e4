//! Slipway's decisions: what to buy, what to remove, and what each Machine does next.
//!
//! Nothing here reads a clock, waits or talks to anyone. [`plan`] takes a [`Snapshot`] and returns
//! [`Action`]s, so the scaler and the simulation run the very same code.

mod action;
mod buy;
mod digest;
mod life;
mod memory;
mod model;
mod pass;
mod predict;
mod protection;
mod rules;
mod shrink;
mod trial;

pub use action::*;
pub use buy::{BACKED_OFF, Explanation, Fate, Mismatch, Verdict, WorkloadRecord};
pub use life::{Deletion, Rest};
pub use memory::*;
pub use model::*;
pub use pass::Plan;
pub use predict::{Assumption, Learned, LearnedSize};

use buy::Market;
use pass::Pass;
use trial::Trial;

/// Decides everything that should happen now. The same input always gives the same plan.
pub fn plan(snapshot: &Snapshot, memory: &Memory, now: Time) -> Plan {
    let mut pass = begin(snapshot, memory, now);
    let records = pass.plan.memory.records.clone();
    let (mut trial, mut market) = (Trial::new(&pass, &records), Market::new(&pass));
    buy::run(&mut pass, &mut trial, &mut market);
    shrink::run(&mut pass, &mut trial, &mut market);
    pass.finish()
}

/// Says what [`plan`] does about each pod that is on no node, and why.
pub fn explain(snapshot: &Snapshot, memory: &Memory, now: Time) -> Vec<Explanation> {
    let mut pass = begin(snapshot, memory, now);
    let records = pass.plan.memory.records.clone();
    let (mut trial, mut market) = (Trial::new(&pass, &records), Market::new(&pass));
    buy::explain(&mut pass, &mut trial, &mut market)
}

/// Says what [`plan`] takes each pool's new nodes to be like, and why.
pub fn assumptions(snapshot: &Snapshot, memory: &Memory, now: Time) -> Vec<Assumption> {
    predict::assumptions(snapshot, &begin(snapshot, memory, now).plan.memory.records)
}

/// Moves each Machine along, and learns from the nodes that this leaves.
fn begin<'a>(snapshot: &'a Snapshot, memory: &Memory, now: Time) -> Pass<'a> {
    let mut pass = Pass::new(snapshot, memory.clone(), now);
    life::run(&mut pass);
    shrink::judge_images(&mut pass);
    predict::observe(&mut pass);
    buy::observe(&mut pass);
    pass
}
