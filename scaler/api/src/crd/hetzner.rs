//! A pool's settings for Hetzner Cloud.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::values::{Scalar, is_default};

/// Buy servers from Hetzner Cloud.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HetznerSpec {
    /// Names, or patterns such as `cpx*`. Architectures may mix; the cheapest that fits and is in stock wins.
    pub server_types: Vec<String>,
    /// Such as `[fsn1, nbg1]`.
    pub locations: Vec<String>,
    pub image: HetznerImage,
    /// The private network's ID or name.
    pub network: Option<Scalar>,
    /// A subnet of that network, such as `10.0.2.0/24`.
    pub subnet: Option<String>,
    /// IDs or names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub firewalls: Vec<Scalar>,
    /// IDs or names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ssh_keys: Vec<Scalar>,
    /// ID or name.
    pub placement_group: Option<Scalar>,
    /// Labels for the servers, beside Slipway's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server_labels: BTreeMap<String, String>,
    /// Default true.
    #[serde(rename = "publicIPv4")]
    pub public_ipv4: Option<bool>,
    /// Default true.
    #[serde(rename = "publicIPv6")]
    pub public_ipv6: Option<bool>,
    /// Take the public addresses from Primary IPs that you keep. The pool has no more servers than they allow.
    #[serde(rename = "primaryIPs")]
    pub primary_ips: Option<PrimaryIps>,
    /// Whether Hetzner's cloud controller runs: `external`, `none`, or `auto` (the default) to find out.
    pub cloud_controller: Option<CloudController>,
    /// cluster-autoscaler's name for this pool. New servers get it as `hcloud/node-group`, and servers
    /// that have it are adopted if their Node is in this cluster.
    pub node_group: Option<String>,
}

impl HetznerSpec {
    pub fn has_public_interface(&self) -> bool {
        self.public_ipv4 != Some(false) || self.public_ipv6 != Some(false)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PrimaryIps {
    /// A label selector over Primary IPs, such as `role=egress`.
    pub selector: String,
}

/// The image to boot: the newest that matches, for each server type's architecture.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new(
    "[has(self.id), has(self.name), has(self.selector), has(self.amd64) || has(self.arm64)].exists_one(set, set)"
).message("set exactly one of id, name, selector, and amd64 with arm64"))]
pub struct HetznerImage {
    pub id: Option<Scalar>,
    pub name: Option<String>,
    /// A label selector over snapshots, such as `slipway.dev/image=node`.
    pub selector: Option<String>,
    /// For amd64 alone, as cluster-autoscaler takes it: an ID, else a name, else a selector.
    pub amd64: Option<Scalar>,
    /// The same for arm64.
    pub arm64: Option<Scalar>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CloudController {
    #[default]
    Auto,
    External,
    None,
}
