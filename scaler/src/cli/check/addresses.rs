//! Whether a pool's servers have a way to the scaler and the control plane.
//!
//! What this machine can reach says nothing of what a server can, so nothing is dialled: `--probe` does that.

use std::net::IpAddr;

use slipway_api::{NodePool, NodePoolSpec};
use slipway_planner::ReasonCode;

use super::report::{CheckReport, Severity};
use crate::join_server::JoinServer;

pub(super) async fn check(subject: &str, pool: &NodePool, join: &JoinServer, report: &mut CheckReport) {
    let (scalers, server) = match join.destinations(pool).await {
        Ok(destinations) => destinations,
        Err(problem) => return report.add(Severity::Error, subject, &problem.reason, problem.to_string()),
    };
    let routes = [
        ("the scaler", scalers.as_slice(), "spec.boot.agent.scalerURLs"),
        ("the control plane", std::slice::from_ref(&server), "spec.boot.agent.server"),
    ];
    for (what, urls, field) in routes {
        let obstacles: Option<Vec<_>> = urls.iter().map(|url| obstacle(&pool.spec, url)).collect();
        let list = urls.join(", ");
        match obstacles.as_deref() {
            Some([why, ..]) => {
                report.warn(
                    subject,
                    ReasonCode::NoRoute,
                    format!("its servers may not reach {what} at {list}: {why}, or set {field}"),
                );
            }
            _ => report.ok(subject, ReasonCode::Routable, format!("its servers look for {what} at {list}")),
        }
    }
    if let Some(why) = cut_off(&pool.spec) {
        report.warn(subject, ReasonCode::NoInternet, format!("its servers may not reach a registry: {why}"));
    }
}

/// A firewall can also pick servers by their labels, so a pool with `serverLabels` may well have one.
pub(super) fn check_firewall(subject: &str, pool: &NodePoolSpec, report: &mut CheckReport) {
    let Some(hetzner) = &pool.hetzner else { return };
    let is_public = hetzner.has_public_interface();
    if is_public && hetzner.firewalls.is_empty() && hetzner.server_labels.is_empty() {
        let message = "its servers get public addresses and no firewall; set spec.hetzner.firewalls";
        report.warn(subject, ReasonCode::NoFirewall, message);
    }
}

/// Why servers that can join may still be unable to pull images.
fn cut_off(pool: &NodePoolSpec) -> Option<&'static str> {
    let (hetzner, agent) = (pool.hetzner.as_ref()?, pool.agent()?);
    if hetzner.public_ipv4 != Some(false) {
        None
    } else if agent.default_route.is_none() {
        Some("they have no route for IPv4; set spec.boot.agent.defaultRoute, unless all they need is on IPv6")
    } else if agent.nameservers.is_empty() && lacks_ipv6(pool).is_some() {
        Some("they have no DNS servers; set spec.boot.agent.nameservers")
    } else {
        None
    }
}

fn lacks_ipv6(pool: &NodePoolSpec) -> Option<&'static str> {
    let format = pool.agent()?.format.unwrap_or_default();
    if pool.hetzner.as_ref()?.public_ipv6 == Some(false) {
        Some("they have no IPv6 address; set spec.hetzner.publicIPv6")
    } else {
        let is_ignition = format.trim().eq_ignore_ascii_case("ignition");
        is_ignition.then_some("only cloud-init sets up their IPv6 address; use an image with cloud-init")
    }
}

fn obstacle(pool: &NodePoolSpec, url: &str) -> Option<&'static str> {
    let url = reqwest::Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let address = host.parse::<IpAddr>().ok();
    if host == "localhost" || address.is_some_and(|address| address.is_loopback() || address.is_unspecified())
    {
        return Some(
            "to a server that is the server itself; give the cluster an address that others can use",
        );
    }
    let (hetzner, agent) = (pool.hetzner.as_ref()?, pool.agent()?);
    let has_ipv4 = hetzner.public_ipv4 != Some(false) || agent.default_route.is_some();
    match address? {
        _ if agent.tailscale.is_some() => None,
        IpAddr::V4(address) if address.is_private() => {
            hetzner.network.is_none().then_some("that address is private; set spec.hetzner.network")
        }
        IpAddr::V4(_) => {
            (!has_ipv4).then_some("they have no public IPv4 address; set spec.boot.agent.defaultRoute")
        }
        IpAddr::V6(_) => lacks_ipv6(pool),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pool(settings: &Value, agent: Value) -> NodePoolSpec {
        let mut hetzner = json!({"serverTypes": [], "locations": [], "image": {}});
        hetzner.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        serde_json::from_value(json!({"hetzner": hetzner, "boot": {"agent": agent}})).unwrap()
    }

    #[test]
    fn ignition_leaves_a_server_without_ipv6() {
        let found = obstacle(&pool(&json!({}), json!({"format": "ignition"})), "https://[2001:db8::1]:6443");
        assert!(found.unwrap().contains("cloud-init"));
    }

    #[test]
    fn a_server_without_public_ipv4_needs_a_route_and_name_servers() {
        let private = json!({"publicIPv4": false, "publicIPv6": false});
        assert_eq!(cut_off(&pool(&json!({}), json!({}))), None);
        assert!(cut_off(&pool(&private, json!({}))).unwrap().contains("defaultRoute"));
        assert!(
            cut_off(&pool(&private, json!({"defaultRoute": "gateway"}))).unwrap().contains("nameservers")
        );
        let complete = json!({"defaultRoute": "gateway", "nameservers": ["10.0.0.53"]});
        assert_eq!(cut_off(&pool(&private, complete)), None);
    }

    #[test]
    fn an_address_needs_an_interface_of_its_kind() {
        for (settings, url, fix) in [
            (json!({"network": "a"}), "https://10.0.0.2:6443", None),
            (json!({}), "https://10.0.0.2:6443", Some("spec.hetzner.network")),
            (json!({}), "https://192.0.2.1:6443", None),
            (json!({"publicIPv4": false}), "https://192.0.2.1:6443", Some("defaultRoute")),
            (json!({"publicIPv6": false}), "https://[2001:db8::1]:6443", Some("publicIPv6")),
            (json!({}), "https://[::1]:6443", Some("others can use")),
            (json!({}), "https://api.example:6443", None),
        ] {
            let found = obstacle(&pool(&settings, json!({})), url);
            assert_eq!(found.map(|why| why.ends_with(fix.unwrap())), fix.map(|_| true), "{settings} {url}");
        }
    }
}
