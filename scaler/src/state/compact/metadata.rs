//! What is read in the same way from every kind of object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use slipway_planner as planner;

use super::interner::Interner;

const UPSTREAM: &str = "cluster-autoscaler.kubernetes.io/";

pub(super) fn key(metadata: &ObjectMeta, names: &mut Interner) -> Option<planner::PodKey> {
    let namespace = names.name(metadata.namespace.as_deref().unwrap_or("default"));
    Some(planner::PodKey { namespace, name: metadata.name.as_deref()?.into() })
}

pub(super) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// One of cluster-autoscaler's annotations.
pub(super) fn upstream_annotation<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    let mut annotations = metadata.annotations.iter().flatten();
    annotations.find(|(key, _)| key.strip_prefix(UPSTREAM) == Some(name)).map(|(_, value)| value.as_str())
}

/// Karpenter's annotation is `true`, or a duration from `start`. Whoever wrote something else meant to protect too.
pub(super) fn do_not_disrupt_until(metadata: &ObjectMeta, start: Option<&Time>) -> Option<planner::Time> {
    let value = annotation(metadata, "karpenter.sh/do-not-disrupt")?.trim();
    match (slipway_api::parse_duration(value), start) {
        _ if value.eq_ignore_ascii_case("false") => None,
        (Ok(duration), Some(start)) => Some(slipway_api::time::from_kube(start) + duration),
        _ => Some(planner::Time::NEVER),
    }
}

/// Kubernetes makes no difference between a list that is absent and one that is empty.
pub(super) fn list<T>(items: &Option<Vec<T>>) -> &[T] {
    items.as_deref().unwrap_or_default()
}
