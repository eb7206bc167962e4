//! Auto Scaling group pools, in an RKE2 cluster that runs on its owner's machines.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::aws::{self, Aws};
use slipway_lab::node::NodePlan;
use slipway_lab::{Distribution, Lab, wait};

const GROUP: &str = "Burst_Workers";
const TAGS: [(&str, &str); 2] = [
    ("k8s.io/cluster-autoscaler/node-template/label/site", "aws"),
    ("k8s.io/cluster-autoscaler/enabled", "true"),
];

/// A group whose own bootstrap leaves it to RKE2 to make up provider IDs.
async fn account_with_group(lab: &Lab, size: usize) -> Result<Aws> {
    let aws = Aws::start(lab).await?;
    aws.add_group(GROUP, size, &lab.own_user_data("site=aws").await?, &TAGS).await?;
    Ok(aws)
}

async fn apply_pool(lab: &Lab) -> Result<()> {
    lab.apply_pool("burst", json!({"hetzner": null, "boot": null, "autoScalingGroup": {"name": GROUP}})).await
}

async fn deploy(lab: &Lab, name: &str) -> Result<()> {
    lab.deploy(name, 1, "1500m", json!({"nodeSelector": {"site": "aws"}})).await
}

async fn add_own_machine(lab: &Lab, name: &str, address: &str) -> Result<()> {
    let mut plan = NodePlan::new(name, "amd64").with_room("8", "16Gi");
    (plan.provider_id, plan.address) = (Some(format!("rke2://{name}")), Some(address.to_owned()));
    lab.hosts.add_node(&plan).await
}

async fn await_size(aws: &Aws, size: usize) -> Result<()> {
    wait::until(&format!("the group has and wants {size} instances"), async || {
        let found = (aws.instances().await.len(), aws.desired_capacity(GROUP).await?);
        ensure!(found == (size, size), "it has and wants {found:?}");
        Ok(())
    })
    .await
}

in_the_lab!(a_pod_that_selects_a_group_gets_an_instance_and_the_drained_one_is_the_one_that_goes: rke2 = Rke2);
async fn a_pod_that_selects_a_group_gets_an_instance_and_the_drained_one_is_the_one_that_goes(
    lab: &Lab,
) -> Result<()> {
    let aws = account_with_group(lab, 0).await?;
    add_own_machine(lab, "on-premises", "192.168.0.10").await?;
    apply_pool(lab).await?;
    aws.scaler(lab)?.env("HCLOUD_TOKEN", "").start().await?;

    for name in ["first", "second", "third"] {
        deploy(lab, name).await?;
    }
    let leaving = lab.await_running("second", 1).await?.remove(0);
    lab.await_machines(3).await?;
    assert!(leaving.text("/spec/providerID").starts_with("rke2://"));

    lab.scale("second", 0).await?;
    await_size(&aws, 2).await?;
    assert!(aws.instances().await.iter().all(|instance| instance.hostname() != leaving.name()));

    lab.scale("first", 0).await?;
    lab.scale("third", 0).await?;
    lab.await_nothing_left().await?;
    await_size(&aws, 0).await?;
    assert_eq!((lab.hosts.all().len(), aws.victims().await), (3, 0));
    assert!(
        !lab.proxy
            .traffic()
            .calls("*")
            .iter()
            .any(|call| call.is_write() && call.path.contains("on-premises"))
    );
    Ok(())
}

in_the_lab!(a_failed_scaling_activity_is_reported_and_undone_and_the_group_is_tried_again: rke2 = Rke2);
async fn a_failed_scaling_activity_is_reported_and_undone_and_the_group_is_tried_again(
    lab: &Lab,
) -> Result<()> {
    let aws = account_with_group(lab, 0).await?;
    let failure = "We currently do not have sufficient m6i.large capacity. Launching EC2 instance failed.";
    aws.configure(|settings| settings.group_launch_failure = Some(failure)).await;
    apply_pool(lab).await?;
    aws.scaler(lab)?.flag("sold-out-rest", "5s").start().await?;

    deploy(lab, "web").await?;
    assert_eq!(lab.await_event("NodePool", failure).await?["reason"], "SoldOut");
    let capacities: Vec<_> =
        aws.calls("SetDesiredCapacity").iter().map(|call| call.get("DesiredCapacity").to_owned()).collect();
    assert_eq!(capacities[..2], ["1", "0"]);

    aws.configure(|settings| settings.group_launch_failure = None).await;
    lab.await_running("web", 1).await?;
    await_size(&aws, 1).await
}

#[tokio::test]
#[ignore = "waits three minutes for a launch whose outcome is unknown; `make faults-lab` runs it"]
async fn slowly_the_order_of_a_machine_that_gave_up_is_taken_back() -> Result<()> {
    Lab::run(Distribution::Rke2, async |lab| {
        let aws = account_with_group(lab, 0).await?;
        aws.configure(|settings| settings.group_launch_failure = Some("There is no capacity.")).await;
        apply_pool(lab).await?;
        let scaler = aws.scaler(lab)?.start().await?;
        let victim = scaler.clone();
        aws.traffic().inject(aws::on("SetDesiredCapacity").times(1).after(move |_| victim.kill()));
        deploy(lab, "web").await?;
        scaler.await_death().await?;

        lab.scale("web", 0).await?;
        lab.await_running("web", 0).await?;
        let machine = lab.api.list("Machine").await?.remove(0);
        lab.api.delete("Machine", machine.name()).await?;
        lab.revive(&scaler).await?;
        wait::holds("the Machine stays while its order does", Duration::from_mins(1), async || {
            let is_there = lab.api.get("Machine", machine.name()).await.is_ok();
            ensure!(is_there || aws.desired_capacity(GROUP).await? == 0);
            Ok(())
        })
        .await?;
        lab.await_machines(0).await?;
        let calls = aws.calls("SetDesiredCapacity");
        assert_eq!(calls.iter().map(|call| call.get("DesiredCapacity")).collect::<Vec<_>>(), ["1", "0"]);
        await_size(&aws, 0).await
    })
    .await
}

