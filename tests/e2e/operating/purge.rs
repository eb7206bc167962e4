use anyhow::Result;
use serde_json::json;
use slipway_lab::Lab;
use slipway_lab::host::Boot;
use slipway_lab::node::NodePlan;

use super::report;

fn names(lab: &Lab) -> Vec<String> {
    let mut names: Vec<_> = lab.hetzner.servers().into_iter().map(|server| server.name).collect();
    names.sort();
    names
}

in_the_lab!(purge_deletes_only_what_it_is_asked_for_even_with_the_cluster_gone);
async fn purge_deletes_only_what_it_is_asked_for_even_with_the_cluster_gone(lab: &Lab) -> Result<()> {
    let cluster = lab.api.get("Namespace", "kube-system").await?.text("/metadata/uid").to_owned();
    lab.hosts.on_boot(|hardware, options| {
        let joins = ["adopted", "unrecorded"].contains(&&*hardware.hostname)
            || hardware.hostname.starts_with("workers");
        options.boot = if joins { Boot::AsNode(Vec::new()) } else { Boot::Never };
    });
    let ours =
        json!({"slipway.dev/cluster": cluster, "slipway.dev/scaler": "kube-system.cluster-autoscaler"});
    let create = |name: &str, labels| {
        lab.hetzner.create_server(json!({"name": name, "server_type": "cx23", "location": "fsn1", "image": "debian-13", "labels": labels}))
    };
    create("adopted", json!({"hcloud/node-group": "workers"}))?;
    lab.await_object("Node", "adopted", "is Ready", |node| node.is("Ready")).await?;
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}, "hetzner": {"nodeGroup": "workers"}}))
        .await?;
    lab.deploy("web", 2, "1500m", json!({})).await?;
    let scaler = lab.start_scaler().await?;
    lab.await_machines(2).await?;
    scaler.stop().await?;
    create("by-hand", json!({}))?;
    create("other-cluster", json!({"hcloud/node-group": "workers", "slipway.dev/cluster": "other"}))?;
    create("other-pool", json!({"hcloud/node-group": "other"}))?;
    create("stray", ours.clone())?;
    create("unrecorded", ours.clone())?;
    // Nothing but its address ties this one to its Node.
    let network = lab.hetzner.add_network("private", &["10.0.7.0/24"]);
    lab.hetzner.create_server(json!({
        "name": "renamed", "server_type": "cx23", "location": "fsn1", "image": "debian-13", "labels": ours, "networks": [network],
    }))?;
    let address = Some(lab.server("renamed")?.json.text("/private_net/0/ip").to_owned());
    lab.hosts.add_node(&NodePlan { address, ..NodePlan::new("another-name", "amd64") }).await?;
    lab.await_object("Node", "unrecorded", "is Ready", |node| node.is("Ready")).await?;

    let (user, all) = (lab.administrator()?, names(lab));
    let (_, listed) = report(&user, &["purge", "--dry-run"]).await?;
    assert_eq!(
        listed["servers"].as_array().map(Vec::len),
        Some(5),
        "adopted, bought, stray, unrecorded and renamed: {listed:#}"
    );
    assert_eq!(user.output(&["purge"]).await?.status.code(), Some(1), "nobody said yes");
    assert_eq!(names(lab), all);

    user.succeeds(&["purge", "--orphans", "--yes"]).await?;
    assert_eq!(all.iter().filter(|name| !names(lab).contains(name)).collect::<Vec<_>>(), ["stray"]);

    let without_cluster = user.flag("kubeconfig", "/nonexistent");
    assert!(
        String::from_utf8(without_cluster.output(&["purge", "--yes"]).await?.stderr)?
            .contains("--cluster-id")
    );
    without_cluster.succeeds(&["purge", "--cluster-id", &cluster, "--pool", "workers", "--yes"]).await?;
    assert_eq!(names(lab), ["by-hand", "other-cluster", "other-pool"]);
    Ok(())
}
