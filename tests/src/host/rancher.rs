//! How k3s and RKE2 agents read their configuration.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::worker::Worker;
use super::{Disk, links};
use crate::Distribution;
use crate::node::KubeletFlags;

/// Settings that both know and that change nothing in the lab.
const INERT_KEYS: &str =
    "selinux debug snapshotter protect-kernel-defaults kube-proxy-arg resolv-conf pause-image
    private-registry node-external-ip disable-default-registry-endpoint";

pub fn read(disk: &Disk, distribution: Distribution, server_ca: &str) -> Result<Worker> {
    let config = settings(disk, distribution)?;
    let k3s = distribution == Distribution::K3s;
    let (mut server, mut token, mut kubelet) = (None, None, KubeletFlags::default());
    kubelet.set("eviction-hard=imagefs.available<5%,nodefs.available<5%")?;
    for (key, value) in &config {
        let joined = values(value).join(",");
        match key.as_str() {
            "server" => server = Some(joined),
            "token" => token = Some(joined),
            "token-file" => token = Some(disk.read(&joined)?.trim().to_owned()),
            "node-name" => kubelet.set(&format!("hostname-override={joined}"))?,
            "node-ip" => kubelet.set(&format!("node-ip={joined}"))?,
            "node-label" => kubelet.set(&format!("node-labels={joined}"))?,
            "node-taint" => kubelet.set(&format!("register-with-taints={joined}"))?,
            "flannel-iface" if k3s => {
                ensure!(links::is_up(disk, &joined), "unable to find interface {joined}")
            }
            "vpn-auth-file" if k3s => {
                ensure!(disk.read(&joined)?.starts_with("name=tailscale,joinKey="), "bad vpn-auth")
            }
            "cloud-provider-name" | "profile" if !k3s => {}
            "kubelet-arg" => {}
            _ => ensure!(
                INERT_KEYS.split_whitespace().any(|known| known == key),
                "flag provided but not defined: -{key}"
            ),
        }
    }
    for argument in config.get("kubelet-arg").map(values).unwrap_or_default() {
        kubelet.set(argument.trim_start_matches("--"))?;
    }
    let identity = format!("/var/lib/rancher/{distribution}/agent/client-kubelet");
    Ok(Worker {
        server: server.context("--server is required")?,
        token: unpin(&token.context("--token is required")?, server_ca)?,
        kubelet,
        certificate_file: format!("{identity}.crt"),
        key_file: format!("{identity}.key"),
    })
}

/// The main file, then its drop-ins. The last value wins, and `key+` appends.
pub fn settings(disk: &Disk, distribution: Distribution) -> Result<Map<String, Value>> {
    let (mut config, main) = (Map::new(), format!("/etc/rancher/{distribution}/config.yaml"));
    let files = [main.clone()].into_iter().chain(disk.list(&format!("{main}.d")));
    for path in files.filter(|path| path.ends_with(".yaml") && disk.has(path)) {
        let settings: Map<String, Value> = serde_saphyr::from_str(&disk.read(&path)?)?;
        for (key, value) in settings {
            match key.strip_suffix('+') {
                Some(key) => {
                    let earlier = config.get(key).map(values).unwrap_or_default();
                    config.insert(key.to_owned(), [earlier, values(&value)].concat().into())
                }
                None => config.insert(key, value),
            };
        }
    }
    Ok(config)
}

fn values(setting: &Value) -> Vec<String> {
    match setting {
        Value::Array(items) => items.iter().flat_map(values).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

/// Checks `K10<hash>::<token>` against the CA that the server presents, and returns the token.
fn unpin(token: &str, server_ca: &str) -> Result<String> {
    let Some((hash, token)) = token.strip_prefix("K10").and_then(|rest| rest.split_once("::")) else {
        bail!("the token does not pin the server's CA");
    };
    ensure!(
        hash == hex::encode(Sha256::digest(server_ca)),
        "token CA hash does not match the Cluster CA certificate hash"
    );
    Ok(token.to_owned())
}
