//! The chart, the examples, the systemd unit and the getting-started page.

mod chart;
mod commands;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::node::NodePlan;
use slipway_lab::process::Process;
use slipway_lab::{Lab, scratch, tools, wait};

fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(tools::repository().join(path)).context(path.to_owned())
}

/// The commands of each step of the getting-started page.
pub fn getting_started() -> Result<[String; 6]> {
    let page = read("docs/getting-started.md")?;
    let (_, steps) = page.split_once("## 1. ").context("the page has no first step")?;
    let blocks = steps.split("```sh\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.to_owned()));
    blocks.collect::<Vec<_>>().try_into().map_err(|blocks| anyhow::anyhow!("the page has {blocks:?}"))
}

/// Runs commands as an administrator would, from the root of a clone.
async fn shell(lab: &Lab, script: &str) -> Result<String> {
    let directories = [tools::built("slipway")?, tools::fetched("helm")?];
    let directories = directories.iter().filter_map(|program| program.parent());
    let path = std::env::join_paths(directories.chain(["/usr/bin", "/bin"].map(Path::new)))?;
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script]).current_dir(tools::repository()).kill_on_drop(true);
    bash.env_clear()
        .env("PATH", path)
        .env("HOME", scratch::directory("home")?)
        .env("KUBECONFIG", lab.plane.kubeconfig());
    bash.env("HCLOUD_TOKEN", lab.hetzner.token()).env("HCLOUD_ENDPOINT", lab.hetzner.endpoint());
    bash.env("AWS_EC2_METADATA_DISABLED", "true").env("CHECKPOINT_DISABLE", "1");
    let output = bash.output().await?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{script}\n{stdout}{stderr}");
    Ok(stdout)
}

in_the_lab!(the_getting_started_page_leads_to_a_first_node);
async fn the_getting_started_page_leads_to_a_first_node(lab: &Lab) -> Result<()> {
    lab.plane.discard_afterwards();
    let [build, _, install, pool, workload, scale_down] = getting_started()?;
    // The lab has applied the plain manifest already.
    let variables = format!(
        "IMAGE=app.invalid/slipway NETWORK=cluster API_SERVER={}\nhelm() {{ command helm \"$@\" --take-ownership --force-conflicts; }}\n",
        lab.plane.join_url()
    );
    let follow = async |block: &str| shell(lab, &format!("{variables}{block}")).await;

    // The builds take too long for here: `make test-full` runs them, and Packer's test runs the second step.
    let rehearsal =
        r#"cargo() { :; }; make() { command make --dry-run "$@"; }; skopeo() { echo "pushed ${*: -2}"; }"#;
    let built = follow(&format!("{rehearsal}\n{build}")).await?;
    lab.hosts.add_node(&NodePlan::new("static", "amd64").with_room("500m", "1Gi")).await?;
    follow(&install).await?;
    let deployment = lab.api.get("Deployment", "kube-system/slipway").await?;
    let image = deployment.text("/spec/template/spec/containers/0/image");
    let packing = built.lines().find(|line| line.starts_with("make/oci-archive.sh"));
    let archive = packing.and_then(|line| line.split(' ').nth(2)).context("no image is packed")?;
    assert!(built.contains(&format!("pushed oci-archive:{archive} docker://{image}\n")), "{built}");
    // Its pods run nothing here, so a process stands in for them.
    lab.start_scaler().await?;
    lab.await_object("ConfigMap", "kube-system/cluster-autoscaler-status", "is there", |_| true).await?;
    assert!(follow(&pool).await?.contains("0 error(s)"));
    follow(&workload).await?;
    assert_eq!(lab.await_machines(1).await?[0].text("/spec/pool"), "workers");
    follow(&scale_down).await?;
    lab.await_nothing_left().await
}

in_the_lab!(the_systemd_unit_takes_a_cluster_from_no_nodes_to_one_and_back: k0s = K0s);
async fn the_systemd_unit_takes_a_cluster_from_no_nodes_to_one_and_back(lab: &Lab) -> Result<()> {
    let credentials = scratch::directory("credentials")?;
    let flags = "--service-account=outside --leader-elect-resource-name=outside";
    let kubeconfig = shell(lab, &format!("slipway kubeconfig {flags}")).await?;
    std::fs::write(credentials.join("kubeconfig"), kubeconfig)?;
    let settings = scratch::directory("etc")?;
    std::fs::write(settings.join("hcloud-token"), "revoked")?;
    let may = async |what| {
        shell(
            lab,
            &format!(
                "kubectl --kubeconfig={}/kubeconfig auth can-i -n kube-system {what}",
                credentials.display()
            ),
        )
        .await
    };
    wait::until("its roles apply", async || may("delete nodes").await).await?;
    assert!(may("list secrets").await.is_err());

    // The unit's own command line and variables, with what systemd would fill in.
    let unit = read("images/scaler/slipway.service")?.replace("%d", &credentials.display().to_string());
    let unit = unit.replace("/etc/slipway", &settings.display().to_string());
    let setting = |name| unit.lines().find_map(|line| line.strip_prefix(name)).context(name);
    let (join, metrics) = (scratch::free_port()?, scratch::free_port()?);
    let own_flags = format!(
        "--leader-elect-resource-name=outside --join-url=https://127.0.0.1:{join} --join-listen=127.0.0.1:{join} --address=127.0.0.1:{metrics} --cloud-sync-interval=1s"
    );
    let mut command = std::process::Command::new(tools::built("slipway")?);
    command.args(setting("ExecStart=")?.replace("$SLIPWAY_FLAGS", &own_flags).split(' ').skip(1));
    command
        .env_clear()
        .envs(setting("Environment=")?.split_once('='))
        .env("HCLOUD_ENDPOINT", lab.hetzner.endpoint())
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let scaler = Process::spawn(command, &credentials.join("log"))?;

    let import =
        "slipway import -f examples/k0sctl/k0sctl.yaml --server-type cx23 --location fsn1 --network cluster";
    lab.api.apply(shell(lab, import).await?).await?;
    let agent = json!({"server": lab.plane.join_url(), "version": null});
    let disruption = json!({"idleAfter": "1s", "holdPaidHour": false});
    lab.api
        .patch("NodePool", "workers", json!({"spec": {"boot": {"agent": agent}, "disruption": disruption}}))
        .await?;
    shell(
        lab,
        "kubectl -n kube-system create deployment coredns --image=app.invalid/dns --dry-run=client -o yaml \
                | sed 's/app: coredns/k8s-app: kube-dns/' | kubectl apply -f -",
    )
    .await?;

    lab.await_event("NodePool", "token you have provided is invalid").await.with_context(|| scaler.log())?;
    std::fs::write(settings.join("hcloud-token"), format!("{}\n", lab.hetzner.token()))?;

    assert!(lab.api.list("Node").await?.is_empty());
    lab.deploy("web", 1, "1", json!({})).await?;
    let nodes = lab.await_running("web", 1).await.with_context(|| scaler.log())?;
    assert_eq!(nodes[0].label("team"), Some("web"));
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await.with_context(|| scaler.log())?;
    assert_eq!(lab.purchases(), 1, "CoreDNS alone buys no node");
    Ok(())
}
