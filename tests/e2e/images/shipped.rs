//! The files that a release ships. `make test-images` builds them, and runs these tests.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use slipway_lab::guest::{Guest, isolated, shell, static_agent};
use slipway_lab::host::BOOT_FILE;
use slipway_lab::{Distribution, Lab, scratch, tools};

use super::boot::{k3s_guest, next_server};

async fn joins_under_qemu(lab: &Lab) -> Result<()> {
    let qemu = Guest::new().await?.path("/usr/bin/qemu-aarch64-static");
    let wrapper = scratch::directory("qemu")?.join("slipway-agent");
    fs::write(&wrapper, format!("#!/bin/sh\nexec {qemu:?} {:?} \"$@\"\n", static_agent("arm64")?))?;
    shell(&format!("chmod +x {wrapper:?}")).await?;
    lab.hosts.on_boot(move |_, options| options.agent = Some(wrapper.clone()));

    lab.start_scaler().await?;
    lab.apply_pool("arm", json!({"hetzner": {"serverTypes": ["cax11"]}})).await?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    assert_eq!(lab.await_running("web", 1).await?[0].label("kubernetes.io/arch"), Some("arm64"));
    lab.await_machines(1).await.map(drop)
}

#[tokio::test]
#[ignore = "needs root, and the files that `make test-images` builds"]
async fn the_arm64_agent_joins_under_qemu() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, joins_under_qemu).await).await
}

/// With no library, resolver settings or certificates, the agent still reaches its scaler by name.
async fn runs_in_an_empty_root(lab: &Lab) -> Result<()> {
    let scaler = lab.start_scaler().await?;
    let url = format!("https://localhost:{}", scaler.join_port());
    let changes = json!({"limits": {"minNodes": 1}, "boot": {"agent": {"scalerURLs": [url]}}});
    let user_data = next_server(lab, "workers", changes).await?.user_data;
    let user_data: Value = serde_saphyr::from_slice(&user_data)?;
    let boot_file = user_data["write_files"][0]["content"].as_str().context("there is no boot file")?;

    let root = scratch::directory("empty-root")?;
    fs::copy(static_agent("amd64")?, root.join("slipway-agent"))?;
    let version = shell(&format!("chroot {root:?} /slipway-agent --version")).await?;
    assert_eq!(version.trim(), concat!("slipway-agent ", env!("CARGO_PKG_VERSION")));

    fs::create_dir_all(root.join("etc/slipway"))?;
    fs::write(root.join(&BOOT_FILE[1..]), boot_file)?;
    fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n")?;
    // Its other checks fail: there is no metadata service, and no distribution.
    let checks = shell(&format!("! chroot {root:?} /slipway-agent check")).await?;
    assert!(checks.contains(&format!("ok    scaler: {url} answers")), "{checks}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs root, and the files that `make test-images` builds"]
async fn the_amd64_agent_runs_in_an_empty_root() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, runs_in_an_empty_root).await).await
}

/// The plain manifest's Deployment, on the host's network, where the lab listens.
fn deployment(lab: &Lab) -> Result<Value> {
    let manifest = fs::read_to_string(tools::repository().join("scaler/chart/manifests/slipway.yaml"))?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest)?;
    let mut deployment =
        objects.into_iter().find(|it| it["kind"] == "Deployment").context("no Deployment")?;
    deployment["spec"]["replicas"] = json!(1);
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["hostNetwork"] = json!(true);
    pod["affinity"] = json!({});
    let container = &mut pod["containers"][0];
    container["command"] = json!(["./cluster-autoscaler"]);
    container["args"].as_array_mut().context("no args")?.push(json!("--join-url=https://127.0.0.1:9443"));
    let url = lab.plane.url();
    let variables = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", url.rsplit(':').next().unwrap_or_default()),
        ("HCLOUD_ENDPOINT", &lab.hetzner.endpoint()),
    ];
    let variables = variables.map(|(name, value)| json!({"name": name, "value": value}));
    container["env"].as_array_mut().context("no env")?.extend(variables);
    Ok(deployment)
}

fn token_secret(lab: &Lab, deployment: &Value) -> Value {
    let volume = &deployment["spec"]["template"]["spec"]["volumes"][0]["secret"];
    let key = volume["items"][0]["key"].as_str().unwrap_or_default();
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": volume["secretName"], "namespace": "kube-system"},
        "stringData": {key: lab.hetzner.token()},
    })
}

async fn scales_from_a_pod(lab: &Lab) -> Result<()> {
    let guest = k3s_guest(lab).await?;
    let image = tools::repository().join("dist/slipway-image.tar");
    guest.copy_in(&image, "/var/lib/rancher/k3s/agent/images/slipway.tar")?;
    // A scaler outside the cluster buys the node that the pod will run on.
    let outside = lab.start_scaler().await?;
    let _metadata =
        guest.plug_in(&next_server(lab, "base", json!({"limits": {"minNodes": 1}})).await?).await?;
    let booted = guest.boot()?;
    let scaling = async {
        lab.await_machines(1).await?;
        outside.stop().await?;
        let deployment = deployment(lab)?;
        lab.api.apply(token_secret(lab, &deployment)).await?;
        lab.api.apply(&deployment).await?;
        lab.await_object("Deployment", "kube-system/slipway", "is ready", |it| {
            it["status"]["readyReplicas"] == 1
        })
        .await?;

        lab.hosts.on_boot(|_, _| {});
        lab.apply_pool("workers", json!({"node": {"labels": {"team": "web"}}})).await?;
        lab.deploy("web", 2, "1500m", json!({"nodeSelector": {"team": "web"}})).await?;
        lab.await_running("web", 2).await?;
        lab.await_machines(3).await?;
        lab.scale("web", 0).await?;
        lab.await_machines(1).await
    };
    let outcome = scaling.await;
    if outcome.is_err() {
        println!("{}", guest.run("tail -n 40 /var/log/pods/*/*/*.log || true").await?);
    }
    booted.explain(&guest, outcome).await?;
    assert_eq!((lab.purchases(), lab.hetzner.servers().len()), (3, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs root, and the files that `make test-images` builds"]
async fn the_container_image_runs_as_a_pod_and_scales_the_lab() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, scales_from_a_pod).await).await
}
