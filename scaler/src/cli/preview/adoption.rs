//! Servers that the scaler would adopt. Only as Machines can they be removed, or count in a total.

use slipway_api::Identity;
use slipway_planner::{Action, Adoption, Machine, MachineStatus, Memory, Phase, Time};

use crate::state::machines::{self, KnownMachine};
use crate::state::snapshot::ClusterView;

pub(super) fn adopt_servers(view: &mut ClusterView, memory: &Memory, now: Time, identity: &Identity) {
    for action in slipway_planner::plan(&view.snapshot, memory, now).actions {
        if let Action::Adopt(adoption) = action
            && let Some(pool) = view.pools.get(&adoption.pool)
        {
            let machine = KnownMachine::new(machines::adopted(&adoption, pool, identity)).planned;
            view.snapshot.machines.push(working(machine, adoption));
        }
    }
}

fn working(machine: Machine, Adoption { server, node, .. }: Adoption) -> Machine {
    let status = MachineStatus {
        phase: Phase::Ready,
        provider_id: Some(server.provider_id),
        launched_at: Some(server.created),
        node: Some(node),
        ready_at: Some(server.created),
        used: true,
        ..MachineStatus::default()
    };
    Machine { name: server.name, status, created: server.created, ..machine }
}