in_the_lab!(a_group_joins_by_a_rendered_bootstrap_and_shrinks_by_its_tags: rke2 = Rke2);
async fn a_group_joins_by_a_rendered_bootstrap_and_shrinks_by_its_tags(lab: &Lab) -> Result<()> {
    let aws = Aws::start(lab).await?;
    let pool = json!({
        "hetzner": null, "autoScalingGroup": {"name": GROUP},
        "node": {"labels": {"site": "aws"}}, "disruption": {"idleAfter": null},
    });
    lab.apply_pool("burst", pool).await?;
    let bootstrap = lab.administrator()?.succeeds(&["render", "burst", "--standalone"]).await?;
    let idle = ("k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime", "1s");
    aws.add_group(GROUP, 0, &bootstrap, &[idle]).await?;
    aws.scaler(lab)?.start().await?;

    lab.deploy("web", 1, "1500m", json!({"nodeSelector": {"site": "aws", "slipway.dev/pool": "burst"}}))
        .await?;
    lab.await_running("web", 1).await?;
    lab.await_machines(1).await?;
    // Without the tag the node would stay for three minutes, which no wait lasts.
    lab.scale("web", 0).await?;
    await_size(&aws, 0).await?;
    assert_eq!((aws.launched().await.len(), lab.join_tokens().await?.len()), (1, 1));
    Ok(())
}

in_the_lab!(a_scaler_killed_as_it_resizes_a_group_neither_buys_nor_terminates_twice: rke2 = Rke2);
async fn a_scaler_killed_as_it_resizes_a_group_neither_buys_nor_terminates_twice(lab: &Lab) -> Result<()> {
    let aws = account_with_group(lab, 1).await?;
    deploy(lab, "kept").await?;
    lab.await_running("kept", 1).await?;
    apply_pool(lab).await?;
    let scaler = aws.scaler(lab)?.start().await?;
    assert_eq!(lab.await_machines(1).await?[0].text("/spec/price/hourly"), "0.12");
    assert_eq!(lab.await_running("kept", 1).await?[0].label("slipway.dev/pool"), Some("burst"));
    deploy(lab, "web").await?;
    lab.await_machines(2).await?;

    for (action, replicas) in [("SetDesiredCapacity", 2), ("TerminateInstanceInAutoScalingGroup", 0)] {
        let victim = scaler.clone();
        aws.traffic().inject(aws::on(action).times(1).after(move |_| victim.kill()));
        lab.scale("web", replicas).await?;
        scaler.await_death().await?;
        scaler.restart().await?;
        lab.await_machines(replicas + 1).await?;
        await_size(&aws, replicas + 1).await?;
    }
    assert_eq!((lab.hosts.all().len(), aws.victims().await), (3, 0));
    Ok(())
}

in_the_lab!(an_instance_whose_address_two_nodes_share_is_never_terminated: rke2 = Rke2);
async fn an_instance_whose_address_two_nodes_share_is_never_terminated(lab: &Lab) -> Result<()> {
    let aws = account_with_group(lab, 1).await?;
    let instance = aws.instances().await.remove(0);
    lab.await_object("Node", &instance.hostname(), "is Ready", |node| node.is("Ready")).await?;
    add_own_machine(lab, "same-address", &instance.private_ip).await?;
    apply_pool(lab).await?;
    aws.scaler(lab)?.start().await?;

    lab.await_event("NodePool", "AmbiguousNode").await?;
    let beyond_idle = Duration::from_secs(5);
    wait::holds("the instance stays", beyond_idle, async || {
        ensure!(aws.instances().await.len() == 1);
        Ok(())
    })
    .await
}

in_the_lab!(cluster_autoscaler_s_flags_name_and_discover_groups: rke2 = Rke2);
async fn cluster_autoscaler_s_flags_name_and_discover_groups(lab: &Lab) -> Result<()> {
    let aws = account_with_group(lab, 0).await?;
    aws.add_group("named", 0, "", &[]).await?;
    aws.add_group("opted-out", 0, "", &[(TAGS[1].0, "false")]).await?;
    let launch = (aws.scaler(lab)?.env("HCLOUD_TOKEN", "").flag("cloud-provider", "aws"))
        .flag("nodes", "0:2:named")
        .flag("node-group-auto-discovery", format!("asg:tag={},{}=true", TAGS[0].0, TAGS[1].0))
        .flag("scale-down-unneeded-time", "1s")
        .flag("scale-down-delay-after-add", "0s");
    launch.start().await?;

    deploy(lab, "web").await?;
    lab.await_running("web", 1).await?;
    let pools = lab.api.list("NodePool").await?;
    let mut groups: Vec<_> = pools.iter().map(|pool| pool.text("/spec/autoScalingGroup/name")).collect();
    groups.sort_unstable();
    assert_eq!(groups, [GROUP, "named"]);

    lab.await_machines(1).await?;
    lab.scale("web", 0).await?;
    await_size(&aws, 0).await
}
