//! What must never happen, checked as it would.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use slipway_planner::{
    LEAVING_TAINT, LimitedResource, Machine, MachineStatus, Name, OfferingId, Owner, Phase, Pod, PodKey,
    Price, Toleration,
};

use crate::cluster::{PoolObject, node_of};
use crate::scaler::Pid;
use crate::{Call, Cloud, GROUP, START, Sim, seconds};

/// How many of the latest Events a failure shows, unless `SIM_TRAIL` says otherwise.
const TRAIL: usize = 40;

pub(crate) fn is_tenant(pod: &Pod) -> bool {
    !matches!(pod.shape.owner, Owner::DaemonSet | Owner::Mirror)
}

pub(crate) fn tolerates_everything(pod: &Pod) -> bool {
    pod.shape.tolerations.contains(&Toleration::default())
}

impl Sim {
    /// Panics with what led up to it.
    #[track_caller]
    pub fn fail(&self, what: &str) -> ! {
        let mut story = String::new();
        let trail = std::env::var("SIM_TRAIL").ok().and_then(|count| count.parse().ok()).unwrap_or(TRAIL);
        for (at, notice) in &self.notices[self.notices.len().saturating_sub(trail)..] {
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
        for pod in self.cluster.pods().filter(|pod| !pod.ready) {
            let _ = writeln!(story, "{} is not Ready: {:?}", pod.key, pod.placement);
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
        for pod in self.cluster.pods().filter(|pod| pod.terminating.is_none()) {
            self.ensure(pod.released.is_none(), || format!("{} is left out of its ReplicaSet", pod.key));
        }
        self.ensure(self.cluster.tokens.is_empty(), || {
            format!("tokens are left for {:?}", self.cluster.tokens)
        });
    }

    pub(crate) fn check_leads(&self, pid: Pid, call: Call) {
        let scaler = &self.scalers[self.processes[&pid].scaler];
        let leads = scaler.leader == Some(pid) && !(scaler.lease_was_taken && call == Call::DeleteServer);
        self.ensure(leads || !call.is_write(), || {
            format!("{call:?} came from a replica that is not the leader")
        });
    }

    /// The order counts as unanswered from now on.
    pub(crate) fn check_looked_first(&mut self, machine: Name) {
        let has_looked = self.unanswered.insert(machine.clone());
        self.ensure(has_looked, || {
            format!("{machine} was ordered again without a look for the first server")
        });
    }

    pub(crate) fn check_purchase(&self, machine: &Machine) {
        let name = &machine.name;
        self.ensure(self.cluster.machines.contains_key(name), || {
            format!("{name} got a server with no Machine")
        });
        self.check_caps(&machine.spec.pool, &machine.spec.price);
        self.check_resource_limits(&machine.spec.pool, &machine.spec.offering);
    }

    /// The pool may have one more server of this price.
    pub(crate) fn check_caps(&self, pool: &Name, price: &Option<Price>) {
        let Some(pool) = self.cluster.pools.get(pool).map(|object| &object.pool) else { return };
        let live = self.clouds.values().flat_map(Cloud::live);
        let in_pool = live.filter(|instance| !instance.foreign && instance.pool.as_ref() == Some(&pool.name));
        let prices: Vec<_> = in_pool.map(|instance| &instance.server.price).chain([price]).collect();
        // An order may arrive after its schedule has ended.
        let most =
            pool.schedules.iter().filter_map(|schedule| schedule.max_nodes).fold(pool.max_nodes, u32::max);
        self.ensure(prices.len() <= most as usize, || format!("pool {} gets a server too many", pool.name));
        let cost = prices.into_iter().flatten().map(|price| price.monthly).sum();
        let affordable = pool.max_monthly_cost.is_none_or(|cap| cap >= cost);
        self.ensure(affordable, || format!("pool {} goes up to {cost} a month", pool.name));
    }

    /// The pool and the cluster may have the cores and memory of one more such server.
    fn check_resource_limits(&self, pool: &Name, new: &OfferingId) {
        let Some(PoolObject { pool, scaler, .. }) = self.cluster.pools.get(pool) else { return };
        let of_pool = pool.max_resources.iter().map(|(resource, most)| (resource, *most, Some(&pool.name)));
        let of_cluster =
            self.scalers[*scaler].settings.resource_limits.iter().map(|it| (&it.resource, it.max, None));
        for (resource, most, only) in of_pool.chain(of_cluster) {
            let live = self.clouds.values().flat_map(Cloud::live).filter(|it| !it.foreign);
            let counted = live.filter(|it| only.is_none() || it.pool.as_ref() == only);
            let amount = |id: &OfferingId| {
                let mut offerings = self.cluster.pools.values().flat_map(|it| &it.pool.offerings);
                offerings.find(|it| it.id == *id).map_or(0, |it| match resource {
                    LimitedResource::Cpu => it.capacity.cpu_millis,
                    LimitedResource::Memory => it.capacity.memory_bytes,
                    LimitedResource::Gpu(name) => it.capacity.amount(name),
                })
            };
            let total: i64 = counted.map(|it| &it.server.offering).chain([new]).map(amount).sum();
            self.ensure(total <= most, || format!("{resource:?} goes up to {total} in {only:?}"));
        }
    }

    /// A group's instances are alike until they are bound, so there it is enough that a Machine is left for each.
    pub(crate) fn check_every_server_has_a_machine(&self) {
        for cloud in self.clouds.values() {
            for (name, bought_for) in
                cloud.live().filter_map(|it| Some((&it.server.name, it.machine.as_ref()?)))
            {
                let has_machine = if &*cloud.name == GROUP {
                    let instances = cloud.live().filter(|other| other.machine.as_ref() == Some(bought_for));
                    let machines =
                        self.cluster.machines.values().filter(|it| it.machine.spec.pool == *bought_for);
                    instances.count() <= machines.count()
                } else {
                    self.cluster.machines.contains_key(bought_for)
                };
                self.ensure(has_machine, || format!("server {name} has no Machine"));
            }
        }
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
        // Clearing away a failed launch takes no working node out of service.
        let have_worked = members.iter().filter(|other| other.status.ready_at.is_some());
        let draining =
            have_worked.filter(|other| other.status.phase == Phase::Draining && !other.deletion_requested);
        let allowed = pool.disruption.budget.of(members.len() as u32) as usize;
        self.ensure(draining.count() < allowed, || format!("draining {name} breaks the budget of {allowed}"));
    }

    pub(crate) fn check_server_deletion(&self, cloud: &Name, provider_id: &Name) {
        let instance = &self.clouds[cloud].instances[provider_id];
        let name = &instance.server.name;
        self.ensure(!instance.foreign, || format!("{name} is foreign, and was deleted"));
        // Nobody can foresee what comes up between the last look and the call.
        let was_just_clear = self.found_clear.get(name).is_some_and(|&at| self.now < at + seconds(10));
        if let Some(objection) =
            self.objection_to_deleting(name).filter(|_| instance.ended.is_none() && !was_just_clear)
        {
            self.fail(&format!("{name} was deleted, though {objection}"));
        }
    }

    pub(crate) fn note_live_read(&mut self, node: &Name) {
        if self.objection_to_deleting(node).is_none() {
            self.found_clear.insert(node.clone(), self.now);
        }
    }

    /// The promises, written apart from the planner's rules.
    fn objection_to_deleting(&self, name: &Name) -> Option<String> {
        let pool = self.instance_of(name)?.pool.as_ref().and_then(|pool| self.cluster.pools.get(pool));
        let rules = &pool?.pool.disruption;
        let volume = self.cluster.local_volumes.iter().find(|(_, node)| *node == name);
        if let Some((volume, _)) = volume.filter(|_| rules.kept_by_local_volumes) {
            return Some(format!("volume {volume} lives on it"));
        }
        let node = self.cluster.nodes.get(name)?;
        if node.control_plane {
            return Some("it is a control-plane node".to_owned());
        }
        if !node.ready {
            return None;
        }
        if !node.has_taint(LEAVING_TAINT) {
            return Some("its Node is in service".to_owned());
        }
        let pods = self.cluster.pods_on(name).filter(|pod| is_tenant(pod) && pod.terminating.is_none());
        let mut pods = pods.filter(|pod| !rules.ignores(&pod.shape));
        let is_owed_an_eviction = |pod: &Pod| !tolerates_everything(pod) && !pod.shape.eviction.node_helper;
        let pod = pods.find(|pod| {
            is_owed_an_eviction(pod) || self.is_protected(pod) || self.is_needed_by_budget(pod)
        })?;
        Some(format!("pod {} runs on it", pod.key))
    }

    pub(crate) fn check_eviction(&self, key: &PodKey) {
        let mut running = self.cluster.pods().filter(|pod| pod.key == *key && pod.terminating.is_none());
        let is_working = |node: &Name| {
            self.cluster.nodes.get(node).is_some_and(|node| node.ready)
                && self.instance_of(node).is_some_and(|instance| instance.ended.is_none())
        };
        let is_wronged = running.any(|pod| node_of(pod).is_some_and(is_working) && self.is_protected(pod));
        self.ensure(!is_wronged, || format!("{key} is protected, and was evicted"));
        self.check_was_replaced(key);
    }

    /// A released pod goes only once its Deployment has a Ready pod to spare, unless a person has asked for its node.
    fn check_was_replaced(&self, key: &PodKey) {
        let is_it = |pod: &&Arc<Pod>| pod.key == *key && pod.ready && pod.terminating.is_none();
        for app in self.cluster.apps.values() {
            let Some(pod) = app.pods.iter().find(is_it) else { continue };
            let Some(released) = pod.released else { return };
            let is_requested = |pod: &Pod| {
                self.machines()
                    .iter()
                    .any(|it| it.deletion_requested && it.status.node.as_ref() == node_of(pod))
            };
            // Another node's drain may have evicted one in the same moment, as a person asked.
            let taken = app.pods.iter().filter(|it| it.terminating.is_some() && is_requested(it)).count();
            let is_kept_out = (app.workload.spreads || app.workload.apart_by.is_some())
                && app.pods.iter().any(|other| node_of(other).is_none());
            let needed =
                if is_kept_out { 1 } else { app.workload.replicas.min(released.ready_replicas as usize) };
            let is_excused = is_requested(pod) || self.may_be_out_of_date();
            self.ensure(app.healthy() + taken > needed || is_excused, || {
                format!("{key} went before its replacement was Ready")
            });
        }
    }

    /// By an annotation or as a running Job, and no person has asked for its node to go.
    fn is_protected(&self, pod: &Pod) -> bool {
        let on_its_node = |machine: &&Machine| machine.status.node.as_ref() == node_of(pod);
        let Some(machine) = self.machines().into_iter().find(on_its_node) else { return false };
        let Some(pool) = self.cluster.pools.get(&machine.spec.pool).map(|object| &object.pool) else {
            return false;
        };
        let traits = &pod.shape.eviction;
        let is_overdue = pool.disruption.job_timeout.is_zero()
            || machine.status.reason.as_ref().is_some_and(|reason| reason.code.starts_with("JobTimeout"));
        let asks_to_stay = traits.safe_to_evict == Some(false)
            || traits.do_not_disrupt_until > Some(self.now)
            || traits.job && traits.safe_to_evict.is_none() && !is_overdue;
        asks_to_stay && !machine.deletion_requested && !pool.deleting && !pool.disruption.ignores(&pod.shape)
    }

    fn is_needed_by_budget(&self, pod: &Pod) -> bool {
        let app = self.cluster.apps.values().find(|app| app.pods.iter().any(|other| other.key == pod.key));
        pod.ready && app.is_some_and(|app| app.disruptions_allowed() == Some(0))
    }

    pub(crate) fn check_node_is_ours(&self, node: &Name) {
        let ours = self.instance_of(node).is_some_and(|instance| !instance.foreign);
        self.ensure(ours, || format!("Node {node} is foreign, and was written to"));
    }

    pub(crate) fn check_server_is_gone(&self, node: &Name) {
        self.check_node_is_ours(node);
        let lives = self.instance_of(node).is_some_and(|instance| instance.ended.is_none());
        self.ensure(!lives, || format!("Node {node} was given up while its server lives"));
    }
}
