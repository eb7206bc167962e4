//! Configurations of the shapes that people really run.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::Lab;
use slipway_lab::host::Boot;
use slipway_lab::lab::merge;

use super::{GROUP_LABEL, Setup, saved, zipped_mime};

const CLOUD_CONFIG: &str = "#cloud-config\nruncmd:\n  - join --token some-cluster-token\n";

/// Under `setup`, a pod with `placement` gets a server like `expected` and gives it up again. The imported
/// pools then order the very same server.
async fn scales_and_imports(lab: &Lab, setup: Setup, placement: Value, expected: Value) -> Result<()> {
    let labels = placement["nodeSelector"].as_object().into_iter().flatten();
    let labels: Vec<_> =
        labels.map(|(key, value)| format!("node-labels={key}={}", value.as_str().unwrap_or(""))).collect();
    lab.hosts.on_boot(move |_, options| options.boot = Boot::AsNode(labels.clone()));
    lab.deploy("web", 0, "1500m", placement).await?;

    let setup = setup.hurried();
    let scaler = setup.launch(lab)?.start().await?;
    let by_flags = up_and_down(lab).await?;
    assert_eq!(by_flags, merge(by_flags.clone(), expected));
    let mirrored = specs(lab).await?;

    setup.apply(lab).await?;
    let imported = lab.administrator()?.succeeds(&["import"]).await?;
    let file = saved(&imported)?.display().to_string();
    lab.administrator()?.succeeds(&["check", "-f", &file]).await?;
    scaler.stop().await?;
    lab.start_scaler().await?;
    slipway_lab::wait::until("the mirrored pools are gone", async || {
        lab.api.list("NodePool").await?.is_empty().then_some(()).context("some are left")
    })
    .await?;
    lab.api.apply(imported).await?;

    assert_eq!(specs(lab).await?, mirrored);
    assert_eq!(up_and_down(lab).await?, by_flags);
    Ok(())
}

/// Returns the one order that it took, without what differs from server to server.
async fn up_and_down(lab: &Lab) -> Result<Value> {
    let before = lab.purchases();
    lab.scale("web", 1).await?;
    lab.await_running("web", 1).await?;
    let server = lab.hetzner.servers().pop().context("there is no server")?;
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;
    assert_eq!(lab.purchases(), before + 1);

    let order = lab.hetzner.traffic().calls("POST /servers").pop().context("there was no order")?.json();
    let outcome = json!({
        "name": null, "labels": {"slipway.dev/machine": null},
        "server_type": server.server_type, "location": server.location, "image": server.image,
        "private_ip": server.json.text("/private_net/0/ip").rsplit_once('.').map(|(subnet, _)| subnet),
    });
    Ok(merge(order, outcome))
}

/// Apart from whose they are and where their user data is kept.
async fn specs(lab: &Lab) -> Result<Vec<(String, Value)>> {
    let differences = json!({"scaler": null, "boot": {"userData": null}});
    let pools = lab.api.list("NodePool").await?;
    Ok(pools
        .iter()
        .map(|pool| (pool.name().to_owned(), merge(pool["spec"].clone(), differences.clone())))
        .collect())
}

fn encoded(config: Value) -> String {
    BASE64_STANDARD.encode(config.to_string())
}

