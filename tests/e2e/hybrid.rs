//! One scaler with pools at Hetzner and at AWS.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use slipway_lab::aws::Aws;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::hetzner::SoldOut;
use slipway_lab::lab::merge;
use slipway_lab::{Lab, wait};

/// Hetzner is preferred. No node leaves unless its Machine is deleted.
async fn two_pools(lab: &Lab) -> Result<Aws> {
    let aws = Aws::start(lab).await?;
    let stay = json!({"disruption": {"idleAfter": "1h"}});
    lab.apply_pool("hetzner", merge(stay.clone(), json!({"weight": 10}))).await?;
    lab.apply_pool("aws", merge(aws.ec2_pool(json!({})), stay)).await?;
    Ok(aws)
}

/// Runs a pod that fills a node, and returns the scheme of its Node's provider ID.
async fn lands_on(lab: &Lab, name: &str, changes: Value) -> Result<String> {
    lab.deploy(name, 1, "1500m", changes).await?;
    let node = lab.await_running(name, 1).await?.remove(0);
    Ok(node.text("/spec/providerID").split(':').next().unwrap_or_default().to_owned())
}

in_the_lab!(pods_land_on_aws_while_hetzner_is_sold_out_and_on_hetzner_again_once_it_is_not);
async fn pods_land_on_aws_while_hetzner_is_sold_out_and_on_hetzner_again_once_it_is_not(
    lab: &Lab,
) -> Result<()> {
    let aws = two_pools(lab).await?;
    lab.hosts.start_cloud_controller().await?;
    lab.hetzner.sell_out("*", "*", SoldOut::AtCall);
    let rest = Duration::from_secs(3);
    aws.scaler(lab)?.flag("sold-out-rest", format!("{rest:?}")).start().await?;
    assert_eq!(lands_on(lab, "during", json!({})).await?, "aws");
    lab.await_event("NodePool", "SoldOut").await?;

    lab.hetzner.configure(|settings| settings.sold_out.clear());
    wait::holds("nothing more is bought", rest * 2, async || {
        ensure!(lab.purchases() == 0);
        Ok(())
    })
    .await?;
    assert_eq!(lands_on(lab, "after", json!({})).await?, "hcloud");

    let administrator = aws.scaler(lab)?.flag("kubeconfig", lab.plane.kubeconfig().display());
    let report = String::from_utf8(administrator.output(&["check"]).await?.stdout)?;
    assert!(report.contains("wireguard-native") && report.contains("UDP 51820"), "{report}");
    Ok(())
}

in_the_lab!(with_either_cloud_down_or_its_credentials_wrong_the_other_scales_and_nothing_is_deleted);
async fn with_either_cloud_down_or_its_credentials_wrong_the_other_scales_and_nothing_is_deleted(
    lab: &Lab,
) -> Result<()> {
    let aws = two_pools(lab).await?;
    let launch = aws.scaler(lab)?;
    let mut scaler = launch.clone().start().await?;
    for pool in ["hetzner", "aws"] {
        lands_on(lab, pool, json!({"nodeSelector": {"slipway.dev/pool": pool}})).await?;
    }
    let outage = || Rule::on("*").fault(Fault::BadGateway);

    for (troubled, traffic, secret, healthy) in [
        ("hetzner", lab.hetzner.traffic(), "HCLOUD_TOKEN", "aws"),
        ("aws", aws.traffic(), "AWS_SECRET_ACCESS_KEY", "hcloud"),
    ] {
        scaler.stop().await?;
        traffic.inject(outage());
        scaler = launch.clone().start().await?;
        assert_eq!(lands_on(lab, &format!("{troubled}-down"), json!({})).await?, healthy);
        lab.await_object("NodePool", troubled, "deletes nothing", |pool| pool.is("DeletionsStopped")).await?;

        scaler.stop().await?;
        traffic.clear_rules();
        scaler = launch.clone().env(secret, "wrong").start().await?;
        assert_eq!(lands_on(lab, &format!("{troubled}-refuses"), json!({})).await?, healthy);
    }

    lab.await_machines(6).await?;
    assert_eq!((lab.hetzner.servers().len(), aws.instances().await.len()), (3, 3));
    assert!(lab.hosts.all().iter().all(|host| host.exists()));
    assert!(!scaler.log().contains(&aws.credentials().session_token));
    Ok(())
}
