//! A pool's `spec.boot.agent`.

use slipway_api::{AgentSpec, NodePool, Problem};
use slipway_join::Invalid;

pub const AGENT: &str = "spec.boot.agent";

pub fn field(name: &str) -> String {
    format!("{AGENT}.{name}")
}

/// Also for a pool whose own servers join some other way, as `slipway render --standalone` needs.
pub fn agent_of(pool: &NodePool) -> AgentSpec {
    pool.spec.boot.agent.clone().unwrap_or_default()
}

pub fn invalid(invalid: Invalid) -> Problem {
    Problem::invalid(field(&invalid.field), invalid.problem)
}
