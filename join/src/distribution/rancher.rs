//! What k3s and RKE2 share: RKE2 embeds k3s's agent, and reads the same files.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Installation, Target};
use crate::{File, Invalid, Registry, Worker};

pub(super) const OWN_SETTINGS: &[&str] = &[
    "server",
    "token",
    "token-file",
    "node-name",
    "with-node-id",
    "node-label",
    "node-taint",
    "node-ip",
    "kubelet-arg",
    "data-dir",
    "vpn-auth",
];

pub(super) const CRI_SOCKET: &str = "/run/k3s/containerd/containerd.sock";
pub(super) const CRI_SETTING: &str = "container-runtime-endpoint";

pub(super) type Config = BTreeMap<String, Value>;

/// The keys of `config.yaml` that both distributions know.
pub(super) fn config(worker: &Worker, target: &Target) -> Result<Config, Invalid> {
    let node_ip = worker.node_ip(target.addresses, target.ipv6)?;
    let external_ip = worker.external_ips(target.addresses, target.ipv6)?;
    let mut kubelet_args = worker.kubelet_pairs();
    if worker.external_cloud_provider {
        kubelet_args.push("cloud-provider=external".into());
    } else if let Some(both) = node_ip.as_ref().filter(|_| worker.ip_families.len() > 1) {
        // With its own cloud controller off, k3s gives the kubelet neither of two addresses.
        kubelet_args.push(format!("node-ip={both}"));
    }
    let own = [
        ("server", json!(worker.server.trim_end_matches('/'))),
        ("token", json!(worker.token)),
        ("node-name", json!(worker.node_name)),
        ("node-ip", json!(node_ip)),
        ("node-external-ip", json!(external_ip)),
        ("node-label", json!(worker.label_pairs())),
        ("node-taint", json!(worker.taint_specs())),
        ("kubelet-arg", json!(kubelet_args)),
    ];
    let own = own.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
    Ok(own.map(|(key, value)| (key.to_owned(), value)).chain(worker.settings.clone()).collect())
}

pub(super) fn installation(worker: &Worker, config: &Config) -> Result<Installation, Invalid> {
    let yaml = |name: &str, document: &Value| {
        let text =
            serde_saphyr::to_string(document).map_err(|_| Invalid::new(name, "cannot be written as YAML"))?;
        Ok(File::private(format!("/etc/rancher/{}/{name}", worker.distribution), text))
    };
    let mut files = vec![yaml("config.yaml", &json!(config))?];
    if !worker.registries.is_empty() {
        files.push(yaml("registries.yaml", &registries(&worker.registries))?);
    }
    Ok(Installation { files, commands: Vec::new() })
}

fn registries(registries: &[Registry]) -> Value {
    let mut document = json!({});
    for Registry { host, mirrors, login } in registries {
        // An entry without endpoints still counts: it opts the registry in to the embedded mirror.
        if !mirrors.is_empty() || login.is_none() {
            document["mirrors"][host] = json!({ "endpoint": mirrors });
        }
        if let Some(login) = login {
            document["configs"][host] = json!({ "auth": login });
        }
    }
    document
}
