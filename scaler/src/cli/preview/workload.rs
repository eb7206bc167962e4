//! A Deployment, StatefulSet or Job, and the pods that it would make.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::admission::Admission;
use super::claims;
use crate::cli::object::{decode, name_of};

/// StatefulSets come first, because their pods alone must have certain names.
pub(super) const KINDS: [&str; 5] =
    ["StatefulSet", "Deployment", "ReplicaSet", "ReplicationController", "Job"];

/// Kubernetes puts a Job's name on its pods under these.
const JOB_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
const JOB_INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Kubernetes cuts what it generates a pod's name from to this length.
const LONGEST_PREFIX: usize = 58;

/// Kind, namespace and name.
pub(super) type WorkloadId = (String, String, String);

#[derive(Deserialize)]
pub(super) struct Workload {
    #[serde(skip)]
    pub kind: &'static str,
    metadata: ObjectMeta,
    spec: WorkloadSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<usize>,
    parallelism: Option<usize>,
    completions: Option<usize>,
    completion_mode: Option<String>,
    suspend: Option<bool>,
    paused: Option<bool>,
    ordinals: Option<Ordinals>,
    manual_selector: Option<bool>,
    selector: Option<LabelSelector>,
    template: PodTemplateSpec,
    #[serde(default)]
    volume_claim_templates: Vec<PersistentVolumeClaim>,
}

#[derive(Deserialize)]
struct Ordinals {
    #[serde(default)]
    start: u32,
}

/// False for one whose pods are another's to decide, and for a Job that has already started.
pub(super) fn decides_its_pods(object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    !owners.any(|owner| owner["controller"] == true) && object["status"]["startTime"].is_null()
}

impl Workload {
    pub fn read(kind: &'static str, object: &Value) -> Result<Self> {
        let mut workload = Self { kind, ..decode(object)? };
        if kind == "ReplicationController" {
            // Its selector is a plain map, and defaults to its pods' labels.
            let labels =
                object.pointer("/spec/selector").or(object.pointer("/spec/template/metadata/labels"));
            let selector = decode(&json!({"matchLabels": labels}));
            workload.spec.selector = Some(selector.with_context(|| name_of(object))?);
        }
        Ok(workload)
    }

    pub fn admit(&mut self, admission: &mut Admission) {
        let namespace = self.namespace().to_owned();
        self.spec.template.spec.iter_mut().for_each(|pod| admission.admit(&namespace, pod));
    }

    /// Without `replicas`, applying leaves the number as it is, perhaps to an autoscaler. But a field that
    /// the last `kubectl apply` set goes back to its default.
    pub fn wanted(&self, present: usize, previous: Option<&Self>) -> usize {
        let WorkloadSpec { replicas, parallelism, completions, suspend, .. } = &self.spec;
        if self.kind == "Job" {
            let running = parallelism.unwrap_or(1).min(completions.unwrap_or(usize::MAX));
            return if *suspend == Some(true) { 0 } else { running };
        }
        let is_reset = previous.is_some_and(Self::was_applied_with_replicas);
        replicas.unwrap_or(if is_reset { 1 } else { present.max(1) })
    }

    fn was_applied_with_replicas(&self) -> bool {
        let applied =
            self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(LAST_APPLIED));
        let applied = applied.and_then(|text| serde_json::from_str::<Value>(text).ok());
        applied.is_some_and(|object| object["spec"]["replicas"].is_number())
    }

    pub fn is_paused(&self) -> bool {
        self.spec.paused == Some(true)
    }

    pub fn first_ordinal(&self) -> usize {
        self.spec.ordinals.as_ref().map_or(0, |ordinals| ordinals.start as usize)
    }

    pub fn selector(&self) -> Option<&LabelSelector> {
        self.spec.selector.as_ref()
    }

    /// What the names of all its pods start with.
    pub fn pod_prefix(&self) -> String {
        self.name().get(..LONGEST_PREFIX).map_or_else(|| format!("{}-", self.name()), str::to_owned)
    }

    /// Selectors can overlap, so a pod must also be named as this workload's controller names them.
    pub fn could_name(&self, pod: &str) -> bool {
        let most_parts = if matches!(self.kind, "Deployment" | "Job") { 2 } else { 1 };
        let suffix = pod.strip_prefix(&self.pod_prefix());
        suffix.is_some_and(|suffix| {
            suffix.split('-').count() <= most_parts || self.name().len() >= LONGEST_PREFIX
        })
    }

    pub fn id(&self) -> WorkloadId {
        (self.kind.to_owned(), self.namespace().to_owned(), self.name().to_owned())
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    pub fn pod_name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.name())
    }

    /// The labels that its controller gives this pod alone.
    pub fn labels_of(&self, ordinal: usize) -> Vec<(String, String)> {
        let index = |key: &str| (key.to_owned(), ordinal.to_string());
        match (self.kind, self.spec.completion_mode.as_deref()) {
            ("StatefulSet", _) => {
                vec![(POD_NAME_LABEL.to_owned(), self.pod_name(ordinal)), index(POD_INDEX_LABEL)]
            }
            ("Job", Some("Indexed")) => vec![index(JOB_INDEX_LABEL)],
            _ => Vec::new(),
        }
    }

    /// One of its pods as the template has it, and the claims that are made for it.
    pub fn pod(&self, ordinal: usize) -> (Pod, Vec<PersistentVolumeClaim>) {
        let name = self.pod_name(ordinal);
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
                let volume = template.metadata.name.clone().unwrap_or_default();
                let claim_name = format!("{volume}-{name}");
                claims.push(claims::from_template(
                    named(claim_name.clone()),
                    &template.metadata,
                    &template.spec,
                ));
                let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
                volumes.retain(|other| other.name != volume);
                volumes.push(Volume {
                    name: volume,
                    persistent_volume_claim: Some(source),
                    ..Volume::default()
                });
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
