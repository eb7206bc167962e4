//! The lab's own control plane.

use anyhow::Result;
use serde_json::json;
use slipway_lab::{ControlPlane, Distribution};

#[tokio::test]
async fn a_control_plane_passes_for_its_distribution_and_can_be_restored() -> Result<()> {
    let plane = ControlPlane::lease(Distribution::K3s).await?;
    let api = plane.api().await?;
    assert!(api.client.apiserver_version().await?.git_version.ends_with("+k3s1"));
    let note = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});

    api.apply(note("before")).await?;
    let snapshot = plane.snapshot_etcd()?;
    api.apply(note("after")).await?;
    plane.restore_etcd(&snapshot).await?;

    api.get("ConfigMap", "before").await?;
    assert!(api.get("ConfigMap", "after").await.is_err());
    Ok(())
}
