//! What a node is to become, in terms that fit every distribution.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::syntax::{consists_of, is_authority, require_https_origin};
use crate::{Distribution, Invalid, IpFamily, Secret, capability, labels, require};

/// Kubelet flags that carry a node's identity, which only Slipway may set.
const OWN_KUBELET_FLAGS: [&str; 6] =
    ["provider-id", "hostname-override", "node-ip", "node-labels", "register-with-taints", "cloud-provider"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worker {
    pub distribution: Distribution,
    /// The URL that the distribution joins.
    pub server: String,
    /// The join token, in the distribution's own encoding.
    pub token: Secret,
    /// The host's name if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// Whether a cloud controller will initialise the Node.
    #[serde(default)]
    pub external_cloud_provider: bool,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub taints: Vec<Taint>,
    /// Kubelet flags, without their dashes.
    #[serde(default)]
    pub kubelet_args: BTreeMap<String, String>,
    /// Keys of k3s's or RKE2's configuration file, or flags of `k0s install worker`.
    #[serde(default)]
    pub settings: BTreeMap<String, Value>,
    /// Whether to announce the public address, as k3s's WireGuard backend needs between sites.
    #[serde(default)]
    pub external_ip: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tailscale: Option<Tailscale>,
    #[serde(default)]
    pub registries: Vec<Registry>,
    #[serde(default)]
    pub files: Vec<File>,
    /// Those of the cluster's pods, the primary one first. None stands for IPv4 alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ip_families: Vec<IpFamily>,
    /// Container images to pull while the node joins. They only save time, so an older agent may ignore them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_pull_images: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tailscale {
    pub auth_key: Secret,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_server: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registry {
    /// As image names spell it, such as `docker.io`; `*` stands for every other registry.
    pub host: String,
    /// URLs tried before the registry itself.
    #[serde(default)]
    pub mirrors: Vec<String>,
    /// Sent to `host` only. A mirror that needs a login gets an entry of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<Login>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub username: String,
    pub password: Secret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub mode: u32,
    pub content: Secret,
}

impl File {
    pub(crate) fn private(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self { path: path.into(), mode: 0o600, content: Secret::new(content) }
    }

    fn validate(&self) -> Result<(), Invalid> {
        let Self { path, mode, .. } = self;
        let is_plain = |part| consists_of(part, ".-_@:+") && part != "." && part != ".." && part.len() <= 200;
        require(path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_plain)), "files", || {
            format!("{path:?} is not an absolute path of letters, digits and .-_@:+ without '..'")
        })?;
        let is_the_agents = ["/etc/slipway", "/var/lib/slipway"].iter().any(|own| overlap(path, own));
        require(!is_the_agents, "files", || format!("{path} belongs to the agent; choose another path"))?;
        require(*mode <= 0o777, "files", || format!("the mode of {path} is {mode:o}; the most is 0777"))
    }
}

/// Whether two paths cannot both be files: they are equal, or one lies inside the other.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    one.split('/').zip(other.split('/')).all(|(left, right)| left == right)
}

impl Taint {
    pub const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

