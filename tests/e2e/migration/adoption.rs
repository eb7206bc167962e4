//! Servers that were there first, and what is left when Slipway goes.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::host::Boot;
use slipway_lab::process::Process;
use slipway_lab::{Distribution, Lab, Object, guest, scratch, tools, wait};

use super::{GROUP_LABEL, Setup, zipped_mime};

const WHILE: Duration = Duration::from_secs(4);

fn setup() -> Setup {
    Setup::new("--cloud-provider=hetzner --nodes=0:5:cx23:fsn1:pool")
        .with("CLOUD_INIT", BASE64_STANDARD.encode("#cloud-config\n"))
        .with("IMAGE", "debian-13")
}

/// Servers join whatever their user data says, unless they are the agent's or their name says otherwise.
fn boot_by_name(lab: &Lab) {
    lab.hosts.on_boot(|hardware, options| {
        options.boot = match &hardware.hostname {
            name if name.contains("elsewhere") => Boot::Never,
            _ if String::from_utf8_lossy(&hardware.user_data).contains("slipway") => Boot::FromUserData,
            _ => Boot::AsNode(Vec::new()),
        }
    });
}

/// A server as cluster-autoscaler makes it.
fn inherit(lab: &Lab, name: &str) -> Result<u64> {
    let labels = json!({GROUP_LABEL: "pool"});
    lab.hetzner.create_server(json!({"name": name, "server_type": "cx23", "location": "fsn1", "image": "debian-13", "labels": labels}))
}

async fn inherit_busy_servers(lab: &Lab) -> Result<()> {
    boot_by_name(lab);
    inherit(lab, "pool-1a")?;
    inherit(lab, "pool-2b")?;
    lab.deploy("web", 2, "1500m", json!({})).await?;
    lab.await_running("web", 2).await.map(drop)
}

async fn the_cloud_is_left_alone(lab: &Lab) -> Result<()> {
    wait::holds("nothing is written to the cloud", WHILE, async || {
        let writes = lab.hetzner.traffic().log().into_iter().filter(|exchange| exchange.call.is_write());
        let writes: Vec<_> = writes.map(|exchange| exchange.call.path).collect();
        ensure!(writes.is_empty(), "there were {writes:?}");
        Ok(())
    })
    .await
}

in_the_lab!(servers_are_adopted_without_a_write_and_outlive_their_flag);
async fn servers_are_adopted_without_a_write_and_outlive_their_flag(lab: &Lab) -> Result<()> {
    inherit_busy_servers(lab).await?;
    inherit(lab, "pool-elsewhere")?;
    // The young server without a Node may be on its way for this third pod.
    lab.scale("web", 3).await?;
    let scaler = setup().hurried().launch(lab)?.start().await?;
    lab.await_machines(2).await?;

    lab.api
        .patch(
            "NodePool",
            "pool",
            json!({"spec": {"limits": {"minNodes": 9, "enforceMinNodes": true, "maxNodes": 50}}}),
        )
        .await?;
    lab.await_object("NodePool", "pool", "is as the flag says", |pool| {
        pool["spec"]["limits"]["maxNodes"] == 5
    })
    .await?;
    let document = |map: &slipway_lab::Object| {
        serde_saphyr::from_str::<Value>(map.text("/data/status")).unwrap_or_default()
    };
    let counts_both =
        |map: &_| document(map)["nodeGroups"][0]["health"]["nodeCounts"]["registered"]["ready"] == 2;
    let status = document(
        &lab.await_object("ConfigMap", "kube-system/cluster-autoscaler-status", "counts both", counts_both)
            .await?,
    );
    assert_eq!(
        (&status["autoscalerStatus"], &status["clusterWide"]["health"]["status"]),
        (&json!("Running"), &json!("Healthy"))
    );
    assert_eq!(
        (&status["nodeGroups"][0]["name"], &status["nodeGroups"][0]["health"]["maxSize"]),
        (&json!("pool"), &json!(5))
    );
    the_cloud_is_left_alone(lab).await?;

    scaler.stop().await?;
    lab.scale("web", 0).await?;
    let scaler = lab.start_scaler().await?;
    wait::until("the pool is gone", async || {
        lab.api.get("NodePool", "pool").await.err().context("it is there")
    })
    .await?;
    the_cloud_is_left_alone(lab).await?;

    scaler.stop().await?;
    setup().hurried().launch(lab)?.start().await?;
    let one_is_left = async || (lab.hetzner.servers().len() == 1).then_some(()).context("more are");
    wait::until("the idle servers are adopted again and removed", one_is_left).await?;
    assert_eq!(
        lab.hetzner.servers().iter().map(|server| &server.name).collect::<Vec<_>>(),
        ["pool-elsewhere"]
    );
    Ok(())
}

