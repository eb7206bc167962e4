//! Trying a node's pods on the rest of the cluster.
//!
//! Evicted pods are placed by the scheduler, which spreads them. A tight packing that it would not find leaves a pod
//! pending, and the node is bought back. A drain evicts large pods first, but cannot order those of like size, nor
//! those that come back late. So pods count as fitting only if they do in both the best and the worst such order.

use std::time::Duration;

use super::Shrink;
use super::candidate::{Candidate, needs_room, tenants};
use crate::trial::{NodeId, NodeState, TrialNode, TrialPod};
use crate::{Node, Placement, Pod, Pool, Reason, Resources, Snapshot};

/// A pod that the scheduler has left alone for longer is gated, or another scheduler's.
const SCHEDULING_TIME: Duration = Duration::from_secs(30);

impl<'a> Shrink<'_, 'a> {
    /// Sets room aside for the pods that are between nodes: those of nodes that are leaving or gone, and fresh ones.
    pub(super) fn reserve_room(&mut self) {
        let (pass, mut moving) = (&*self.pass, Vec::new());
        for member in pass.fleet.members.iter().filter(|member| member.is_leaving()) {
            let Some((pool, node)) = member.pool.zip(member.node) else { continue };
            self.pod_budgets.spend(&tenants(pass, pool, node));
            let pods = self.trial.find(&node.name).map(|id| self.trial.remove_node(id)).unwrap_or_default();
            // Pods that may never leave must not keep an empty node for ever.
            moving.extend(
                pods.into_iter().filter(|pod| !member.stuck && must_move(pass.snapshot, pool, node, pod)),
            );
        }
        let is_fresh =
            |pod: &Pod| pod.placement == Placement::Undecided && pass.now < pod.created + SCHEDULING_TIME;
        let unbound = self.trial.unbound().iter();
        moving.extend(unbound.filter(|seated| !seated.is_resident() && seated.pod.is_some_and(is_fresh)));
        moving.extend(self.trial.orphans().iter().filter(|pod| !pod.is_resident() && !pod.is_terminating()));
        for pod in moving {
            self.trial.seat(pod, |_, _| true);
        }
    }

    /// Takes nodes out of the trial cluster, and returns what needs room elsewhere, largest first.
    pub(super) fn vacate(&mut self, nodes: &[&Candidate<'a>]) -> Vec<TrialPod<'a>> {
        let (snapshot, mut displaced) = (self.pass.snapshot, Vec::new());
        for node in nodes {
            let pods = self.trial.remove_node(node.id).into_iter();
            displaced.extend(pods.filter(|pod| must_move(snapshot, node.pool, node.node, pod)));
        }
        if let Some(first) = nodes.first() {
            let size =
                |pod: &TrialPod| fullness(&Resources::default(), pod.requests, &first.node.allocatable);
            displaced.sort_by(|a, b| size(b).total_cmp(&size(a)));
        }
        displaced
    }

    /// Moves the nodes' pods onto working nodes and `successors`, or leaves the trial cluster as it was.
    pub(super) fn evacuate(&mut self, nodes: &[&Candidate<'a>], successors: &[NodeId]) -> Result<(), Reason> {
        self.attempt(|shrink| {
            let pods = shrink.vacate(nodes);
            shrink.rehouse(&pods, successors)
        })
    }

    /// Keeps what `change` does to the trial cluster only if it succeeds.
    pub(super) fn attempt<T, E>(&mut self, change: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let mark = self.trial.mark();
        change(self).inspect_err(|_| self.trial.undo(mark))
    }

    /// Runs `change` for its answer alone.
    pub(super) fn imagine<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.trial.mark();
        let answer = change(self);
        self.trial.undo(mark);
        answer
    }

    pub(super) fn rehouse(&mut self, pods: &[TrialPod<'a>], successors: &[NodeId]) -> Result<(), Reason> {
        let alike = pods.windows(2).all(|pair| pair[0].shape_id == pair[1].shape_id);
        if !alike {
            self.imagine(|shrink| shrink.spread_all(pods.iter().copied(), successors))?;
        }
        let order = self.worst_order(pods);
        self.spread_all(order.into_iter(), successors)
    }

    /// The waves of a drain, each smallest first, and then the pods that may be held up.
    pub(super) fn worst_order(&mut self, pods: &[TrialPod<'a>]) -> Vec<TrialPod<'a>> {
        let mut order: Vec<_> = pods.iter().rev().copied().collect();
        order.sort_by_cached_key(|pod| match pod.pod {
            Some(real) if !pod.shape.eviction.returns_late && !self.pod_budgets.covers(real) => {
                pod.shape.eviction_wave()
            }
            _ => u32::MAX,
        });
        order
    }

    fn spread_all(
        &mut self,
        pods: impl Iterator<Item = TrialPod<'a>>,
        successors: &[NodeId],
    ) -> Result<(), Reason> {
        // A pod may have an affinity for one that comes later, so it gets a second try.
        let mut waiting = Vec::new();
        for pod in pods {
            match self.spread(pod, successors) {
                Ok(()) => {}
                Err(NoSeat::Rules) => waiting.push(pod),
                Err(NoSeat::Room) => return Err(no_room(pod)),
            }
        }
        waiting.into_iter().try_for_each(|pod| self.spread(pod, successors).map_err(|_| no_room(pod)))
    }

    /// As `spread_all`, but goes on to the end, and returns the pods that found no node.
    pub(super) fn stranded(&mut self, pods: &[TrialPod<'a>], successors: &[NodeId]) -> Vec<TrialPod<'a>> {
        let mut left = pods.to_vec();
        left.retain(|&pod| self.spread(pod, successors).is_err());
        left.retain(|&pod| pod.shape.affinity.is_empty() || self.spread(pod, successors).is_err());
        left
    }

    /// Places a pod as the scheduler does by default: on the node that is left emptiest.
    fn spread(&mut self, pod: TrialPod<'a>, successors: &[NodeId]) -> Result<(), NoSeat> {
        let mut best: Result<(f64, NodeId), NoSeat> = Err(NoSeat::Room);
        for id in self.trial.nodes() {
            self.steps += 1;
            let node = self.trial.node(id);
            if !has_room(node, pod.requests) || (node.state != NodeState::Ready && !successors.contains(&id))
            {
                continue;
            }
            let score = fullness(&node.used, pod.requests, &node.allocatable);
            if best.is_ok_and(|(lowest, _)| lowest <= score) {
                continue;
            }
            best =
                if self.trial.fits(pod, id).is_ok() { Ok((score, id)) } else { best.or(Err(NoSeat::Rules)) };
        }
        self.trial.place(pod, best?.1);
        Ok(())
    }
}

fn must_move(snapshot: &Snapshot, pool: &Pool, node: &Node, pod: &TrialPod) -> bool {
    pod.headroom_of.is_some() || (!pod.is_terminating() && needs_room(snapshot, pool, node, pod.shape))
}

#[derive(Clone, Copy)]
enum NoSeat {
    Room,
    Rules,
}

/// A quick test that spares most nodes the scheduling rules.
fn has_room(node: &TrialNode, requests: &Resources) -> bool {
    let fits = |wanted: i64, used: i64, there: i64| wanted == 0 || wanted <= there - used;
    fits(requests.cpu_millis, node.used.cpu_millis, node.allocatable.cpu_millis)
        && fits(requests.memory_bytes, node.used.memory_bytes, node.allocatable.memory_bytes)
}

fn fullness(used: &Resources, requests: &Resources, allocatable: &Resources) -> f64 {
    let share = |used: i64, wanted: i64, there: i64| used.saturating_add(wanted) as f64 / there.max(1) as f64;
    share(used.cpu_millis, requests.cpu_millis, allocatable.cpu_millis)
        + share(used.memory_bytes, requests.memory_bytes, allocatable.memory_bytes)
}

fn no_room(seated: TrialPod) -> Reason {
    match seated.pod {
        Some(pod) => Reason::new("NoRoomElsewhere", format!("pod {} would fit on no other node", pod.key)),
        None => Reason::new("Headroom", "the headroom that a pool asks for would fit on no other node"),
    }
}
