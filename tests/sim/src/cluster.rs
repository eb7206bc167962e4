//! What etcd holds, and what people do to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_planner::{
    Condition, DaemonSet, Labels, Machine, Name, Node, Owner, Placement, Pod, PodBudget, PodKey, Pool,
    PoolRecord, Resources, Shape, Taint, TaintEffect, Time, WAVE_TAINTS, Wave,
};

use crate::{START, Sim, Workload, resources};

/// Cloning it and putting the clone back is an etcd restore.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    pub nodes: BTreeMap<Name, Arc<Node>>,
    pub pools: BTreeMap<Name, PoolObject>,
    pub machines: BTreeMap<Name, MachineObject>,
    /// The Machines that have a bootstrap token.
    pub tokens: BTreeSet<Name>,
    /// Slipway's CRDs are being deleted.
    pub uninstalling: bool,
    pub(crate) apps: BTreeMap<Name, App>,
}

#[derive(Debug, Clone)]
pub struct PoolObject {
    pub pool: Arc<Pool>,
    pub scaler: usize,
    pub record: PoolRecord,
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone)]
pub struct MachineObject {
    pub machine: Machine,
    pub scaler: usize,
}

/// A workload and its pods, oldest first.
#[derive(Debug, Clone)]
pub(crate) struct App {
    pub workload: Workload,
    pub shape: Arc<Shape>,
    pub pods: Vec<Arc<Pod>>,
}

pub(crate) fn node_of(pod: &Pod) -> Option<&Name> {
    match &pod.placement {
        Placement::Bound(node) => Some(node),
        _ => None,
    }
}

pub(crate) fn no_schedule(key: &str) -> Taint {
    Taint { key: key.into(), value: "".into(), effect: TaintEffect::NoSchedule }
}

pub(crate) fn mark_wave(node: &mut Node, wave: Wave) {
    node.taints.retain(|taint| !WAVE_TAINTS.contains(&&*taint.key));
    let soft = |key: &&str| Taint { effect: TaintEffect::PreferNoSchedule, ..no_schedule(key) };
    node.taints.extend(wave.taints().iter().map(soft));
}

/// The scheduler prefers the node with the fewest of these, whatever its room.
pub fn soft_taints(node: &Node) -> usize {
    node.taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule).count()
}

fn static_node(name: &str, provider_id: Option<&str>, cores: i64, now: Time) -> Node {
    Node {
        name: name.into(),
        provider_id: provider_id.map(Name::from),
        labels: Labels::from([("kubernetes.io/hostname".into(), name.into())]),
        allocatable: Resources { pods: 110, ..resources(cores * 1000, cores * 2048) },
        created: now,
        ready: true,
        ready_changed: now,
        ..Node::default()
    }
}

impl Cluster {
    pub(crate) fn new() -> Self {
        let node = Node {
            control_plane: true,
            taints: vec![no_schedule("node-role.kubernetes.io/control-plane")],
            ..static_node("control", Some("k3s://control"), 2, START)
        };
        Self { nodes: BTreeMap::from([(node.name.clone(), Arc::new(node))]), ..Self::default() }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.apps.values().flat_map(|app| &app.pods)
    }

    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods().filter(move |pod| node_of(pod).is_some_and(|name| &**name == node))
    }

    pub(crate) fn daemon_sets(&self) -> Vec<Arc<DaemonSet>> {
        let daemons = self.apps.values().filter(|app| app.workload.owner == Owner::DaemonSet);
        daemons
            .map(|app| Arc::new(DaemonSet { key: app.key(), shape: app.shape.clone(), unapplied: false }))
            .collect()
    }

    pub(crate) fn pod_budgets(&self) -> Vec<Arc<PodBudget>> {
        let budget = |app: &App| {
            let disruptions_allowed = app.disruptions_allowed()?.try_into().ok()?;
            Some(Arc::new(PodBudget {
                key: app.key(),
                selector: app.workload.selector(),
                disruptions_allowed,
            }))
        };
        self.apps.values().filter_map(budget).collect()
    }
}

impl App {
    fn key(&self) -> PodKey {
        PodKey { namespace: self.workload.namespace.clone(), name: self.workload.name.clone() }
    }

    pub fn healthy(&self) -> usize {
        self.pods.iter().filter(|pod| pod.ready && pod.terminating.is_none()).count()
    }

    pub fn disruptions_allowed(&self) -> Option<usize> {
        let needed = self.workload.replicas.saturating_sub(self.workload.max_unavailable?);
        Some(self.healthy().saturating_sub(needed))
    }
}

impl Sim {
    pub fn add_pool(&mut self, pool: Pool) {
        self.add_pool_for(0, pool);
    }

    pub fn add_pool_for(&mut self, scaler: usize, pool: Pool) {
        let object = PoolObject {
            pool: Arc::new(pool),
            scaler,
            record: PoolRecord::default(),
            conditions: Vec::new(),
        };
        self.cluster.pools.insert(object.pool.name.clone(), object);
        self.sync_soon(scaler);
    }

    pub fn edit_pool(&mut self, name: &str, edit: impl FnOnce(&mut Pool)) {
        edit(Arc::make_mut(&mut self.cluster.pools.get_mut(name).expect("no such pool").pool));
        self.cluster_changed();
    }

    /// The reason's message, if the pool has a condition of this kind.
    pub fn condition(&self, pool: &str, kind: &str) -> Option<&str> {
        let condition =
            self.cluster.pools.get(pool)?.conditions.iter().find(|condition| condition.kind == kind);
        condition.map(|condition| condition.reason.message.as_str())
    }

    pub fn machines(&self) -> Vec<&Machine> {
        self.cluster.machines.values().map(|object| &object.machine).collect()
    }

    /// As `kubectl delete machine` does.
    pub fn delete_machine(&mut self, name: &str) {
        self.cluster.machines.get_mut(name).expect("no such Machine").machine.deletion_requested = true;
        self.cluster_changed();
    }

    /// Creates or changes a workload. Pods that exist keep their shape.
    pub fn deploy(&mut self, workload: Workload) {
        let pods = self.cluster.apps.remove(&workload.name).map(|app| app.pods).unwrap_or_default();
        self.cluster
            .apps
            .insert(workload.name.clone(), App { shape: Arc::new(workload.shape()), workload, pods });
        self.cluster_changed();
    }

    pub fn workload(&self, name: &str) -> &Workload {
        &self.cluster.apps[name].workload
    }

    pub fn scale(&mut self, workload: &str, replicas: usize) {
        self.cluster.apps.get_mut(workload).expect("no such workload").workload.replicas = replicas;
        self.cluster_changed();
    }

    /// Whether every workload has all its replicas Ready.
    pub fn all_running(&self) -> bool {
        self.cluster.apps.values().all(|app| app.healthy() >= app.workload.replicas)
    }

    /// A worker that no pool made.
    pub fn add_static_node(&mut self, name: &str, provider_id: Option<&str>, cores: i64) {
        self.cluster.nodes.insert(name.into(), Arc::new(static_node(name, provider_id, cores, self.now)));
        self.cluster_changed();
    }

    /// Does nothing if there is no such Node.
    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        if let Some(node) = self.cluster.nodes.get_mut(name) {
            edit(Arc::make_mut(node));
            self.cluster_changed();
        }
    }

    /// Its pods go with it, and its kubelet never registers it again.
    pub fn delete_node(&mut self, name: &str) {
        self.cluster.nodes.remove(name);
        for app in self.cluster.apps.values_mut() {
            app.pods.retain(|pod| node_of(pod).is_none_or(|node| &**node != name));
        }
        self.cluster_changed();
    }
}
