//! Stand-ins for cloud-init and Ignition. They write files, and never run a shell.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{Disk, programs};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudConfig {
    #[serde(default)]
    write_files: Vec<CloudFile>,
    /// Argument lists for the stand-in programs.
    #[serde(default)]
    runcmd: Vec<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudFile {
    path: String,
    content: String,
    encoding: Option<String>,
    permissions: Option<String>,
    owner: Option<String>,
}

pub fn apply(disk: &Disk, user_data: &[u8]) -> Result<()> {
    // cloud-init undoes one layer each of base64 and gzip where it finds them.
    let decoded = BASE64_STANDARD.decode(user_data.trim_ascii()).unwrap_or_else(|_| user_data.to_vec());
    let text = String::from_utf8(gunzip(&decoded).unwrap_or(decoded))?;
    match text.lines().next() {
        None => Ok(()),
        Some("#cloud-config") => cloud_init(disk, serde_saphyr::from_str(&text)?),
        Some(line) if line.starts_with('{') => ignition(disk, &serde_json::from_str(&text)?),
        Some(_) => bail!("the user data is neither #cloud-config nor Ignition"),
    }
}

pub fn gunzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain)?;
    Ok(plain)
}

fn cloud_init(disk: &Disk, config: CloudConfig) -> Result<()> {
    for file in config.write_files {
        ensure!(
            matches!(file.owner.as_deref(), None | Some("root" | "root:root")),
            "{}: no such owner",
            file.path
        );
        let content = match file.encoding.as_deref() {
            None | Some("text/plain") => file.content.into_bytes(),
            Some("b64" | "base64") => BASE64_STANDARD.decode(file.content.trim())?,
            Some("gz+b64" | "gzip+base64") => gunzip(&BASE64_STANDARD.decode(file.content.trim())?)?,
            Some(other) => bail!("{}: unknown encoding {other}", file.path),
        };
        disk.write(
            &file.path,
            content,
            u32::from_str_radix(file.permissions.as_deref().unwrap_or("0644"), 8)?,
        )?;
    }
    config.runcmd.iter().try_for_each(|command| programs::run(disk, command).map(drop))
}

fn ignition(disk: &Disk, config: &Value) -> Result<()> {
    let version = config["ignition"]["version"].as_str().unwrap_or_default();
    ensure!(
        ["3.0.0", "3.1.0", "3.2.0", "3.3.0"].contains(&version),
        "unsupported Ignition version {version:?}"
    );
    for file in config["storage"]["files"].as_array().into_iter().flatten() {
        let path = file["path"].as_str().context("a file has no path")?;
        ensure!(!disk.has(path) || file["overwrite"] == true, "{path} exists and overwrite is not set");
        let source = file["contents"]["source"].as_str().and_then(|source| source.strip_prefix("data:"));
        let (_, encoded) =
            source.and_then(|url| url.split_once(";base64,")).context("not a base64 data URL")?;
        disk.write(
            path,
            BASE64_STANDARD.decode(encoded)?,
            file["mode"].as_u64().unwrap_or(0o644).try_into()?,
        )?;
    }
    Ok(())
}
