//! A server as seen from inside: its hardware and its metadata service.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde_json::Value;

use super::catalogue::availability_zone;
use super::error::Answer;
use super::network::subnet_range;
use super::project::{Project, id_of, items, text};
use crate::hardware::{Hardware, Interface, Metadata};
use crate::http::reply;

pub fn provider_id(server: u64) -> String {
    format!("hcloud://{server}")
}

pub fn hardware(project: &Project, id: u64) -> Answer<Hardware> {
    let server = project.get("servers", id)?;
    let (kind, location) = (&server["server_type"], text(&server["location"]["name"]));
    let user_data = project.user_data.get(&id).cloned().unwrap_or_default();
    let number = |field: &str| kind[field].as_f64().unwrap_or_default() as u64;
    let topology = [
        ("node.kubernetes.io/instance-type", text(&kind["name"])),
        ("topology.kubernetes.io/region", location),
        ("topology.kubernetes.io/zone", availability_zone(location)),
        ("instance.hetzner.cloud/provided-by", "cloud"),
    ];
    Ok(Hardware {
        provider_id: provider_id(id),
        hostname: text(&server["name"]).to_owned(),
        architecture: if kind["architecture"] == "arm" { "arm64" } else { "amd64" },
        cores: number("cores"),
        memory_bytes: number("memory") << 30,
        disk_bytes: number("disk") * 1_000_000_000,
        image: server["image"]["id"].to_string(),
        interfaces: interfaces(server),
        topology: topology.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        metadata: service(project, server, user_data.clone())?,
        user_data: user_data.into_bytes(),
    })
}

fn interfaces(server: &Value) -> Vec<Interface> {
    let [.., a, b, c] = id_of(server).to_be_bytes();
    let public = text(&server["public_net"]["ipv4"]["ip"]).parse().map(|address| Interface {
        name: "eth0".into(),
        mac: format!("96:00:00:{a:02x}:{b:02x}:{c:02x}"),
        address,
        private: false,
    });
    let private = items(&server["private_net"]).iter().zip(7..).filter_map(|(attachment, slot)| {
        let (mac, address) = (text(&attachment["mac_address"]).into(), text(&attachment["ip"]).parse().ok()?);
        Some(Interface { name: format!("enp{slot}s0"), mac, address, private: true })
    });
    public.into_iter().chain(private).collect()
}

fn service(project: &Project, server: &Value, user_data: String) -> Answer<Metadata> {
    let scalars = [
        ("availability-zone", availability_zone(text(&server["location"]["name"])).to_owned()),
        ("hostname", text(&server["name"]).to_owned()),
        ("instance-id", server["id"].to_string()),
        ("public-ipv4", text(&server["public_net"]["ipv4"]["ip"]).to_owned()),
        ("region", text(&server["location"]["network_zone"]).to_owned()),
    ];
    let line =
        |(key, value): &(&str, String)| format!("{key}: {}\n", if value.is_empty() { "''" } else { value });
    let mut pages = HashMap::from([
        (
            "metadata".to_owned(),
            scalars.iter().map(line).collect::<String>() + "public-keys: []\nvendor_data: ''\n",
        ),
        ("metadata/private-networks".to_owned(), private_networks(project, server)?),
        ("userdata".to_owned(), user_data),
    ]);
    pages.extend(scalars.map(|(key, value)| (format!("metadata/{key}"), value)));
    Ok(Arc::new(move |call| {
        let path = call.path.strip_prefix("/hetzner/v1/").filter(|_| !call.is_write());
        match path.and_then(|path| pages.get(path)) {
            Some(page) if page.is_empty() && path == Some("userdata") => reply(204, "text/plain", ""),
            Some(page) => reply(200, "text/plain", page.clone()),
            None => reply(404, "text/plain", "not found"),
        }
    }))
}

fn private_networks(project: &Project, server: &Value) -> Answer<String> {
    let mut page = String::new();
    for (attachment, number) in items(&server["private_net"]).iter().zip(1..) {
        let network = project.get("networks", attachment["network"].as_u64().unwrap_or_default())?;
        let ip = text(&attachment["ip"]).parse().unwrap_or(Ipv4Addr::UNSPECIFIED);
        let holds_ip = |subnet: &&Value| subnet_range(subnet).is_some_and(|range| range.contains(&ip));
        let subnet = items(&network["subnets"]).iter().find(holds_ip).unwrap_or(&Value::Null);
        page += &format!(
            "- ip: {ip}\n  alias_ips: []\n  interface_num: {number}\n  mac_address: {}\n  network_id: {}\n  \
             network_name: {}\n  network: {}\n  subnet: {}\n  gateway: {}\n",
            text(&attachment["mac_address"]),
            network["id"],
            text(&network["name"]),
            text(&network["ip_range"]),
            text(&subnet["ip_range"]),
            text(&subnet["gateway"]),
        );
    }
    Ok(if page.is_empty() { "[]\n".into() } else { page })
}
