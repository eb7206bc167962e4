use super::{Installation, Profile, Target, rancher};
use crate::{Invalid, Worker, capability, require};

pub(super) const PROFILE: Profile = Profile {
    name: capability::RKE2,
    unit: "rke2-agent.service",
    version_argument: "--version",
    identity_file: "/var/lib/rancher/rke2/agent/client-kubelet.crt",
    join_port: Some(9345),
    own_settings: rancher::OWN_SETTINGS,
    cri_socket: rancher::CRI_SOCKET,
    cri_setting: rancher::CRI_SETTING,
    install,
};

fn install(worker: &Worker, target: &Target) -> Result<Installation, Invalid> {
    worker.refuse_tailscale()?;
    let config = rancher::config(worker, target)?;
    let clash = config.contains_key("node-external-ip") && config.contains_key("cloud-provider-name");
    require(!clash, "settings", || {
        "RKE2 refuses cloud-provider-name beside an external IP; remove one".into()
    })?;
    rancher::installation(worker, &config)
}
