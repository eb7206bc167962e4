//! Nodes that Slipway did not buy.

use anyhow::Result;
use serde_json::json;
use slipway_lab::Lab;
use slipway_lab::node::NodePlan;

const PROVIDER_IDS: [Option<&str>; 8] = [
    Some("rke2://x"),
    Some("hrobot://1"),
    Some("hcloud://bm-1"),
    Some("aws:///z/i-1"),
    Some("hcloud://not-a-number"),
    Some("hcloud://404"),
    Some("::// malformed"),
    None,
];

in_the_lab!(foreign_nodes_are_capacity_stop_nothing_and_are_never_written_to);
async fn foreign_nodes_are_capacity_stop_nothing_and_are_never_written_to(lab: &Lab) -> Result<()> {
    for (number, provider_id) in PROVIDER_IDS.into_iter().enumerate() {
        let mut plan = NodePlan::new(&format!("foreign-{number}"), "amd64").with_room("2", "4Gi");
        plan.provider_id = provider_id.map(str::to_owned);
        // Not even the pool's own label makes a node Slipway's.
        plan.labels.insert("slipway.dev/pool".into(), "workers".into());
        lab.hosts.add_node(&plan).await?;
    }
    lab.deploy("web", PROVIDER_IDS.len(), "1500m", json!({})).await?;
    lab.await_running("web", PROVIDER_IDS.len()).await?;
    lab.apply_pool("workers", json!({})).await?;
    lab.start_scaler().await?;

    lab.scale("web", PROVIDER_IDS.len() + 1).await?;
    lab.await_running("web", PROVIDER_IDS.len() + 1).await?;
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await?;

    assert_eq!(lab.purchases(), 1);
    assert_eq!(lab.api.list("Node").await?.len(), PROVIDER_IDS.len());
    let calls = lab.proxy.traffic().calls("*");
    let writes: Vec<_> = calls.iter().filter(|call| call.is_write()).map(|call| &call.path).collect();
    assert!(writes.iter().any(|path| path.contains("/nodes/workers-")), "the log shows writes to Nodes");
    assert!(!writes.iter().any(|path| path.contains("foreign")), "{writes:?}");
    Ok(())
}
