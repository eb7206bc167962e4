//! A pool's `spec.ec2`.

use slipway_api::{Ec2Spec, NodePool, Problem};

pub(super) const FIELD: &str = "spec.ec2";

pub(super) fn spec_of(pool: &NodePool) -> Result<&Ec2Spec, Problem> {
    pool.spec.ec2.as_ref().ok_or_else(|| Problem::invalid(FIELD, "the pool no longer buys from EC2"))
}

pub(super) fn needs_ipv6(pool: &NodePool) -> bool {
    pool.spec.agent().is_some_and(|agent| agent.needs_ipv6())
}

pub(super) fn field(key: &str) -> String {
    format!("{FIELD}.{key}")
}
