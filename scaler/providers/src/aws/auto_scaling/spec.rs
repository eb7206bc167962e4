//! A pool's `spec.autoScalingGroup`.

use slipway_api::{AutoScalingGroupSpec, NodePool, Problem};

pub(super) const FIELD: &str = "spec.autoScalingGroup";

pub(super) fn spec_of(pool: &NodePool) -> Result<&AutoScalingGroupSpec, Problem> {
    pool.spec
        .auto_scaling_group
        .as_ref()
        .ok_or_else(|| Problem::invalid(FIELD, "the pool no longer names a group"))
}
