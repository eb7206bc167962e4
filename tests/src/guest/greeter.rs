//! The pod that proves a booted node, and the checks of that node.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::IMAGE;
use crate::hardware::Hardware;
use crate::{Kubernetes, Object, wait};

/// The labels and taints of the pool that [`pod`] asks for.
pub fn web_node() -> Value {
    json!({"labels": {"team": "web"}, "taints": [{"key": "dedicated", "value": "web", "effect": "NoSchedule"}]})
}

/// A pod that prints its own hostname.
pub fn pod() -> Value {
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

/// Waits until the [`pod`] has printed for the `run`th time, from 0. Returns its Ready Node.
/// `read` gives the content of a file of the node.
pub async fn await_greeting(
    api: &Kubernetes,
    read: impl AsyncFn(&str) -> Result<String>,
    run: u64,
) -> Result<Object> {
    wait::until(&format!("run {run} of the container has begun"), async || {
        let pod = api.get("Pod", "greeter").await?;
        ensure!(pod.is("Ready") && pod["status"]["containerStatuses"][0]["restartCount"] == run, "{pod:?}");
        let log = read(&format!("/var/log/pods/default_greeter_{}/app/{run}.log", pod.text("/metadata/uid")))
            .await?;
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
