//! The one file that user data writes. Every pod on the node can read it, so it holds no cluster
//! credential: only what it takes to reach the scaler and prove which Machine is asking.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use crate::{Invalid, Secret, capability, encoding, require, text};

pub const BOOT_FILE_PATH: &str = "/etc/slipway/boot.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BootFile {
    /// Raised only by a change that older agents must not try to read.
    pub version: u32,
    pub machine: String,
    pub ticket: Secret,
    /// Where the scaler answers, tried in turn.
    pub scalers: Vec<String>,
    /// The only authorities that the agent trusts, as PEM.
    pub ca: String,
    pub cloud: Cloud,
    /// How long the agent keeps trying. A length, not a date: a new server's clock may be wrong.
    pub timeout_seconds: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private_network: Option<PrivateNetwork>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nameservers: Vec<IpAddr>,
}

/// Whose metadata service the agent reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cloud {
    Hetzner,
    Ec2,
}

/// The Hetzner network whose interface carries the node's address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PrivateNetwork {
    /// The network's name or ID.
    pub network: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interface_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_route: Option<DefaultRoute>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DefaultRoute {
    /// The network's own gateway if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Ipv4Addr>,
}

impl BootFile {
    pub const VERSION: u32 = 1;
    /// Twice the most user data that any cloud accepts.
    pub const MAX_BYTES: usize = 64 * 1024;

    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        require(bytes.len() <= Self::MAX_BYTES, "boot file", || {
            format!("is over {} bytes", Self::MAX_BYTES)
        })?;
        let json =
            encoding::decode(bytes).strict().map_err(|error| Invalid::new("boot file", error.to_string()))?;
        let malformed = |error| Invalid::new("boot file", text::json_problem(&error));
        let Versioned { version } = serde_json::from_str(&json).map_err(malformed)?;
        require(version == Self::VERSION, "version", || {
            format!("this agent reads version {}, not {version}; build a new image", Self::VERSION)
        })?;
        let file: Self = serde_json::from_str(&json).map_err(malformed)?;
        file.validate()?;
        Ok(file)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        require(!self.scalers.is_empty(), "scalers", || "needs at least one URL".into())?;
        for url in &self.scalers {
            text::require_https_origin("scalers", url)?;
        }
        let name = self.private_network.as_ref().and_then(|network| network.interface_name.as_deref());
        name.map_or(Ok(()), |name| {
            require(text::is_interface_name(name), "interfaceName", || {
                format!("{name:?} is not an interface name; use up to 15 letters, digits, '-' and '_'")
            })
        })
    }

    /// The capabilities of an agent that honours all of this file.
    pub fn needs(&self) -> Vec<&'static str> {
        let network = self.private_network.as_ref();
        capability::those_used([
            (capability::PRIVATE_NETWORK, network.is_some()),
            (capability::INTERFACE_NAME, network.is_some_and(|network| network.interface_name.is_some())),
            (capability::DEFAULT_ROUTE, network.is_some_and(|network| network.default_route.is_some())),
            (capability::NAMESERVERS, !self.nameservers.is_empty()),
        ])
    }
}
