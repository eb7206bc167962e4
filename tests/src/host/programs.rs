//! The programs on a simulated server's PATH. Each knows only the arguments that Slipway has reason to use.

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use super::disk::{COMMAND_LOG, JOURNAL};
use super::{Disk, k0s, links};
use crate::process::last_lines;
use crate::{Distribution, tools};

/// Tells a stand-in program which server it runs on.
pub const ROOT_VARIABLE: &str = "LAB_HOST_ROOT";
pub const BIN: &str = "/usr/bin";

/// The image's distribution and its release.
const RELEASE: &str = "/usr/lib/release";
const UNIT_FILES: &str = "/etc/systemd/system";
const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants";
/// A copy of the units that systemd has read.
pub const LOADED: &str = "/run/systemd/loaded";
/// Grows by a line for each start that is asked for.
pub const STARTS: &str = "/run/systemd/starts";
pub const UNIT_STATE: &str = "/run/systemd/state";

pub fn unit(distribution: Distribution) -> &'static str {
    match distribution {
        Distribution::K3s => "k3s-agent.service",
        Distribution::Rke2 => "rke2-agent.service",
        Distribution::K0s => "k0sworker.service",
    }
}

/// Puts on the disk what an image with this release of the distribution has.
pub fn install(disk: &Disk, distribution: Distribution, release: &str) -> Result<()> {
    for program in ["ip", "systemctl", "journalctl", &distribution.to_string()] {
        std::os::unix::fs::symlink(tools::built("slipway-lab")?, disk.prepare(&format!("{BIN}/{program}"))?)?;
    }
    if distribution != Distribution::K0s {
        disk.write(&format!("{UNIT_FILES}/{}", unit(distribution)), "agent", 0o644)?;
        disk.write(
            &format!("/etc/rancher/{distribution}/config.yaml.d/10-image.yaml"),
            "selinux: true\n",
            0o600,
        )?;
    } else {
        let drop_in = "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\"]\nenable_selinux = true\n";
        disk.write("/etc/k0s/containerd.d/selinux.toml", drop_in, 0o644)?;
    }
    disk.write(RELEASE, format!("{distribution} {release}"), 0o644)
}

/// What systemd does at boot.
pub fn start_enabled_units(disk: &Disk) -> Result<()> {
    systemctl(disk, &["daemon-reload"])?;
    disk.list(ENABLED).iter().try_for_each(|unit| disk.append(STARTS, unit))
}

/// Runs a command and returns what it prints.
pub fn run(disk: &Disk, command: &[String]) -> Result<String> {
    disk.append(COMMAND_LOG, &command.join(" "))?;
    let installed = disk.read(RELEASE)?;
    let (distribution, release) = installed.split_once(' ').context("the image has no distribution")?;
    match command.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ip", ref arguments @ ..] => links::ip(disk, arguments),
        ["systemctl", ref arguments @ ..] => systemctl(disk, arguments),
        ["journalctl", ref arguments @ ..] => journalctl(disk, arguments),
        [program, ..] if program != distribution => bail!("{program}: command not found"),
        [program @ ("k3s" | "rke2"), "--version"] => {
            Ok(format!("{program} version {release} (0f1e2d3c)\ngo version go1.24.9\n"))
        }
        ["k0s", "version"] => Ok(format!("{release}\n")),
        ["k0s", "install", "worker", ref arguments @ ..] => {
            let unit = format!("{UNIT_FILES}/{}", unit(Distribution::K0s));
            ensure!(arguments.contains(&"--force") || !disk.has(&unit), "Init already exists: {unit}");
            disk.write(&unit, k0s::unit_arguments(disk, arguments)?, 0o644).map(|()| String::new())
        }
        _ => bail!("unknown command {command:?}"),
    }
}

fn systemctl(disk: &Disk, arguments: &[&str]) -> Result<String> {
    let require = |directory: &str, unit: &str| {
        disk.read(&format!("{directory}/{unit}")).with_context(|| format!("Unit {unit} not found."))
    };
    match *arguments {
        ["daemon-reload"] => {
            for path in disk.list(UNIT_FILES).iter().filter(|path| path.ends_with(".service")) {
                fs::copy(disk.path(path), disk.prepare(&path.replace(UNIT_FILES, LOADED))?)?;
            }
        }
        ["enable", unit] => disk.write(&format!("{ENABLED}/{unit}"), require(UNIT_FILES, unit)?, 0o644)?,
        [verb @ ("start" | "restart"), "--no-block", unit] => {
            require(LOADED, unit)?;
            if verb == "restart" || !disk.has(STARTS) {
                disk.append(STARTS, unit)?;
            }
        }
        ["show", _, properties] => {
            let wanted =
                properties.strip_prefix("--property=").context("systemctl show: unknown arguments")?;
            let state = disk.read(UNIT_STATE).unwrap_or_else(|_| unit_state("inactive", "dead", 0));
            let shown = state.lines().filter(|line| wanted.split(',').any(|name| line.starts_with(name)));
            return Ok(shown.map(|line| format!("{line}\n")).collect());
        }
        _ => bail!("systemctl: unknown arguments {arguments:?}"),
    }
    Ok(String::new())
}

/// In systemd's own order, which is not the order asked for.
pub fn unit_state(active: &str, sub: &str, restarts: u32) -> String {
    format!("NRestarts={restarts}\nActiveState={active}\nSubState={sub}\n")
}

fn journalctl(disk: &Disk, arguments: &[&str]) -> Result<String> {
    let mut lines = usize::MAX;
    for argument in arguments {
        match argument.split_once('=').unwrap_or((argument, "")) {
            ("--lines", count) => lines = count.parse()?,
            ("--unit", unit) => ensure!(disk.has(&format!("{LOADED}/{unit}")), "-- No entries --"),
            ("--no-pager", "") | ("--output", "cat") => {}
            _ => bail!("journalctl: unknown argument {argument}"),
        }
    }
    Ok(last_lines(&disk.read(JOURNAL).unwrap_or_default(), lines) + "\n")
}
