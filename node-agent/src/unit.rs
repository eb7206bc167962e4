//! The distribution's program and its systemd unit.

use anyhow::{Context, Result, ensure};
use slipway_join::text::{printable, redact};
use slipway_join::{Distribution, Secret, Version};

use crate::host::run;

/// Twenty lines of this length fit a report even if JSON doubles every byte.
const LOG_LINE_BYTES: usize = 300;
const LOG_LINES: usize = 20;

pub async fn installed_version(distribution: Distribution) -> Result<Version> {
    let output = run(&distribution.version_command()).await?;
    Version::find(&output).with_context(|| format!("{distribution} gave no version, but {:?}", output.trim()))
}

/// Starts the unit, now and at every boot. It does not wait: k3s and RKE2 report "started" only
/// once they have joined.
pub async fn start(distribution: Distribution, may_be_running: bool) -> Result<()> {
    run(&["systemctl", "enable", distribution.unit()]).await?;
    let verb = if may_be_running { "restart" } else { "start" };
    run(&["systemctl", verb, "--no-block", distribution.unit()]).await.map(drop)
}

/// Fails if the unit has stopped or keeps restarting. Otherwise says whether it is fully up.
pub async fn is_active(distribution: Distribution) -> Result<bool> {
    let unit = distribution.unit();
    let listing = run(&["systemctl", "show", unit, "--property=ActiveState,SubState,NRestarts"]).await?;
    let property = |name| listing.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let (state, detail, restarts) = (property("ActiveState="), property("SubState="), property("NRestarts="));
    ensure!(state != "failed" && !detail.starts_with("auto-restart"), "{unit} has failed");
    ensure!(state == "active" || matches!(restarts, "" | "0"), "{unit} has failed and was restarted");
    Ok(state == "active")
}

/// The unit's last lines, fit to leave the node. None, if even the journal fails.
pub async fn last_log_lines(distribution: Distribution, secrets: &[&Secret]) -> Vec<String> {
    let (unit, lines) = (format!("--unit={}", distribution.unit()), format!("--lines={LOG_LINES}"));
    let log = run(&["journalctl", &unit, &lines, "--no-pager", "--output=cat"]).await.unwrap_or_default();
    let log = redact(&log, secrets);
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(LOG_LINES)..]
        .iter()
        .map(|line| printable(line, LOG_LINE_BYTES))
        .collect()
}
