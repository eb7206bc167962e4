//! How a pool's servers become Nodes.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::values::{SecretKeyRef, is_default};

/// How servers become Nodes: through the agent (the default), or by user data of your own.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!(has(self.agent) && has(self.userData))").message("set agent or userData, not both"))]
#[serde(rename_all = "camelCase")]
pub struct BootSpec {
    pub agent: Option<AgentSpec>,
    pub user_data: Option<UserDataSpec>,
    /// A server that has not joined by then is deleted. Default 15m.
    pub join_timeout: Option<String>,
}

/// Join through slipway-agent, with a token made for each node.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpec {
    /// The URL that workers join, such as `https://10.0.0.2:6443`. Default: the API server's own address.
    pub server: Option<String>,
    /// `k3s`, `k0s` or `rke2`. Default: the API server's.
    pub distribution: Option<String>,
    /// The control plane's release, such as `v1.34.3+k3s1`. Default: the API server's.
    pub version: Option<String>,
    /// Where this pool's servers reach the scaler's join port. Default: the scaler's `--join-url`.
    #[serde(default, rename = "scalerURLs", skip_serializing_if = "is_default")]
    pub scaler_urls: Vec<String>,
    /// What reads user data in the image: `cloud-init` (the default) or `ignition`.
    pub format: Option<String>,
    /// Your own cloud-config or Ignition config, as an object. Every pod on the node can read it.
    #[serde(default)]
    #[schemars(schema_with = "crate::values::any_object")]
    pub extra_user_data: Option<Value>,
    /// Kubelet flags without their dashes, such as `{image-gc-high-threshold: 70}`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::values::any_object")]
    pub kubelet_args: BTreeMap<String, Value>,
    /// Keys of k3s's or RKE2's config.yaml, or flags of `k0s install worker`, such as `{profile: small}`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::values::any_object")]
    pub settings: BTreeMap<String, Value>,
    /// Mirrors and logins for image registries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registries: Vec<RegistrySpec>,
    /// Written before the distribution starts. They travel in the join reply, not in user data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileSpec>,
    /// Renames the interface of the Hetzner network, such as to `eth1`.
    pub private_interface: Option<String>,
    /// For servers without a public IPv4 address: `gateway` for the Hetzner network's own, or an address.
    pub default_route: Option<String>,
    /// Addresses of DNS servers, in place of those from DHCP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nameservers: Vec<String>,
    /// Announce the public IPv4 address as `node-external-ip`, as k3s's WireGuard backend needs between sites.
    #[serde(rename = "externalIP")]
    pub external_ip: Option<bool>,
    /// Join k3s over Tailscale, which the image must hold.
    pub tailscale: Option<TailscaleSpec>,
    /// Whether SELinux confines containers. Default: as the image has it, which is on for MicroOS and Leap Micro.
    pub selinux: Option<bool>,
    /// Those of the cluster's pods, the primary one first, such as `[IPv4, IPv6]`. Default: as the cluster shows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ip_families: Vec<String>,
    /// Container images to pull while the node joins, so that its first pods need not wait for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pre_pull_images: Vec<String>,
}

impl AgentSpec {
    pub fn needs_ipv6(&self) -> bool {
        self.ip_families.iter().any(|family| family.eq_ignore_ascii_case("IPv6"))
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistrySpec {
    /// As image names spell it, such as `docker.io`; `*` stands for every other registry.
    pub host: String,
    /// URLs to try before the registry itself. One that needs a login gets an entry of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirrors: Vec<String>,
    /// A Secret with the keys `username` and `password`, labelled `slipway.dev/node-secret=true`.
    pub login_secret: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.content) != has(self.secretRef)").message("set exactly one of content and secretRef"))]
#[serde(rename_all = "camelCase")]
pub struct FileSpec {
    pub path: String,
    /// In octal and in quotes. Default "0644", or "0600" for a Secret's value.
    pub mode: Option<String>,
    pub content: Option<String>,
    /// Text from a Secret labelled `slipway.dev/node-secret=true`.
    pub secret_ref: Option<SecretKeyRef>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TailscaleSpec {
    /// A reusable auth key, in a Secret labelled `slipway.dev/node-secret=true`.
    pub auth_key_secret_ref: SecretKeyRef,
    /// The URL of a control server of your own, such as Headscale.
    pub control_server: Option<String>,
}

/// Sent to each server unchanged.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("[has(self.inline), has(self.secretRef), has(self.nodeGroup)].exists_one(set, set)")
    .message("set exactly one of inline and secretRef"))]
#[serde(rename_all = "camelCase")]
pub struct UserDataSpec {
    /// Anyone who can read the pool can read this: put user data with a token in a Secret.
    pub inline: Option<String>,
    pub secret_ref: Option<SecretKeyRef>,
    /// Set by the scaler on pools made from `--nodes`: the user data that its variables give this group.
    pub node_group: Option<String>,
}
