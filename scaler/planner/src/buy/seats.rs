//! Puts pending pods on the nodes that exist or are on their way.
//!
//! A tight packing is hard to find twice, so each pass starts from where the last one put each pod.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::market::Order;
use super::{largest_first, learn};
use crate::pass::Pass;
use crate::trial::{NodeId, NodeState, SETTLING, Trial, TrialNode, TrialPod};
use crate::{Name, OfferingId, Placement, PodKey};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Seats {
    by_machine: BTreeMap<Name, Vec<PodKey>>,
    /// Purchases of the last pass, whose Machines had no name yet.
    by_purchase: Vec<(Name, OfferingId, Vec<PodKey>)>,
    /// Pods whose room went to others, and that wait for the rest of their lot to land.
    displaced: Vec<PodKey>,
}

#[derive(Default)]
pub(super) struct Unseated<'a> {
    pub pods: Vec<TrialPod<'a>>,
    pub displaced: FxHashSet<&'a PodKey>,
}

impl Seats {
    /// Returns the pods that fit nowhere.
    pub(super) fn restore<'a>(
        &self,
        pass: &mut Pass<'a>,
        trial: &mut Trial<'a>,
        pods: &[TrialPod<'a>],
    ) -> Unseated<'a> {
        let mut unseated = Unseated::default();
        let seats = self.nodes_by_pod(trial);
        let displaced: FxHashSet<&PodKey> = self.displaced.iter().collect();
        let mut blamed = FxHashMap::default();
        for &pod in pods {
            let Some(key) = pod.pod.map(|pod| &pod.key) else { continue };
            let lost_its_seat = match seats.get(key) {
                Some(&id) if still_fits(trial, pod, id) => {
                    trial.place(pod, id);
                    continue;
                }
                Some(&id) => !*blamed
                    .entry((pod.shape_id, id))
                    .or_insert_with(|| learn::from_misfit(pass, trial, pod, id)),
                None => displaced.contains(key),
            };
            if lost_its_seat {
                unseated.displaced.insert(key);
            }
            unseated.pods.push(pod);
        }
        unseated.pods = seat_all(trial, unseated.pods);
        unseated
    }

    fn nodes_by_pod<'s>(&'s self, trial: &Trial) -> FxHashMap<&'s PodKey, NodeId> {
        let mut seats = FxHashMap::default();
        let mut unnamed: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for id in trial.nodes() {
            let Some(machine) = trial.node(id).machine else { continue };
            match self.by_machine.get(&machine.name) {
                Some(pods) => seats.extend(pods.iter().map(|pod| (pod, id))),
                None if trial.node(id).state != NodeState::Closed => {
                    unnamed
                        .entry((&machine.spec.pool, &machine.spec.offering))
                        .or_default()
                        .push((machine.created, id));
                }
                None => {}
            }
        }
        unnamed.values_mut().for_each(|machines| machines.sort_unstable());
        for (pool, offering, pods) in self.by_purchase.iter().rev() {
            let newest = unnamed.get_mut(&(pool, offering)).and_then(Vec::pop);
            if let Some((_, id)) = newest.filter(|&(_, id)| trial.node(id).state == NodeState::Booting) {
                seats.extend(pods.iter().map(|pod| (pod, id)));
            }
        }
        seats
    }

    /// Notes where pending pods ended up, and keeps those nodes from being removed.
    pub(super) fn record<'a>(
        pass: &mut Pass,
        trial: &mut Trial<'a>,
        orders: &[Order<'a>],
        displaced: &[TrialPod],
    ) -> Self {
        let mut seats = Self { displaced: keys(displaced.iter()), ..Self::default() };
        for id in trial.nodes().collect::<Vec<_>>() {
            let pods = waiting_on(trial.node(id));
            if pods.is_empty() {
                continue;
            }
            trial.nominate(id);
            if let Some(machine) = trial.node(id).machine {
                seats.by_machine.insert(machine.name.clone(), pods);
                if let Some(ready_at) = machine.status.ready_at {
                    pass.wake_at(ready_at + SETTLING);
                }
            }
        }
        let purchase = |order: &Order| {
            (order.pool.name.clone(), order.offering.id.clone(), waiting_on(trial.node(order.node)))
        };
        seats.by_purchase = orders.iter().map(purchase).collect();
        seats
    }
}

/// The pending pods that the trial has put on this node.
pub(super) fn waiting_on(node: &TrialNode) -> Vec<PodKey> {
    let is_pending =
        |pod: &&TrialPod| pod.pod.is_some_and(|pod| matches!(pod.placement, Placement::Unschedulable { .. }));
    keys(node.pods.iter().filter(is_pending))
}

fn keys<'p, 'a: 'p>(pods: impl Iterator<Item = &'p TrialPod<'a>>) -> Vec<PodKey> {
    pods.filter_map(|pod| Some(pod.pod?.key.clone())).collect()
}

/// Spread and affinity depend on the order of placing, so until a node is there, the first check stands.
fn still_fits<'a>(trial: &Trial<'a>, pod: TrialPod<'a>, id: NodeId) -> bool {
    match trial.node(id).state {
        NodeState::Booting => trial.fits_node(pod, id).is_ok(),
        _ => trial.fits(pod, id).is_ok(),
    }
}

/// Seats the pods wherever there is room, and returns the rest.
pub(super) fn seat_all<'a>(trial: &mut Trial<'a>, mut pods: Vec<TrialPod<'a>>) -> Vec<TrialPod<'a>> {
    largest_first(&mut pods);
    loop {
        let mut left: Vec<TrialPod> = Vec::new();
        for replicas in pods.chunk_by(|one, other| one.shape_id == other.shape_id) {
            let mut node = None;
            for (index, &pod) in replicas.iter().enumerate() {
                // The fullest node that took one replica is still the fullest for the next.
                match node.filter(|&id| trial.fits(pod, id).is_ok()) {
                    Some(id) => trial.place(pod, id),
                    None => node = trial.seat(pod, |_, _| true),
                }
                if node.is_none() {
                    left.extend(&replicas[index..]);
                    break;
                }
            }
        }
        if left.len() == pods.len() || !left.iter().any(|&pod| trial.rules().may_wait_for_neighbours(pod)) {
            return left;
        }
        pods = left;
    }
}
