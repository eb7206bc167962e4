//! The `HCLOUD_*` variables that describe servers, and the JSON that two of them point to.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use slipway_api::spelling::{closest, misspelling_of};
use slipway_api::{Scalar, Taint, go_bool, input};

const CONFIG: &str = "HCLOUD_CLUSTER_CONFIG";
const CONFIG_FILE: &str = "HCLOUD_CLUSTER_CONFIG_FILE";
const CLOUD_INIT: &str = "HCLOUD_CLOUD_INIT";
const IMAGE: &str = "HCLOUD_IMAGE";
const NETWORK: &str = "HCLOUD_NETWORK";
const FIREWALL: &str = "HCLOUD_FIREWALL";
const SSH_KEY: &str = "HCLOUD_SSH_KEY";
const PUBLIC_IPV4: &str = "HCLOUD_PUBLIC_IPV4";
const PUBLIC_IPV6: &str = "HCLOUD_PUBLIC_IPV6";
const CREATION_TIMEOUT: &str = "HCLOUD_SERVER_CREATION_TIMEOUT";

/// The variables that pools are made from. The token and the endpoint are the cloud client's.
pub const VARIABLES: [&str; 10] = [
    CONFIG,
    CONFIG_FILE,
    CLOUD_INIT,
    IMAGE,
    NETWORK,
    FIREWALL,
    SSH_KEY,
    PUBLIC_IPV4,
    PUBLIC_IPV6,
    CREATION_TIMEOUT,
];

const LEGACY_IMAGE: &str = "ubuntu-20.04";
const MAX_UNZIPPED_BYTES: usize = 1 << 20;

/// What a cluster-autoscaler process sees beside its arguments. No `Debug`: it holds tokens.
#[derive(Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    /// The text of the file at [`Self::config_path`]. If `None`, it is read from this machine.
    pub config_file: Option<String>,
}

impl Environment {
    pub fn of_this_process() -> Self {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        };
        Self { variables: std::env::vars_os().filter_map(as_text).collect(), config_file: None }
    }

    /// Empty counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(|value| value.trim_start_matches('\u{feff}').trim())
            .filter(|value| !value.is_empty())
    }

    /// The file that the configuration comes from, if it does.
    pub fn config_path(&self) -> Option<&str> {
        self.get(CONFIG_FILE).filter(|_| self.get(CONFIG).is_none())
    }

    fn switch(&self, name: &str) -> Result<Option<bool>> {
        self.get(name).map(go_bool).transpose().map_err(|error| anyhow!("{name}: {error}"))
    }

    fn misspellings(&self) -> impl Iterator<Item = String> {
        let unknown = self
            .variables
            .keys()
            .filter(|name| name.starts_with("HCLOUD_") && !VARIABLES.contains(&name.as_str()));
        unknown.filter_map(|name| {
            let meant = misspelling_of(name, VARIABLES)?;
            Some(format!("{name} is ignored; did you mean {meant}?"))
        })
    }
}

/// What all Hetzner groups share.
pub(super) struct Variables {
    pub network: Option<Scalar>,
    pub firewall: Option<Scalar>,
    pub ssh_key: Option<Scalar>,
    pub public_ipv4: Option<bool>,
    pub public_ipv6: Option<bool>,
    pub creation_timeout: Option<Duration>,
    image: Option<Scalar>,
    groups: GroupSource,
}

