//! kube-scheduler's filter plugins, one to a module.

mod allocator;
mod devices;
mod failure;
mod index;
pub(crate) mod node_affinity;
mod pod_affinity;
mod ports;
mod resources;
mod spread;
pub(crate) mod taints;
mod topology_counts;
mod volumes;

use super::node::{NodeId, SimulatedNode, SimulatedPod};
use crate::model::{HOSTNAME, PodKey, Shape, Snapshot};
pub(crate) use failure::FilterFailure;
use topology_counts::{CounterId, TopologyCounts, TopologyCountsBuilder};

/// A shape's constraints, with every name in them looked up once.
#[derive(Default)]
struct ResolvedConstraints<'a> {
    counted_in: Vec<CounterId>,
    affinity: pod_affinity::PodAffinityCounters,
    spread: Vec<spread::Skew>,
    volumes: volumes::Volumes<'a>,
}

/// The filters, and the counts that they keep as pods and nodes come and go.
pub(crate) struct Filters<'a> {
    constraints_by_shape: Vec<ResolvedConstraints<'a>>,
    counts: TopologyCounts<'a>,
    /// The `ReadWriteOncePod` claims that placed pods hold.
    held_claims: Vec<&'a PodKey>,
    pub devices: devices::Devices<'a>,
}

impl<'a> Filters<'a> {
    pub fn new(snapshot: &'a Snapshot, shapes: &[&'a Shape]) -> Self {
        let storage = volumes::StorageIndex::new(snapshot);
        let mut counts = TopologyCountsBuilder::new(snapshot);
        let mut constraints_by_shape: Vec<ResolvedConstraints> = Vec::with_capacity(shapes.len());
        for shape in shapes {
            let mut counted_in = Vec::new();
            let affinity = pod_affinity::PodAffinityCounters::new(shape, &mut counts, &mut counted_in);
            let spread = spread::skews(shape, &mut counts);
            constraints_by_shape.push(ResolvedConstraints {
                counted_in,
                affinity,
                spread,
                volumes: storage.resolve(shape),
            });
        }
        for (shape, constraints) in shapes.iter().zip(&mut constraints_by_shape) {
            counts.register_shape(shape, &mut constraints.counted_in, &mut constraints.affinity.avoids);
        }
        let devices = devices::Devices::new(snapshot.devices.as_ref());
        Self { constraints_by_shape, counts: counts.finish(), held_claims: Vec::new(), devices }
    }

    fn constraints(&self, pod: SimulatedPod<'a>) -> &ResolvedConstraints<'a> {
        &self.constraints_by_shape[pod.shape_id.0 as usize]
    }

    /// What keeps the pod off every node, if anything does.
    pub fn pre_filter(&self, pod: SimulatedPod<'a>) -> Result<(), FilterFailure<'a>> {
        self.devices.check_claims(pod.shape)?;
        match &pod.shape.unmodelled {
            Some(need) => Err(FilterFailure::Unmodelled(need)),
            None => self.constraints(pod).volumes.check_usable(&self.held_claims),
        }
    }

    /// The filters that look at no other node.
    pub fn check_node(
        &self,
        pod: SimulatedPod<'a>,
        node: &SimulatedNode<'a>,
    ) -> Result<(), FilterFailure<'a>> {
        self.pre_filter(pod)?;
        node_affinity::check(&pod.shape.node_affinity, node)?;
        taints::check(&pod.shape.tolerations, node)?;
        let volumes = &self.constraints(pod).volumes;
        volumes.check_reachable(node)?;
        resources::check(pod.requests, node)?;
        ports::check(&pod.shape.host_ports, node)?;
        self.devices.check(pod, node)?;
        volumes.check_limit(node, node.pods.iter().map(|&other| &self.constraints(other).volumes))
    }

    /// The filters about other pods in the node's zone, region or other domain.
    pub fn check_topology(&self, pod: SimulatedPod<'a>, node: NodeId) -> Result<(), FilterFailure<'a>> {
        let constraints = self.constraints(pod);
        constraints.affinity.check(&self.counts, node)?;
        spread::check(&constraints.spread, &self.counts, node)
    }

    /// Whether where it fits depends on where other pods are, or the other way round.
    pub fn has_topology_constraints(&self, pod: SimulatedPod<'a>) -> bool {
        let constraints = self.constraints(pod);
        !(constraints.counted_in.is_empty()
            && constraints.affinity.is_empty()
            && constraints.spread.is_empty())
    }

    /// Whether placing another pod could make room for this one.
    pub fn may_depend_on_other_pods(&self, pod: SimulatedPod<'a>) -> bool {
        !(pod.shape.affinity.is_empty() && self.constraints(pod).spread.is_empty())
    }

    pub fn has_unbound_claim(&self, pod: SimulatedPod<'a>) -> bool {
        !self.constraints(pod).volumes.are_bound()
    }

    /// Whether no rule can tell the two nodes' neighbourhoods apart, but for their being two hosts.
    pub fn in_same_domains(&self, one: &SimulatedNode<'a>, other: &SimulatedNode<'a>) -> bool {
        let daemons = |node: &SimulatedNode<'a>| -> Vec<_> {
            let that_count =
                node.pods.iter().filter(|&&pod| pod.is_daemon() && self.has_topology_constraints(pod));
            that_count.map(|pod| pod.shape_id).collect()
        };
        self.counts.keys().all(|key| key == HOSTNAME || one.label(key) == other.label(key))
            && daemons(one) == daemons(other)
    }

    pub fn node_added(&mut self, id: NodeId, node: &SimulatedNode<'a>) {
        self.counts.node_added(id, node);
    }

    /// Its pods must have gone first.
    pub fn node_removed(&mut self, id: NodeId) {
        self.counts.node_removed(id);
    }

    pub fn pod_added(&mut self, pod: SimulatedPod<'a>, node: NodeId) {
        let constraints = &self.constraints_by_shape[pod.shape_id.0 as usize];
        self.counts.count(&constraints.counted_in, pod, node, 1);
        self.devices.count(pod.shape, 1);
        self.held_claims.extend(constraints.volumes.exclusive());
    }

    pub fn pod_removed(&mut self, pod: SimulatedPod<'a>, node: NodeId) {
        let constraints = &self.constraints_by_shape[pod.shape_id.0 as usize];
        self.counts.count(&constraints.counted_in, pod, node, -1);
        self.devices.count(pod.shape, -1);
        for claim in constraints.volumes.exclusive() {
            if let Some(index) = self.held_claims.iter().position(|held| *held == claim) {
                self.held_claims.swap_remove(index);
            }
        }
    }
}