in_the_lab!(kube_hetzner);
async fn kube_hetzner(lab: &Lab) -> Result<()> {
    let (firewall, key) = (lab.hetzner.add_firewall("k3s"), lab.hetzner.add_ssh_key("k3s")?);
    let user_data = zipped_mime(CLOUD_CONFIG)?;
    let taint = json!({"key": "role", "value": "batch", "effect": "NoSchedule"});
    let config = json!({
        "imagesForArch": {"amd64": lab.snapshots.amd64.to_string()},
        "nodeConfigs": {
            "k3s-small": {"cloudInit": user_data, "labels": {}, "serverLabels": {}, "taints": []},
            "k3s-batch": {
                "cloudInit": user_data, "labels": {"role": "batch"}, "taints": [taint],
                "serverLabels": {"billing": "batch"}, "subnetIPRange": "10.0.2.0/24",
            },
        },
    });
    let setup = Setup::new(
        "--v=4 --logtostderr=true --stderrthreshold=INFO --cloud-provider=hetzner \
         --status-config-map-name=cluster-autoscaler-status \
         --nodes=0:5:cx23:fsn1:k3s-small --nodes=0:2:cx33:nbg1:k3s-batch",
    )
    .with_file(config)
    .with("CLOUD_INIT", "")
    .with("IMAGE", lab.snapshots.arm64)
    .with("NETWORK", &lab.hetzner.all("networks")[0]["id"])
    .with("FIREWALL", firewall)
    .with("SSH_KEY", key)
    .with("PUBLIC_IPV4", true)
    .with("PUBLIC_IPV6", false)
    .with("SERVER_CREATION_TIMEOUT", 15);
    let expected = json!({
        "server_type": "cx33", "location": "nbg1", "image": lab.snapshots.amd64, "user_data": user_data,
        "labels": {GROUP_LABEL: "k3s-batch", "billing": "batch"}, "private_ip": "10.0.2",
        "firewalls": [{"firewall": firewall}], "ssh_keys": [key], "public_net": {"enable_ipv6": false},
    });
    scales_and_imports(
        lab,
        setup,
        json!({"nodeSelector": {"role": "batch"}, "tolerations": [taint]}),
        expected,
    )
    .await
}

