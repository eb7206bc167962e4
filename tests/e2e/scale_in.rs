//! Deletion costs on a real ReplicaSet's pods, and the right to patch pods.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use slipway_lab::{Lab, Object, wait};

use crate::draining::{add_spare_node, evictions, fleet};
use crate::installing::shell;
use crate::surge::{PATCHER, start_patcher};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const OWN_COST: &str = "slipway.dev/pod-deletion-cost";

fn cost(pod: &Object) -> Option<&str> {
    pod["metadata"]["annotations"][COST].as_str()
}

in_the_lab!(sixteen_replicas_that_become_eight_free_two_nodes_with_no_eviction);
async fn sixteen_replicas_that_become_eight_free_two_nodes_with_no_eviction(lab: &Lab) -> Result<()> {
    // Nodes first, so that the scheduler deals the pods out and the newest are not together.
    let rules = json!({"steerScaleIn": true});
    lab.apply_pool("workers", json!({"disruption": rules, "limits": {"minNodes": 4}})).await?;
    start_patcher(lab).await?;
    lab.await_machines(4).await?;
    lab.deploy("web", 16, "400m", json!({})).await?;
    lab.await_running("web", 16).await?;
    wait::until("each pod has a cost", async || {
        ensure!(lab.pods("web").await?.iter().all(|pod| cost(pod).is_some()));
        Ok(())
    })
    .await?;

    lab.apply_pool("workers", json!({"disruption": rules})).await?;
    lab.scale("web", 8).await?;
    lab.await_machines(2).await?;
    lab.await_running("web", 8).await?;
    assert_eq!((evictions(lab), lab.purchases()), (0, 4));
    Ok(())
}

in_the_lab!(the_scaler_can_patch_nothing_of_a_pod_but_its_own_marks);
async fn the_scaler_can_patch_nothing_of_a_pod_but_its_own_marks(lab: &Lab) -> Result<()> {
    lab.another_scaler_with(PATCHER, "rbac.patchPods=true").await?;
    lab.deploy("web", 1, "100m", json!({})).await?;
    let pod = lab.await_any("Pod", "exists", |_| true).await?;
    let as_scaler = format!("kubectl --as=system:serviceaccount:kube-system:{PATCHER}-slipway");
    let patch = async |patch: &Value| {
        shell(
            lab,
            &format!("{as_scaler} patch pod {} --dry-run=server --type=merge -p '{patch}'", pod.name()),
        )
        .await
    };
    let await_refusal = async |change: Value| {
        wait::until(&format!("{change} is refused"), async || {
            let error = patch(&change).await.err().context("it was allowed")?;
            ensure!(error.to_string().contains("Slipway may change"), "{error}");
            Ok(())
        })
        .await
    };
    await_refusal(json!({"spec": {"activeDeadlineSeconds": 5}})).await?;
    for metadata in [
        json!({"labels": {"app": "other"}}),
        json!({"labels": {"pod-template-hash": null}}),
        json!({"labels": {"pod-template-hash": "other"}}),
        json!({"annotations": {"note": "new"}}),
        json!({"finalizers": ["example.com/hold"]}),
        json!({"ownerReferences": null}),
    ] {
        await_refusal(json!({"metadata": metadata})).await?;
    }
    let set_cost = json!({"metadata": {"annotations": {COST: "-1", OWN_COST: "-1"}}});
    patch(&set_cost).await?;

    lab.api.patch("Pod", pod.name(), json!({"metadata": {"annotations": {COST: "7"}}})).await?;
    await_refusal(set_cost).await?;
    await_refusal(json!({"metadata": {"annotations": {OWN_COST: "7"}}})).await
}

in_the_lab!(without_the_right_to_patch_pods_the_pool_says_so_and_drains_as_before);
async fn without_the_right_to_patch_pods_the_pool_says_so_and_drains_as_before(lab: &Lab) -> Result<()> {
    fleet(lab, 1, json!({"disruption": {"surge": true, "steerScaleIn": true}})).await?;
    let says_so =
        |pool: &Object| pool.condition("Degraded").is_some_and(|it| it["reason"] == "CannotPatchPods");
    lab.await_object("NodePool", "workers", "lacks the right", says_so).await?;
    add_spare_node(lab).await?;
    lab.await_nothing_left().await?;
    assert_eq!(evictions(lab), 1);
    Ok(())
}
