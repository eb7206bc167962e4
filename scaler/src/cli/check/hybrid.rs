//! What a cluster needs before its nodes can stand in more than one network.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use slipway_api::{AgentSpec, CloudSpec, POOL_LABEL};
use slipway_join::Distribution;
use slipway_planner as planner;
use slipway_planner::ReasonCode;

use super::report::CheckReport;
use crate::state::snapshot::ClusterView;

const SUBJECT: &str = "hybrid";

pub(super) async fn check(client: &Client, view: &ClusterView, report: &mut CheckReport) -> kube::Result<()> {
    let Some(cause) = second_site(view) else { return Ok(()) };
    let labelled = ListParams::default().labels("node-role.kubernetes.io/control-plane");
    let control_planes = Api::<Node>::all(client.clone()).list(&labelled).await?.items;
    let arguments: String = control_planes
        .iter()
        .filter_map(|node| node.annotations().get("k3s.io/node-args").cloned())
        .collect();
    if let Some(distribution) = Distribution::detect(&client.apiserver_version().await?.git_version) {
        match missing_overlay(distribution, &arguments) {
            Some(fix) => report.warn(
                SUBJECT,
                ReasonCode::OverlayUnknown,
                format!("{cause}, so pods must reach each other between sites: {fix}; see docs/hybrid.md"),
            ),
            None => report.ok(SUBJECT, ReasonCode::Overlay, "k3s carries pod traffic between the sites"),
        }
        report.warn(
            SUBJECT,
            ReasonCode::Ports,
            format!("not checked: between the sites, open {}; --probe tests them", ports(distribution)),
        );
    }
    for (name, pool) in &view.pools {
        if let Some(fix) = pool.object.spec.agent().and_then(|agent| unmatched_setting(&agent, &arguments)) {
            report.warn(
                &format!("pool/{name}"),
                ReasonCode::OverlayMismatch,
                format!("{fix}; see docs/hybrid.md"),
            );
        }
    }
    let deployments =
        Api::<Deployment>::namespaced(client.clone(), "kube-system").list(&ListParams::default()).await?;
    if deployments.iter().any(manages_hetzner_routes) {
        let message = "Hetzner's cloud controller manages routes, and will mark nodes elsewhere network-unavailable; \
                       give it HCLOUD_NETWORK_ROUTES_ENABLED=false and use an overlay";
        report.error(SUBJECT, ReasonCode::HetznerRoutes, message);
    }
    Ok(())
}

/// What shows that the cluster spans sites, if anything does.
fn second_site(view: &ClusterView) -> Option<String> {
    let (mut on_hetzner, mut on_aws) = (Vec::new(), Vec::new());
    for pool in view.pools.values() {
        match pool.object.spec.cloud() {
            Ok(CloudSpec::Hetzner(_)) => on_hetzner.push(pool),
            Ok(CloudSpec::Ec2(_) | CloudSpec::AutoScalingGroup(_)) => on_aws.push(pool),
            Err(_) => {}
        }
    }
    let mut nodes = view.snapshot.nodes.iter();
    if let Some(pool) = on_aws.first() {
        let all_in_aws = on_hetzner.is_empty() && nodes.any(|node| node.control_plane && is_of(node, "aws:"));
        return (!all_in_aws).then(|| format!("the pool {} is in AWS", pool.planned.name));
    }
    // The network of a pool with a fault is not known.
    if on_hetzner.is_empty() || on_hetzner.iter().any(|pool| pool.planned.fault.is_some()) {
        return None;
    }
    let ranges = on_hetzner.iter().flat_map(|pool| &pool.findings.catalogue.network_ranges);
    let ranges: Vec<IpNet> = ranges.filter_map(|range| range.parse().ok()).collect();
    let outsider = nodes.find(|node| !seems_at_hetzner(node, &ranges))?;
    Some(format!("the node {} is not in a pool's Hetzner network", outsider.name))
}

/// Without Hetzner's cloud controller, only its address tells.
fn seems_at_hetzner(node: &planner::Node, ranges: &[IpNet]) -> bool {
    let in_network =
        |address: &str| address.parse::<IpAddr>().is_ok_and(|ip| ranges.iter().any(|net| net.contains(&ip)));
    is_of(node, "hcloud:")
        || is_of(node, "hrobot:")
        || node.labels.contains_key(POOL_LABEL)
        || node.internal_ips.is_empty()
        || node.internal_ips.iter().any(|address| in_network(address))
}

fn is_of(node: &planner::Node, scheme: &str) -> bool {
    node.provider_id.as_ref().is_some_and(|id| id.starts_with(scheme))
}

