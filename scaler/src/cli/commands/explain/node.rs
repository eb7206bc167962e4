//! `slipway explain node/NAME`.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use slipway_join::text::printable;
use slipway_planner::{self as planner, Name, OfferingId, Phase};

use crate::cli::connection::Connection;
use crate::cli::machine_state;
use crate::cli::output::table;
use crate::cli::preview::Preview;
use crate::report::status::{MachineReason, Status};
use crate::state::cluster;

/// As kubectl takes and prints them.
const KINDS: [&str; 6] = ["node", "nodes", "no", "machine", "machines", "machine.slipway.dev"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeReport {
    /// Absent until it registers.
    node: Option<Name>,
    ready: bool,
    /// Absent for a Node that Slipway does not manage.
    machine: Option<MachineReport>,
    #[serde(flatten)]
    why: MachineReason,
    /// False if this command has planned by itself.
    from_scaler: bool,
}

#[derive(Serialize)]
struct MachineReport {
    name: Name,
    pool: Name,
    offering: OfferingId,
    phase: String,
    #[serde(skip)]
    should_be_ready: bool,
}

pub(super) fn name_in(argument: &str) -> Option<&str> {
    let (kind, name) = argument.split_once('/')?;
    KINDS.contains(&kind.to_ascii_lowercase().as_str()).then_some(name)
}

pub(super) fn is_called(machine: &planner::Machine, name: &str) -> bool {
    *machine.name == *name || machine.status.node.as_deref() == Some(name)
}

/// `None` if no scaler is running, or there is no such node.
pub(super) async fn as_published(connection: &Connection, name: &str) -> Result<Option<NodeReport>> {
    let (client, identity) = connection.connect().await?;
    let status = Status::read_live(&client, &identity).await.context("cannot read the status ConfigMap")?;
    let Some(status) = status else { return Ok(None) };
    let machines =
        cluster::read::<slipway_api::Machine>(&client, None).await.context("cannot list Machines")?;
    let ours = machines.iter().filter(|it| it.object.spec.scaler == identity.scaler);
    let machine = ours.map(|it| &it.planned).find(|it| is_called(it, name));
    let nodes = cluster::read::<Node>(&client, None).await.context("cannot list Nodes")?;
    let said = machine.and_then(|machine| status.machine_reasons.get(&machine.name));
    Ok(NodeReport::new(name, machine, &nodes, said, true))
}

pub(super) fn as_planned(preview: &Preview, name: &str) -> Option<NodeReport> {
    let (snapshot, mut plan) = (&preview.view.snapshot, preview.plan());
    let machine = snapshot.machines.iter().find(|it| is_called(it, name));
    let said = machine.and_then(|machine| match plan.remove.iter().find(|it| it.machine == machine.name) {
        Some(it) => {
            Some(MachineReason { reason: it.reason.clone(), message: format!("it would go: {}", it.message) })
        }
        None => plan.stay.remove(&machine.name),
    });
    NodeReport::new(name, machine, &snapshot.nodes, said.as_ref(), false)
}

impl NodeReport {
    fn new(
        name: &str,
        machine: Option<&planner::Machine>,
        nodes: &[std::sync::Arc<planner::Node>],
        said: Option<&MachineReason>,
        from_scaler: bool,
    ) -> Option<Self> {
        let node_name = machine.map_or(Some(name), |machine| machine.status.node.as_deref());
        let node = nodes.iter().find(|node| Some(&*node.name) == node_name);
        let ready = node.is_some_and(|node| node.ready);
        (node.is_some() || machine.is_some()).then(|| Self {
            node: node.map(|node| node.name.clone()),
            ready,
            why: machine.map_or_else(machine_state::unmanaged, |it| machine_state::describe(it, ready, said)),
            machine: machine.map(|machine| MachineReport {
                name: machine.name.clone(),
                pool: machine.spec.pool.clone(),
                offering: machine.spec.offering.clone(),
                phase: format!("{:?}", machine.status.phase),
                should_be_ready: machine.status.phase == Phase::Ready,
            }),
            from_scaler,
        })
    }

    pub fn is_in_order(&self) -> bool {
        self.ready || self.machine.as_ref().is_some_and(|machine| !machine.should_be_ready)
    }
}

impl fmt::Display for NodeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.node.as_ref().or(self.machine.as_ref().map(|it| &it.name)).map_or("", |name| name);
        writeln!(f, "{}", printable(&format!("{name}: {}", self.why.message), 2000))?;
        let Some(MachineReport { pool, offering, phase, .. }) = &self.machine else { return Ok(()) };
        let ready = if self.ready { "yes" } else { "no" };
        let row = [pool, &*offering.to_string(), phase, ready, &self.why.reason].map(str::to_owned);
        write!(f, "\n{}", table(["POOL", "SERVER", "PHASE", "READY", "REASON"], [row]))?;
        if self.from_scaler {
            Ok(())
        } else {
            writeln!(f, "\nThis is as planned here, not by a running scaler.")
        }
    }
}
