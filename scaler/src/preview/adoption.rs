//! Servers that the scaler would adopt. Only as Machines can they be removed, or count in a total.

use slipway_planner::{Action, Adoption, Machine, MachineStatus, Phase};

use super::Preview;
use crate::identity::Identity;
use crate::machines::{self, KnownMachine};

impl Preview {
    pub(super) fn adopting(mut self, identity: &Identity) -> Self {
        for action in slipway_planner::plan(&self.view.snapshot, &self.memory, self.now).actions {
            if let Action::Adopt(adoption) = action
                && let Some(pool) = self.view.pools.get(&adoption.pool)
            {
                let machine = KnownMachine::new(machines::adopted(&adoption, pool, identity)).planned;
                self.view.snapshot.machines.push(working(machine, adoption));
            }
        }
        self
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
