//! Whether a cluster's pods have IPv6, and whether a pool's servers can follow.

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Deserialize;
use slipway_api::{NodePool, Problem};
use slipway_join::IpFamily::{self, IPv4, IPv6};
use slipway_planner::ReasonCode;

use super::agent_spec::{agent_of, field};
use super::user_data::UserDataFormat;

/// What the pool states, if anything.
pub fn stated(pool: &NodePool) -> Result<Option<Vec<IpFamily>>, Problem> {
    let names: Vec<_> = agent_of(pool).ip_families.iter().map(|name| name.to_lowercase()).collect();
    Ok(Some(match names.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => return Ok(None),
        ["ipv4"] => vec![IPv4],
        ["ipv6"] => vec![IPv6],
        ["ipv4", "ipv6"] => vec![IPv4, IPv6],
        ["ipv6", "ipv4"] => vec![IPv6, IPv4],
        _ => return Err(Problem::invalid(field("ipFamilies"), "list IPv4, IPv6 or both, each once")),
    }))
}

pub fn fill_in(pool: &mut NodePool, families: &[IpFamily]) {
    if !families.is_empty() || pool.spec.boot.agent.is_some() {
        let names = families.iter().map(|family| format!("{family:?}")).collect();
        pool.spec.boot.agent.get_or_insert_default().ip_families = names;
    }
}

/// From the pod ranges that kube-proxy, the servers' flags and the Nodes show. Nodes that are older than a
/// cluster's second family keep one range, so whichever shows the most is right.
pub fn of_cluster(kube_proxy: Option<&str>, nodes: &[Node]) -> Vec<IpFamily> {
    #[derive(Deserialize)]
    struct KubeProxy {
        #[serde(rename = "clusterCIDR")]
        ranges: String,
    }
    let kube_proxy = kube_proxy.and_then(|config| serde_saphyr::from_str::<KubeProxy>(config).ok());
    let allotted = nodes.iter().filter_map(|node| Some(node.spec.as_ref()?.pod_cidrs.as_ref()?.join(",")));
    let sources = kube_proxy.map(|config| config.ranges).into_iter().chain(nodes.iter().map(in_flags));
    sources.chain(allotted).map(|ranges| families(&ranges)).rev().max_by_key(Vec::len).unwrap_or_default()
}

/// k3s and RKE2 list a node's flags as JSON, each value after its flag.
fn in_flags(node: &Node) -> String {
    let listed =
        ["k3s.io/node-args", "rke2.io/node-args"].iter().find_map(|key| node.annotations().get(*key));
    let words: Vec<String> = listed.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let values = words.windows(2).filter(|pair| pair[0] == "--cluster-cidr").map(|pair| pair[1].as_str());
    values.collect::<Vec<_>>().join(",")
}

fn families(ranges: &str) -> Vec<IpFamily> {
    let mut families = Vec::new();
    for range in ranges.split(',').filter_map(|range| range.trim().parse::<IpNet>().ok()) {
        let family = if range.addr().is_ipv4() { IPv4 } else { IPv6 };
        if !families.contains(&family) {
            families.push(family);
        }
    }
    families
}

/// An EC2 pool's subnets are checked with the rest of its VPC.
pub fn require_addresses(pool: &NodePool, families: &[IpFamily]) -> Result<(), Problem> {
    let Some(hetzner) = pool.spec.hetzner.as_ref().filter(|_| families.contains(&IPv6)) else {
        return Ok(());
    };
    let (place, message) = if hetzner.public_ipv6 == Some(false) {
        ("spec.hetzner.publicIPv6".to_owned(), "Hetzner's networks carry none; turn this on")
    } else if UserDataFormat::of(pool)? == UserDataFormat::Ignition {
        (field("format"), "only cloud-init gives a Hetzner server its address; use a cloud-init image")
    } else if families.contains(&IPv4) && hetzner.network.is_none() && hetzner.public_ipv4 == Some(false) {
        let message = "the cluster's pods use IPv4 too; turn this on, or set a network";
        return Err(Problem::of(ReasonCode::NoIPv4, "spec.hetzner.publicIPv4", message));
    } else {
        return Ok(());
    };
    Err(Problem::of(ReasonCode::NoIPv6, place, format!("the cluster's pods use IPv6, and {message}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn with_ranges(ranges: &[&str]) -> Node {
        from_value(json!({"spec": {"podCIDRs": ranges}})).unwrap()
    }

    #[test]
    fn the_source_that_shows_most_families_decides_and_gives_their_order() {
        let old = with_ranges(&["10.42.0.0/24"]);
        assert_eq!(of_cluster(None, &[]), []);
        assert_eq!(of_cluster(Some("not: [yaml"), std::slice::from_ref(&old)), [IPv4]);
        assert_eq!(
            of_cluster(None, &[old.clone(), with_ranges(&["fd00::/64", "10.42.1.0/24"])]),
            [IPv6, IPv4]
        );
        assert_eq!(of_cluster(None, &[with_ranges(&["fd00::/64"])]), [IPv6]);
        assert_eq!(
            of_cluster(Some("mode: iptables\nclusterCIDR: 10.244.0.0/16,fd00::/108"), &[]),
            [IPv4, IPv6]
        );
        for (key, flags) in [
            ("k3s.io/node-args", json!(["server", "--cluster-cidr", "10.42.0.0/16,fd00::/56"])),
            ("rke2.io/node-args", json!(["--cluster-cidr", "10.42.0.0/16", "--cluster-cidr", "fd00::/56"])),
        ] {
            let mut server = old.clone();
            server.annotations_mut().insert(key.into(), flags.to_string());
            assert_eq!(of_cluster(None, &[server]), [IPv4, IPv6]);
        }
    }

    fn pool(agent: Value, mut hetzner: Value) -> NodePool {
        (hetzner["serverTypes"], hetzner["locations"], hetzner["image"]) = (json!([]), json!([]), json!({}));
        NodePool::new("a", from_value(json!({"boot": {"agent": agent}, "hetzner": hetzner})).unwrap())
    }

    #[test]
    fn a_pool_that_lacks_a_family_is_refused_at_the_field_to_change() {
        for (agent, hetzner, place) in [
            (json!({}), json!({"publicIPv6": false}), "spec.hetzner.publicIPv6"),
            (json!({}), json!({"publicIPv4": false}), "spec.hetzner.publicIPv4"),
            (json!({"format": "ignition"}), json!({}), "spec.boot.agent.format"),
        ] {
            let pool = pool(agent, hetzner);
            assert_eq!(require_addresses(&pool, &[IPv4, IPv6]).unwrap_err().field, place);
            assert_eq!(require_addresses(&pool, &[IPv4]), Ok(()));
        }
        let private = pool(json!({}), json!({"publicIPv4": false, "network": 1}));
        assert_eq!(require_addresses(&private, &[IPv4, IPv6]), Ok(()));
    }

    #[test]
    fn stated_families_are_read_in_any_letter_case() {
        let read = |names: &[&str]| stated(&pool(json!({"ipFamilies": names}), json!({})));
        assert_eq!(read(&["ipv6", "IPv4"]), Ok(Some(vec![IPv6, IPv4])));
        assert!(read(&["IPv4", "IPv4"]).is_err() && read(&["dual"]).is_err());
    }
}
