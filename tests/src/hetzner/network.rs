//! Private networks: which address a server gets.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::error::{Answer, ApiError};
use super::project::{Project, items, next_id, push, text};

const ATTACHMENTS_PER_NETWORK: usize = 100;

pub struct Address {
    network: u64,
    ip: Ipv4Addr,
}

impl Project {
    /// A free address in a subnet of the server's zone: in `range`, if one is asked for.
    pub fn free_address(&self, network: u64, server: &Value, range: Option<&str>) -> Answer<Address> {
        let record = self.get("networks", network)?;
        if items(&record["servers"]).contains(&server["id"]) {
            return Err(ApiError::new(
                409,
                "server_already_attached",
                "server is already attached to the network",
            ));
        }
        if items(&record["servers"]).len() >= ATTACHMENTS_PER_NETWORK {
            return Err(ApiError::over_limit("network_attachments_limit"));
        }
        let attachments = self.all("servers").flat_map(|server| items(&server["private_net"]));
        let taken: HashSet<_> =
            attachments.filter(|it| it["network"] == network).map(|it| text(&it["ip"])).collect();
        let ip = items(&record["subnets"])
            .iter()
            .filter(|subnet| subnet["network_zone"] == server["location"]["network_zone"])
            .filter(|subnet| range.is_none_or(|range| subnet["ip_range"] == range))
            .filter_map(subnet_range)
            .flat_map(|subnet| subnet.hosts().skip(1))
            .find(|ip| !taken.contains(ip.to_string().as_str()));
        let ip =
            ip.ok_or_else(|| ApiError::new(422, "no_subnet_available", "no subnet or IP is available"))?;
        Ok(Address { network, ip })
    }

    pub fn attach(&mut self, server: u64, Address { network, ip }: Address) -> Answer<()> {
        let [.., a, b, c] = next_id().to_be_bytes();
        let mac = format!("86:00:00:{a:02x}:{b:02x}:{c:02x}");
        let attachment = json!({"network": network, "ip": ip, "alias_ips": [], "mac_address": mac});
        push(&mut self.get_mut("servers", server)?["private_net"], attachment);
        push(&mut self.get_mut("networks", network)?["servers"], server);
        Ok(())
    }
}

pub fn subnet_range(subnet: &Value) -> Option<Ipv4Net> {
    text(&subnet["ip_range"]).parse().ok()
}
