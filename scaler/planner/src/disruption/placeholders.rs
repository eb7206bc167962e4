//! Whether headroom, buffers and booked capacity would survive a drain.
//!
//! The scheduler does not see placeholders, and likes the empty nodes that hold them best. If evicted pods broke that
//! room up, a node would be bought for it, and the next drain would do the same again.

use rustc_hash::FxHashSet;

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use super::rescheduling::no_room;
use crate::model::Reason;
use crate::scheduling::{NodeId, NodeState, SimulatedNode, SimulatedPod, sort_largest_first};

impl<'a> Disruptor<'_, 'a> {
    /// As `reschedule_pods_of`, for a drain that only saves money.
    pub(super) fn reschedule_to_save(&mut self, node: &Candidate<'a>) -> Result<(), Reason> {
        self.attempt(|disruptor| {
            disruptor.reschedule_pods_of(&[node], &[])?;
            disruptor.placeholders_still_fit(&[node], &[])
        })
    }

    /// Takes pods that have been rescheduled beside the placeholders, and schedules them again ahead of those.
    pub(super) fn placeholders_still_fit(
        &mut self,
        drained: &[&Candidate<'a>],
        replacements: &[NodeId],
    ) -> Result<(), Reason> {
        if self.cluster.placeholders().is_empty() || drained.iter().all(|node| node.is_empty()) {
            return Ok(());
        }
        let evicted: FxHashSet<_> =
            drained.iter().flat_map(|node| &node.reschedulable_pods).map(|pod| &pod.key).collect();
        let is_evicted = |pod: &SimulatedPod| pod.pod.is_some_and(|pod| evicted.contains(&pod.key));
        let is_open =
            |id: NodeId, node: &SimulatedNode| node.state == NodeState::Ready || replacements.contains(&id);

        let (mut pods, mut placeholders) = (Vec::new(), Vec::new());
        for id in self.cluster.nodes().filter(|&id| is_open(id, self.cluster.node(id))) {
            for &pod in &self.cluster.node(id).pods {
                if is_evicted(&pod) {
                    pods.push((pod, id));
                } else if pod.demand.is_some() && !pod.is_upcoming() {
                    placeholders.push((pod, id));
                }
            }
        }
        self.fit_checks += placeholders.len();
        pods.iter().chain(&placeholders).for_each(|&(pod, id)| self.cluster.unplace(pod, id));
        let mut pods: Vec<_> = pods.into_iter().map(|(pod, _)| pod).collect();
        sort_largest_first(&mut pods);
        self.reschedule(&pods, replacements)?;

        let mut displaced = Vec::new();
        for on_node in placeholders.chunk_by(|one, other| one.1 == other.1) {
            let has_evicted_pods = self.cluster.node(on_node[0].1).pods.iter().any(is_evicted);
            for &(pod, id) in on_node {
                match has_evicted_pods && self.cluster.fits(pod, id).is_err() {
                    true => displaced.push(pod),
                    false => self.cluster.place(pod, id),
                }
            }
        }
        sort_largest_first(&mut displaced);
        displaced.into_iter().try_for_each(|pod| {
            self.cluster.place_on_fullest(pod, is_open).map(drop).ok_or_else(|| no_room(pod))
        })
    }
}
