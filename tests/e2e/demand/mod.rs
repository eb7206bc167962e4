//! ProvisioningRequests, CapacityBuffers and limits on cores, with a real API server and scheduler.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::lab::{Scaler, merge};
use slipway_lab::{Lab, Object, scratch, wait};

const REQUEST: &str = "autoscaling.x-k8s.io/v1/ProvisioningRequest";
const BUFFER: &str = "autoscaling.x-k8s.io/v1beta1/CapacityBuffer";
const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

async fn start_scaler(lab: &Lab) -> Result<Scaler> {
    lab.apply_pool("workers", json!({})).await?;
    let flags = [
        "enable-provisioning-requests",
        "capacity-buffer-controller-enabled",
        "capacity-buffer-pod-injection-enabled",
    ];
    flags
        .into_iter()
        .fold(lab.scaler()?, |scaler, flag| scaler.flag(flag, true))
        .flag("cores-total", "0:6")
        .start()
        .await
}

/// Each such pod fills a cx23.
fn template() -> Value {
    let container =
        json!({"name": "app", "image": "app.invalid/app", "resources": {"requests": {"cpu": "1500m"}}});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

fn object(kind: &str, name: &str, fields: Value) -> Value {
    let (version, kind) = kind.rsplit_once('/').unwrap_or(("v1", kind));
    merge(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), fields)
}

async fn request(lab: &Lab, name: &str, class: &str, count: usize) -> Result<()> {
    let spec = json!({"provisioningClassName": class, "podSets": [{"podTemplateRef": {"name": "main"}, "count": count}]});
    lab.api.apply(object(REQUEST, name, json!({"spec": spec}))).await
}

async fn await_message(lab: &Lab, kind: &str, name: &str, condition: &str, text: &str) -> Result<Object> {
    let says =
        |it: &Object| it.condition(condition).is_some_and(|it| it["message"].to_string().contains(text));
    lab.await_object(kind, name, &format!("says {text:?}"), says).await
}

/// The exit code and the output of `slipway`.
async fn run(lab: &Lab, arguments: &[&str]) -> Result<(Option<i32>, String)> {
    let output = lab.administrator()?.flag("join-url", "https://127.0.0.1:9443").output(arguments).await?;
    Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

in_the_lab!(a_queued_job_gets_all_its_nodes_or_none);
async fn a_queued_job_gets_all_its_nodes_or_none(lab: &Lab) -> Result<()> {
    lab.api.apply(include_str!("crds.yaml")).await?;
    start_scaler(lab).await?;
    request(lab, "large", ATOMIC, 4).await?;
    request(lab, "check", "check-capacity.autoscaling.x-k8s.io", 3).await?;
    request(lab, "foreign", "queued-provisioning.gke.io", 1).await?;
    await_message(lab, REQUEST, "large", "Provisioned", "there is no PodTemplate main").await?;
    lab.api.apply(object("PodTemplate", "main", json!({"template": template()}))).await?;
    assert!(
        await_message(lab, REQUEST, "large", "Provisioned", "only 3 of its 4 pods").await?.is("Accepted")
    );
    await_message(lab, REQUEST, "check", "Provisioned", "room for 0 of its 3 pods").await?;
    // The command learns of the scaler's flags from its status.
    wait::until("explain names the limit", async || {
        let (code, said) = run(lab, &["explain", "provisioningrequest/large"]).await?;
        ensure!(code == Some(3) && said.contains("--cores-total of 6 cores"), "{said}");
        Ok(())
    })
    .await?;
    assert_eq!(lab.purchases(), 0);

    // Kueue holds the Job back, requests its room, and lets it go with two annotations once that is provisioned.
    let spec = json!({"suspend": true, "parallelism": 2, "template": template()});
    lab.api.apply(object("batch/v1/Job", "train", json!({"spec": spec}))).await?;
    request(lab, "train", ATOMIC, 2).await?;
    lab.await_object(REQUEST, "train", "is provisioned", |it| it.is("Provisioned")).await?;
    assert_eq!(lab.api.list("Node").await?.iter().filter(|node| node.is("Ready")).count(), 2);
    lab.await_event("Node", "the pods of ProvisioningRequest default/train would fit on no other node")
        .await?;
    let annotations = json!({
        "autoscaling.x-k8s.io/consume-provisioning-request": "train",
        "autoscaling.x-k8s.io/provisioning-class-name": ATOMIC,
    });
    let admitted = json!({"suspend": false, "template": {"metadata": {"annotations": annotations}}});
    lab.api.patch("Job", "train", json!({"spec": admitted})).await?;
    await_message(lab, REQUEST, "train", "BookingExpired", "all of its pods are scheduled").await?;
    assert!(lab.api.get(REQUEST, "foreign").await?["status"].is_null());

    lab.api.erase(REQUEST, |_| true).await?;
    lab.api.delete("PodTemplate", "main").await?;
    lab.api.delete("Job", "train").await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 2);
    Ok(())
}