in_the_lab!(adopted_servers_roll_onto_the_agent_new_node_first);
async fn adopted_servers_roll_onto_the_agent_new_node_first(lab: &Lab) -> Result<()> {
    inherit_busy_servers(lab).await?;
    lab.hosts.start_cloud_controller().await?;
    let config =
        json!({"server": lab.plane.join_url(), "token": "the-cluster-token", "node-label": ["team=web"]});
    let files = json!([{"path": "/tmp/config.yaml", "encoding": "base64", "content": BASE64_STANDARD.encode(config.to_string())}]);
    let user_data = zipped_mime(&format!("#cloud-config\nwrite_files: {files}\n"))?;
    let pools =
        json!({"imagesForArch": {"amd64": "debian-13"}, "nodeConfigs": {"pool": {"cloudInit": user_data}}});
    let mut setup = setup().with_file(pools).with("NETWORK", "cluster").hurried();
    // The cloud controller's pod has landed on one of them.
    setup.arguments.push("--skip-nodes-with-system-pods=false".to_owned());
    setup.apply(lab).await?;

    let imported = lab.administrator()?.succeeds(&["import", "--agent"]).await?;
    assert!(!imported.contains("the-cluster-token"));
    lab.api.apply(imported).await?;
    lab.start_scaler().await?;

    let mut fewest = usize::MAX;
    wait::until("only servers from the snapshot are left", async || {
        let nodes = lab.api.list("Node").await?;
        fewest = fewest.min(
            nodes.iter().filter(|node| node.is("Ready") && node.items("/spec/taints").is_empty()).count(),
        );
        let servers = lab.hetzner.servers();
        ensure!(servers.iter().all(|server| server.image == lab.snapshots.amd64), "there are {servers:?}");
        Ok(())
    })
    .await?;
    assert!(fewest >= 2, "the cluster was down to {fewest} usable nodes");
    assert!(lab.await_running("web", 2).await?.iter().all(|node| node.label("team") == Some("web")));
    Ok(())
}

in_the_lab!(the_chart_s_pods_stay_off_adopted_and_bought_nodes_of_a_flag_s_pool);
async fn the_chart_s_pods_stay_off_adopted_and_bought_nodes_of_a_flag_s_pool(lab: &Lab) -> Result<()> {
    inherit_busy_servers(lab).await?;
    let manifest = std::fs::read_to_string(tools::repository().join("scaler/chart/manifests/slipway.yaml"))?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest)?;
    lab.api.apply(objects.iter().find(|it| it["kind"] == "Deployment").context("no Deployment")?).await?;
    let await_replicas = async |what: &str, test: fn(&Object) -> bool| {
        wait::until(what, async || {
            let mut pods = lab.api.select("Pod", "app.kubernetes.io/name=slipway").await?;
            pods.retain(|pod| !pod.is_deleting());
            ensure!(pods.len() == 2 && pods.iter().all(test), "they are {pods:?}");
            Ok(())
        })
        .await
    };
    await_replicas("both run on nodes that are not adopted yet", |pod| pod.is("Ready")).await?;

    setup().launch(lab)?.start().await?;
    lab.scale("web", 3).await?;
    lab.await_machines(3).await?;
    let report = lab.administrator()?.succeeds(&["check"]).await?;
    assert!(report.contains("a node of the pool pool, where"), "{report}");

    lab.plane
        .kubectl(&["delete", "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=slipway"])
        .await?;
    await_replicas("no node takes them", |pod| {
        pod.condition("PodScheduled")
            .is_some_and(|it| it["message"].to_string().contains("3 node(s) didn't match"))
    })
    .await?;
    lab.await_event("Pod", "NotTriggerScaleUp").await?;
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(without_its_manifest_the_scaler_names_it);
async fn without_its_manifest_the_scaler_names_it(lab: &Lab) -> Result<()> {
    for command in [
        "create serviceaccount ca -n kube-system",
        "create clusterrole ca --verb=get --resource=namespaces",
        "create clusterrolebinding ca --clusterrole=ca --serviceaccount=kube-system:ca",
    ] {
        lab.plane.kubectl(&command.split(' ').collect::<Vec<_>>()).await?;
    }
    let token = lab.plane.kubectl(&["create", "token", "ca", "-n", "kube-system"]).await?;
    let kubeconfig = super::saved(&lab.plane.kubeconfig_for(&lab.plane.url(), token.trim()).to_string())?;
    let launch = setup()
        .launch(lab)?
        .flag("kubeconfig", kubeconfig.display())
        .flag("leader-elect-resource-name", "ca");
    let manifest = ["manifest", "--service-account=ca", "--leader-elect-resource-name=ca"];
    wait::until("it exits with the command", async || {
        let said = String::from_utf8(launch.output(&["run"]).await?.stderr)?;
        ensure!(said.contains(&format!("slipway {} | kubectl apply", manifest.join(" "))), "it said {said}");
        Ok(())
    })
    .await?;

    lab.api
        .apply(lab.administrator()?.without_flag("leader-elect-resource-name").succeeds(&manifest).await?)
        .await?;
    boot_by_name(lab);
    wait::until("it starts", async || launch.clone().start().await).await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    lab.await_running("web", 1).await.map(drop)
}

