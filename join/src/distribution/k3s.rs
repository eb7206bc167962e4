use super::{Installation, Profile, Target, rancher};
use crate::syntax::{consists_of, require_https_origin};
use crate::{File, Invalid, Tailscale, Worker, capability, require};

const VPN_AUTH_FILE: &str = "/etc/rancher/k3s/vpn-auth";

pub(super) const PROFILE: Profile = Profile {
    name: capability::K3S,
    unit: "k3s-agent.service",
    version_argument: "--version",
    identity_file: "/var/lib/rancher/k3s/agent/client-kubelet.crt",
    join_port: None,
    own_settings: rancher::OWN_SETTINGS,
    cri_socket: rancher::CRI_SOCKET,
    cri_setting: rancher::CRI_SETTING,
    install,
};

fn install(worker: &Worker, target: &Target) -> Result<Installation, Invalid> {
    let mut config = rancher::config(worker, target)?;
    let vpn_auth = worker.tailscale.as_ref().map(vpn_auth).transpose()?;
    if vpn_auth.is_some() {
        // k3s takes address and interface from Tailscale.
        config.remove("node-ip");
        config.insert("vpn-auth-file".into(), VPN_AUTH_FILE.into());
    } else if let Some(interface) = target.addresses.private_interface.as_deref() {
        config.entry("flannel-iface".into()).or_insert(interface.into());
    }
    let mut installation = rancher::installation(worker, &config)?;
    installation.files.extend(vpn_auth);
    Ok(installation)
}

/// k3s splits this file at commas and equals signs, and knows no quoting.
fn vpn_auth(tailscale: &Tailscale) -> Result<File, Invalid> {
    let key = tailscale.auth_key.expose().trim();
    require(consists_of(key, "-_"), "tailscale", || {
        "the auth key may hold only letters, digits, '-' and '_'".into()
    })?;
    let mut content = format!("name=tailscale,joinKey={key}");
    if let Some(url) = &tailscale.control_server {
        require_https_origin("tailscale.controlServer", url)?;
        content += &format!(",controlServerURL={url}");
    }
    Ok(File::private(VPN_AUTH_FILE, content))
}
