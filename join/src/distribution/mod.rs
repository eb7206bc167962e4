//! How each distribution turns a [`Worker`] into files, commands and a unit.

mod drop_in;
mod k0s;
mod k3s;
mod rancher;
mod rke2;

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::drop_in::{SELINUX, drop_ins};
use crate::worker::{overlap, require_flag};
use crate::{File, Invalid, Version, Worker, capability, require};

/// Kubernetes's rule for kubelets, which all three distributions follow.
const MAX_MINORS_BEHIND: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    K3s,
    Rke2,
    K0s,
}

/// What only the node knows about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Addresses {
    pub private: Option<IpAddr>,
    pub private_interface: Option<String>,
    pub public: Option<IpAddr>,
}

/// Write the files, run the commands, then enable and start the distribution's unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installation {
    pub files: Vec<File>,
    /// Argument lists, never meant for a shell. They hold no secret.
    pub commands: Vec<Vec<String>>,
}

/// The machine that an installation is for.
struct Target<'a> {
    installed: Version,
    addresses: &'a Addresses,
    ipv6: Option<Ipv6Addr>,
}

/// Everything that differs between distributions.
struct Profile {
    name: &'static str,
    unit: &'static str,
    version_argument: &'static str,
    /// Exists once the node has a certificate of its own.
    identity_file: &'static str,
    /// The port that workers join, where it is not the API server's.
    join_port: Option<u16>,
    /// Settings that Slipway derives from other fields.
    own_settings: &'static [&'static str],
    /// Where its own containerd listens.
    cri_socket: &'static str,
    /// The setting that names another runtime's socket.
    cri_setting: &'static str,
    install: fn(&Worker, &Target) -> Result<Installation, Invalid>,
}

impl Distribution {
    pub const ALL: [Self; 3] = [Self::K3s, Self::Rke2, Self::K0s];

    fn profile(self) -> &'static Profile {
        match self {
            Self::K3s => &k3s::PROFILE,
            Self::Rke2 => &rke2::PROFILE,
            Self::K0s => &k0s::PROFILE,
        }
    }

    /// The distribution whose API server reports this version, such as `v1.34.3+k3s1`.
    pub fn detect(git_version: &str) -> Option<Self> {
        let (_, build) = git_version.split_once('+')?;
        Self::ALL.into_iter().find(|distribution| build.starts_with(distribution.name()))
    }

    /// Also the name of its program and of its [`capability`].
    pub fn name(self) -> &'static str {
        self.profile().name
    }

    pub fn unit(self) -> &'static str {
        self.profile().unit
    }

    pub fn version_command(self) -> [&'static str; 2] {
        [self.name(), self.profile().version_argument]
    }

    /// A file that exists once the node has a certificate of its own.
    pub fn identity_file(self) -> &'static str {
        self.profile().identity_file
    }

    /// The port that workers join when the API server listens on `api_port`.
    pub fn join_port(self, api_port: u16) -> u16 {
        self.profile().join_port.unwrap_or(api_port)
    }

    /// How many more minor upgrades of the control plane a worker's image will survive, or why it
    /// cannot join even now.
    pub fn check_skew(self, worker: Version, control_plane: Version) -> Result<u16, String> {
        let limit = MAX_MINORS_BEHIND;
        let problem = match control_plane.minor.checked_sub(worker.minor) {
            _ if worker.major != control_plane.major => "of another major release than".to_owned(),
            None => "newer than".to_owned(),
            Some(behind) if behind <= limit => return Ok(limit - behind),
            Some(behind) => format!("{behind} minor releases (at most {limit} may be) behind"),
        };
        let Version { major, minor, .. } = control_plane;
        Err(format!(
            "the image's {self} {worker} is {problem} the control plane's {control_plane}; \
             build an image with {self} v{major}.{minor}"
        ))
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Distribution {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let known = Self::ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| Invalid::new("distribution", format!("{name:?} is not one of k3s, rke2, k0s")))
    }
}

impl Worker {
    /// What makes a machine with these addresses this worker. The scaler calls it to check a pool
    /// and to render one; the agent calls it to join.
    pub fn installation(&self, installed: Version, addresses: &Addresses) -> Result<Installation, Invalid> {
        self.installation_with_ipv6(installed, addresses, None)
    }

    /// The same for a machine that may have an IPv6 address, as one must that [needs it](Self::needs_ipv6).
    pub fn installation_with_ipv6(
        &self,
        installed: Version,
        addresses: &Addresses,
        ipv6: Option<Ipv6Addr>,
    ) -> Result<Installation, Invalid> {
        let profile = self.distribution.profile();
        self.validate()?;
        for (key, value) in &self.settings {
            require_flag("settings", key, profile.own_settings)?;
            require(setting_values(value).is_some(), "settings", || {
                format!("{key} must be one line of text, a number, true, false, or a list of these")
            })?;
        }
        let mut installation = (profile.install)(self, &Target { installed, addresses, ipv6 })?;
        installation.files.extend(drop_ins(self, Some(installed))?);
        for file in &self.files {
            let clash = installation.files.iter().find(|other| overlap(&other.path, &file.path));
            if let Some(File { path, .. }) = clash {
                return Err(Invalid::new(
                    "files",
                    format!("{} clashes with {path}, which is also written", file.path),
                ));
            }
            installation.files.push(file.clone());
        }
        Ok(installation)
    }

    /// The path at which the container runtime serves the CRI.
    pub fn cri_socket(&self) -> &str {
        let profile = self.distribution.profile();
        let stated = self.settings.get(profile.cri_setting).and_then(Value::as_str);
        // k0s puts the runtime's kind in front, as in remote:unix:///run/crio/crio.sock.
        stated.map_or(profile.cri_socket, |endpoint| endpoint.rsplit("unix://").next().unwrap_or(endpoint))
    }

    fn refuse_tailscale(&self) -> Result<(), Invalid> {
        require(self.tailscale.is_none(), capability::TAILSCALE, || {
            format!("only k3s has Tailscale built in; give {} a routed VPN instead", self.distribution)
        })
    }
}

/// A setting as the values of a repeated flag, if it can be one.
fn setting_values(setting: &Value) -> Option<Vec<String>> {
    let scalar = |value: &Value| match value {
        Value::String(text) => (!text.contains(char::is_control)).then(|| text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    match setting {
        Value::Array(values) => values.iter().map(scalar).collect(),
        value => Some(vec![scalar(value)?]),
    }
}