/// Needs `PEER`, the path of a real cluster-autoscaler with the Hetzner provider, 1.32 or later.
#[tokio::test]
#[cfg_attr(not(feature = "peer"), ignore = "needs root, and a cluster-autoscaler named by PEER")]
async fn cluster_autoscaler_hands_over_and_takes_back() -> Result<()> {
    let peer = std::env::var_os("PEER").context("PEER is not set")?;
    guest::isolated(async || Lab::run(Distribution::K3s, async |lab| there_and_back(lab, &peer).await).await)
        .await
}

async fn there_and_back(lab: &Lab, peer: &std::ffi::OsStr) -> Result<()> {
    let mut setup = setup().hurried();
    setup.arguments.extend(["--scan-interval=1s", "--node-delete-delay-after-taint=0s"].map(str::to_owned));
    let log = scratch::directory("peer")?.join("log");
    let start_upstream = || {
        let mut command = Command::new(peer);
        command.env_clear().envs(setup.environment()?).args(&setup.arguments);
        command.env("HCLOUD_TOKEN", lab.hetzner.token()).env("HCLOUD_ENDPOINT", lab.hetzner.endpoint());
        command.arg(format!("--kubeconfig={}", lab.plane.kubeconfig().display()));
        command.arg(format!("--address=127.0.0.1:{}", scratch::free_port()?));
        Process::spawn(command, &log)
    };
    boot_by_name(lab);
    // It does nothing in a cluster without a Ready node.
    lab.hosts.add_node(&slipway_lab::node::NodePlan::new("static", "amd64").with_room("500m", "1Gi")).await?;

    let upstream = start_upstream()?;
    lab.deploy("web", 1, "1500m", json!({})).await?;
    lab.await_running("web", 1).await.with_context(|| upstream.log())?;
    let slipway = setup.launch(lab)?.start().await?;
    wait::holds("Slipway waits for the Lease", WHILE, async || {
        lab.api.list("NodePool").await?.is_empty().then_some(()).context("it has made a pool")
    })
    .await?;

    upstream.kill();
    lab.await_machines(1).await?;
    lab.scale("web", 2).await?;
    lab.await_running("web", 2).await?;
    lab.await_machines(2).await?;

    slipway.stop().await?;
    let upstream = start_upstream()?;
    lab.scale("web", 0).await?;
    let both_gone = async || lab.hetzner.servers().is_empty().then_some(()).context("some are left");
    wait::until("it has removed its server and Slipway's", both_gone)
        .await
        .with_context(|| upstream.log())?;
    assert_eq!(lab.purchases(), 2);
    Ok(())
}

in_the_lab!(upstream_s_removal_taints_are_lifted_from_nodes_that_stay_and_set_on_those_that_go);
async fn upstream_s_removal_taints_are_lifted_from_nodes_that_stay_and_set_on_those_that_go(
    lab: &Lab,
) -> Result<()> {
    const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
    inherit_busy_servers(lab).await?;
    let left_behind = json!([
        {"key": TO_BE_DELETED, "value": "1700000000", "effect": "NoSchedule"},
        {"key": "DeletionCandidateOfClusterAutoscaler", "value": "1700000000", "effect": "PreferNoSchedule"},
        {"key": "slipway.dev/after-wave-2", "effect": "PreferNoSchedule"},
    ]);
    lab.api.patch("Node", "pool-1a", json!({"spec": {"taints": left_behind}})).await?;
    setup().launch(lab)?.start().await?;
    lab.await_object("Node", "pool-1a", "has no taint", |node| node.items("/spec/taints").is_empty()).await?;

    lab.scale("web", 0).await?;
    let counts_both = |map: &Object| map.text("/data/status").matches("candidates: 2").count() == 2;
    lab.await_object("ConfigMap", "kube-system/cluster-autoscaler-status", "has two candidates", counts_both)
        .await?;

    lab.hetzner.traffic().inject(Rule::on("DELETE /servers/*").fault(Fault::Refuse(503, "unavailable")));
    let machine = lab.await_machines(2).await?.remove(0);
    lab.api.delete("Machine", machine.name()).await?;
    let is_marked =
        |node: &Object| node.items("/spec/taints").iter().any(|taint| taint["key"] == TO_BE_DELETED);
    lab.await_object("Node", machine.text("/status/nodeName"), "leaves load balancers", is_marked)
        .await
        .map(drop)
}
