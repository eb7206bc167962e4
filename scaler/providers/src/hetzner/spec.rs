//! A pool's `spec.hetzner`.

use slipway_api::{HetznerSpec, NodePool, Problem};

pub const KEY: &str = "hetzner";

pub(super) const FIELD: &str = "spec.hetzner";

pub(super) fn spec_of(pool: &NodePool) -> Result<&HetznerSpec, Problem> {
    let missing = || Problem::invalid("spec", "set one of hetzner, ec2 and autoScalingGroup");
    pool.spec.hetzner.as_ref().ok_or_else(missing)
}

pub(super) fn field(key: &str) -> String {
    format!("{FIELD}.{key}")
}
