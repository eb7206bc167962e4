//! k0s has no configuration file for workers: `k0s install worker` copies its flags into a unit.

use std::fmt::Write;

use super::{Installation, Profile, SELINUX, Target, setting_values};
use crate::{File, Invalid, Registry, Version, Worker, capability, require};

const TOKEN_FILE: &str = "/etc/k0s/join-token";
const HOSTS_FOLDER: &str = "/etc/k0s/certs.d";

pub(super) const PROFILE: Profile = Profile {
    name: capability::K0S,
    unit: "k0sworker.service",
    version_argument: "version",
    identity_file: "/var/lib/k0s/kubelet.conf",
    join_port: None,
    own_settings: &[
        "token-file",
        "labels",
        "taints",
        "kubelet-extra-args",
        "enable-cloud-provider",
        "data-dir",
        "force",
        "start",
    ],
    cri_socket: "/run/k0s/containerd.sock",
    cri_setting: "cri-socket",
    install,
};

fn install(worker: &Worker, target: &Target) -> Result<Installation, Invalid> {
    worker.refuse_tailscale()?;
    require(!worker.external_ip, "externalIP", || {
        "k0s has no such setting; give it a routed VPN instead".into()
    })?;
    // The token stays after it is revoked: some releases decode it at every start.
    let mut files = vec![File::private(TOKEN_FILE, worker.token.expose())];
    files.extend(registry_files(&worker.registries, target.installed));
    let reload = vec!["systemctl".into(), "daemon-reload".into()];
    Ok(Installation { files, commands: vec![install_command(worker, target)?, reload] })
}

fn install_command(worker: &Worker, target: &Target) -> Result<Vec<String>, Invalid> {
    let mut command: Vec<String> = ["k0s", "install", "worker", "--force"].map(String::from).into();
    let lists = [
        ("token-file", TOKEN_FILE.to_owned()),
        ("labels", worker.label_pairs().join(",")),
        ("taints", worker.taint_specs().join(",")),
        ("kubelet-extra-args", kubelet_flags(worker, target)?.join(" ")),
    ];
    command.extend(
        lists.iter().filter(|(_, list)| !list.is_empty()).map(|(flag, list)| format!("--{flag}={list}")),
    );
    if worker.external_cloud_provider {
        command.push("--enable-cloud-provider".into());
    }
    for (flag, setting) in worker.settings.iter().filter(|(flag, _)| *flag != SELINUX) {
        for value in setting_values(setting).unwrap_or_default() {
            command.push(unit_safe_flag("settings", &format!("{flag}={value}"))?);
        }
    }
    Ok(command)
}

fn kubelet_flags(worker: &Worker, target: &Target) -> Result<Vec<String>, Invalid> {
    let name = worker.node_name.iter().map(|name| format!("hostname-override={name}"));
    let address = worker.node_ip(target.addresses, target.ipv6)?.map(|address| format!("node-ip={address}"));
    name.chain(address)
        .chain(worker.kubelet_pairs())
        .map(|pair| unit_safe_flag("kubeletArgs", &pair))
        .collect()
}

/// k0s splits kubelet flags at white space and escapes nothing else for systemd, which would
/// expand `$NAME` and `%n` and strip quotes.
fn unit_safe_flag(field: &str, pair: &str) -> Result<String, Invalid> {
    let is_plain = pair.chars().all(|each| each.is_ascii_graphic() && !"\"'\\$;".contains(each));
    let has_specifier =
        pair.split('%').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric)) || pair.contains("%%");
    require(is_plain && !has_specifier, field, || {
        let flag = pair.split('=').next().unwrap_or_default();
        format!("k0s cannot pass spaces, quotes, \\, $, ; or %x in the value of {flag}; use a worker profile")
    })?;
    Ok(format!("--{pair}"))
}

/// The format of containerd's drop-ins, and the table for one part of its CRI plugin. k0s 1.36 brings
/// containerd 2, and refuses to start on a drop-in of the older format.
fn cri_table(installed: Version, part: &str) -> (u8, String) {
    match installed.minor {
        36.. => (3, format!(r#"plugins."io.containerd.cri.v1.{part}""#)),
        _ => (2, r#"plugins."io.containerd.grpc.v1.cri""#.to_owned()),
    }
}

/// Replaces the image's own drop-in. Off is containerd's default, and so fits every release.
pub(super) fn selinux_file(confined: bool, installed: Option<Version>) -> Option<File> {
    let content = if confined {
        let (format, table) = cri_table(installed?, "runtime");
        format!("version = {format}\n\n[{table}]\nenable_selinux = true\n")
    } else {
        "# This node's pool turns SELinux off for containers.\n".to_owned()
    };
    Some(File::private("/etc/k0s/containerd.d/selinux.toml", content))
}

fn registry_files(registries: &[Registry], installed: Version) -> Vec<File> {
    if registries.is_empty() {
        return Vec::new();
    }
    let (format, plugin) = cri_table(installed, "images");
    let table = format!("{plugin}.registry");
    let mut drop_in = format!("version = {format}\n\n[{table}]\nconfig_path = {}\n", quoted(HOSTS_FOLDER));
    for Registry { host, login, .. } in registries {
        let Some(login) = login else { continue };
        // containerd looks logins up by the host that it contacts.
        let host = quoted(if host == "docker.io" { "registry-1.docker.io" } else { host });
        let (username, password) = (quoted(&login.username), quoted(login.password.expose()));
        let _ = write!(
            drop_in,
            "\n[{table}.configs.{host}.auth]\nusername = {username}\npassword = {password}\n"
        );
    }
    let drop_in = File::private("/etc/k0s/containerd.d/slipway-registries.toml", drop_in);
    let mirrored = registries.iter().filter(|registry| !registry.mirrors.is_empty());
    [drop_in].into_iter().chain(mirrored.map(hosts_file)).collect()
}

fn hosts_file(registry: &Registry) -> File {
    let entry = |url: &String| {
        let url = url.trim_end_matches('/');
        // As in k3s, a mirror's path replaces /v2.
        let has_path = url.matches('/').count() > 2;
        format!(
            "[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = {has_path}\n",
            quoted(url)
        )
    };
    let folder = if registry.host == "*" { "_default" } else { &registry.host };
    let entries: Vec<_> = registry.mirrors.iter().map(entry).collect();
    File::private(format!("{HOSTS_FOLDER}/{folder}/hosts.toml"), entries.join("\n"))
}

/// A JSON string is a TOML string, once DEL is escaped too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
