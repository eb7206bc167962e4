//! The pods that a Deployment, StatefulSet or Job would make.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use slipway_api::input;
use slipway_planner::{self as planner, PodKey, Snapshot};

use super::claims;
use super::template::Template;
use crate::state::compact::{self, Interner};

pub(super) const KINDS: [&str; 4] = ["Deployment", "ReplicaSet", "StatefulSet", "Job"];

/// Kubernetes puts a Job's name on its pods under these.
const JOB_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
/// The most that Kubernetes supports in one cluster.
const MOST_PODS: usize = 150_000;
/// Kubernetes cuts what it generates a pod's name from to this length.
const LONGEST_PREFIX: usize = 58;

/// Which workload in the files each made-up pod is for.
pub(super) type PodOwners = BTreeMap<PodKey, String>;

#[derive(Deserialize)]
pub(super) struct Workload {
    kind: String,
    metadata: ObjectMeta,
    spec: WorkloadSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<usize>,
    parallelism: Option<usize>,
    completions: Option<usize>,
    suspend: Option<bool>,
    manual_selector: Option<bool>,
    selector: Option<LabelSelector>,
    template: PodTemplateSpec,
    #[serde(default)]
    volume_claim_templates: Vec<PersistentVolumeClaim>,
}

impl Workload {
    /// `None` for one whose pods are another's to decide, and for a Job that has already started.
    pub fn read(object: &Value) -> Result<Option<Self>> {
        let workload = input::decode::<Self>(object.clone())?.value;
        let is_owned =
            workload.metadata.owner_references.iter().flatten().any(|it| it.controller == Some(true));
        Ok((!is_owned && object["status"]["startTime"].is_null()).then_some(workload))
    }

    /// Keeps those of its present pods that already have the template's shape, and makes the rest anew.
    pub fn apply(
        &self,
        snapshot: &mut Snapshot,
        owners: &mut PodOwners,
        names: &mut Interner,
        compact: impl Fn(&Pod, &mut Interner) -> Option<planner::Pod>,
    ) -> Result<()> {
        let own = self.own_pods(snapshot, owners, names);
        let wanted = self.wanted(own.len());
        ensure!(
            wanted <= MOST_PODS.saturating_sub(snapshot.pods.len()),
            "it would make over {MOST_PODS} pods in all"
        );
        let (sample, own_claims) = self.pod(0);
        let shape = compact(&sample, names).context("its template has no spec")?.shape;
        let template = Template::new(&shape, &own_claims);
        let mut kept = BTreeSet::new();
        snapshot.pods.retain(|pod| {
            !own.contains(&pod.key)
                || kept.len() < wanted && template.could_make(&pod.shape) && kept.insert(pod.key.clone())
        });
        let mut claimed: BTreeSet<PodKey> = snapshot.claims.iter().map(|claim| claim.key.clone()).collect();
        let mut missing = wanted - kept.len();
        for (pod, claims) in (0..wanted).map(|ordinal| self.pod(ordinal)) {
            if let Some(pod) = compact(&pod, names).filter(|pod| missing > 0 && !kept.contains(&pod.key)) {
                owners.insert(pod.key.clone(), self.id());
                snapshot.pods.push(Arc::new(pod));
                let claims = claims.iter().filter_map(|claim| compact::claim(claim, names));
                snapshot
                    .claims
                    .extend(claims.filter(|claim| claimed.insert(claim.key.clone())).map(Arc::new));
                missing -= 1;
            }
        }
        Ok(())
    }

    /// Without `replicas`, applying leaves the number as it is, perhaps to an autoscaler.
    fn wanted(&self, present: usize) -> usize {
        let WorkloadSpec { replicas, parallelism, completions, suspend, .. } = &self.spec;
        if self.kind == "Job" {
            let running = parallelism.unwrap_or(1).min(completions.unwrap_or(usize::MAX));
            return if *suspend == Some(true) { 0 } else { running };
        }
        replicas.unwrap_or(present.max(1))
    }

    /// Selectors can overlap, so a pod must also be named as this workload's controller names them.
    fn own_pods(&self, snapshot: &Snapshot, owners: &PodOwners, names: &mut Interner) -> BTreeSet<PodKey> {
        let (selector, id) = (compact::selector(self.spec.selector.as_ref(), names), self.id());
        let own = snapshot.pods.iter().filter(|pod| {
            *pod.key.namespace == *self.namespace()
                && !pod.shape.stays_with_node()
                && selector.matches(&pod.shape.labels)
                && owners
                    .get(&pod.key)
                    .map_or_else(|| self.could_name(&pod.key.name), |owner_id| *owner_id == id)
        });
        own.map(|pod| pod.key.clone()).collect()
    }

    fn could_name(&self, pod: &str) -> bool {
        let most_parts = if matches!(self.kind.as_str(), "Deployment" | "Job") { 2 } else { 1 };
        let suffix = pod.strip_prefix(self.name()).and_then(|rest| rest.strip_prefix('-'));
        suffix.is_some_and(|suffix| suffix.split('-').count() <= most_parts)
            || self.name().get(..LONGEST_PREFIX).is_some_and(|prefix| pod.starts_with(prefix))
    }

    fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name())
    }

    fn name(&self) -> &str {
        self.metadata.name.as_deref().or(self.metadata.generate_name.as_deref()).unwrap_or("unnamed")
    }

    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    /// One of its pods, and the claims that are made for it.
    fn pod(&self, ordinal: usize) -> (Pod, Vec<PersistentVolumeClaim>) {
        let name = format!("{}-{ordinal}", self.name());
        let named = |name: String| ObjectMeta {
            name: Some(name),
            namespace: Some(self.namespace().into()),
            ..ObjectMeta::default()
        };
        let PodTemplateSpec { metadata, mut spec } = self.spec.template.clone();
        let ObjectMeta { mut labels, annotations, .. } = metadata.unwrap_or_default();
        if self.kind == "Job" && self.spec.manual_selector != Some(true) {
            labels.get_or_insert_default().extend(JOB_LABELS.map(|key| (key.into(), self.name().into())));
        }
        let mut claims = Vec::new();
        if let Some(volumes) = spec.as_mut().map(|spec| spec.volumes.get_or_insert_default()) {
            for template in &self.spec.volume_claim_templates {
                let claim_name = format!("{}-{name}", template.metadata.name.as_deref().unwrap_or_default());
                claims
                    .push(PersistentVolumeClaim { metadata: named(claim_name.clone()), ..template.clone() });
                let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
                volumes.push(Volume { persistent_volume_claim: Some(source), ..Volume::default() });
            }
        }
        let owner =
            OwnerReference { kind: "ReplicaSet".into(), controller: Some(true), ..OwnerReference::default() };
        let metadata = ObjectMeta { labels, annotations, owner_references: Some(vec![owner]), ..named(name) };
        let pod = Pod { metadata, spec, status: None };
        claims.extend(claims::ephemeral(&pod));
        (pod, claims)
    }
}
