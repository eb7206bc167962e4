//! EC2 pools.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use slipway_lab::aws::{self, AMD64_AMI, ARM64_AMI, Aws, WEB_IDENTITY_TOKEN, ZONES};
use slipway_lab::faults::Fault;
use slipway_lab::guest::isolated;
use slipway_lab::{Distribution, Lab, Object, scratch, wait};

async fn await_verdict(lab: &Lab, pool: &str, ready: &str) -> Result<String> {
    let judged = |pool: &Object| pool.condition("Ready").is_some_and(|found| found["status"] == ready);
    let pool = lab.await_object("NodePool", pool, &format!("has Ready={ready}"), judged).await?;
    Ok(pool.condition("Ready").map(|found| found["message"].to_string()).unwrap_or_default())
}

in_the_lab!(an_ec2_pool_joins_through_the_agent_on_both_architectures: k3s = K3s, k0s = K0s, rke2 = Rke2);
async fn an_ec2_pool_joins_through_the_agent_on_both_architectures(lab: &Lab) -> Result<()> {
    let aws = Aws::start(lab).await?;
    let ec2 = json!({"instanceTypes": ["M6?.large"], "tags": {"kubernetes.io/cluster/prod": "owned"}, "rootVolume": {"sizeGiB": 80}});
    lab.apply_pool("burst", aws.ec2_pool(ec2)).await?;
    aws.scaler(lab)?.start().await?;

    for (architecture, ami, hourly) in [("amd64", AMD64_AMI, "0.13"), ("arm64", ARM64_AMI, "0.10")] {
        lab.deploy(architecture, 1, "1", json!({"nodeSelector": {"kubernetes.io/arch": architecture}}))
            .await?;
        let node = lab.await_running(architecture, 1).await?.remove(0);
        let instances = aws.instances().await;
        let instance = instances.iter().find(|it| it.provider_id() == node.text("/spec/providerID")).unwrap();
        assert_eq!(
            (instance.image.as_str(), instance.tags["kubernetes.io/cluster/prod"].as_str()),
            (ami, "owned")
        );
        assert_eq!(node.label("topology.kubernetes.io/zone"), Some(instance.zone.as_str()));
        assert!(node.items("/status/addresses").iter().any(|it| it["address"] == instance.private_ip));
        assert_eq!(node.label("kubernetes.io/arch"), Some(architecture));
        let host = lab.hosts.named(&instance.hostname())?;
        assert!(host.metadata_calls().contains(&"/latest/meta-data/instance-id".to_owned()), "no agent ran");
        let price = &lab.api.get("Machine", &instance.tags["slipway.dev/machine"]).await?["spec"]["price"];
        assert_eq!(
            [&price["hourly"], &price["currency"], &price["billingPeriod"]],
            [hourly, "USD", "second"]
        );
    }
    let launches = aws.calls("RunInstances");
    assert_eq!(launches.len(), 2);
    for launch in launches {
        assert_eq!(launch.get("MetadataOptions.HttpTokens"), "required");
        assert_eq!(launch.get("MetadataOptions.HttpPutResponseHopLimit"), "1");
    }

    lab.scale("amd64", 0).await?;
    lab.scale("arm64", 0).await?;
    lab.await_nothing_left().await?;
    assert!(aws.instances().await.is_empty());
    Ok(())
}

in_the_lab!(an_instance_whose_reply_is_lost_and_that_no_listing_shows_is_bought_once_and_kept);
async fn an_instance_whose_reply_is_lost_and_that_no_listing_shows_is_bought_once_and_kept(
    lab: &Lab,
) -> Result<()> {
    let aws = Aws::start(lab).await?;
    aws.configure(|settings| settings.hide_new_instances = true).await;
    lab.apply_pool("burst", aws.ec2_pool(json!({"publicIPv4": false}))).await?;
    let scaler = aws.scaler(lab)?.flag("cloud-sync-interval", "1s").start().await?;
    let victim = scaler.clone();
    aws.traffic().inject(aws::on("RunInstances").times(1).fault(Fault::LoseReply));
    aws.traffic().inject(aws::on("RunInstances").times(1).after(move |_| victim.kill()));

    lab.deploy("web", 1, "1", json!({})).await?;
    scaler.await_death().await?;
    scaler.restart().await?;
    lab.await_running("web", 1).await?;
    let machine = lab.await_machines(1).await?.remove(0);
    aws.reveal_instances().await;

    assert_eq!(aws.calls("RunInstances").len(), 3);
    let instances: Vec<_> = aws.instances().await.iter().map(|it| it.provider_id()).collect();
    assert_eq!(instances, [machine.text("/status/providerID")]);
    assert_eq!(aws.calls("TerminateInstances"), []);
    Ok(())
}

