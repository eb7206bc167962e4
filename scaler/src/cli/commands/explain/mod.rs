//! `slipway explain`.

mod node;

use std::fmt;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use serde::Serialize;
use slipway_join::text::printable;
use slipway_planner::{Name, Phase, Placement, Pod, ReasonCode, Snapshot};

use super::plan::PreviewArgs;
use crate::cli::output::table;
use crate::cli::preview::{DemandSummary, PodReport, Preview};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It changes nothing. For a node, it shows the reason that the running scaler acts on. Otherwise it
plans by itself, with the cloud credentials of your shell, such as HCLOUD_TOKEN.

Examples:
  slipway explain shop/web-5d9c7-x2k4p
  slipway explain node/workers-b7xk2mq9cd
  slipway explain provisioningrequest/batch/train
  slipway explain capacitybuffer/shop/web
  slipway explain web-0 -f app.yaml       the first pod of a workload that is not applied yet"
)]
pub struct ExplainArgs {
    /// A pod as NAMESPACE/NAME, or as NAME if only one namespace has it; or node/NAME or machine/NAME
    name: String,
    #[command(flatten)]
    source: PreviewArgs,
}

impl ExplainArgs {
    pub async fn execute(self) -> Result<ExitCode> {
        let node = node::name_in(&self.name);
        if let Some(node) = node.filter(|_| self.source.is_live())
            && let Some(report) = node::as_published(&self.source.scaler.connection, node).await?
        {
            return self.source.output.show(&report, report.is_in_order());
        }
        let preview = self.source.preview().await?;
        if let Some(wanted) = DemandSummary::named_by(&self.name) {
            let report = DemandSummary::find(preview.plan().demands, wanted)?;
            return self.source.output.show(&report, !report.refused);
        }
        if let Some(report) = node.and_then(|node| node::as_planned(&preview, node)) {
            return self.source.output.show(&report, report.is_in_order());
        }
        // A namespace may be called `node` too.
        let pod = find(&preview.view.snapshot, &self.name).map_err(|error| match node {
            Some(node) => {
                anyhow!("there is no Node or Machine {node:?}; `kubectl get machines` lists Slipway's")
            }
            None => error,
        })?;
        let name = pod.key.to_string();
        let report = match (preview.explain().into_iter().find(|report| report.pod == name), &pod.placement) {
            (Some(report), _) => report,
            (None, Placement::Bound(node)) => PodReport::bound(name, node),
            (None, _) => bail!("pod {name} is not known to the planner"),
        };
        let pools = deciding_pools(&preview, &report);
        let assumptions = preview
            .assumptions()
            .into_iter()
            .filter(|it| pools.contains(&it.pool))
            .map(|it| AssumptionReport { pool: it.pool, assumption: it.what, source: it.source });
        let explained = Explained { report, assumptions: assumptions.collect() };
        self.source.output.show(&explained, !explained.report.is_refused())
    }
}

/// The pools whose new nodes the answer rests on: the one that serves the pod, or else those that come nearest.
fn deciding_pools(preview: &Preview, report: &PodReport) -> Vec<Name> {
    if report.outcome == "Buys" {
        let purchases = preview.plan().buy.into_iter();
        return purchases.filter(|it| it.pods.contains(&report.pod)).map(|it| it.pool).collect();
    }
    if let Some(node) = &report.node {
        let booting = preview.view.snapshot.machines.iter().filter(|it| it.status.phase < Phase::Ready);
        return booting.filter(|it| node::is_called(it, node)).map(|it| it.spec.pool.clone()).collect();
    }
    let (unsuited, suited): (Vec<_>, Vec<_>) =
        report.pools.iter().partition(|it| it.reason.parse() == Ok(ReasonCode::DoesNotFit));
    let nearest = if suited.is_empty() { unsuited } else { suited };
    nearest.into_iter().map(|it| it.pool.clone()).collect()
}

#[derive(Serialize)]
struct Explained {
    #[serde(flatten)]
    report: PodReport,
    assumptions: Vec<AssumptionReport>,
}

#[derive(Serialize)]
struct AssumptionReport {
    pool: Name,
    assumption: String,
    source: String,
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.report)?;
        if self.assumptions.is_empty() {
            return Ok(());
        }
        let rows =
            self.assumptions.iter().map(|it| [it.pool.to_string(), it.source.clone(), it.assumption.clone()]);
        write!(f, "\n{}", table(["POOL", "GOING BY", "ASSUMED OF A NEW NODE"], rows))
    }
}

fn find<'s>(snapshot: &'s Snapshot, wanted: &str) -> Result<&'s Pod> {
    let named = |name: &str| -> Vec<&'s Pod> {
        let pods = snapshot.pods.iter().map(|pod| &**pod);
        pods.filter(|pod| *pod.key.name == *name || pod.key.to_string() == name).collect()
    };
    // kubectl prints names as pod/NAME.
    let pods = Some(named(wanted)).filter(|pods| !pods.is_empty());
    match pods.or_else(|| wanted.strip_prefix("pod/").map(named)).unwrap_or_default().as_slice() {
        [pod] => Ok(pod),
        [] => bail!(
            "there is no pod {wanted:?}, or it has finished; `slipway plan` lists the pods that have no node"
        ),
        [one, other, ..] => bail!("several namespaces have such a pod; say {} or {}", one.key, other.key),
    }
}

impl fmt::Display for PodReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said_below =
            self.is_refused() && self.pools.iter().any(|pool| self.message.contains(&*pool.pool));
        let message = if said_below { "no pool buys a node for it" } else { &self.message };
        writeln!(f, "{}", printable(&format!("{}: {message}", self.pod), 2000))?;
        if self.pools.is_empty() {
            return Ok(());
        }
        let rows = self
            .pools
            .iter()
            .map(|pool| [pool.pool.to_string(), pool.reason.to_string(), pool.message.clone()]);
        write!(f, "\n{}", table(["POOL", "VERDICT", "WHY"], rows))
    }
}
