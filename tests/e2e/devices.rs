//! Device claims, with the real scheduler. The test plays the driver.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use slipway_lab::Lab;

pub const DRIVER: &str = "gpu.lab.example";

/// An object of `resource.k8s.io`.
pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn class(name: &str, driver: &str) -> Value {
    let expression = format!("device.driver == '{driver}'");
    object("DeviceClass", name, json!({"selectors": [{"cel": {"expression": expression}}]}))
}

pub fn slice(node: &str, driver: &str, devices: Vec<Value>) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices});
    object("ResourceSlice", &format!("{node}-{driver}"), spec)
}

in_the_lab!(a_claim_buys_the_type_that_has_its_device_and_waits_for_the_driver);
async fn a_claim_buys_the_type_that_has_its_device_and_waits_for_the_driver(lab: &Lab) -> Result<()> {
    let memory = |amount| json!({"memory": {"value": amount}});
    let devices = json!([
        {"driver": DRIVER, "serverTypes": ["cx23"], "capacity": memory("8Gi")},
        {"driver": DRIVER, "serverTypes": ["cx3*"], "capacity": memory("24Gi"), "count": 2},
    ]);
    lab.apply_pool("gpu", json!({"hetzner": {"serverTypes": ["cx23", "cx33"]}, "devices": devices})).await?;
    let large = format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('16Gi')) >= 0");
    for (name, mode) in [("large", "ExactCount"), ("all", "All")] {
        let request = json!({"deviceClassName": "gpu", "allocationMode": mode, "selectors": [{"cel": {"expression": large}}]});
        let spec = json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}});
        lab.api.apply(object("ResourceClaimTemplate", name, spec)).await?;
    }
    lab.api.apply(class("gpu", DRIVER)).await?;
    let claiming =
        |template| json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]});
    lab.deploy("greedy", 1, "100m", claiming("all")).await?;
    lab.start_scaler().await?;
    lab.await_event("Pod", "a claim for all devices, which Slipway cannot model").await?;
    lab.scale("greedy", 0).await?;

    lab.deploy("train", 2, "100m", claiming("large")).await?;
    let node = lab.await_any("Node", "is Ready", |node| node.is("Ready")).await?;
    lab.stays_at_purchases(1, Duration::from_secs(4)).await?;
    assert_eq!(lab.server(node.name())?.server_type, "cx33");
    let pod = lab.pods("train").await?.remove(0).path();
    assert!(lab.administrator()?.succeeds(&["explain", &pod]).await?.contains(node.name()));

    let device = |name| json!({"name": name, "capacity": memory("24Gi")});
    lab.api.apply(slice(node.name(), DRIVER, vec![device("one"), device("two")])).await?;
    lab.await_running("train", 2).await?;
    let has_learned =
        |pool: &slipway_lab::Object| pool["status"]["record"]["learned"]["devices"]["cx33"][0][1] == 2;
    lab.await_object("NodePool", "gpu", "has learned its devices", has_learned).await?;

    lab.scale("train", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(a_pending_pod_is_judged_by_its_own_claim_once_the_template_has_changed);
async fn a_pending_pod_is_judged_by_its_own_claim_once_the_template_has_changed(lab: &Lab) -> Result<()> {
    let template = |name, count| {
        let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": count}});
        object("ResourceClaimTemplate", name, json!({"spec": {"devices": {"requests": [request]}}}))
    };
    lab.api.apply(class("gpu", DRIVER)).await?;
    for (name, count) in [("edited", 4), ("deleted", 1)] {
        lab.api.apply(template(name, count)).await?;
        let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]});
        lab.deploy(name, 1, "1500m", claims).await?;
        lab.await_any("ResourceClaim", "is made", |claim| claim.name().starts_with(name)).await?;
        lab.api.delete("ResourceClaimTemplate", &format!("default/{name}")).await?;
    }
    lab.api.apply(template("edited", 1)).await?;
    lab.apply_pool("gpu", json!({"devices": [{"driver": DRIVER}]})).await?;
    lab.start_scaler().await?;

    lab.await_event("Pod", "too few suitable devices").await?;
    let node = lab.await_any("Node", "is Ready", |node| node.is("Ready")).await?;
    lab.api.apply(slice(node.name(), DRIVER, vec![json!({"name": "one"})])).await?;
    lab.await_running("deleted", 1).await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}
