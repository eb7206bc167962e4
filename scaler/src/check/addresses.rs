//! Whether a pool's servers have a way to the scaler and the control plane.
//!
//! What this machine can reach says nothing of what a server can, so nothing is dialled: `--probe` does that.

use std::net::IpAddr;

use super::Findings;
use crate::api::{NodePool, NodePoolSpec};
use crate::join::Join;

pub(super) async fn check(subject: &str, pool: &NodePool, join: &Join, findings: &mut Findings) {
    let (scalers, server) = match join.destinations(pool).await {
        Ok(destinations) => destinations,
        Err(problem) => return findings.error(subject, &problem.reason, problem.to_string()),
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
                findings.warn(
                    subject,
                    "NoRoute",
                    format!("its servers may not reach {what} at {list}: {why}, or set {field}"),
                );
            }
            _ => findings.ok(subject, "Routable", format!("its servers look for {what} at {list}")),
        }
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
        IpAddr::V6(_) => (hetzner.public_ipv6 == Some(false))
            .then_some("they have no IPv6 address; set spec.hetzner.publicIPv6"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
            let mut hetzner = json!({"serverTypes": [], "locations": [], "image": {}});
            hetzner.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
            let found = obstacle(&serde_json::from_value(json!({"hetzner": hetzner})).unwrap(), url);
            assert_eq!(found.map(|why| why.ends_with(fix.unwrap())), fix.map(|_| true), "{settings} {url}");
        }
    }
}