in_the_lab!(hetzner_k3s);
async fn hetzner_k3s(lab: &Lab) -> Result<()> {
    lab.hetzner.add_firewall("prod");
    lab.hetzner.add_ssh_key("prod")?;
    let config = json!({
        "imagesForArch": {"arm64": "ubuntu-24.04", "amd64": "ubuntu-24.04"},
        "nodeConfigs": {"prod-arm_pool": {"cloudInit": CLOUD_CONFIG, "labels": {}, "taints": []}},
    });
    let setup = Setup::new(
        "--cloud-provider=hetzner --enforce-node-group-min-size --scan-interval=10s --scale-down-delay-after-add=10m \
         --scale-down-delay-after-delete=10s --scale-down-delay-after-failure=3m --max-node-provision-time=15m \
         --nodes=0:3:CAX11:HEL1:prod-arm_pool",
    )
    .with_file(config)
    .with("NETWORK", "cluster")
    .with("FIREWALL", "prod")
    .with("SSH_KEY", "prod");
    let expected = json!({
        "server_type": "cax11", "location": "hel1", "user_data": CLOUD_CONFIG, "labels": {GROUP_LABEL: "prod-arm_pool"},
    });
    // Upstream predicts neither label for an empty pool.
    let selector = json!({"kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "hel1-dc2"});
    scales_and_imports(lab, setup, json!({"nodeSelector": selector}), expected).await
}

in_the_lab!(helm_with_talos);
async fn helm_with_talos(lab: &Lab) -> Result<()> {
    let image = lab.hetzner.add_snapshot("x86", json!({"os": "talos"}), Duration::from_secs(60));
    let talos = "version: v1alpha1\nmachine:\n  type: worker\n";
    let config = json!({
        "imagesForArch": {"amd64": "os=talos", "arm64": "os=talos"},
        "nodeConfigs": {"talos": {"cloudInit": talos, "labels": {"tier": 2, "spot": false}}},
    });
    let setup =
        Setup::new("--cloud-provider=hetzner --namespace=kube-system --nodes=0:3:cx23:fsn1:talos --v=4")
            .with_file(format!("{config:#}\n"))
            .with("PUBLIC_IPV4", "1");
    let expected = json!({"image": image, "user_data": talos});
    scales_and_imports(lab, setup, json!({"nodeSelector": {"tier": "2", "spot": "false"}}), expected).await
}

in_the_lab!(legacy_variables);
async fn legacy_variables(lab: &Lab) -> Result<()> {
    let script = "#!/bin/bash\njoin --node-label only=here\n";
    let pools = ["cx23", "cx33", "cpx22"].into_iter().flat_map(|size| {
        ["fsn1", "nbg1", "hel1"].map(|location| format!("--nodes=0:10:{size}:{location}:{size}-{location} "))
    });
    let setup = Setup::new(&format!("--cloud-provider hetzner {}", pools.collect::<String>()))
        .with("CLOUD_INIT", BASE64_STANDARD.encode(script) + "\n")
        .with("IMAGE", "debian-13");
    let expected = json!({"user_data": script, "labels": {GROUP_LABEL: "cx23-nbg1"}});
    scales_and_imports(
        lab,
        setup,
        json!({"nodeSelector": {"topology.kubernetes.io/region": "nbg1"}}),
        expected,
    )
    .await
}

in_the_lab!(subchart_values);
async fn subchart_values(lab: &Lab) -> Result<()> {
    let config = json!({"imagesForArch": {"amd64": "debian-12", "arm64": ""}, "nodeConfigs": {"a": {"cloudInit": CLOUD_CONFIG}}});
    let setup = Setup::new(
        "--cloud-provider=aws --cloud-provider=hetzner --nodes=0:2:cx23:fsn1:a --kube-api-content-type=application/json \
         --emit-per-nodegroup-metrics=true --unremovable-node-recheck-timeout=1m --scale-down-delay-type-local=true \
         --capacity-buffer-controller-enabled=true --capacity-buffer-pod-injection-enabled=true",
    )
    .with("CLUSTER_CONFIG", encoded(config));
    let setup = ["CLUSTER_CONFIG_FILE", "NETWORK", "FIREWALL", "SSH_KEY", "PUBLIC_IPV4"]
        .into_iter()
        .fold(setup, |setup, name| setup.with(name, ""));
    scales_and_imports(lab, setup, json!({}), json!({"user_data": CLOUD_CONFIG, "private_ip": null})).await
}

in_the_lab!(careless_but_working);
async fn careless_but_working(lab: &Lab) -> Result<()> {
    let priorities = json!({"priorities": "50: [dear]\n10: ['.*']"});
    let metadata = json!({"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"});
    lab.api
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": priorities}))
        .await?;
    let image = lab.snapshots.amd64.to_string();
    let config = json!({
        "ImagesForArch": {"amd64": image, "arm64": image},
        "nodeconfigs": {
            "cheap": {"cloudinit": CLOUD_CONFIG, "imagesForArch": {"amd64": image, "arm64": null}, "taints": null},
            "dear": {"cloudInit": CLOUD_CONFIG, "serverLabels": {GROUP_LABEL: "dear"}},
        },
    });
    let setup =
        Setup::new("--expander=priority,least-waste --nodes=0:2:cx23:fsn1:cheap --nodes=0:2:cpx32:fsn1:dear")
            .with("CLUSTER_CONFIG", encoded(config).trim_end_matches('='));
    scales_and_imports(
        lab,
        setup,
        json!({}),
        json!({"server_type": "cpx32", "labels": {GROUP_LABEL: "dear"}}),
    )
    .await
}

in_the_lab!(kops);
async fn kops(lab: &Lab) -> Result<()> {
    let labels = json!({"kops.k8s.io/cluster": "prod.example", "kops.k8s.io/instance-group": "nodes"});
    let group = lab.hetzner.add_placement_group("nodes");
    let pool = json!({"cloudInit": CLOUD_CONFIG, "serverLabels": labels, "placementGroup": "nodes"});
    let config = json!({"imagesForArch": {"amd64": "ubuntu-24.04"}, "nodeConfigs": {"nodes": pool}});
    let setup = Setup::new(
        "--cloud-provider=hetzner --nodes=0:3:cx23:fsn1:nodes --cordon-node-before-terminating=true",
    )
    .with("CLUSTER_CONFIG", encoded(config));
    scales_and_imports(lab, setup, json!({}), json!({"labels": labels, "placement_group": group})).await
}
