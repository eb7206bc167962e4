//! Slipway's decisions: what to buy, what to remove, and what each Machine does next.
//!
//! Nothing here reads a clock, waits or talks to anyone. [`plan`] takes a [`Snapshot`] and returns
//! [`Action`]s, so the scaler and the simulation run the very same code.

mod action;
mod buy;
mod life;
mod memory;
mod model;
mod pass;
mod protection;
mod rules;
mod shrink;
mod trial;

pub use action::*;
pub use buy::{Explanation, Fate, LearnedSize, Mismatch, Verdict};
pub use life::{Deletion, Rest};
pub use memory::*;
pub use model::*;
pub use pass::Plan;

use buy::Market;
use pass::Pass;
use trial::Trial;

/// Decides everything that should happen now. The same input always gives the same plan.
pub fn plan(snapshot: &Snapshot, memory: &Memory, now: Time) -> Plan {
    let (mut pass, mut trial, mut market) = begin(snapshot, memory, now);
    buy::run(&mut pass, &mut trial, &mut market);
    shrink::run(&mut pass, &mut trial, &mut market);
    pass.finish()
}

/// Says what [`plan`] does about each pod that is on no node, and why.
pub fn explain(snapshot: &Snapshot, memory: &Memory, now: Time) -> Vec<Explanation> {
    let (mut pass, mut trial, mut market) = begin(snapshot, memory, now);
    buy::explain(&mut pass, &mut trial, &mut market)
}

/// Moves each Machine along, and sets out the cluster and the offerings as that leaves them.
fn begin<'a>(snapshot: &'a Snapshot, memory: &Memory, now: Time) -> (Pass<'a>, Trial<'a>, Market<'a>) {
    let mut pass = Pass::new(snapshot, memory.clone(), now);
    life::run(&mut pass);
    shrink::judge_images(&mut pass);
    buy::observe(&mut pass);
    let (trial, market) = (Trial::new(&pass), Market::new(&pass));
    (pass, trial, market)
}
