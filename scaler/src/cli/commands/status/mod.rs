//! `slipway status`.

mod boot_times;

use std::collections::HashMap;
use std::fmt;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use slipway_api::{Identity, Machine, SCALER_LABEL};
use slipway_join::text::printable_lines;

use self::boot_times::BootTimes;
use crate::cli::connection::Connection;
use crate::cli::output::{Output, table};
use crate::report::schedules::ScheduleStatus;
use crate::report::status::{PoolStatus, Spend, Status};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
/// JSON has them all.
const PODS_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
#[command(after_help = "It reads what the running scaler publishes, and needs no cloud token.

Examples:
  slipway status --watch
  slipway status -o json | jq '.pools[] | {name, spend}'")]
pub struct StatusArgs {
    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusReport {
    #[serde(flatten)]
    status: Status,
    /// False if no scaler leads.
    current: bool,
    pending_pods: Vec<PendingPod>,
    boot_times: Vec<BootTimes>,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct PendingPod {
    pub namespace: String,
    pub name: String,
    pub reason: String,
    pub message: String,
}

impl StatusArgs {
    pub async fn execute(self) -> Result<ExitCode> {
        let (client, identity) = self.connection.connect().await?;
        let mut report = StatusReport::read(&client, &identity).await?;
        loop {
            if self.watch && self.output.is_text() && std::io::stdout().is_terminal() {
                crate::cli::output::print(CLEAR_SCREEN)?;
            }
            let code = self.output.show(&report, report.is_in_order())?;
            if !self.watch {
                return Ok(code);
            }
            report = report.next(&client, &identity).await;
        }
    }
}

impl StatusReport {
    async fn read(client: &Client, identity: &Identity) -> Result<Self> {
        let status = Status::read(client, identity).await.context("cannot read the status ConfigMap")?;
        let status = status.with_context(|| {
            format!(
                "no scaler with the Lease {}/{} has published a status; `slipway check` tells whether one runs",
                identity.namespace, identity.lease
            )
        })?;
        let pending_pods = pending_pods(client).await.context("cannot list pending pods")?;
        let boot_times = boot_times(client, identity).await.context("cannot list Machines")?;
        Ok(Self { current: status.is_live(client, identity).await, status, pending_pods, boot_times })
    }

    async fn next(&self, client: &Client, identity: &Identity) -> Self {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            match Self::read(client, identity).await {
                Ok(report) if report != *self => return report,
                Ok(_) => {}
                Err(error) => eprintln!("slipway: {}", printable_lines(&format!("{error:#}"))),
            }
        }
    }

    fn is_in_order(&self) -> bool {
        self.current
            && self.status.stray_servers == 0
            && !self.status.pools.iter().any(PoolStatus::is_in_trouble)
    }
}

/// Whoever may not list Machines still gets the rest.
async fn boot_times(client: &Client, identity: &Identity) -> kube::Result<Vec<BootTimes>> {
    let ours = ListParams::default().labels(&format!("{SCALER_LABEL}={}", identity.scaler));
    match Api::<Machine>::all(client.clone()).list(&ours).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(Vec::new()),
        machines => Ok(BootTimes::by_pool(&machines?.items)),
    }
}

/// Each with the last thing that Slipway said of it, or else the scheduler.
pub(super) async fn pending_pods(client: &Client) -> kube::Result<Vec<PendingPod>> {
    let unbound = ListParams::default().fields("status.phase=Pending,spec.nodeName=");
    let pods = Api::<Pod>::all(client.clone()).list(&unbound).await?.items;
    if pods.is_empty() {
        return Ok(Vec::new());
    }
    let ours = ListParams::default().fields("source=slipway,involvedObject.kind=Pod");
    let mut events = Api::<Event>::all(client.clone()).list(&ours).await?.items;
    events.sort_by_key(|event| (event.last_timestamp.clone(), event.metadata.name.clone()));
    let mut latest: HashMap<_, _> = events
        .into_iter()
        .filter_map(|event| Some((event.involved_object.uid?, (event.reason, event.message))))
        .collect();
    let pending = |pod: Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let scheduled = conditions.find(|condition| condition.type_ == "PodScheduled");
        let scheduler = scheduled.map(|condition| (condition.reason.clone(), condition.message.clone()));
        let (reason, message) =
            pod.uid().and_then(|uid| latest.remove(&uid)).or(scheduler).unwrap_or_default();
        PendingPod {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            reason: reason.unwrap_or_default(),
            message: message.unwrap_or_default(),
        }
    };
    Ok(pods.into_iter().map(pending).collect())
}

