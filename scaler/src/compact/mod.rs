//! Kubernetes objects, reduced to the little that the planner needs.
//!
//! Each function is pure. An update that changes nothing of interest, such as a heartbeat, gives an equal
//! record. `None` means that the object does not matter.

mod constraints;
mod interner;
mod node;
mod pod;
mod quantity;
mod requests;
mod storage;
#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use slipway_planner as planner;

pub use constraints::selector;
pub use interner::Interner;
pub use node::node;
pub(crate) use node::{CORDONED_ANNOTATION, EXCLUDE_LABEL, EXCLUDED_BY_SLIPWAY};
pub use pod::{daemon_set, pod};
pub use quantity::{Quantity, quantity};
pub use storage::{claim, csi_node, storage_class, volume};

const UPSTREAM: &str = "cluster-autoscaler.kubernetes.io/";

pub fn pod_budget(budget: &PodDisruptionBudget, names: &mut Interner) -> Option<planner::PodBudget> {
    // The Eviction API refuses everything until the status has caught up with the spec.
    let status =
        budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
    let allowed = status.and_then(|status| status.disruptions_allowed).unwrap_or(0);
    let spec = budget.spec.as_ref()?;
    let is_healthy =
        status.is_some_and(|it| it.desired_healthy > Some(0) && it.current_healthy >= it.desired_healthy);
    Some(planner::PodBudget {
        key: key(&budget.metadata, names)?,
        selector: constraints::selector(spec.selector.as_ref(), names),
        disruptions_allowed: allowed.try_into().unwrap_or(0),
        lets_unready_pods_go: is_healthy
            || spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
    })
}

pub fn namespace(namespace: &Namespace, names: &mut Interner) -> Option<planner::Namespace> {
    let name = names.name(namespace.metadata.name.as_ref()?);
    Some(planner::Namespace { name, labels: names.labels(namespace.metadata.labels.as_ref()) })
}

fn key(metadata: &ObjectMeta, names: &mut Interner) -> Option<planner::PodKey> {
    let namespace = names.name(metadata.namespace.as_deref().unwrap_or("default"));
    Some(planner::PodKey { namespace, name: metadata.name.as_deref()?.into() })
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// One of cluster-autoscaler's annotations.
fn upstream_annotation<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    let mut annotations = metadata.annotations.iter().flatten();
    annotations.find(|(key, _)| key.strip_prefix(UPSTREAM) == Some(name)).map(|(_, value)| value.as_str())
}

/// Karpenter's annotation is `true`, or a duration from `start`. Whoever wrote something else meant to protect too.
fn do_not_disrupt_until(metadata: &ObjectMeta, start: Option<&Time>) -> Option<planner::Time> {
    let value = annotation(metadata, "karpenter.sh/do-not-disrupt")?.trim();
    match (crate::api::parse_duration(value), start) {
        _ if value.eq_ignore_ascii_case("false") => None,
        (Ok(duration), Some(start)) => Some(crate::time::from_kube(start) + duration),
        _ => Some(planner::Time::NEVER),
    }
}

/// Kubernetes makes no difference between a list that is absent and one that is empty.
fn list<T>(items: &Option<Vec<T>>) -> &[T] {
    items.as_deref().unwrap_or_default()
}
