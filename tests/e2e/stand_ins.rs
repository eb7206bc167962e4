//! The lab's own stand-ins: they join when all is right, and only then.

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::host::JOURNAL;
use slipway_lab::{Lab, wait};

fn order(lab: &Lab, name: &str, user_data: &str) -> Result<u64> {
    lab.hetzner.create_server(
        json!({"name": name, "server_type": "cx23", "image": "debian-13", "user_data": user_data}),
    )
}

async fn await_refusal(lab: &Lab, server: &str, reason: &str) -> Result<()> {
    wait::until(&format!("{server} fails with {reason}"), async || {
        let journal = lab.hosts.named(server)?.log(JOURNAL);
        ensure!(journal.contains(reason), "its journal says {journal:?}");
        Ok(())
    })
    .await
}

for_k3s_and_k0s!(a_stand_in_joins_with_a_live_token_and_allowed_labels_only);
async fn a_stand_in_joins_with_a_live_token_and_allowed_labels_only(lab: &Lab) -> Result<()> {
    let revoked = lab.own_user_data("team=web").await?;
    lab.api.erase("Secret", |secret| secret.name().starts_with("bootstrap-token-")).await?;
    order(lab, "revoked", &revoked)?;
    order(lab, "mislabelled", &lab.own_user_data("node-role.kubernetes.io/worker=true").await?)?;
    order(lab, "good", &lab.own_user_data("team=web").await?)?;

    lab.deploy("web", 1, "1", json!({"nodeSelector": {"team": "web"}})).await?;
    lab.await_running("web", 1).await?;
    await_refusal(lab, "revoked", "Unauthorized").await?;
    await_refusal(lab, "mislabelled", "--node-labels").await?;
    let nodes = lab.api.list("Node").await?;
    assert_eq!(nodes.iter().map(|node| node.name()).collect::<Vec<_>>(), ["good"]);
    Ok(())
}
