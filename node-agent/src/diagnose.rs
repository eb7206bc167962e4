//! `status` and `check`, for a person logged in to a node that did not join.

use anyhow::{Context, Result, ensure};
use slipway_join::text::printable;
use slipway_join::{BootFile, Distribution, Stage};

use crate::host::Host;
use crate::metadata::Metadata;
use crate::scaler::Scaler;
use crate::state::State;
use crate::{LINE_BYTES, network, one_line, unit};

/// Prints what the agent recorded, and says whether the node has joined.
pub fn status(host: &Host) -> Result<bool> {
    let Some(state) = State::load(host)? else {
        println!("The join has not begun. Run `slipway-agent check` and `systemctl status slipway-agent`.");
        return Ok(false);
    };
    // A reboot can cut the agent off between the node's certificate and the scaler's word.
    let has_joined = state.stage == Stage::Joined || (state.problem.is_none() && state.has_identity(host));
    let outcome = match (has_joined, state.failed) {
        (true, _) => "joined",
        (false, true) => "failed",
        (false, false) => "not finished",
    };
    let show = |name: &str, text: &str| println!("{name:<9}{}", printable(text, LINE_BYTES));
    show("Machine:", &state.machine);
    show("Join:", outcome);
    show("Stage:", &state.stage.to_string());
    state.problem.iter().for_each(|problem| show("Problem:", problem));
    state.log.iter().for_each(|line| show("Log:", line));
    Ok(has_joined)
}

/// Tries each thing that a join needs, and says whether all work. It sends no ticket.
pub async fn check(host: &Host, metadata_url: Option<String>) -> bool {
    let mut checks = Checks { all_passed: true };
    let state = State::load(host).unwrap_or_else(|error| {
        checks.record("state", Err(error));
        None
    });
    let metadata_url = metadata_url.or_else(|| state.as_ref()?.metadata_url.clone());
    match host.boot_file() {
        Ok(boot) => {
            checks.record("boot file", Ok(format!("for Machine {}", boot.machine)));
            checks.cloud(host, &boot, metadata_url.as_deref()).await;
            checks.scalers(&boot).await;
        }
        Err(error) => checks.record("boot file", Err(error)),
    }
    checks.record("distribution", installed_distributions().await);
    if let Some(distribution) = state.and_then(|state| state.distribution) {
        checks.record("unit", running_unit(distribution).await);
    }
    checks.all_passed
}

struct Checks {
    all_passed: bool,
}

impl Checks {
    fn record(&mut self, subject: &str, outcome: Result<String>) {
        self.all_passed &= outcome.is_ok();
        match outcome {
            Ok(finding) => println!("ok    {subject}: {}", printable(&finding, LINE_BYTES)),
            Err(error) => println!("FAIL  {subject}: {}", one_line(&error)),
        }
    }

    async fn cloud(&mut self, host: &Host, boot: &BootFile, metadata_url: Option<&str>) {
        let metadata = match Metadata::new(boot.cloud, metadata_url) {
            Ok(metadata) => metadata,
            Err(error) => return self.record("metadata", Err(error)),
        };
        self.record("metadata", metadata.instance_id().await.map(|id| format!("this is instance {id}")));
        if let Some(wanted) = &boot.private_network {
            self.record("network", network::inspect(host, wanted, &metadata).await);
        }
    }

    async fn scalers(&mut self, boot: &BootFile) {
        let scaler = match Scaler::new(boot) {
            Ok(scaler) => scaler,
            Err(error) => return self.record("scaler", Err(error)),
        };
        for url in &boot.scalers {
            let answer = scaler.ping(url).await.with_context(|| format!("cannot reach {url}"));
            self.record("scaler", answer.map(|()| format!("{url} answers with a trusted certificate")));
        }
    }
}

async fn installed_distributions() -> Result<String> {
    let mut found = Vec::new();
    for distribution in Distribution::ALL {
        if let Ok(version) = unit::installed_version(distribution).await {
            found.push(format!("{distribution} {version}"));
        }
    }
    ensure!(!found.is_empty(), "none of k3s, rke2 and k0s runs from PATH; is this a Slipway image?");
    Ok(found.join(", "))
}

async fn running_unit(distribution: Distribution) -> Result<String> {
    let name = distribution.unit();
    let advice = || format!("see `journalctl --unit={name}`");
    ensure!(unit::is_active(distribution).await.with_context(advice)?, "{name} is not active; {}", advice());
    Ok(format!("{name} is active"))
}
