//! Between the planner's time and everyone else's.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use slipway_planner::Time;

pub fn now() -> Time {
    Time(Timestamp::now().as_millisecond())
}

pub fn from_kube(time: &meta::Time) -> Time {
    Time(time.0.as_millisecond())
}

/// Kubernetes keeps whole seconds.
pub fn to_kube(time: Time) -> meta::Time {
    meta::Time(Timestamp::from_second(time.0.div_euclid(1000)).unwrap_or(Timestamp::MAX))
}
