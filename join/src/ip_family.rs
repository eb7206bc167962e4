//! Which addresses a node announces in a cluster whose pods have IPv6.

use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::{Addresses, Invalid, Worker};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IpFamily {
    IPv4,
    IPv6,
}

impl Worker {
    pub fn needs_ipv6(&self) -> bool {
        self.ip_families.contains(&IpFamily::IPv6)
    }

    /// The node's own addresses, with commas between. Nothing leaves the choice to the distribution.
    pub(crate) fn node_ip(
        &self,
        addresses: &Addresses,
        ipv6: Option<Ipv6Addr>,
    ) -> Result<Option<String>, Invalid> {
        if !self.needs_ipv6() {
            return Ok(addresses.private.map(|address| address.to_string()));
        }
        self.of_each_family(addresses.private.or(addresses.public), ipv6).map(Some)
    }

    pub(crate) fn external_ips(
        &self,
        addresses: &Addresses,
        ipv6: Option<Ipv6Addr>,
    ) -> Result<Option<String>, Invalid> {
        if !self.external_ip {
            return Ok(None);
        }
        let public = addresses.public.ok_or_else(|| {
            Invalid::new("externalIP", "the server has no public IPv4 address; give it one or turn this off")
        })?;
        if self.needs_ipv6() {
            self.of_each_family(Some(public), ipv6).map(Some)
        } else {
            Ok(Some(public.to_string()))
        }
    }

    fn of_each_family(&self, ipv4: Option<IpAddr>, ipv6: Option<Ipv6Addr>) -> Result<String, Invalid> {
        let address = |family: &IpFamily| {
            let found = match family {
                IpFamily::IPv4 => ipv4,
                IpFamily::IPv6 => ipv6.map(IpAddr::from),
            };
            let lack = || format!("the cluster's pods use {family:?}, and the server has no such address");
            found.map(|address| address.to_string()).ok_or_else(|| Invalid::new("ipFamilies", lack()))
        };
        Ok(self.ip_families.iter().map(address).collect::<Result<Vec<_>, _>>()?.join(","))
    }
}