impl fmt::Display for StatusReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.status;
        let stale =
            if self.current { "" } else { ": no scaler has led since, so nothing below is up to date" };
        writeln!(
            f,
            "Slipway {} in cluster {}, at {}{stale}",
            status.version, status.cluster_id, status.time
        )?;
        writeln!(f, "Monthly spend: {}", money(&status.spend))?;
        for (cloud, calls) in &status.api_calls_left {
            writeln!(f, "API budget: {calls} calls left at {cloud}")?;
        }
        if status.stray_servers > 0 {
            writeln!(
                f,
                "Orphaned servers: {}; `slipway purge --orphans --dry-run` lists them",
                status.stray_servers
            )?;
        }
        if status.pools.is_empty() {
            writeln!(f, "There is no NodePool yet.")?;
        }

        section(f, ["POOL", "READY", "MIN", "MAX", "NODES", "MONTHLY"], status.pools.iter().map(pool_row))?;
        section(f, ScheduleStatus::HEADER, status.schedules.iter().map(ScheduleStatus::row))?;
        let stages = ["BOOT (MEDIAN / WORST)", "NODES", "CREATED", "AGENT", "UNIT", "REGISTERED", "READY"];
        section(f, stages, self.boot_times.iter().map(BootTimes::row))?;
        let conditions = status.pools.iter().flat_map(|pool| {
            pool.conditions
                .iter()
                .map(|condition| [&*pool.name, &condition.kind, &condition.message].map(str::to_owned))
        });
        section(f, ["POOL", "CONDITION", "WHY"], conditions)?;
        let unavailable = status.resting.iter().map(|entry| {
            [&entry.offering, entry.pool.as_deref().unwrap_or("all"), &entry.until.to_string(), &entry.reason]
                .map(str::to_owned)
        });
        section(f, ["UNAVAILABLE", "POOL", "UNTIL", "WHY"], unavailable)?;
        let pods = self.pending_pods.iter().take(PODS_SHOWN);
        let pods = pods
            .map(|pod| [format!("{}/{}", pod.namespace, pod.name), pod.reason.clone(), pod.message.clone()]);
        section(f, ["PENDING POD", "REASON", "WHY"], pods)?;
        match self.pending_pods.len().saturating_sub(PODS_SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "and {more} more"),
        }
    }
}

fn section<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let mut rows = rows.peekable();
    if rows.peek().is_none() { Ok(()) } else { write!(f, "\n{}", table(header, rows)) }
}

fn pool_row(pool: &PoolStatus) -> [String; 6] {
    let phases: Vec<_> = pool.machines.iter().map(|(phase, count)| format!("{count} {phase}")).collect();
    let unpriced = if pool.unpriced > 0 { format!(", {} unpriced", pool.unpriced) } else { String::new() };
    [
        pool.name.to_string(),
        if pool.ready { "yes" } else { "no" }.to_owned(),
        pool.min_nodes.to_string(),
        pool.max_nodes.to_string(),
        if phases.is_empty() { "0".to_owned() } else { phases.join(", ") },
        money(&pool.spend) + &unpriced,
    ]
}

/// Such as `11.98 of 150.00 EUR`.
fn money(spend: &[Spend]) -> String {
    let line = |spend: &Spend| {
        let cap = spend.cap.as_ref().map(|cap| format!(" of {cap}")).unwrap_or_default();
        format!("{}{cap} {}", spend.monthly, spend.currency).trim_end().to_owned()
    };
    if spend.is_empty() { "0".to_owned() } else { spend.iter().map(line).collect::<Vec<_>>().join(", ") }
}
