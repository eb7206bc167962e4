//! Puts pending pods on the nodes that exist or are on their way.
//!
//! A tight packing is hard to find twice, so each pass starts from where the last one put each pod.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::market::Order;
use super::{largest_first, mismatch};
use crate::pass::Pass;
use crate::trial::{NodeId, NodeState, Trial, TrialNode, TrialPod};
use crate::{Machine, Name, OfferingId, Placement, PodKey, Reason, Resources, Subject, Time};

/// Longer than a new node is given to settle.
const LONGEST_OVERLOOKED: Duration = Duration::from_mins(3);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Seats {
    /// By the name of the Machine, or else of the foreign Node.
    by_name: BTreeMap<Name, Vec<PodKey>>,
    /// Purchases of the last pass, whose Machines had no name yet.
    by_purchase: Vec<(Name, OfferingId, Vec<PodKey>)>,
    /// Pods whose room went to others, and that wait for the rest of their lot to land.
    displaced: Vec<PodKey>,
    /// Since when each pod has fitted a Ready node without the scheduler putting it there.
    overlooked: BTreeMap<PodKey, Time>,
    /// False until a leader's first pass that has pending pods.
    are_known: bool,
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
        for pod in self.take(trial, pods.to_vec(), &seats, pass.now) {
            let Some(key) = pod.pod.map(|pod| &pod.key) else { continue };
            let lost_its_seat = match seats.get(key) {
                Some(&id) => !*blamed
                    .entry((pod.shape_id, id))
                    .or_insert_with(|| mismatch::from_misfit(pass, trial, pod, id)),
                None => displaced.contains(key),
            };
            if lost_its_seat {
                unseated.displaced.insert(key);
            }
            unseated.pods.push(pod);
        }
        unseated.pods = seat_all(trial, unseated.pods);
        if !self.are_known && were_likely_seated(trial, &unseated.pods) {
            unseated.displaced.extend(unseated.pods.iter().filter_map(|pod| Some(&pod.pod?.key)));
        }
        unseated
    }

    /// Returns the pods that have no seat, or no longer fit it.
    fn take<'a>(
        &self,
        trial: &mut Trial<'a>,
        mut pods: Vec<TrialPod<'a>>,
        seats: &FxHashMap<&PodKey, NodeId>,
        now: Time,
    ) -> Vec<TrialPod<'a>> {
        // Spread and affinity depend on the order of placing, so until the nodes are there, the first check stands.
        let any_booting = trial.nodes().any(|id| trial.node(id).state == NodeState::Booting);
        let is_recent = |pod| self.overlooked.get(pod).is_some_and(|&since| now < since + LONGEST_OVERLOOKED);
        let seat = |trial: &Trial<'a>, pod: TrialPod<'a>| {
            let (&key, &id) = seats.get_key_value(&pod.pod?.key)?;
            let stands = trial.node(id).state == NodeState::Booting || any_booting && is_recent(key);
            if stands { trial.fits_node(pod, id) } else { trial.fits(pod, id) }.ok().map(|()| id)
        };
        loop {
            let before = pods.len();
            pods.retain(|&pod| seat(trial, pod).map(|id| trial.place(pod, id)).is_none());
            if pods.len() == before {
                return pods;
            }
        }
    }

    pub(super) fn is_displaced(&self, pod: &PodKey) -> bool {
        self.displaced.contains(pod)
    }

    fn nodes_by_pod<'s>(&'s self, trial: &Trial) -> FxHashMap<&'s PodKey, NodeId> {
        let mut seats = FxHashMap::default();
        let mut unnamed: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for id in trial.nodes() {
            let node = trial.node(id);
            if let Some(pods) = node.lasting_name().and_then(|name| self.by_name.get(name)) {
                seats.extend(pods.iter().map(|pod| (pod, id)));
            } else if let Some(Machine { spec, created, .. }) =
                node.machine.filter(|_| node.prediction.is_some())
            {
                unnamed.entry((&spec.pool, &spec.offering)).or_default().push((*created, id));
            }
        }
        unnamed.values_mut().for_each(|machines| machines.sort_unstable());
        for (pool, offering, pods) in self.by_purchase.iter().rev() {
            if let Some((_, id)) = unnamed.get_mut(&(pool, offering)).and_then(Vec::pop) {
                seats.extend(pods.iter().map(|pod| (pod, id)));
            }
        }
        seats
    }

    /// Notes where pending pods ended up, and keeps those nodes from being removed.
    pub(super) fn record<'a>(
        &self,
        pass: &mut Pass,
        trial: &mut Trial<'a>,
        orders: &[Order<'a>],
        displaced: &[TrialPod],
    ) -> Self {
        let mut seats =
            Self { displaced: keys(displaced.iter().copied()), are_known: true, ..Self::default() };
        for id in trial.nodes().collect::<Vec<_>>() {
            let pods = waiting_on(trial.node(id));
            if pods.is_empty() {
                continue;
            }
            trial.nominate(id);
            let node = trial.node(id);
            if node.state == NodeState::Ready {
                seats
                    .overlooked
                    .extend(pods.iter().map(|pod| (pod.clone(), self.overlooked_since(pass, pod, node))));
            }
            seats.by_name.extend(node.lasting_name().map(|name| (name.clone(), pods)));
            node.settles_at.into_iter().for_each(|time| pass.wake_at(time));
        }
        let purchase = |order: &Order| {
            (order.pool.name.clone(), order.offering.id.clone(), waiting_on(trial.node(order.node)))
        };
        seats.by_purchase = orders.iter().map(purchase).collect();
        seats
    }

    /// Warns once it is plain that the scheduler knows of something that the planner does not.
    fn overlooked_since(&self, pass: &mut Pass, pod: &PodKey, node: &TrialNode) -> Time {
        let since = self.overlooked.get(pod).copied().unwrap_or(pass.now);
        pass.wake_at(since + LONGEST_OVERLOOKED);
        if pass.now >= since + LONGEST_OVERLOOKED && node.settles_at.is_none() {
            let message = format!(
                "pod did not trigger scale-up: it fits node {} by every rule that Slipway knows; \
                 see its FailedScheduling Event for why the scheduler disagrees",
                node.name,
            );
            pass.warn(Subject::Pod(pod.clone()), Reason::new("NotTriggerScaleUp", message));
        }
        since
    }
}