fn missing_overlay(distribution: Distribution, server_arguments: &str) -> Option<&'static str> {
    let has = |flag| server_arguments.contains(flag);
    match distribution {
        Distribution::K3s if has("vpn-auth") => None,
        Distribution::K3s if has("wireguard-native") && has("flannel-external-ip") => has("disable-cloud-controller")
            .then_some("k3s ignores flannel-external-ip under disable-cloud-controller, so use Tailscale or a routed VPN"),
        Distribution::K3s => {
            Some("unless a routed VPN joins the sites, start k3s's servers with --flannel-backend=wireguard-native --flannel-external-ip")
        }
        Distribution::Rke2 => Some("RKE2 needs node addresses that reach each other, so behind NAT a routed VPN"),
        Distribution::K0s => Some("k0s needs Calico in place of kube-router, and behind NAT a routed VPN"),
    }
}

/// A node that joins without its half of the servers' overlay turns Ready, but its pods are cut off.
fn unmatched_setting(agent: &AgentSpec, server_arguments: &str) -> Option<&'static str> {
    if server_arguments.contains("vpn-auth") {
        return agent
            .tailscale
            .is_none()
            .then_some("the servers use Tailscale; set spec.boot.agent.tailscale");
    }
    (server_arguments.contains("flannel-external-ip") && agent.external_ip != Some(true))
        .then_some("flannel connects nodes by their external addresses; set spec.boot.agent.externalIP")
}

fn ports(distribution: Distribution) -> &'static str {
    match distribution {
        Distribution::K3s => "the join port, TCP 6443 and 10250, and UDP 51820 for WireGuard or else 8472",
        Distribution::Rke2 => "the join port, TCP 6443, 9345 and 10250, and your overlay's UDP port",
        Distribution::K0s => "the join port, TCP 6443, 8132 and 10250, and your overlay's UDP port",
    }
}

/// It does so whenever it is given a network, unless told not to.
fn manages_hetzner_routes(deployment: &Deployment) -> bool {
    let pods = deployment.spec.template.spec.iter();
    let variables: Vec<_> =
        pods.flat_map(|pod| &pod.containers).flat_map(|container| container.env.iter().flatten()).collect();
    let variable = |name| variables.iter().find(|variable| variable.name == name);
    let is_off = variable("HCLOUD_NETWORK_ROUTES_ENABLED").and_then(|variable| variable.value.as_deref());
    deployment.name_any().contains("hcloud-cloud-controller-manager")
        && variable("HCLOUD_NETWORK").is_some()
        && is_off.is_none_or(|value| slipway_api::go_bool(value) != Ok(false))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn wireguard_counts_as_an_overlay_only_where_k3s_uses_external_addresses() {
        let is_missing = |arguments| missing_overlay(Distribution::K3s, arguments).is_some();
        assert!(is_missing(r#"["server"]"#));
        assert!(is_missing(r#"["--flannel-backend","wireguard-native"]"#));
        assert!(!is_missing(r#"["--flannel-backend","wireguard-native","--flannel-external-ip"]"#));
        assert!(is_missing(r#"["wireguard-native","--flannel-external-ip","--disable-cloud-controller"]"#));
        assert!(!is_missing(r#"["--vpn-auth-file","/etc/vpn"]"#));
    }

    #[test]
    fn a_pool_must_use_the_overlay_that_the_servers_do() {
        let external = AgentSpec { external_ip: Some(true), ..AgentSpec::default() };
        assert_eq!(unmatched_setting(&AgentSpec::default(), r#"["server"]"#), None);
        assert_eq!(unmatched_setting(&external, r#"["--flannel-external-ip"]"#), None);
        assert!(unmatched_setting(&AgentSpec::default(), r#"["--flannel-external-ip"]"#).is_some());
        assert!(unmatched_setting(&external, r#"["--vpn-auth-file"]"#).is_some());
    }

    #[test]
    fn a_cloud_controller_with_a_network_manages_routes_unless_told_not_to() {
        let manages = |env| {
            let spec =
                json!({"selector": {}, "template": {"spec": {"containers": [{"name": "a", "env": env}]}}});
            let deployment = json!({"metadata": {"name": "hcloud-cloud-controller-manager"}, "spec": spec});
            manages_hetzner_routes(&serde_json::from_value(deployment).unwrap())
        };
        let network = json!({"name": "HCLOUD_NETWORK", "value": "1"});
        assert!(!manages(json!([])));
        assert!(manages(json!([network])));
        assert!(!manages(json!([network, {"name": "HCLOUD_NETWORK_ROUTES_ENABLED", "value": "false"}])));
    }
}
