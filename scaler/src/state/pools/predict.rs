//! The Node that an offer becomes, and the kubelet settings that make it so.

use std::collections::BTreeMap;

use kube::ResourceExt;
use slipway_api::{KubeletSettings, NodePool, NodePoolSpec, POOL_LABEL, PredictedNode, Taint, ValidSpec};
use slipway_planner::{NodeTemplate, Resources};
use slipway_providers::{NODE_GROUP_LABEL, Offer};

use super::cloud_controller::PROVIDED_BY_LABEL;

const MIB: i64 = 1 << 20;
const DEFAULT_MAX_PODS: u32 = 110;

/// The kubelet's own defaults, stated because distributions change them.
const EVICTION_HARD: &str =
    "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%";
const EVICTION_MEMORY: i64 = 100 * MIB;
const EVICTION_DISK_PERCENT: i64 = 10;

/// The kernel sees 5 to 7% less memory than is advertised, and small servers lose the most.
const LOST_MEMORY_PER_MILLE: i64 = 75;
const LOST_MEMORY: i64 = 32 * MIB;
/// Decimal gigabytes, the filesystem's own use, and the root partition beside `/var`.
const LOST_DISK_PERCENT: i64 = 10;
const LOST_DISK: i64 = 6144 * MIB;

pub(super) struct DeclaredNode<'a> {
    pub pool: &'a NodePool,
    pub spec: &'a ValidSpec,
    pub external_cloud_controller: bool,
}

impl DeclaredNode<'_> {
    pub fn node(&self, offer: &Offer) -> NodeTemplate {
        let platform =
            [("os", "linux"), ("arch", &offer.architecture)].into_iter().flat_map(|(name, value)| {
                ["kubernetes.io", "beta.kubernetes.io"]
                    .map(|prefix| (format!("{prefix}/{name}"), value.to_owned()))
            });
        let labels = platform
            .chain(topology_labels(offer, self.external_cloud_controller))
            .chain(offer.expected_labels.clone())
            .chain(self.pool.spec.node.labels.clone())
            .chain(own_labels(self.pool, Some(offer), self.external_cloud_controller));
        let is_listed =
            |taint: &Taint| self.spec.startup_taints.iter().any(|listed| *listed.key == taint.key);
        let expected =
            offer.expected_taints.iter().filter(|taint| !taint.is_for_status() && !is_listed(taint));
        let (startup, lasting): (Vec<_>, Vec<_>) = expected.partition(|taint| taint.is_for_startup());
        let join = |own: &[_], expected: Vec<&Taint>| {
            own.iter().cloned().chain(expected.into_iter().filter_map(Taint::for_planner)).collect()
        };
        NodeTemplate {
            labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
            taints: join(&self.spec.taints, lasting),
            startup_taints: join(&self.spec.startup_taints, startup),
            allocatable: self.allocatable(&offer.size),
            volume_limits: offer.volume_limits.clone(),
        }
    }

    pub fn capacity(&self, offer: &Offer) -> Resources {
        let mut capacity = offer.size.clone();
        capacity.other.extend(self.spec.declared.other.clone());
        capacity
    }

    /// Errs low: the planner corrects it from real nodes, and a node that is too small is money lost.
    fn allocatable(&self, size: &Resources) -> Resources {
        let ValidSpec { declared, reserved, .. } = self.spec;
        let mut other = size.other.clone();
        other.extend(declared.other.clone());
        let huge_pages: i64 =
            other.iter().filter(|(name, _)| name.starts_with("hugepages-")).map(|(_, bytes)| bytes).sum();
        let memory = size.memory_bytes / 1000 * (1000 - LOST_MEMORY_PER_MILLE) - LOST_MEMORY;
        let disk = size.storage_bytes / 100 * (100 - LOST_DISK_PERCENT) - LOST_DISK;
        let less = |total: i64, taken: i64| total.saturating_sub(taken).max(0);
        Resources {
            cpu_millis: less(size.cpu_millis, reserved.cpu_millis),
            memory_bytes: less(less(memory - EVICTION_MEMORY, reserved.memory_bytes), huge_pages),
            storage_bytes: less(disk / 100 * (100 - EVICTION_DISK_PERCENT), reserved.storage_bytes),
            pods: self.pool.spec.node.max_pods.unwrap_or(DEFAULT_MAX_PODS).into(),
            other,
        }
    }
}

/// `cloudController: auto` takes one label as the controller's signature, so Slipway must never set it.
fn topology_labels(offer: &Offer, external_controller: bool) -> BTreeMap<String, String> {
    let mut labels = offer.topology_labels.clone();
    labels.retain(|key, _| external_controller || key != PROVIDED_BY_LABEL);
    labels
}

/// The predicted labels that nobody else can be counted on to set. A Node that has one already keeps it. An Auto
/// Scaling group's one offer stands for all its zones, so its nodes get only their pool's name.
pub(super) fn own_labels(
    pool: &NodePool,
    offer: Option<&Offer>,
    external_controller: bool,
) -> BTreeMap<String, String> {
    if pool.spec.auto_scaling_group.is_some() {
        return [(POOL_LABEL.to_owned(), pool.name_any())].into();
    }
    let topology = offer.filter(|_| !external_controller).map(|offer| topology_labels(offer, false));
    let mut labels = topology.unwrap_or_default();
    let node_group = pool.spec.hetzner.as_ref().and_then(|hetzner| hetzner.node_group.clone());
    labels.extend(node_group.map(|group| (NODE_GROUP_LABEL.to_owned(), group)));
    labels.extend(pool.spec.node.labels.clone());
    labels.insert(POOL_LABEL.to_owned(), pool.name_any());
    labels
}

/// Slipway cannot read what a pool's own user data reserves. cluster-autoscaler sets as much aside for kube-proxy.
pub(super) fn assumed_overhead(spec: &NodePoolSpec) -> Resources {
    let is_known =
        spec.agent().is_some() || spec.node.kube_reserved.is_some() || spec.node.system_reserved.is_some();
    Resources { cpu_millis: if is_known { 0 } else { 100 }, ..Resources::default() }
}

/// What a kubelet is told whichever server type it runs on.
pub fn node_on_any_server(pool: &NodePool, external_controller: bool) -> PredictedNode {
    let node = &pool.spec.node;
    let labels = node.labels.clone().into_iter().chain(own_labels(pool, None, external_controller)).collect();
    PredictedNode {
        taints: node.taints.clone(),
        startup_taints: node.startup_taints.clone(),
        kubelet: Some(kubelet_settings(pool, labels, external_controller)),
        ..PredictedNode::default()
    }
}

pub(super) fn kubelet_settings(
    pool: &NodePool,
    labels: BTreeMap<String, String>,
    external_cloud_controller: bool,
) -> KubeletSettings {
    KubeletSettings {
        labels,
        max_pods: pool.spec.node.max_pods.unwrap_or(DEFAULT_MAX_PODS),
        kube_reserved: pool.spec.kube_reserved(),
        system_reserved: pool.spec.node.system_reserved.clone().unwrap_or_default(),
        eviction_hard: EVICTION_HARD.to_owned(),
        external_cloud_controller,
    }
}
