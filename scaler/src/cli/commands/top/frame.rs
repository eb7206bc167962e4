//! What `top` shows at one moment.

use std::collections::{BTreeMap, HashMap};

use slipway_planner::{Machine, Money, Name, Node, Phase, Placement, Price, Resources, Snapshot};

use crate::cli::commands::status::PendingPod;
use crate::cli::machine_state;
use crate::report::status::{MachineReason, Status};

#[derive(Default)]
pub(super) struct Frame {
    /// Slipway's, oldest first, and then the others.
    pub nodes: Vec<NodeRow>,
    pub pending: Vec<PendingPod>,
    pub warning: Option<String>,
}

#[derive(Default)]
pub(super) struct NodeRow {
    pub name: Name,
    pub server_type: Name,
    pub requested: Resources,
    /// Zero until the Node registers.
    pub allocatable: Resources,
    pub price: Option<Price>,
    pub state: MachineReason,
    pub health: NodeHealth,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum NodeHealth {
    #[default]
    Ready,
    /// Booting or leaving.
    Changing,
    NotReady,
}

impl Frame {
    /// `status` is that of a scaler that is running.
    pub fn new(snapshot: &Snapshot, status: Option<&Status>, pending: Vec<PendingPod>) -> Self {
        let mut requests = HashMap::<&Name, Resources>::new();
        for pod in &snapshot.pods {
            if let Placement::Bound(node) = &pod.placement {
                *requests.entry(node).or_default() += &pod.shape.requests;
            }
        }
        let of_node = |node: &Node| NodeRow {
            name: node.name.clone(),
            server_type: node.labels.get("node.kubernetes.io/instance-type").cloned().unwrap_or_default(),
            requested: requests.get(&node.name).cloned().unwrap_or_default(),
            allocatable: node.allocatable.clone(),
            price: None,
            state: machine_state::unmanaged(),
            health: if node.ready { NodeHealth::Ready } else { NodeHealth::NotReady },
        };
        let mut others: BTreeMap<_, _> =
            snapshot.nodes.iter().map(|node| (&node.name, of_node(node))).collect();
        let mut machines: Vec<_> = snapshot.machines.iter().collect();
        machines.sort_by_key(|machine| machine.created);
        let of_machine = |machine: &Machine| {
            let missing =
                || NodeRow { name: machine.name.clone(), health: NodeHealth::NotReady, ..NodeRow::default() };
            let node =
                machine.status.node.as_ref().and_then(|node| others.remove(node)).unwrap_or_else(missing);
            NodeRow {
                server_type: machine.spec.offering.server_type.clone(),
                price: machine.spec.price.clone(),
                state: machine_state::describe(
                    machine,
                    node.health == NodeHealth::Ready,
                    status.and_then(|it| it.machine_reasons.get(&machine.name)),
                ),
                health: if machine.status.phase == Phase::Ready { node.health } else { NodeHealth::Changing },
                ..node
            }
        };
        let mut nodes: Vec<_> = machines.into_iter().map(of_machine).collect();
        nodes.extend(others.into_values());
        let warning =
            status.is_none().then(|| "No scaler is running, so nothing is bought or removed.".to_owned());
        Self { nodes, pending, warning }
    }

    /// By currency: an hour's price, and a month's.
    pub fn prices(&self) -> BTreeMap<&Name, (Money, Money)> {
        let mut totals = BTreeMap::<_, (Money, Money)>::new();
        for price in self.nodes.iter().filter_map(|node| node.price.as_ref()) {
            let (hourly, monthly) = totals.entry(&price.currency).or_default();
            (*hourly, *monthly) = (*hourly + price.hourly, *monthly + price.monthly);
        }
        totals
    }
}
