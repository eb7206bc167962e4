//! Slipway's decisions: what to buy, what to remove, and what each Machine does next.
//!
//! Nothing here reads a clock, waits or talks to anyone. [`plan`] takes a [`Snapshot`] and returns
//! [`Action`]s, so the scaler and the simulation run the very same code.

mod action;
mod life;
mod memory;
mod model;
mod pass;

pub use action::*;
pub use memory::*;
pub use model::*;
pub use pass::Plan;

use pass::Pass;

/// Decides everything that should happen now. The same input always gives the same plan.
pub fn plan(snapshot: &Snapshot, memory: &Memory, now: Time) -> Plan {
    let mut pass = Pass::new(snapshot, memory.clone(), now);
    life::run(&mut pass);
    pass.finish()
}