in_the_lab!(buffers_keep_room_by_template_and_by_percentage);
async fn buffers_keep_room_by_template_and_by_percentage(lab: &Lab) -> Result<()> {
    lab.api.apply(include_str!("crds.yaml")).await?;
    start_scaler(lab).await?;
    lab.deploy("web", 0, "1500m", json!({})).await?;
    let web = json!({"apiGroup": "apps", "kind": "Deployment", "name": "web"});
    let file = scratch::directory("buffer")?.join("buffer.json");
    std::fs::write(
        &file,
        object(BUFFER, "web", json!({"spec": {"scalableRef": web, "replicas": 2}})).to_string(),
    )?;
    let (code, said) = run(lab, &["plan", "-f", &file.display().to_string()]).await?;
    ensure!(code == Some(0) && said.contains("room is kept for 2 of its 2 pods"), "{said}");

    lab.api.apply(object("PodTemplate", "spare", json!({"template": template()}))).await?;
    let spec = json!({"podTemplateRef": {"name": "spare"}, "limits": {"cpu": 2}});
    lab.api.apply(object(BUFFER, "spare", json!({"spec": spec}))).await?;
    let buffer = await_message(lab, BUFFER, "spare", "Provisioning", "1 of its 1 pod").await?;
    assert!(buffer.is("ReadyForProvisioning") && buffer.is("Provisioning") && !buffer.is("LimitedByQuotas"));
    assert_eq!(
        (&buffer["status"]["replicas"], buffer.text("/status/podTemplateRef/name")),
        (&json!(1), "spare")
    );
    lab.await_event("Node", "CapacityBuffer default/spare would fit on no other node").await?;

    lab.api.apply(object(BUFFER, "web", json!({"spec": {"scalableRef": web, "percentage": 10}}))).await?;
    await_message(lab, BUFFER, "web", "Provisioning", "no pods").await?;
    lab.scale("web", 1).await?;
    lab.await_running("web", 1).await?;
    lab.await_machines(3).await?;

    lab.api.delete("PodTemplate", "spare").await?;
    let buffer =
        await_message(lab, BUFFER, "spare", "ReadyForProvisioning", "there is no PodTemplate").await?;
    assert!(buffer["status"]["replicas"].is_null());
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 3);
    lab.api.erase(BUFFER, |_| true).await
}

in_the_lab!(without_a_crd_or_a_right_pods_still_get_nodes_up_to_the_limits);
async fn without_a_crd_or_a_right_pods_still_get_nodes_up_to_the_limits(lab: &Lab) -> Result<()> {
    let traffic = lab.proxy.traffic();
    traffic.inject(
        Rule::on("GET /apis/autoscaling.x-k8s.io/v1/provisioningrequests")
            .fault(Fault::Refuse(403, "Forbidden")),
    );
    traffic.inject(
        Rule::on("GET /apis/autoscaling.x-k8s.io/v1beta1/capacitybuffers")
            .fault(Fault::Refuse(404, "NotFound")),
    );
    let scaler = start_scaler(lab).await?;
    lab.apply_pool("workers", json!({"limits": {"cpu": 4, "memory": "6Gi"}})).await?;
    lab.await_object("NodePool", "workers", "is read", |it| it["status"]["observedGeneration"] == 2).await?;
    lab.deploy("web", 2, "1500m", json!({})).await?;
    lab.await_event("Pod", "the pool's limit of 6 GiB of memory").await?;
    lab.await_machines(1).await?;
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), 1);
    for line in [
        "ProvisioningRequests are ignored: not allowed to watch",
        "CapacityBuffers are ignored: the cluster has no",
    ] {
        assert_eq!(scaler.log().matches(line).count(), 1, "{line}");
    }
    assert!(traffic.log().iter().all(|it| !it.call.path.ends_with("/podtemplates")));
    Ok(())
}

in_the_long_run!(a_buffer_whose_status_cannot_be_written_is_ignored_with_one_line);
async fn a_buffer_whose_status_cannot_be_written_is_ignored_with_one_line(lab: &Lab) -> Result<()> {
    const ROLE: &str = "clusterrole/slipway:kube-system:cluster-autoscaler";
    let rules = lab.plane.kubectl(&["get", ROLE, "-o=jsonpath={.rules}"]).await?;
    let grant = async |rules: String| {
        lab.plane.kubectl(&["patch", ROLE, "--type=merge", "-p", &format!(r#"{{"rules": {rules}}}"#)]).await
    };
    grant(rules.replace(r#""capacitybuffers/status","#, "")).await?;
    lab.api.apply(include_str!("crds.yaml")).await?;
    lab.api.apply(object("PodTemplate", "spare", json!({"template": template()}))).await?;
    let spec = json!({"podTemplateRef": {"name": "spare"}, "replicas": 2});
    lab.api.apply(object(BUFFER, "spare", json!({"spec": spec}))).await?;
    let scaler = start_scaler(lab).await?;

    lab.deploy("web", 1, "1500m", json!({})).await?;
    lab.await_running("web", 1).await?;
    let line = "CapacityBuffers are ignored: not allowed to patch capacitybuffers/status";
    assert_eq!((lab.purchases(), scaler.log().matches(line).count()), (1, 1));
    grant(rules).await?;
    lab.api.delete("PodTemplate", "spare").await?;
    lab.api.erase(BUFFER, |_| true).await
}
