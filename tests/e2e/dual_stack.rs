//! Clusters whose pods have IPv4 and IPv6.

use anyhow::Result;
use serde_json::json;
use slipway_lab::aws::Aws;
use slipway_lab::host::{COMMAND_LOG, IPV6_ADDRESS, rancher_settings};
use slipway_lab::{Distribution, Lab};

use crate::node_settings::await_fault;
use crate::old_images::add_released_image;

/// k0s may have no Node at all, and shows its ranges only in kube-proxy's settings.
async fn make_dual_stack(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.dual_stack = true);
    lab.api
        .apply(match lab.distribution() {
            Distribution::K0s => json!({
                "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kube-proxy", "namespace": "kube-system"},
                "data": {"config.conf": "clusterCIDR: 10.244.0.0/16,fd00::/108"},
            }),
            _ => json!({
                "apiVersion": "v1", "kind": "Node", "metadata": {"name": "server"},
                "spec": {"podCIDRs": ["10.42.0.0/24", "fd00::/64"], "unschedulable": true},
            }),
        })
        .await
}

in_the_lab!(hetzner_pools_join_with_both_addresses_or_buy_nothing: k3s = K3s, k0s = K0s, rke2 = Rke2);
async fn hetzner_pools_join_with_both_addresses_or_buy_nothing(lab: &Lab) -> Result<()> {
    make_dual_stack(lab).await?;
    let old_image = add_released_image(lab);
    let new_image = json!({"selector": null, "id": lab.snapshots.amd64});
    for (name, hetzner) in [
        ("workers", json!({"image": new_image})),
        ("no-ipv6", json!({"image": new_image, "publicIPv6": false})),
        ("old", json!({"image": {"selector": null, "id": old_image}})),
    ] {
        lab.apply_pool(name, json!({"limits": {"minNodes": 1}, "hetzner": hetzner})).await?;
    }
    lab.start_scaler().await?;

    await_fault(lab, "no-ipv6", "spec.hetzner.publicIPv6: the cluster's pods use IPv6").await?;
    await_fault(lab, "old", "agent is too old for a cluster whose pods use IPv6").await?;
    let machine = lab.await_machines(1).await?.remove(0);
    let both = format!("{},{IPV6_ADDRESS}", lab.server(machine.name())?.json.text("/private_net/0/ip"));
    let host = lab.hosts.named(machine.name())?;
    match lab.distribution() {
        Distribution::K0s => assert!(host.log(COMMAND_LOG).contains(&format!("--node-ip={both} "))),
        rancher => assert_eq!(rancher_settings(&host.disk, rancher)?["node-ip"], both),
    }
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(ec2_pools_ask_for_an_ipv6_address_and_need_subnets_that_have_one);
async fn ec2_pools_ask_for_an_ipv6_address_and_need_subnets_that_have_one(lab: &Lab) -> Result<()> {
    make_dual_stack(lab).await?;
    let aws = Aws::start(lab).await?;
    aws.add_ipv6_range(0).await?;
    for (name, ec2) in [
        ("plain", json!({"subnets": [aws.subnets[0]]})),
        ("private", json!({"subnets": [aws.subnets[0]], "publicIPv4": false})),
        ("no-ipv6", json!({})),
    ] {
        let mut pool = aws.ec2_pool(ec2);
        pool["limits"] = json!({"minNodes": 1});
        lab.apply_pool(name, pool).await?;
    }
    aws.scaler(lab)?.start().await?;

    await_fault(lab, "no-ipv6", "spec.ec2.subnets[1]: the cluster's pods use IPv6").await?;
    lab.await_machines(2).await?;
    let counts = ["Ipv6AddressCount", "NetworkInterface.1.Ipv6AddressCount"];
    let launches = aws.calls("RunInstances");
    let mut asked: Vec<_> = launches.iter().map(|launch| counts.map(|name| launch.get(name))).collect();
    asked.sort();
    assert_eq!(asked, [["", "1"], ["1", ""]]);
    Ok(())
}
