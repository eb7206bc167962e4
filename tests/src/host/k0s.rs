//! How a k0s worker reads its flags and its token.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use serde_json::Value;

use super::Disk;
use super::first_boot::gunzip;
use super::worker::Worker;
use crate::node::KubeletFlags;

const FLAGS: &str = "token-file labels taints kubelet-extra-args enable-cloud-provider profile debug verbose
    iptables-mode cri-socket kubelet-root-dir";

/// What `k0s install worker` copies into the unit: its flags, here one a line.
pub fn unit_arguments(disk: &Disk, arguments: &[&str]) -> Result<String> {
    let kept: Vec<_> = arguments.iter().copied().filter(|argument| *argument != "--force").collect();
    for argument in &kept {
        let (flag, value) = split(argument)?;
        ensure!(FLAGS.split_whitespace().any(|known| known == flag), "unknown flag: --{flag}");
        ensure!(flag != "token-file" || disk.has(value), "{value} does not exist");
    }
    Ok(kept.join("\n"))
}

pub fn read(disk: &Disk, unit: &str, server_ca: &str) -> Result<Worker> {
    let (mut token, mut kubelet) = (None, KubeletFlags::default());
    for argument in unit.lines() {
        match split(argument)? {
            ("token-file", path) => token = Some(disk.read(path)?),
            ("labels", labels) => kubelet.set(&format!("node-labels={labels}"))?,
            ("taints", taints) => kubelet.set(&format!("register-with-taints={taints}"))?,
            ("enable-cloud-provider", "true") => kubelet.set("cloud-provider=external")?,
            ("kubelet-extra-args", extra) => {
                for argument in extra.split_whitespace() {
                    kubelet.set(argument.strip_prefix("--").context("a kubelet flag lacks its dashes")?)?;
                }
            }
            _ => {}
        }
    }
    // Decoded at every start, as in the releases that do so even after joining.
    let (server, token) =
        decode(&token.context("no join token was given")?, server_ca).context("invalid join token")?;
    let (certificate_file, key_file) =
        ("/var/lib/k0s/kubelet.conf".into(), "/var/lib/k0s/kubelet/pki/client.key".into());
    Ok(Worker { server, token, kubelet, certificate_file, key_file })
}

fn split(argument: &str) -> Result<(&str, &str)> {
    let flag = argument.strip_prefix("--").with_context(|| format!("unexpected argument {argument:?}"))?;
    Ok(flag.split_once('=').unwrap_or((flag, "true")))
}

/// The server and the bootstrap token inside a join token.
fn decode(token: &str, server_ca: &str) -> Result<(String, String)> {
    let kubeconfig = String::from_utf8(gunzip(&BASE64_STANDARD.decode(token.trim_end())?)?)?;
    let kubeconfig: Value = serde_saphyr::from_str(&kubeconfig)?;
    let only = |kind: &str, name: &str| match kubeconfig[format!("{kind}s")].as_array().map(Vec::as_slice) {
        Some([entry]) if entry["name"] == name => Ok(&entry[kind]),
        _ => bail!("there must be exactly one {kind}, named {name}"),
    };
    let (cluster, user, context) =
        (only("cluster", "k0s")?, only("user", "kubelet-bootstrap")?, only("context", "k0s")?);
    ensure!(kubeconfig["current-context"] == "k0s", "the current context is not k0s");
    ensure!(context["cluster"] == "k0s" && context["user"] == "kubelet-bootstrap", "wrong token type");
    let text = |value: &Value| value.as_str().map(str::to_owned).context("a field is missing");
    let trusted = BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"])?)?;
    ensure!(
        trusted.trim_ascii() == server_ca.trim().as_bytes(),
        "x509: certificate signed by unknown authority"
    );
    Ok((text(&cluster["server"])?, text(&user["token"])?))
}