in_the_lab!(capacity_errors_fall_back_across_zones_and_types_and_a_reclaimed_spot_instance_is_replaced);
async fn capacity_errors_fall_back_across_zones_and_types_and_a_reclaimed_spot_instance_is_replaced(
    lab: &Lab,
) -> Result<()> {
    let aws = Aws::start(lab).await?;
    aws.configure(|settings| settings.sold_out = vec![("m6i.large", "*"), ("*", ZONES[0])]).await;
    let ec2 = json!({"instanceTypes": ["m6i.large", "m5.large"], "capacityTypes": ["spot", "on-demand"]});
    lab.apply_pool("burst", aws.ec2_pool(ec2)).await?;
    aws.scaler(lab)?.start().await?;

    lab.deploy("web", 1, "1", json!({})).await?;
    let node = lab.await_running("web", 1).await?.remove(0);
    let first = aws.instances().await.remove(0);
    assert_eq!((first.instance_type.as_str(), first.zone.as_str(), first.spot), ("m5.large", ZONES[1], true));
    assert_eq!(node.label("slipway.dev/capacity-type"), Some("spot"));

    aws.configure(|settings| settings.sold_out.clear()).await;
    aws.terminate(&first.id).await?;
    lab.await_event("NodePool", "ServerReclaimed").await?;
    wait::until("the pod runs on another instance", async || {
        ensure!(lab.await_running("web", 1).await?[0].name() != node.name());
        Ok(())
    })
    .await?;
    lab.await_machines(1).await?;
    assert_eq!(aws.instances().await.len(), 1);
    Ok(())
}

in_the_lab!(a_spot_node_that_the_termination_handler_drains_is_replaced_and_stays_cordoned);
async fn a_spot_node_that_the_termination_handler_drains_is_replaced_and_stays_cordoned(
    lab: &Lab,
) -> Result<()> {
    let aws = Aws::start(lab).await?;
    lab.apply_pool("burst", aws.ec2_pool(json!({"capacityTypes": ["spot"]}))).await?;
    aws.scaler(lab)?.start().await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    let doomed = lab.await_running("web", 1).await?.remove(0);
    lab.await_machines(1).await?;
    let instance = aws.instances().await.remove(0);

    // What aws-node-termination-handler does on the two-minute notice.
    let taint = "aws-node-termination-handler/spot-itn";
    lab.plane.kubectl(&["taint", "node", doomed.name(), &format!("{taint}=notice:NoSchedule")]).await?;
    lab.plane.kubectl(&["drain", doomed.name()]).await?;
    assert_ne!(lab.await_running("web", 1).await?[0].name(), doomed.name());
    wait::holds("the drained node is left to AWS", Duration::from_secs(4), async || {
        let node = lab.api.get("Node", doomed.name()).await?;
        ensure!(node["spec"]["unschedulable"] == true, "{node:?}");
        ensure!(node.items("/spec/taints").iter().any(|it| it["key"] == taint), "{node:?}");
        Ok(())
    })
    .await?;

    aws.terminate(&instance.id).await?;
    lab.await_event("NodePool", "ServerReclaimed").await?;
    lab.await_machines(1).await?;
    assert_eq!((aws.launched().await.len(), lab.api.list("Node").await?.len()), (2, 1));
    Ok(())
}

