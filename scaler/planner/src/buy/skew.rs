//! Pods whose spread held when they were placed, but not once all the new nodes are there.

use super::pack::Packer;
use crate::rules::{HOSTNAME, Misfit};
use crate::trial::{NodeId, Trial, TrialPod};

impl<'a> Packer<'_, 'a> {
    pub(super) fn count_skewed(&self, trial: &mut Trial<'a>) -> usize {
        let is_skewed = |&(pod, node): &(TrialPod<'a>, NodeId), trial: &mut Trial<'a>| {
            let mark = trial.mark();
            let key = lift(trial, pod, node);
            trial.undo(mark);
            key.is_some()
        };
        self.spreading(trial).iter().filter(|seat| is_skewed(seat, trial)).count()
    }

    /// Nodes are opened one by one, so the last holds the remainder. Trimmed to that, it would hold all the
    /// other hosts down to its size.
    pub(super) fn even_out(&self, trial: &mut Trial<'a>) {
        for (pod, node) in self.spreading(trial) {
            let mark = trial.mark();
            if !(lift(trial, pod, node) == Some(HOSTNAME) && self.seat(trial, pod)) {
                trial.undo(mark);
            }
        }
    }

    fn spreading(&self, trial: &Trial<'a>) -> Vec<(TrialPod<'a>, NodeId)> {
        let nodes = self.orders.iter().map(|order| order.node);
        let seats = nodes.flat_map(|node| trial.node(node).pods.iter().map(move |&pod| (pod, node)));
        seats.filter(|(pod, _)| !pod.is_resident() && !pod.shape.spread.is_empty()).collect()
    }
}

/// Takes the pod off its node, and returns the key of the spread that would keep it from coming back.
fn lift<'a>(trial: &mut Trial<'a>, pod: TrialPod<'a>, node: NodeId) -> Option<&'a str> {
    trial.unplace(pod, node);
    match trial.rules().check_neighbours(pod, node) {
        Err(Misfit::Spread(key)) => Some(key),
        _ => None,
    }
}
