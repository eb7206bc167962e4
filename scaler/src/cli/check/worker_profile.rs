//! A k0s worker waits for a ConfigMap that names its profile and its own minor release.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde_json::Value;
use slipway_join::{Distribution, Version};
use slipway_planner::ReasonCode;

use super::report::CheckReport;
use crate::state::pools::ResolvedPool;

const VERSION_LABEL: &str = "slipway.dev/distribution-version";

pub(super) async fn check(subject: &str, pool: &ResolvedPool, client: &Client, report: &mut CheckReport) {
    let settings = pool.object.spec.agent().unwrap_or_default().settings;
    let profile = settings.get("profile").and_then(Value::as_str).unwrap_or("default");
    let maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
    for release in k0s_releases(pool) {
        let name = format!("worker-config-{profile}-{release}");
        match maps.get_opt(&name).await {
            Ok(Some(_)) => report.ok(subject, ReasonCode::WorkerProfile, format!("k0s has the ConfigMap {name}")),
            Ok(None) => report.error(
                subject,
                ReasonCode::WorkerProfileMissing,
                format!(
                    "its workers would wait for the ConfigMap kube-system/{name}, which exists only if the \
                     controllers have run k0s {release} with that profile; build an image of their release, or \
                     name one of their workerProfiles in spec.boot.agent.settings.profile"
                ),
            ),
            Err(error) => report.warn(
                subject,
                ReasonCode::NotChecked,
                format!("{name} is not checked: {error}; use an administrator's kubeconfig"),
            ),
        }
    }
}

/// Such as `1.34`, for each image that new servers boot. One without the label is taken to match the cluster.
fn k0s_releases(pool: &ResolvedPool) -> BTreeSet<String> {
    let Some(agent) = pool.findings.agent.as_ref().filter(|agent| agent.distribution == Distribution::K0s)
    else {
        return BTreeSet::new();
    };
    let offered = pool.findings.catalogue.offers.iter().flat_map(|offer| &offer.images);
    offered
        .filter(|image| pool.images.iter().any(|best| best.id == *image.id))
        .filter_map(|image| Version::find(image.labels.get(VERSION_LABEL).unwrap_or(&agent.version)))
        .map(|version| format!("{}.{}", version.major, version.minor))
        .collect()
}
