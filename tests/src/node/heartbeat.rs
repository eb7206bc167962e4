//! Registering a Node and keeping it alive.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::pods::{PodRunner, Presence};

const HEARTBEAT: Duration = Duration::from_secs(10);

/// The Node that a kubelet registers.
#[derive(Clone, Debug, Default)]
pub struct NodePlan {
    pub name: String,
    pub provider_id: Option<String>,
    pub address: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    pub capacity: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, String>,
}

impl NodePlan {
    /// With the labels that every kubelet sets, and no room.
    pub fn new(name: &str, architecture: &str) -> Self {
        let labels = [
            ("kubernetes.io/hostname", name),
            ("kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", architecture),
            ("beta.kubernetes.io/os", "linux"),
            ("beta.kubernetes.io/arch", architecture),
        ];
        let labels = labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self { name: name.to_owned(), labels, ..Self::default() }
    }

    pub fn with_room(self, cpu: &str, memory: &str) -> Self {
        let room = [("cpu", cpu), ("memory", memory), ("pods", "110"), ("ephemeral-storage", "30Gi")];
        let room: BTreeMap<_, _> =
            room.into_iter().map(|(name, size)| (name.to_owned(), size.to_owned())).collect();
        Self { capacity: room.clone(), allocatable: room, ..self }
    }

    fn node(&self, version: &str) -> Result<Node> {
        let addresses = self.address.iter().map(|address| json!({"type": "InternalIP", "address": address}));
        let hostname = json!({"type": "Hostname", "address": self.name});
        Ok(serde_json::from_value(json!({
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"providerID": self.provider_id, "taints": self.taints},
            "status": {
                "capacity": self.capacity, "allocatable": self.allocatable,
                "addresses": addresses.chain([hostname]).collect::<Vec<_>>(),
                "conditions": [readiness("False", "KubeletNotReady")],
                "nodeInfo": {
                    "kubeletVersion": version, "operatingSystem": "linux",
                    "architecture": self.labels.get("kubernetes.io/arch"),
                },
            },
        }))?)
    }
}

/// A kubelet that has registered. Its pods run for as long as this lives.
pub struct Kubelet {
    client: Client,
    node: Node,
    _presence: Presence,
}

impl Kubelet {
    /// Creates the Node, or takes up the one of that name, as a starting kubelet does.
    pub async fn register(client: Client, plan: &NodePlan, version: &str, pods: &PodRunner) -> Result<Self> {
        let nodes = Api::<Node>::all(client.clone());
        let node = match nodes.create(&PostParams::default(), &plan.node(version)?).await {
            Err(kube::Error::Api(status)) if status.code == 409 => nodes.get(&plan.name).await?,
            created => created?,
        };
        report(&client, &plan.name, "True", "KubeletReady").await?;
        Ok(Self { client, node, _presence: pods.serve(&plan.name) })
    }

    /// Sends heartbeats for ever. Like a real kubelet, it never registers again if its Node is deleted.
    pub async fn run(self) {
        loop {
            // The API server may be down, or the Node gone. A kubelet logs that and goes on.
            let _ = self.beat().await;
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    async fn beat(&self) -> Result<()> {
        let name = self.node.metadata.name.as_deref().unwrap_or_default();
        let node = Api::<Node>::all(self.client.clone()).get(name).await?;
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        if conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "Unknown") {
            report(&self.client, name, "True", "KubeletReady").await?;
        }
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {
                "name": name,
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.metadata.uid}],
            },
            "spec": {
                "holderIdentity": name, "leaseDurationSeconds": 40,
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        });
        let leases = Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        leases.patch(name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await?;
        Ok(())
    }
}

/// Does at once what the node controller does after 50 seconds of silence.
pub async fn mark_unreachable(client: &Client, node: &str) -> Result<()> {
    report(client, node, "Unknown", "NodeStatusUnknown").await
}

async fn report(client: &Client, node: &str, ready: &str, reason: &str) -> Result<()> {
    let patch = Patch::Strategic(json!({"status": {"conditions": [readiness(ready, reason)]}}));
    Api::<Node>::all(client.clone()).patch_status(node, &PatchParams::default(), &patch).await?;
    Ok(())
}

fn readiness(status: &str, reason: &str) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
}
