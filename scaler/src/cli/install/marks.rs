//! What a scaler writes on other people's Nodes and pods, and the patches that take it off.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use slipway_api::{PAUSED_NAMESPACE, POOL_LABEL, paused_label};
use slipway_planner::{PodEdit, REMOVAL_TAINTS};

use super::objects::{self, items, label, reference, text};
use crate::leader::pod_patches;
use crate::state::compact::{CORDONED_ANNOTATION, EXCLUDE_LABEL, EXCLUDED_BY_SLIPWAY};
use crate::state::pools::pause;

pub(super) const OWN_PREFIX: &str = "slipway.dev/";

/// Each pod that `surge` or `steerScaleIn` has written to, with the patches that undo it.
pub(super) async fn marked_pods(client: &Client) -> Result<Vec<(Value, Vec<Value>)>> {
    let pods = Api::<Pod>::all(client.clone()).list_metadata(&ListParams::default()).await;
    let pods = pods.context("cannot list pods")?.into_iter();
    let marked = pods.filter(|pod| pod.annotations().keys().any(|key| key.starts_with(OWN_PREFIX)));
    let with_patches = marked.map(|pod| {
        let pod = Pod { metadata: pod.metadata, ..Pod::default() };
        let edits = [PodEdit::Restore, PodEdit::SetDeletionCost(None)];
        let patches: Vec<_> = edits.into_iter().filter_map(|edit| pod_patches::of(&pod, edit)).collect();
        (reference("Pod", pod.namespace().as_deref(), &pod.name_any()), patches)
    });
    Ok(with_patches.filter(|(_, patches)| !patches.is_empty()).collect())
}

pub(super) async fn is_paused(client: &Client, scaler: &str) -> Result<bool> {
    let namespace = objects::get(client, &reference("Namespace", None, PAUSED_NAMESPACE)).await?;
    Ok(label(&namespace.unwrap_or_default(), &paused_label(scaler)).is_some_and(pause::is_set))
}

pub(super) async fn set_paused(client: &Client, scaler: &str, paused: bool) -> Result<()> {
    let patch = json!({"metadata": {"labels": {paused_label(scaler): paused.then_some("true")}}});
    objects::patch(client, &reference("Namespace", None, PAUSED_NAMESPACE), &patch).await
}

/// The patch that takes Slipway's labels, annotations, taints and cordon off a Node, if it has any.
pub(super) fn unmarking(node: &Value) -> Option<Value> {
    let mut patch = json!({});
    for part in ["labels", "annotations"] {
        let keys = node["metadata"][part].as_object().into_iter().flat_map(|map| map.keys());
        keys.filter(|key| key.starts_with(OWN_PREFIX))
            .for_each(|key| patch["metadata"][part][key] = Value::Null);
    }
    if label(node, EXCLUDE_LABEL) == Some(EXCLUDED_BY_SLIPWAY) {
        patch["metadata"]["labels"][EXCLUDE_LABEL] = Value::Null;
    }
    if node["metadata"]["annotations"][CORDONED_ANNOTATION].is_string() {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    let taints = items(&node["spec"]["taints"]);
    // cluster-autoscaler's taints are Slipway's only on a node of a pool.
    let is_own = |taint: &Value| {
        let key = text(&taint["key"]);
        key.starts_with(OWN_PREFIX) || (REMOVAL_TAINTS.contains(&key) && label(node, POOL_LABEL).is_some())
    };
    if taints.iter().any(is_own) {
        let others = taints.iter().filter(|taint| !is_own(taint));
        patch["spec"]["taints"] = others.cloned().collect();
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
    }
    (patch != json!({})).then_some(patch)
}

#[cfg(test)]
mod tests {
    use slipway_planner::{DELETION_CANDIDATE_TAINT, TO_BE_DELETED_TAINT};

    use super::*;

    #[test]
    fn a_node_in_mid_drain_is_put_back_in_service_and_other_people_s_marks_stay() {
        let taints = ["slipway.dev/leaving", TO_BE_DELETED_TAINT, "gpu"].map(|key| json!({"key": key}));
        let metadata = json!({
            "resourceVersion": "7", "annotations": {CORDONED_ANNOTATION: "true"},
            "labels": {POOL_LABEL: "a", EXCLUDE_LABEL: EXCLUDED_BY_SLIPWAY, "team": "web"},
        });
        let patch =
            unmarking(&json!({"metadata": metadata, "spec": {"unschedulable": true, "taints": taints}}))
                .unwrap();
        assert_eq!(patch["spec"], json!({"unschedulable": null, "taints": [{"key": "gpu"}]}));
        assert_eq!(patch["metadata"]["labels"], json!({POOL_LABEL: null, EXCLUDE_LABEL: null}));

        let unneeded = json!({"metadata": metadata, "spec": {"taints": [{"key": DELETION_CANDIDATE_TAINT}]}});
        assert_eq!(unmarking(&unneeded).unwrap()["spec"]["taints"], json!([]));

        let spec = json!({"unschedulable": true, "taints": taints[1..]});
        assert_eq!(unmarking(&json!({"metadata": {"labels": {EXCLUDE_LABEL: "true"}}, "spec": spec})), None);
    }
}