    fn is_valid(&self) -> bool {
        labels::is_key(&self.key)
            && labels::is_value(&self.value)
            && Self::EFFECTS.contains(&self.effect.as_str())
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(formatter, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

impl Registry {
    fn validate(&self) -> Result<(), Invalid> {
        let host = &self.host;
        require(is_authority(host) || (host == "*" && self.login.is_none()), "registries", || {
            format!("{host:?} is not a registry's host, such as docker.io or registry.example:5000")
        })?;
        self.mirrors.iter().try_for_each(|url| {
            let rest =
                url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")).unwrap_or_default();
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            require(
                is_authority(authority) && (path.is_empty() || consists_of(path, "/.-_")),
                "registries",
                || format!("a mirror of {host} is not of the form https://HOST[:PORT][/PATH]"),
            )
        })
    }
}

impl Worker {
    pub fn new(distribution: Distribution, server: impl Into<String>, token: Secret) -> Self {
        Self {
            distribution,
            server: server.into(),
            token,
            node_name: None,
            provider_id: None,
            external_cloud_provider: false,
            labels: BTreeMap::new(),
            taints: Vec::new(),
            kubelet_args: BTreeMap::new(),
            settings: BTreeMap::new(),
            external_ip: false,
            tailscale: None,
            registries: Vec::new(),
            files: Vec::new(),
            ip_families: Vec::new(),
            pre_pull_images: Vec::new(),
        }
    }

    /// The capabilities of an agent that honours all of this.
    pub fn needs(&self) -> Vec<&'static str> {
        capability::those_used([
            (self.distribution.name(), true),
            (capability::SETTINGS, !self.settings.is_empty()),
            (capability::EXTERNAL_IP, self.external_ip),
            (capability::TAILSCALE, self.tailscale.is_some()),
            (capability::REGISTRIES, !self.registries.is_empty()),
            (capability::FILES, !self.files.is_empty()),
            (capability::IP_FAMILIES, self.needs_ipv6()),
        ])
    }

    /// What must not show in a log line that leaves the node.
    pub fn secrets(&self) -> Vec<&Secret> {
        let passwords =
            self.registries.iter().filter_map(|registry| Some(&registry.login.as_ref()?.password));
        let auth_key = self.tailscale.iter().map(|tailscale| &tailscale.auth_key);
        let files = self.files.iter().filter(|file| file.mode & 0o004 == 0).map(|file| &file.content);
        [&self.token].into_iter().chain(passwords).chain(auth_key).chain(files).collect()
    }

    /// The rules that hold for every distribution.
    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        require_https_origin("server", &self.server)?;
        self.validate_identity()?;
        for (flag, value) in &self.kubelet_args {
            require_flag("kubeletArgs", flag, &OWN_KUBELET_FLAGS)?;
            require(!value.contains(char::is_control), "kubeletArgs", || {
                format!("the value of {flag} holds a line break or another control character")
            })?;
        }
        for (position, registry) in self.registries.iter().enumerate() {
            registry.validate()?;
            let is_first = self.registries[..position].iter().all(|earlier| earlier.host != registry.host);
            require(is_first, "registries", || format!("{} is listed twice", registry.host))?;
        }
        for image in &self.pre_pull_images {
            let is_name = image.starts_with(|first: char| first.is_ascii_alphanumeric())
                && consists_of(image, "./-_:@")
                && !image.contains("//");
            require(is_name, "prePullImages", || {
                format!("{image:?} is not an image's name, such as registry.example/app:1.2")
            })?;
        }
        self.files.iter().try_for_each(File::validate)
    }

    fn validate_identity(&self) -> Result<(), Invalid> {
        let name = self.node_name.as_deref();
        require(name.is_none_or(labels::is_dns_subdomain), "nodeName", || {
            format!("{name:?} is not a host name")
        })?;
        let id = self.provider_id.as_deref();
        require(id.is_none_or(|id| consists_of(id, ":/-._")), "providerId", || {
            format!("{id:?} is malformed")
        })?;
        for (key, value) in &self.labels {
            require(labels::is_key(key) && labels::is_value(value), "labels", || {
                format!("{key:?}: {value:?} is not a valid label")
            })?;
            require(labels::kubelet_may_set(key), "labels", || {
                format!("a kubelet may not give itself {key}")
            })?;
        }
        self.taints.iter().try_for_each(|taint| {
            require(taint.is_valid(), "taints", || format!("{:?} is not a valid taint", taint.to_string()))
        })
    }

    pub(crate) fn label_pairs(&self) -> Vec<String> {
        self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    pub(crate) fn taint_specs(&self) -> Vec<String> {
        self.taints.iter().map(Taint::to_string).collect()
    }

    /// `flag=value` for the provider ID and each of the pool's kubelet flags.
    pub(crate) fn kubelet_pairs(&self) -> Vec<String> {
        let provider_id = self.provider_id.iter().map(|id| format!("provider-id={id}"));
        provider_id.chain(self.kubelet_args.iter().map(|(flag, value)| format!("{flag}={value}"))).collect()
    }
}

/// Accepts the bare name of a flag that Slipway does not set itself.
pub(crate) fn require_flag(field: &str, flag: &str, own: &[&str]) -> Result<(), Invalid> {
    let is_bare = flag.starts_with(|first: char| first.is_ascii_lowercase()) && consists_of(flag, "-");
    require(is_bare, field, || {
        format!("{flag:?} is not a flag's name; write it without dashes in front, as max-pods")
    })?;
    require(!own.contains(&flag), field, || {
        format!("Slipway sets {flag} itself from the pool's other fields; remove it")
    })
}
