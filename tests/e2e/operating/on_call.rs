//! What `status`, `explain`, `plan` and the Machine say as a node idles, dies and loses its pool.

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::{Lab, wait};

use super::report;

in_the_lab!(every_report_follows_a_node_through_its_death_and_its_pools_deletion);
async fn every_report_follows_a_node_through_its_death_and_its_pools_deletion(lab: &Lab) -> Result<()> {
    let user = lab.administrator()?;
    let tokenless = user.clone().env("HCLOUD_TOKEN", "");
    lab.apply_pool("workers", json!({"disruption": {"idleAfter": "1h"}})).await?;
    lab.apply_pool("others", json!({"node": {"labels": {"team": "others"}}, "weight": -1})).await?;
    let scaler = lab.start_scaler().await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    let machine = lab.await_machines(1).await?.remove(0);
    let (name, node) = (machine.name(), format!("node/{}", machine.name()));
    let await_reason = async |reasons: &[&str]| {
        wait::until(&format!("explain gives one of {reasons:?}"), async || {
            let (code, said) = report(&tokenless, &["explain", &node]).await?;
            ensure!(
                reasons.iter().any(|it| said["reason"] == *it) && said["fromScaler"] == true,
                "it is {said}"
            );
            Ok((code, said))
        })
        .await
    };

    lab.deploy("huge", 1, "64", json!({"nodeSelector": {"team": "others"}})).await?;
    lab.await_event("Pod", "not enough cpu").await?;
    let (_, pod) = report(&user, &["explain", &lab.pods("huge").await?[0].path()]).await?;
    let pools: Vec<_> = pod["assumptions"].as_array().into_iter().flatten().map(|it| &it["pool"]).collect();
    assert_eq!(pools, ["others"], "{pod}");

    lab.await_object("Machine", name, "has been used", |it| it["status"]["used"] == true).await?;
    lab.scale("web", 0).await?;
    let (code, said) = await_reason(&["Unneeded", "HeldForPaidHour"]).await?;
    lab.await_object("Node", name, "is avoided", |node| {
        node["spec"].to_string().contains("DeletionCandidate")
    })
    .await?;
    let (_, plan) = report(&user, &["plan"]).await?;
    assert_eq!((code, &plan["remove"][0]["forNow"]["message"]), (0, &said["message"]), "{plan}");

    lab.hetzner.act(lab.server(name)?.id, "poweroff")?;
    let lost = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
    wait::until("the Machine is not Ready", async || {
        // Kubernetes takes most of a minute to notice.
        lab.api.patch_status("Node", name, lost.clone()).await?;
        ensure!(!lab.api.get("Machine", name).await?.is("Ready"));
        Ok(())
    })
    .await?;
    assert!(lab.plane.kubectl(&["get", "machines"]).await?.contains("NodeNotReady"));
    assert_eq!(await_reason(&["NotReady"]).await?.0, 3);
    let await_status = async |what: &str, field: &str, value: serde_json::Value| {
        wait::until(what, async || {
            let (code, status) = report(&tokenless, &["status"]).await?;
            ensure!(code == 3 && status["pools"][1][field] == value, "it is {code}: {status}");
            Ok(())
        })
        .await
    };
    await_status("status counts it", "machines", json!({"NotReady": 1})).await?;

    // A server that cannot be deleted keeps the pool in sight.
    lab.hetzner
        .edit("servers", lab.server(name)?.id, |server| server["protection"]["delete"] = json!(true))?;
    lab.api.delete("NodePool", "workers").await?;
    await_status("a pool that is being deleted is not ready", "ready", json!(false)).await?;

    scaler.stop().await?;
    assert_eq!(report(&tokenless, &["status"]).await?.1["current"], false);
    assert_eq!(report(&user, &["explain", &node]).await?.1["fromScaler"], false);
    Ok(())
}