enum GroupSource {
    Configured { source: &'static str, config: ClusterConfig },
    Legacy { cloud_init: String },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterConfig {
    images_for_arch: Option<ImagesForArch>,
    node_configs: BTreeMap<String, NodeConfig>,
    #[serde(rename = "defaultSubnetIPRange")]
    default_subnet: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeConfig {
    pub cloud_init: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub server_labels: BTreeMap<String, String>,
    pub images_for_arch: Option<ImagesForArch>,
    pub placement_group: Option<Scalar>,
    #[serde(rename = "subnetIPRange")]
    pub subnet: Option<String>,
    pub firewalls: Vec<Option<Scalar>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ImagesForArch {
    pub amd64: Option<Scalar>,
    pub arm64: Option<Scalar>,
}

impl Variables {
    pub fn read(environment: &Environment, warnings: &mut Vec<String>) -> Result<Self> {
        warnings.extend(environment.misspellings());
        let scalar = |name| environment.get(name).map(Scalar::from);
        let minutes = environment.get(CREATION_TIMEOUT).map(|text| {
            text.parse::<u16>()
                .map_err(|_| anyhow!("{CREATION_TIMEOUT}: {text:?} is not a whole number of minutes"))
        });
        Ok(Self {
            network: scalar(NETWORK),
            firewall: scalar(FIREWALL),
            ssh_key: scalar(SSH_KEY),
            image: scalar(IMAGE),
            public_ipv4: environment.switch(PUBLIC_IPV4)?,
            public_ipv6: environment.switch(PUBLIC_IPV6)?,
            creation_timeout: minutes.transpose()?.map(|minutes| Duration::from_mins(minutes.into())),
            groups: GroupSource::read(environment, warnings)?,
        })
    }

    /// A group's settings, with the defaults for its images and subnet filled in.
    pub fn group(&self, name: &str) -> Result<NodeConfig> {
        let both = |image: Scalar| ImagesForArch { amd64: Some(image.clone()), arm64: Some(image) };
        let (source, config) = match &self.groups {
            GroupSource::Configured { source, config } => (source, config),
            GroupSource::Legacy { cloud_init } => {
                let images_for_arch = Some(both(self.image.clone().unwrap_or(LEGACY_IMAGE.into())));
                return Ok(NodeConfig {
                    cloud_init: cloud_init.clone(),
                    images_for_arch,
                    ..NodeConfig::default()
                });
            }
        };
        let Some(mut group) = config.node_configs.get(name).cloned() else {
            let near = closest(name, config.node_configs.keys().map(String::as_str));
            let hint = near.map_or("add one".to_owned(), |near| format!("it has {near:?}"));
            bail!("{source} has no nodeConfigs entry named {name:?}; {hint}");
        };
        let candidates =
            [group.images_for_arch, config.images_for_arch.clone(), self.image.clone().map(both)];
        let images = candidates.into_iter().flatten().find(|images| *images != ImagesForArch::default());
        group.images_for_arch =
            Some(images.with_context(|| format!("{source} names no image; set imagesForArch"))?);
        group.subnet = group.subnet.or(config.default_subnet.clone());
        Ok(group)
    }
}

impl GroupSource {
    fn read(environment: &Environment, warnings: &mut Vec<String>) -> Result<Self> {
        let (source, text) = if let Some(encoded) = environment.get(CONFIG) {
            let is_plain = encoded.starts_with('{');
            (
                CONFIG,
                if is_plain {
                    Ok(encoded.to_owned())
                } else {
                    decoded(encoded).and_then(|json| input::text(&json))
                },
            )
        } else if let Some(path) = environment.config_path() {
            (
                CONFIG_FILE,
                environment.config_file.clone().map_or_else(|| input::read_text(Path::new(path)), Ok),
            )
        } else if let Some(encoded) = environment.get(CLOUD_INIT) {
            let text =
                decoded(encoded).and_then(|bytes| String::from_utf8(bytes).context("it is not UTF-8 text"));
            return Ok(Self::Legacy { cloud_init: text.context(CLOUD_INIT)? });
        } else {
            bail!("Hetzner servers need user data; set {CONFIG}, {CONFIG_FILE} or {CLOUD_INIT}");
        };

        let config =
            text.and_then(|text| input::decode::<ClusterConfig>(input::document(&text)?)).context(source)?;
        let parses_without_effect = |key: &&String| {
            let last = key.rsplit('.').next().unwrap_or_default();
            ["isUsingNewFormat", "legacyConfig", "timeAdded"]
                .iter()
                .any(|known| last.eq_ignore_ascii_case(known))
        };
        let unknown = config.unknown_keys.iter().filter(|key| !parses_without_effect(key));
        warnings.extend(unknown.map(|key| format!("{source}: the unknown key {key:?} is ignored")));
        Ok(Self::Configured { source, config: config.value })
    }
}

fn decoded(encoded: &str) -> Result<Vec<u8>> {
    input::gunzip(input::base64(encoded)?, MAX_UNZIPPED_BYTES)
}