/// Whether an earlier leader's packing, which is lost, may have had room for these pods on the booting nodes.
fn were_likely_seated(trial: &Trial, pods: &[TrialPod]) -> bool {
    let booting = trial.nodes().map(|id| trial.node(id)).filter(|node| node.state == NodeState::Booting);
    let (mut room, mut wanted, mut last_purchase) = (Resources::default(), Resources::default(), None);
    for node in booting {
        room += &node.free();
        last_purchase = last_purchase.max(node.machine.map(|machine| machine.created));
    }
    pods.iter().for_each(|pod| wanted += pod.requests);
    let is_uniform = || trial.unbound().windows(2).all(|pair| pair[0].requests == pair[1].requests);
    pods.iter().all(|pod| pod.pod.map(|pod| pod.created) <= last_purchase)
        && wanted.fits_in(&room)
        && !is_uniform()
}

/// Whether any pending pod has a node to wait for.
pub(super) fn is_landing(trial: &Trial) -> bool {
    trial.nodes().any(|id| pods_waiting_on(trial.node(id)).next().is_some())
}

/// The pending pods that the trial has put on this node.
pub(super) fn pods_waiting_on<'a>(node: &TrialNode<'a>) -> impl Iterator<Item = TrialPod<'a>> {
    let is_pending = |pod: &TrialPod| match pod.pod.map(|pod| &pod.placement) {
        Some(Placement::Unschedulable { .. }) => true,
        Some(Placement::Nominated(gone)) => *gone != node.name,
        _ => false,
    };
    node.pods.iter().copied().filter(is_pending)
}

pub(super) fn waiting_on(node: &TrialNode) -> Vec<PodKey> {
    keys(pods_waiting_on(node))
}

fn keys<'a>(pods: impl Iterator<Item = TrialPod<'a>>) -> Vec<PodKey> {
    pods.filter_map(|pod| Some(pod.pod?.key.clone())).collect()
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
