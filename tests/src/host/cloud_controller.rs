//! A stand-in for Hetzner's cloud controller manager.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Site;
use crate::node::UNINITIALIZED_TAINT;
use crate::{Kubernetes, Object};

/// What the real one's chart and process leave in a cluster.
pub fn manifests() -> String {
    format!(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {{name: hcloud-cloud-controller-manager, namespace: kube-system}}
spec:
  replicas: 1
  selector: {{matchLabels: {{app.kubernetes.io/name: hcloud-cloud-controller-manager}}}}
  template:
    metadata: {{labels: {{app.kubernetes.io/name: hcloud-cloud-controller-manager}}}}
    spec:
      tolerations: [{{operator: Exists}}]
      containers:
        - name: hcloud-cloud-controller-manager
          image: hetznercloud/hcloud-cloud-controller-manager:v1.35.0
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{name: cloud-controller-manager, namespace: kube-system}}
spec: {{holderIdentity: lab, leaseDurationSeconds: 3600, renewTime: '{:.6}'}}
",
        jiff::Timestamp::now()
    )
}

pub async fn run(site: Arc<Site>) {
    let api = Kubernetes::new(site.admin.clone());
    loop {
        for node in api.list("Node").await.unwrap_or_default() {
            // A conflict is mended in the next round.
            let _ = reconcile(&site, &api, &node).await;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn reconcile(site: &Site, api: &Kubernetes, node: &Object) -> Result<()> {
    let id = node.text("/spec/providerID");
    if !id.is_empty() && !id.starts_with("hcloud://") {
        return Ok(());
    }
    let mut servers = site.hosts().into_iter().filter(|host| host.exists()).map(|host| host.hardware());
    let server = servers
        .find(|server| if id.is_empty() { server.hostname == node.name() } else { server.provider_id == id });
    let (waits, others): (Vec<&Value>, Vec<_>) =
        node.items("/spec/taints").iter().partition(|taint| taint["key"] == UNINITIALIZED_TAINT);
    match server {
        None if !node.is("Ready") => api.delete("Node", node.name()).await,
        Some(server) if !waits.is_empty() => {
            let initialized = json!({
                "metadata": {"labels": server.topology, "resourceVersion": node["metadata"]["resourceVersion"]},
                "spec": {"providerID": server.provider_id, "taints": others},
            });
            api.patch("Node", node.name(), initialized).await
        }
        _ => Ok(()),
    }
}
