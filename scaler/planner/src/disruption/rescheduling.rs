//! Trying a node's pods on the rest of the cluster.
//!
//! Evicted pods are placed by the scheduler, which spreads them. A tight packing that it would not find leaves a pod
//! pending, and the node is bought back. A drain evicts large pods first, but cannot order those of like size, nor
//! those that come back late. So pods count as fitting only if they do in both the best and the worst such order.

use std::time::Duration;

use super::candidate::{Candidate, needs_room, reschedulable_pods};
use super::disruptor::Disruptor;
use crate::model::{DemandSource, Node, Placement, Pod, Pool, Reason, ReasonCode, Resources, Snapshot};
use crate::scheduling::{NoNode, NodeId, NodeState, SimulatedPod, scoring};

/// A pod that the scheduler has left alone for longer is gated, or another scheduler's.
const SCHEDULING_TIME: Duration = Duration::from_secs(30);

impl<'a> Disruptor<'_, 'a> {
    /// Sets room aside for the pods that are between nodes: those of nodes that are leaving or gone, and fresh ones.
    pub(super) fn reserve_room(&mut self) {
        let (pass, mut moving) = (&*self.pass, Vec::new());
        for member in pass.fleet.members.iter().filter(|member| member.is_leaving()) {
            let Some((pool, node)) = member.pool.zip(member.node) else { continue };
            self.pod_budgets.spend(&reschedulable_pods(pass, pool, node));
            let pods =
                self.cluster.find(&node.name).map(|id| self.cluster.remove_node(id)).unwrap_or_default();
            // Pods that may never leave must not keep an empty node for ever.
            moving.extend(
                pods.into_iter().filter(|pod| !member.stuck && must_move(pass.snapshot, pool, node, pod)),
            );
        }
        let is_fresh =
            |pod: &Pod| pod.placement == Placement::Undecided && pass.now < pod.created + SCHEDULING_TIME;
        let unbound = self.cluster.unbound().iter();
        moving.extend(
            unbound.filter(|simulated| !simulated.is_daemon() && simulated.pod.is_some_and(is_fresh)),
        );
        moving.extend(
            self.cluster
                .pods_of_deleted_nodes()
                .iter()
                .filter(|pod| !pod.is_daemon() && !pod.is_terminating()),
        );
        for pod in moving {
            self.cluster.place_on_fullest(pod, |_, _| true);
        }
    }

    /// Takes nodes out of the simulated cluster, and returns what needs room elsewhere, largest first.
    pub(super) fn remove_from_cluster(&mut self, nodes: &[&Candidate<'a>]) -> Vec<SimulatedPod<'a>> {
        let (snapshot, mut displaced) = (self.pass.snapshot, Vec::new());
        for node in nodes {
            let pods = self.cluster.remove_node(node.id).into_iter();
            displaced.extend(pods.filter(|pod| must_move(snapshot, node.pool, node.node, pod)));
        }
        if let Some(first) = nodes.first() {
            let size = |pod: &SimulatedPod| share_of(pod.requests, &first.node.allocatable);
            displaced.sort_by(|a, b| size(b).total_cmp(&size(a)));
        }
        displaced
    }

    /// Moves the nodes' pods onto working nodes and `replacements`, or leaves the simulated cluster as it was.
    pub(super) fn reschedule_pods_of(
        &mut self,
        nodes: &[&Candidate<'a>],
        replacements: &[NodeId],
    ) -> Result<(), Reason> {
        self.attempt(|disruptor| {
            let pods = disruptor.remove_from_cluster(nodes);
            disruptor.reschedule(&pods, replacements)
        })
    }

    /// Keeps what `change` does to the simulated cluster only if it succeeds.
    pub(super) fn attempt<T, E>(&mut self, change: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let checkpoint = self.cluster.checkpoint();
        change(self).inspect_err(|_| self.cluster.roll_back(checkpoint))
    }

    /// Runs `change` for its answer alone.
    pub(super) fn simulate<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let checkpoint = self.cluster.checkpoint();
        let answer = change(self);
        self.cluster.roll_back(checkpoint);
        answer
    }

    pub(super) fn reschedule(
        &mut self,
        pods: &[SimulatedPod<'a>],
        replacements: &[NodeId],
    ) -> Result<(), Reason> {
        let alike = pods.windows(2).all(|pair| pair[0].shape_id == pair[1].shape_id);
        if !alike {
            self.simulate(|disruptor| disruptor.schedule_all(pods.iter().copied(), replacements))?;
        }
        let worst = self.worst_order(pods);
        self.schedule_all(worst.into_iter(), replacements)
    }

    /// The eviction groups of a drain, each smallest first, and then the pods that may be held up.
    pub(super) fn worst_order(&mut self, pods: &[SimulatedPod<'a>]) -> Vec<SimulatedPod<'a>> {
        let mut order: Vec<_> = pods.iter().rev().copied().collect();
        let surges = self.pass.snapshot.pools.iter().any(|pool| self.pass.surge.is_on(pool));
        order.sort_by_cached_key(|pod| match pod.pod {
            Some(_) if surges && pod.shape.eviction.deployment.is_some() => u32::MAX,
            Some(real) if !pod.shape.eviction.returns_late && !self.pod_budgets.covers(real) => {
                pod.shape.eviction_group()
            }
            _ => u32::MAX,
        });
        order
    }

    fn schedule_all(
        &mut self,
        pods: impl Iterator<Item = SimulatedPod<'a>>,
        replacements: &[NodeId],
    ) -> Result<(), Reason> {
        // A pod may have an affinity for one that comes later, so it gets a second try.
        let mut waiting = Vec::new();
        for pod in pods {
            match self.schedule_pod(pod, replacements) {
                Ok(()) => {}
                Err(NoNode::Filtered) => waiting.push(pod),
                Err(NoNode::NoRoom) => return Err(no_room(pod)),
            }
        }
        waiting.into_iter().try_for_each(|pod| self.schedule_pod(pod, replacements).map_err(|_| no_room(pod)))
    }

    /// As `schedule_all`, but goes on to the end, and returns the pods that found no node.
    pub(super) fn left_pending(
        &mut self,
        pods: &[SimulatedPod<'a>],
        replacements: &[NodeId],
    ) -> Vec<SimulatedPod<'a>> {
        let mut left = pods.to_vec();
        left.retain(|&pod| self.schedule_pod(pod, replacements).is_err());
        left.retain(|&pod| pod.shape.affinity.is_empty() || self.schedule_pod(pod, replacements).is_err());
        left
    }

    /// Places a pod where the scheduler would.
    fn schedule_pod(&mut self, pod: SimulatedPod<'a>, replacements: &[NodeId]) -> Result<(), NoNode> {
        let present = self.cluster.nodes().inspect(|_| self.fit_checks += 1);
        let open = present
            .filter(|id| self.cluster.node(*id).state == NodeState::Ready || replacements.contains(id));
        let chosen = scoring::choose_node(self.cluster, pod, open)?;
        self.cluster.place(pod, chosen);
        Ok(())
    }
}

fn must_move(snapshot: &Snapshot, pool: &Pool, node: &Node, pod: &SimulatedPod) -> bool {
    pod.demand.is_some() || (!pod.is_superseded() && needs_room(snapshot, pool, node, pod.shape))
}

/// The shares of a node's CPU and memory that the requests take, added up.
fn share_of(requests: &Resources, allocatable: &Resources) -> f64 {
    let share = |wanted: i64, there: i64| wanted as f64 / there.max(1) as f64;
    share(requests.cpu_millis, allocatable.cpu_millis)
        + share(requests.memory_bytes, allocatable.memory_bytes)
}

pub(super) fn no_room(simulated: SimulatedPod) -> Reason {
    let (code, what) = match (simulated.pod, simulated.demand.map(|demand| &demand.source)) {
        (Some(pod), _) => (ReasonCode::NoRoomElsewhere, format!("pod {}", pod.key)),
        (_, Some(DemandSource::Request(request))) => {
            (ReasonCode::ProvisioningRequest, format!("the pods of {}", request.object))
        }
        (_, Some(DemandSource::Buffer(buffer, _))) => (ReasonCode::CapacityBuffer, buffer.object.to_string()),
        (_, Some(DemandSource::Headroom(_) | DemandSource::Upcoming) | None) => {
            (ReasonCode::Headroom, "the headroom that a pool asks for".to_owned())
        }
    };
    Reason::of(code, format!("{what} would fit on no other node"))
}
