//! Which kinds a plan reads, and the notes on all that it does not.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate,
    ReplicationController,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_api::{Machine, NodePool};
use slipway_join::text::printable;

use super::workload;
use crate::cli::object::{self, has_pod_template, is_custom, is_kind, kind_of, name_of, own_name};
use crate::cli::output::some_of;
use crate::join_server::NODE_SECRET_LABEL;
use crate::state::compact::{self, CapacityBuffer, Interner, ProvisioningRequest};

type FindUnknownKeys = fn(&Value) -> Vec<String>;

/// Every kind that is read.
const KINDS: &[(&str, FindUnknownKeys)] = &[
    ("NodePool", unknown::<NodePool>),
    ("Machine", unknown::<Machine>),
    ("Node", unknown::<Node>),
    ("Namespace", unknown::<Namespace>),
    ("Pod", unknown::<Pod>),
    ("Deployment", unknown::<Deployment>),
    ("ReplicaSet", unknown::<ReplicaSet>),
    ("ReplicationController", unknown::<ReplicationController>),
    ("StatefulSet", unknown::<StatefulSet>),
    ("Job", unknown::<Job>),
    ("DaemonSet", unknown::<DaemonSet>),
    ("HorizontalPodAutoscaler", unknown::<HorizontalPodAutoscaler>),
    ("PodDisruptionBudget", unknown::<PodDisruptionBudget>),
    ("PriorityClass", unknown::<PriorityClass>),
    ("RuntimeClass", unknown::<RuntimeClass>),
    ("LimitRange", unknown::<LimitRange>),
    ("PersistentVolumeClaim", unknown::<PersistentVolumeClaim>),
    ("PersistentVolume", unknown::<PersistentVolume>),
    ("StorageClass", unknown::<StorageClass>),
    ("CSINode", unknown::<CSINode>),
    ("DeviceClass", unknown::<DeviceClass>),
    ("ResourceClaim", unknown::<ResourceClaim>),
    ("ResourceClaimTemplate", unknown::<ResourceClaimTemplate>),
    ("ResourceSlice", unknown::<ResourceSlice>),
    ("PodTemplate", unknown::<PodTemplate>),
    ("ProvisioningRequest", unknown::<ProvisioningRequest>),
    ("CapacityBuffer", unknown::<CapacityBuffer>),
];

/// A saved cluster can have the same fault in thousands of objects.
pub(super) const MOST_NAMED: usize = 10;

pub(super) fn is_of_a_read_kind(object: &Value) -> bool {
    KINDS.iter().any(|(kind, _)| is_kind(object, kind))
}

/// An object that cannot be read has none: applying it gives the error.
fn unknown<T: DeserializeOwned>(object: &Value) -> Vec<String> {
    object::decode_with_unknown_keys::<T>(object).map(|decoded| decoded.unknown_keys).unwrap_or_default()
}

/// Each as `Kind name: path`.
pub(super) fn unknown_keys(object: &Value) -> Vec<String> {
    let keys = KINDS.iter().filter(|(kind, _)| is_kind(object, kind)).flat_map(|(_, find)| find(object));
    // Nobody writes a status, and the other key is autoscaling/v1's.
    let is_a_mistake =
        |key: &String| !key.starts_with("status") && key != "spec.targetCPUUtilizationPercentage";
    keys.filter(is_a_mistake).map(|key| format!("{}: {}", name_of(object), printable(&key, 253))).collect()
}

/// It would make pods, but is of a kind that is not understood.
pub(super) fn has_unread_pods(object: &Value) -> bool {
    let has = |pointer| object.pointer(pointer).is_some();
    (has_pod_template(object) || has("/spec/containers") || has("/spec/jobTemplate"))
        && !is_of_a_read_kind(object)
}

pub(super) fn notes(objects: &[Value]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut by_reason: BTreeMap<&str, BTreeMap<&str, Vec<String>>> = BTreeMap::new();
    for object in objects {
        if has_unread_pods(object) {
            notes.push(format!(
                "the pods of {} are left out; give them as a Deployment or a Job",
                name_of(object)
            ));
        } else if let Some(reason) = reason_to_pass_over(object) {
            let names = by_reason.entry(reason).or_default().entry(kind_of(object)).or_default();
            names.push(own_name(object).unwrap_or_else(|| "without a name".to_owned()));
        }
    }
    for (reason, kinds) in by_reason {
        let kinds: Vec<_> =
            kinds.iter().map(|(kind, names)| format!("{kind} {}", some_of(names, MOST_NAMED))).collect();
        notes.push(format!("{reason}: {}", kinds.join("; ")));
    }
    let keys: Vec<_> = objects.iter().flat_map(unknown_keys).collect();
    let ignored =
        |key| format!("{key} is not a known field and is ignored; check its spelling and indentation");
    notes.extend(keys.iter().take(MOST_NAMED).map(ignored));
    if keys.len() > MOST_NAMED {
        notes.push(format!("{} more unknown fields are ignored", keys.len() - MOST_NAMED));
    }
    notes
}

fn reason_to_pass_over(object: &Value) -> Option<&'static str> {
    let is_for_nodes = is_kind(object, "Secret") && object["metadata"]["labels"][NODE_SECRET_LABEL] == "true";
    let is_workload = workload::KINDS.iter().any(|kind| is_kind(object, kind));
    if is_workload && !workload::decides_its_pods(object) {
        Some("passed over, because they have started or have an owner, so only their existing pods count")
    } else if is_workload && ["paused", "suspend"].iter().any(|key| object["spec"][key] == true) {
        Some("paused or suspended, so they get no pods of a new template")
    } else if lacks_pod_spec(object) {
        Some("passed over, because they describe no pod; check their indentation")
    } else if is_another_autoscaler_s(object) {
        Some("passed over, because Slipway does not serve their class")
    } else if is_of_a_read_kind(object) || is_for_nodes {
        None
    } else if is_kind(object, "Kustomization") {
        Some("not built; pipe in the output of `kubectl kustomize`")
    } else if is_custom(object) || is_kind(object, "VerticalPodAutoscaler") {
        Some("passed over, with any pods that their controllers would make or resize")
    } else {
        Some("passed over")
    }
}

fn lacks_pod_spec(object: &Value) -> bool {
    [("Pod", "/spec"), ("DaemonSet", "/spec/template/spec")]
        .iter()
        .any(|(kind, spec)| is_kind(object, kind) && object.pointer(spec).is_none())
}

fn is_another_autoscaler_s(object: &Value) -> bool {
    let is_served = |request| compact::provisioning_request(&request, &mut Interner::default()).is_some();
    is_kind(object, "ProvisioningRequest") && object::decode(object).is_ok_and(|request| !is_served(request))
}
