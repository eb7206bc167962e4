//! The Events that people look for on cluster-autoscaler's status ConfigMap.

use anyhow::{Result, ensure};
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::hetzner::SoldOut;
use slipway_lab::host::Boot;
use slipway_lab::{Lab, wait};

use super::Setup;

async fn await_described(lab: &Lab, reasons: &[&str]) -> Result<()> {
    wait::until(&format!("the ConfigMap shows {reasons:?}"), async || {
        let command = ["describe", "configmap", "cluster-autoscaler-status", "-n", "kube-system"];
        let text = lab.plane.kubectl(&command).await?;
        let shown: Vec<_> = text.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
        ensure!(reasons.iter().all(|reason| shown.contains(reason)), "it shows {text}");
        Ok(())
    })
    .await
}

in_the_lab!(the_status_config_map_gets_upstream_s_events);
async fn the_status_config_map_gets_upstream_s_events(lab: &Lab) -> Result<()> {
    lab.hetzner.sell_out("cx23", "*", SoldOut::AtCall);
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.deploy("web", 2, "1500m", serde_json::json!({})).await?;
    let setup = Setup::new(
        "--nodes=0:5:cx23:fsn1:pool --max-nodes-total=1 --max-node-provision-time=10s \
         --sold-out-rest=1s --cloud-sync-interval=1s",
    );
    setup
        .with("CLOUD_INIT", "I2Nsb3VkLWNvbmZpZwo=")
        .with("IMAGE", "debian-13")
        .hurried()
        .launch(lab)?
        .start()
        .await?;
    await_described(lab, &["ScaledUpGroup", "FailedToScaleUpGroup"]).await?;

    lab.hetzner.configure(|settings| settings.sold_out.clear());
    lab.await_host(0).await?;
    lab.hosts.on_boot(|_, options| options.boot = Boot::AsNode(Vec::new()));
    await_described(lab, &["MaxNodesTotalReached", "ScaleUpTimedOut", "DeleteUnregistered"]).await?;

    lab.await_machines(1).await?;
    lab.scale("web", 0).await?;
    await_described(lab, &["ScaleDownEmpty"]).await?;

    lab.hetzner.traffic().inject(Rule::on("GET /servers").fault(Fault::BadGateway));
    await_described(lab, &["ClusterUnhealthy"]).await
}
