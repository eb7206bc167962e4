//! AWS's standard environment variables.

use slipway_api::AutoScalingGroupSpec;

/// Empty if neither the pool nor the environment names one.
pub fn region_of(group: &AutoScalingGroupSpec) -> String {
    group.region.clone().unwrap_or_else(default_region)
}

pub(super) fn default_region() -> String {
    variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or_default()
}

/// Trimmed, and unset if empty, as values from Secrets and charts need.
pub(super) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
