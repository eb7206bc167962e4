//! Files that change what the image set up: the unit, and whether SELinux confines containers.

use super::{k0s, setting_values};
use crate::{Distribution, File, Invalid, Secret, Version, Worker};

/// A setting of k3s and RKE2. Slipway gives it the same meaning on k0s, which has no such flag.
pub(crate) const SELINUX: &str = "selinux";

/// k3s and RKE2 fetch their certificates, which last a year, only when they start. Containers outlive the
/// restart, and the random part keeps nodes that were bought together from restarting together.
const RENEWAL: &str = "[Service]\nRestart=always\nRuntimeMaxSec=30d\nRuntimeRandomizedExtraSec=7d\n";
/// k3s runs only Tailscale's client, and packages need not enable the daemon.
const TAILSCALE: &str = "[Unit]\nWants=tailscaled.service\nAfter=tailscaled.service\n\n";

pub(crate) fn drop_ins(worker: &Worker, installed: Option<Version>) -> Result<Vec<File>, Invalid> {
    let (distribution, selinux) = (worker.distribution, worker.selinux()?);
    if distribution == Distribution::K0s {
        return Ok(selinux.and_then(|confined| k0s::selinux_file(confined, installed)).into_iter().collect());
    }
    let unit = File {
        path: format!("/etc/systemd/system/{}.d/slipway.conf", distribution.unit()),
        mode: 0o644,
        content: Secret::new([if worker.tailscale.is_some() { TAILSCALE } else { "" }, RENEWAL].concat()),
    };
    // Drop-ins are read after config.yaml in the order of their names, and the last value wins.
    let path = format!("/etc/rancher/{distribution}/config.yaml.d/zz-slipway-selinux.yaml");
    let selinux = selinux.map(|confined| File::private(path, format!("{SELINUX}: {confined}\n")));
    Ok([unit].into_iter().chain(selinux).collect())
}

impl Worker {
    /// Whether SELinux is to confine containers. If the pool does not say, the image does.
    pub fn selinux(&self) -> Result<Option<bool>, Invalid> {
        let read =
            |setting| match setting_values(setting).unwrap_or_default().concat().to_lowercase().as_str() {
                "true" | "t" | "1" => Ok(true),
                "false" | "f" | "0" => Ok(false),
                _ => Err(Invalid::new("settings", "selinux must be true or false")),
            };
        self.settings.get(SELINUX).map(read).transpose()
    }
}