in_the_lab!(each_mistake_in_an_aws_pool_is_named_when_it_is_applied);
async fn each_mistake_in_an_aws_pool_is_named_when_it_is_applied(lab: &Lab) -> Result<()> {
    let aws = Aws::start(lab).await?;
    aws.add_group("burst", 0, "", &[]).await?;
    let ec2 = |changes| aws.ec2_pool(changes);
    let mut large = ec2(json!({}));
    large["boot"] = json!({"agent": null, "userData": {"inline": "#".repeat(17 << 10)}});
    let mistakes = [
        (ec2(json!({"region": "eu-central-1a"})), ["spec.ec2.region", "like eu-central-1"]),
        (ec2(json!({"instanceTypes": ["m6i.larg"]})), ["spec.ec2.instanceTypes[0]", "m6i.large?"]),
        (ec2(json!({"subnets": ["subnet-0"]})), ["spec.ec2.subnets[0]", &aws.subnets[0]]),
        (ec2(json!({"securityGroups": ["node"]})), ["spec.ec2.securityGroups[0]", "nodes?"]),
        (ec2(json!({"keyName": "admin"})), ["spec.ec2.keyName", "create it"]),
        (ec2(json!({"image": {"tags": {"role": "none"}}})), ["spec.ec2.image", "no amd64 AMI owned by self"]),
        (ec2(json!({"rootVolume": {"sizeGiB": 1}})), ["spec.ec2.rootVolume.sizeGiB", "at least 15"]),
        (ec2(json!({"tags": {"aws:x": "y"}})), ["spec.ec2.tags", "reserved"]),
        (large, ["spec.boot.userData", "16"]),
        (
            json!({"hetzner": null, "boot": null, "autoScalingGroup": {"name": "brust"}}),
            ["spec.autoScalingGroup.name", "burst?"],
        ),
    ];
    for (number, (mistake, _)) in mistakes.iter().enumerate() {
        lab.apply_pool(&format!("bad-{number}"), mistake.clone()).await?;
    }
    aws.scaler(lab)?.start().await?;
    for (number, (_, mentions)) in mistakes.iter().enumerate() {
        let names_it = |pool: &Object| {
            let ready = pool.condition("Ready").filter(|ready| ready["status"] == "False");
            ready.is_some_and(|ready| mentions.iter().all(|text| ready["message"].to_string().contains(text)))
        };
        lab.await_object("NodePool", &format!("bad-{number}"), &format!("says {mentions:?}"), names_it)
            .await?;
    }
    Ok(())
}

in_the_lab!(credentials_come_from_a_profile_or_a_web_identity_and_only_once_a_pool_needs_them);
async fn credentials_come_from_a_profile_or_a_web_identity_and_only_once_a_pool_needs_them(
    lab: &Lab,
) -> Result<()> {
    let (aws, directory) = (Aws::start(lab).await?, scratch::directory("aws")?);
    let aws::Credentials { key_id, secret_key, session_token } = aws.credentials();
    let profile = format!(
        "[burst]\naws_access_key_id={key_id}\naws_secret_access_key={secret_key}\naws_session_token={session_token}\n"
    );
    std::fs::write(directory.join("credentials"), profile)?;
    std::fs::write(directory.join("token"), WEB_IDENTITY_TOKEN)?;
    let anonymous = aws.anonymous_scaler(lab)?;

    lab.apply_pool("hetzner", json!({})).await?;
    let by_role = (anonymous.clone().env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/slipway"))
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", directory.join("token").display());
    let scaler = by_role.start().await?;
    await_verdict(lab, "hetzner", "True").await?;
    wait::holds("AWS is left alone", Duration::from_secs(1), async || {
        ensure!(aws.traffic().log().is_empty());
        Ok(())
    })
    .await?;
    lab.apply_pool("burst", aws.ec2_pool(json!({}))).await?;
    await_verdict(lab, "burst", "True").await?;
    scaler.stop().await?;

    let scaler = anonymous.clone().start().await?;
    assert!(await_verdict(lab, "burst", "False").await?.contains("AWS_ACCESS_KEY_ID"));
    scaler.stop().await?;

    let by_profile = anonymous.env("AWS_SHARED_CREDENTIALS_FILE", directory.join("credentials").display());
    by_profile.env("AWS_PROFILE", "burst").env("HCLOUD_TOKEN", "").start().await?;
    await_verdict(lab, "burst", "True").await?;
    assert!(await_verdict(lab, "hetzner", "False").await?.contains("HCLOUD_TOKEN"));
    Ok(())
}

/// Only in a network with no route out may the scaler look for a metadata service.
#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn credentials_come_from_the_instance_s_role_unless_that_is_turned_off() -> Result<()> {
    isolated(async || Lab::run(Distribution::K3s, by_instance_role).await).await
}

async fn by_instance_role(lab: &Lab) -> Result<()> {
    let aws = Aws::start(lab).await?;
    let metadata = aws.instance_role()?;
    lab.apply_pool("burst", aws.ec2_pool(json!({}))).await?;
    let launch = aws.anonymous_scaler(lab)?.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url());

    let scaler = launch.clone().env("AWS_EC2_METADATA_DISABLED", "false").start().await?;
    await_verdict(lab, "burst", "True").await?;
    scaler.stop().await?;
    assert!(!scaler.log().contains(&aws.credentials().session_token));

    launch.start().await?;
    lab.await_object("NodePool", "burst", "lacks credentials", |pool| {
        pool.condition("Ready")
            .is_some_and(|ready| ready["message"].to_string().contains("AWS_ACCESS_KEY_ID"))
    })
    .await
    .map(drop)
}
