//! One run of a server, from power on.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use futures::future::{try_join_all, try_join3};
use serde_json::Value;

use super::disk::AGENT_LOG;
use super::links::{self, PrivateLink};
use super::{Host, Site, first_boot, programs, worker};
use crate::http::Listener;
use crate::node::{Kubelet, KubeletFlags};
use crate::process::Process;
use crate::tools;

pub const BOOT_FILE: &str = "/etc/slipway/boot.json";

/// How a server boots. Tests change it with [`Hosts::on_boot`](super::Hosts::on_boot).
#[derive(Default)]
pub struct BootOptions {
    pub boot: Boot,
    /// How long the firmware and the kernel take.
    pub delay: Duration,
    pub private_link: PrivateLink,
    /// The image's release of the distribution, if not the control plane's.
    pub release: Option<&'static str>,
    /// The distribution's unit keeps failing with this message.
    pub unit_failure: Option<&'static str>,
    /// Changes the boot file before the agent reads it.
    pub edit_boot_file: Option<BootFileEdit>,
    /// The first interface has an IPv6 address, and the distribution demands one of each family.
    pub dual_stack: bool,
    /// The program to run in place of the workspace's own build of the agent.
    pub agent: Option<PathBuf>,
}

pub type BootFileEdit = Box<dyn Fn(&mut Value) + Send + Sync>;

#[derive(Default)]
pub enum Boot {
    /// cloud-init or Ignition applies the user data, and the real agent runs if that writes a boot file.
    #[default]
    FromUserData,
    /// The server runs and does nothing.
    Never,
    /// A Node appears whatever the user data says, with no process or certificate: for user data that the
    /// lab cannot run, and for large fleets. It has its cloud's provider ID and labels, and takes kubelet
    /// flags such as `node-labels=a=b`.
    AsNode(Vec<String>),
}

pub async fn run(site: &Site, host: &Host, options: &BootOptions) -> Result<()> {
    tokio::time::sleep(options.delay).await;
    match &options.boot {
        Boot::FromUserData => from_user_data(site, host, options).await,
        Boot::Never => Ok(()),
        Boot::AsNode(flags) => as_node(site, host, flags).await,
    }
}

async fn as_node(site: &Site, host: &Host, flags: &[String]) -> Result<()> {
    let (hardware, mut kubelet) = (host.hardware(), KubeletFlags::default());
    kubelet.provider_id = Some(hardware.provider_id.clone());
    kubelet.node_ip = hardware.interfaces.last().map(|interface| interface.address.to_string());
    flags.iter().try_for_each(|flag| kubelet.set(flag))?;
    let mut plan = kubelet.plan(&hardware)?;
    plan.labels.extend(hardware.topology);
    host.name_node(&plan.name);
    loop {
        match Kubelet::register(site.admin.clone(), &plan, &site.plane.git_version(), &site.pods).await {
            Ok(kubelet) => kubelet.run().await,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

async fn from_user_data(site: &Site, host: &Host, options: &BootOptions) -> Result<()> {
    let (disk, hardware) = (&host.disk, host.hardware());
    for volatile in ["/run", "/sys"] {
        let _ = std::fs::remove_dir_all(disk.path(volatile));
    }
    let first = !disk.has(programs::BIN);
    if first {
        programs::install(disk, site.plane.distribution(), options.release.unwrap_or(&site.plane.release()))?;
    }
    programs::start_enabled_units(disk)?;
    if first {
        first_boot::apply(disk, &hardware.user_data)?;
    }
    if let Some(first) = hardware.interfaces.first().filter(|_| options.dual_stack) {
        links::add_ipv6(disk, first)?;
    }
    let interfaces = hardware.interfaces.iter().map(|interface| {
        links::bring_up(
            disk,
            interface,
            if interface.private { options.private_link } else { PrivateLink::Steady },
        )
    });
    try_join3(try_join_all(interfaces), agent(host, options), worker::supervise(site, host, options)).await?;
    Ok(())
}

async fn agent(host: &Host, options: &BootOptions) -> Result<()> {
    let disk = &host.disk;
    let Ok(boot_file) = disk.read(BOOT_FILE) else { return Ok(()) };
    if let Some(edit) = &options.edit_boot_file {
        let mut boot_file = serde_json::from_str(&boot_file)?;
        edit(&mut boot_file);
        disk.write(BOOT_FILE, boot_file.to_string(), 0o600)?;
    }
    let (answer, calls) = (host.hardware().metadata, host.metadata_calls.clone());
    let metadata = Listener::start(0, None, move |call| {
        calls.lock().unwrap().push(call.path.clone());
        std::future::ready(Ok(answer(&call)))
    })?;
    let mut command = Command::new(options.agent.clone().map_or_else(|| tools::built("slipway-agent"), Ok)?);
    command.env_clear().env("PATH", disk.path(programs::BIN)).env(programs::ROOT_VARIABLE, &disk.0);
    command.arg("run").arg("--root").arg(&disk.0).args(["--metadata-url", metadata.url()]);
    let process = Process::spawn(command, &disk.prepare(AGENT_LOG)?)?;
    let status = process.exited().await;
    host.agent_exits.lock().unwrap().push(status.code());
    Ok(())
}
