use super::{Addresses, Installation, Profile, rancher};
use crate::{Invalid, Version, Worker, capability, require};

pub(super) const PROFILE: Profile = Profile {
    name: capability::RKE2,
    unit: "rke2-agent.service",
    version_argument: "--version",
    identity_file: "/var/lib/rancher/rke2/agent/client-kubelet.crt",
    join_port: Some(9345),
    own_settings: rancher::OWN_SETTINGS,
    install,
};

fn install(worker: &Worker, _: Version, addresses: &Addresses) -> Result<Installation, Invalid> {
    worker.refuse_tailscale()?;
    let config = rancher::config(worker, addresses)?;
    let clash = config.contains_key("node-external-ip") && config.contains_key("cloud-provider-name");
    require(!clash, "settings", || {
        "RKE2 refuses cloud-provider-name beside an external IP; remove one".into()
    })?;
    rancher::installation(worker, &config)
}
