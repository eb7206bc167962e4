//! What must never happen, checked as it would.

use std::collections::BTreeSet;
use std::fmt::Write;

use slipway_planner::{Action, Machine, MachineStatus, Name, Owner, Phase, Pod, Snapshot};

use crate::{START, Sim};

/// How many of the latest Events a failure shows.
const TRAIL: usize = 40;

pub(crate) fn is_tenant(pod: &Pod) -> bool {
    !matches!(pod.shape.owner, Owner::DaemonSet | Owner::Mirror)
}

impl Sim {
    /// Panics with what led up to it.
    #[track_caller]
    pub fn fail(&self, what: &str) -> ! {
        let mut story = String::new();
        for (at, notice) in &self.notices[self.notices.len().saturating_sub(TRAIL)..] {
            let (at, reason) = (at.since(START), &notice.reason);
            let _ = writeln!(story, "{at:>9.1?} {:?} {}: {}", notice.subject, reason.code, reason.message);
        }
        for Machine { name, spec, status, .. } in self.machines() {
            let _ = writeln!(
                story,
                "{name} {} {:?} {:?} {:?}",
                spec.offering, status.phase, status.provider_id, status.reason
            );
        }
        panic!("seed {}, after {:.1?}: {what}\n{story}", self.seed, self.now.since(START));
    }

    #[track_caller]
    pub fn ensure(&self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.fail(&otherwise());
        }
    }

    /// Every server has its Machine and its Node, every Machine its server, and no token is left.
    #[track_caller]
    pub fn ensure_nothing_leaked(&self) {
        let servers: BTreeSet<_> =
            self.servers().into_iter().map(|server| Some(&server.provider_id)).collect();
        let recorded: Vec<_> =
            self.machines().into_iter().map(|machine| machine.status.provider_id.as_ref()).collect();
        let same = recorded.len() == servers.len() && recorded.iter().all(|id| servers.contains(id));
        self.ensure(same, || format!("the servers are {servers:?}, but the Machines record {recorded:?}"));
        for server in self.servers() {
            self.ensure(self.cluster.nodes.contains_key(&server.name), || {
                format!("{} has no Node", server.name)
            });
        }
        for node in self.cluster.nodes.keys() {
            let dead = self.instance_of(node).is_some_and(|instance| instance.ended.is_some());
            self.ensure(!dead, || format!("Node {node} outlived its server"));
        }
        self.ensure(self.cluster.tokens.is_empty(), || {
            format!("tokens are left for {:?}", self.cluster.tokens)
        });
    }

    pub(crate) fn check_plan(&self, snapshot: &Snapshot, actions: &[Action]) {
        let mut moved = BTreeSet::new();
        for action in actions {
            if let Action::Advance { machine, .. } = action {
                let idle = snapshot.machines.iter().any(|known| known.name == *machine && !known.busy);
                self.ensure(idle && moved.insert(machine), || {
                    format!("{machine} was given two steps at once")
                });
            }
        }
    }

    pub(crate) fn check_looked_first(&self, machine: &Machine) {
        let blind = self.unanswered.contains(&machine.name);
        self.ensure(!blind, || {
            format!("{} was ordered again without a look for the first server", machine.name)
        });
    }

    pub(crate) fn check_purchase(&self, machine: &Machine) {
        let (name, spec) = (&machine.name, &machine.spec);
        self.ensure(self.cluster.machines.contains_key(name), || {
            format!("{name} got a server with no Machine")
        });
        let Some(pool) = self.cluster.pools.get(&spec.pool).map(|object| &object.pool) else { return };
        let in_pool =
            self.servers().into_iter().filter(|server| server.owner.group.as_ref() == Some(&spec.pool));
        let prices: Vec<_> = in_pool.map(|server| &server.price).chain([&spec.price]).collect();
        self.ensure(prices.len() <= pool.max_nodes as usize, || {
            format!("{name} is a server too many for its pool")
        });
        let cost = prices.into_iter().flatten().map(|price| price.monthly).sum();
        let affordable = pool.max_monthly_cost.is_none_or(|cap| cap >= cost);
        self.ensure(affordable, || format!("{name} takes its pool to {cost} a month"));
    }

    /// No more of a pool's nodes drain by Slipway's choice than its budget allows.
    pub(crate) fn check_budget(&self, name: &Name, next: &MachineStatus) {
        let Some(machine) = self.cluster.machines.get(name).map(|object| &object.machine) else { return };
        let Some(pool) = self.cluster.pools.get(&machine.spec.pool).map(|object| &object.pool) else {
            return;
        };
        let starts = machine.status.phase == Phase::Ready && next.phase == Phase::Draining;
        if !starts || machine.deletion_requested || pool.deleting {
            return;
        }
        let members: Vec<&Machine> =
            self.machines().into_iter().filter(|other| other.spec.pool == pool.name).collect();
        let draining =
            members.iter().filter(|other| other.status.phase == Phase::Draining && !other.deletion_requested);
        let allowed = pool.disruption.budget.of(members.len() as u32) as usize;
        self.ensure(draining.count() < allowed, || format!("draining {name} breaks the budget of {allowed}"));
    }

    pub(crate) fn check_server_deletion(&self, machine: &Machine, provider_id: &Name) {
        let instance = &self.clouds[&machine.spec.offering.cloud].instances[provider_id];
        let name = &instance.server.name;
        self.ensure(!instance.foreign, || format!("{name} is foreign, and was deleted"));
        let Some(node) = self.cluster.nodes.get(name).filter(|_| instance.ended.is_none()) else { return };
        self.ensure(!node.control_plane, || format!("{name} is a control-plane node, and was deleted"));
        let pool = self.cluster.pools.get(&machine.spec.pool).map(|object| &object.pool);
        let owed_a_drain = |pod: &Pod| {
            is_tenant(pod)
                && pod.terminating.is_none()
                && !pod
                    .shape
                    .tolerations
                    .iter()
                    .any(|any| any.key.as_deref() == Some(slipway_planner::LEAVING_TAINT))
                && pool.is_none_or(|pool| !pool.disruption.ignores(&pod.shape))
        };
        if let Some(pod) = self.cluster.pods_on(name).find(|pod| node.ready && owed_a_drain(pod)) {
            self.fail(&format!("{name} was deleted from under {}", pod.key));
        }
    }

    pub(crate) fn check_node_is_ours(&self, node: &Name) {
        let ours = self.instance_of(node).is_some_and(|instance| !instance.foreign);
        self.ensure(ours, || format!("Node {node} is foreign, and was written to"));
    }

    pub(crate) fn check_node_deletion(&self, node: &Name) {
        self.check_node_is_ours(node);
        let lives = self.instance_of(node).is_some_and(|instance| instance.ended.is_none());
        self.ensure(!lives, || format!("Node {node} was deleted while its server lives"));
    }
}
