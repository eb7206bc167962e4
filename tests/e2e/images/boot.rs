//! The boot tier: the scaler's user data goes through real cloud-init and systemd to the static agent, and
//! a real kubelet and containerd run a real container.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use slipway_lab::guest::{Guest, IMAGE, isolated};
use slipway_lab::hardware::Hardware;
use slipway_lab::host::Boot;
use slipway_lab::{Distribution, Kubernetes, Lab, Object, tools, wait};

/// A guest with the node image, whose `k3s` is a stand-in around the real kubelet and containerd.
pub async fn k3s_guest(lab: &Lab) -> Result<Guest> {
    let guest = Guest::new().await?;
    guest.write("/etc/lab/ca.crt", lab.plane.ca_pem())?;
    guest.write("/etc/lab/k3s-version", lab.plane.release())?;
    guest.provision(&lab.plane.release(), &tools::repository().join("tests/boot/guest/k3s.py")).await?;
    Ok(guest)
}

/// Applies a pool, and returns the first server that the scaler buys after that. The lab does not boot it.
pub async fn next_server(lab: &Lab, pool: &str, changes: Value) -> Result<Hardware> {
    let earlier = lab.hosts.all().len();
    lab.hosts.on_boot(|_, quirks| quirks.boot = Boot::Never);
    lab.apply_pool(pool, changes).await?;
    wait::until("a server is powered on", async || {
        Ok(lab.hosts.all().get(earlier).context("there is none")?.hardware())
    })
    .await
}

/// The labels and taints of the pool that [`greeter`] asks for.
pub fn web_node() -> Value {
    json!({"labels": {"team": "web"}, "taints": [{"key": "dedicated", "value": "web", "effect": "NoSchedule"}]})
}

/// A pod that prints its own hostname.
pub fn greeter() -> Value {
    let script = "cat /proc/sys/kernel/hostname; trap exit TERM; sleep 9999 & wait";
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "greeter"},
        "spec": {
            "nodeSelector": {"team": "web"},
            "tolerations": [{"key": "dedicated", "value": "web"}],
            "containers": [{"name": "app", "image": IMAGE, "command": ["sh", "-c", script]}],
        },
    })
}

/// Waits until the [`greeter`] has printed in the guest for the `run`th time, from 0. Returns its Ready Node.
pub async fn await_greeting(api: &Kubernetes, guest: &Guest, run: u64) -> Result<Object> {
    wait::until(&format!("run {run} of the container has begun"), async || {
        let pod = api.get("Pod", "greeter").await?;
        ensure!(pod.is("Ready") && pod["status"]["containerStatuses"][0]["restartCount"] == run, "{pod:?}");
        let log = guest
            .read(&format!("/var/log/pods/default_greeter_{}/app/{run}.log", pod.text("/metadata/uid")))?;
        ensure!(log.ends_with(" greeter\n"), "it printed {log:?}");
        let node = api.get("Node", pod.text("/spec/nodeName")).await?;
        ensure!(node.is("Ready"), "{node:?}");
        Ok(node)
    })
    .await
}

/// Checks that the Node is the one that the pool and the server describe.
pub fn check_node(node: &Object, server: &Hardware) {
    assert_eq!(node.name(), server.hostname);
    assert_eq!(node.text("/spec/providerID"), server.provider_id);
    assert_eq!(node.label("team"), Some("web"));
    assert!(node.items("/spec/taints").contains(&web_node()["taints"][0]), "{node:?}");
    let private =
        server.interfaces.iter().find(|interface| interface.private).map(|it| it.address.to_string());
    assert!(
        node.items("/status/addresses").contains(&json!({"type": "InternalIP", "address": private})),
        "{node:?}"
    );
    assert!(node.text("/status/nodeInfo/containerRuntimeVersion").starts_with("containerd://"));
}

async fn joins_and_survives_a_reboot(lab: &Lab) -> Result<()> {
    let guest = k3s_guest(lab).await?;
    let scaler = lab.start_scaler().await?;
    lab.api.apply(greeter()).await?;
    let agent = json!({"privateInterface": "eth1", "defaultRoute": "gateway"});
    let server = next_server(lab, "web", json!({"node": web_node(), "boot": {"agent": agent}})).await?;
    let metadata = guest.plug_in(&server).await?;

    let booted = guest.boot()?;
    let first_boot = async {
        check_node(&await_greeting(&lab.api, &guest, 0).await?, &server);
        lab.await_machines(1).await?;
        wait::until("the token is revoked and the agent has ended", async || {
            ensure!(lab.join_tokens().await?.is_empty(), "there is a token");
            guest.run("slipway-agent status").await
        })
        .await
    };
    booted.explain(&guest, first_boot.await).await?;
    assert!(guest.run("ip route").await?.contains("default via 10.0.0.1 dev eth1"));

    scaler.kill();
    drop(metadata);
    booted.shut_down().await;
    let booted = guest.boot()?;
    booted.explain(&guest, await_greeting(&lab.api, &guest, 1).await).await?;
    booted.shut_down().await;

    assert_eq!(lab.purchases(), 1);
    let agent_log = guest.journal("--unit slipway-agent").await?;
    assert_eq!(agent_log.matches("Deactivated successfully").count(), 2, "{agent_log}");
    assert!(!guest.journal("--identifier systemd").await?.contains("ordering cycle"));
    let secret = guest.run(r"grep -oP '::\w{6}\.\K\w{16}' /etc/rancher/k3s/config.yaml").await?;
    assert!(!guest.journal("").await?.contains(secret.trim()), "the journal shows the token");
    Ok(())
}

#[tokio::test]
async fn a_booted_node_runs_a_container_and_comes_back_without_the_scaler_or_its_token() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, joins_and_survives_a_reboot).await).await
}
