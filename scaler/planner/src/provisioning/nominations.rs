//! Nominates pending pods to the nodes that exist or are on their way.
//!
//! A tight packing is hard to find twice, so each pass starts from where the last one put each pod.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::mismatch;
use super::offerings::PlannedNode;
use crate::model::{
    Controller, Machine, Name, OfferingId, PodKey, Reason, ReasonCode, Resources, Subject, Time,
};
use crate::pass::Pass;
use crate::scheduling::{
    NodeId, NodeState, SimulatedCluster, SimulatedNode, SimulatedPod, sort_largest_first,
};

/// How long a pod may fit a Ready node without being bound, before its topology is checked again and it gets a
/// warning. It is longer than a new node is given to settle.
const LONGEST_UNBOUND: Duration = Duration::from_mins(3);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Nominations {
    /// By the name of the Machine, or else of the foreign Node.
    by_name: BTreeMap<Name, Vec<PodKey>>,
    /// Purchases of the last pass, whose Machines had no name yet.
    by_purchase: Vec<(Name, OfferingId, Vec<PodKey>)>,
    /// Pods whose room went to others, and that wait for the other pending pods to be scheduled.
    displaced: Vec<PodKey>,
    /// Since when each pod has fitted a Ready node without the scheduler putting it there.
    unbound_since: BTreeMap<PodKey, Time>,
    /// False if the last pass had no pending pod, or was another leader's.
    are_known: bool,
}

#[derive(Default)]
pub(crate) struct Unplaced<'a> {
    pub pods: Vec<SimulatedPod<'a>>,
    pub displaced: FxHashSet<&'a PodKey>,
}

impl Nominations {
    /// Returns the pods that fit nowhere.
    pub(super) fn restore<'a>(
        &self,
        pass: &mut Pass<'a>,
        cluster: &mut SimulatedCluster<'a>,
        pods: &[SimulatedPod<'a>],
    ) -> Unplaced<'a> {
        let mut unplaced = Unplaced::default();
        let mut nominations = self.nodes_by_pod(cluster);
        inherit_from_upcoming(&mut nominations, pods);
        if !self.are_known {
            inherit_from_steering(&mut nominations, cluster, pods);
        }
        let displaced: FxHashSet<&PodKey> = self.displaced.iter().collect();
        // An upcoming replica gets another key when it is created.
        let of_displaced: FxHashSet<_> = displaced.iter().filter_map(|key| key.upcoming_of()).collect();
        let mut blamed = FxHashMap::default();
        for pod in self.place_on_nominated_nodes(cluster, pods.to_vec(), &nominations, pass.now) {
            let Some(key) = pod.pod.map(|pod| &pod.key) else { continue };
            let was_displaced = match nominations.get(key) {
                Some(&id) => !*blamed
                    .entry((pod.shape_id, id))
                    .or_insert_with(|| mismatch::record_if_node_differs(pass, cluster, pod, id)),
                None => {
                    let controller =
                        pod.shape.controller.as_ref().map(|it| (&*key.namespace, &*it.kind, &*it.name));
                    displaced.contains(key) || controller.is_some_and(|it| of_displaced.contains(&it))
                }
            };
            if was_displaced {
                unplaced.displaced.insert(key);
            }
            unplaced.pods.push(pod);
        }
        unplaced.pods = place_where_there_is_room(cluster, unplaced.pods);
        if !self.are_known && were_likely_nominated(cluster, &unplaced.pods) {
            unplaced.displaced.extend(unplaced.pods.iter().filter_map(|pod| Some(&pod.pod?.key)));
        }
        unplaced
    }

    /// Returns the pods that have no such node, or no longer fit it.
    fn place_on_nominated_nodes<'a>(
        &self,
        cluster: &mut SimulatedCluster<'a>,
        mut pods: Vec<SimulatedPod<'a>>,
        nominations: &FxHashMap<&PodKey, NodeId>,
        now: Time,
    ) -> Vec<SimulatedPod<'a>> {
        // Spread and affinity depend on the order of placing, so until the nodes are there, the first check stands.
        let any_booting = cluster.nodes().any(|id| cluster.node(id).state == NodeState::Booting);
        let is_recent = |pod| self.unbound_since.get(pod).is_some_and(|&since| now < since + LONGEST_UNBOUND);
        let nominated_node = |cluster: &SimulatedCluster<'a>, pod: SimulatedPod<'a>| {
            let (&key, &id) = nominations.get_key_value(&pod.pod?.key)?;
            let stands = cluster.node(id).state == NodeState::Booting || any_booting && is_recent(key);
            if stands { cluster.fits_node(pod, id) } else { cluster.fits(pod, id) }.ok().map(|()| id)
        };
        loop {
            let before = pods.len();
            pods.retain(|&pod| nominated_node(cluster, pod).map(|id| cluster.place(pod, id)).is_none());
            if pods.len() == before {
                return pods;
            }
        }
    }

    pub(super) fn is_displaced(&self, pod: &PodKey) -> bool {
        self.displaced.contains(pod)
    }

    fn nodes_by_pod<'s>(&'s self, cluster: &SimulatedCluster) -> FxHashMap<&'s PodKey, NodeId> {
        let mut nominations = FxHashMap::default();
        let mut unnamed: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for id in cluster.nodes() {
            let node = cluster.node(id);
            if let Some(pods) = node.stable_name().and_then(|name| self.by_name.get(name)) {
                nominations.extend(pods.iter().map(|pod| (pod, id)));
            } else if let Some(Machine { spec, created, .. }) =
                node.machine.filter(|_| node.prediction.is_some())
            {
                unnamed.entry((&spec.pool, &spec.offering)).or_default().push((*created, id));
            }
        }
        unnamed.values_mut().for_each(|machines| machines.sort_unstable());
        for (pool, offering, pods) in self.by_purchase.iter().rev() {
            if let Some((_, id)) = unnamed.get_mut(&(pool, offering)).and_then(Vec::pop) {
                nominations.extend(pods.iter().map(|pod| (pod, id)));
            }
        }
        nominations
    }

    /// Notes where pending pods ended up, and keeps those nodes from being removed.
    pub(super) fn record<'a>(
        &self,
        pass: &mut Pass,
        cluster: &mut SimulatedCluster<'a>,
        planned_nodes: &[PlannedNode<'a>],
        displaced: &[SimulatedPod],
    ) -> Self {
        let mut nominations = Self {
            displaced: displaced.iter().filter_map(|pod| Some(pod.pod?.key.clone())).collect(),
            are_known: true,
            ..Self::default()
        };
        for id in cluster.nodes().collect::<Vec<_>>() {
            let pods = cluster.node(id).pending_pod_keys();
            if pods.is_empty() {
                continue;
            }
            cluster.nominate(id);
            let node = cluster.node(id);
            if node.state == NodeState::Ready {
                nominations
                    .unbound_since
                    .extend(pods.iter().map(|pod| (pod.clone(), self.note_still_unbound(pass, pod, node))));
            }
            nominations.by_name.extend(node.stable_name().map(|name| (name.clone(), pods)));
            node.settles_at.into_iter().for_each(|time| pass.wake_at(time));
        }
        let purchase = |planned: &PlannedNode| {
            (
                planned.pool.name.clone(),
                planned.offering.id.clone(),
                cluster.node(planned.node).pending_pod_keys(),
            )
        };
        nominations.by_purchase = planned_nodes.iter().map(purchase).collect();
        nominations
    }

    /// Warns once it is plain that the scheduler knows of something that the planner does not.
    fn note_still_unbound(&self, pass: &mut Pass, pod: &PodKey, node: &SimulatedNode) -> Time {
        let since = self.unbound_since.get(pod).copied().unwrap_or(pass.now);
        pass.wake_at(since + LONGEST_UNBOUND);
        if pass.now >= since + LONGEST_UNBOUND && node.settles_at.is_none() {
            let message = format!(
                "pod did not trigger scale-up: it fits node {} by every rule that Slipway knows; \
                 see its FailedScheduling Event for why the scheduler disagrees",
                node.name,
            );
            pass.warn(Subject::Pod(pod.clone()), Reason::of(ReasonCode::NotTriggerScaleUp, message));
        }
        since
    }
}

/// Gives each pod that has just been created or tried the node that was planned for it as an upcoming replica.
fn inherit_from_upcoming<'k>(nominations: &mut FxHashMap<&'k PodKey, NodeId>, pods: &[SimulatedPod<'k>]) {
    let pods = || pods.iter().filter_map(|pod| pod.pod);
    let still_upcoming: FxHashSet<_> = pods().map(|pod| &pod.key).filter(|key| key.is_upcoming()).collect();
    let mut vacated: Vec<_> =
        nominations.extract_if(|key, _| key.is_upcoming() && !still_upcoming.contains(key)).collect();
    vacated.sort_unstable();
    let (mut by_pod, mut by_controller) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    for (key, node) in vacated {
        match key.real_pod() {
            Some(pod) => _ = by_pod.insert(pod, node),
            None => by_controller.entry(key.upcoming_of()).or_default().push(node),
        }
    }
    for pod in pods() {
        let (Some(real), Some(Controller { kind, name, .. })) = (pod.key.real_pod(), &pod.shape.controller)
        else {
            continue;
        };
        if !nominations.contains_key(&pod.key) {
            let of_controller = || by_controller.get_mut(&Some((real.0, &**kind, &**name)))?.pop();
            nominations.extend(by_pod.remove(&real).or_else(of_controller).map(|node| (&pod.key, node)));
        }
    }
}

/// Takes up the packing of an earlier leader, as far as it has written it on the pods.
fn inherit_from_steering<'k>(
    nominations: &mut FxHashMap<&'k PodKey, NodeId>,
    cluster: &SimulatedCluster,
    pods: &[SimulatedPod<'k>],
) {
    let machines = cluster.nodes().filter_map(|id| Some((&cluster.node(id).machine?.name, id)));
    let machines: FxHashMap<_, _> = machines.collect();
    let node = |name: &Name| cluster.find(name).or_else(|| machines.get(name).copied());
    let pods = pods.iter().filter_map(|pod| pod.pod);
    nominations.extend(pods.filter_map(|pod| Some((&pod.key, node(pod.steered_to.as_ref()?)?))));
}

/// Whether an earlier leader's packing, which is lost, may have had room for these pods on the booting nodes.
fn were_likely_nominated(cluster: &SimulatedCluster, pods: &[SimulatedPod]) -> bool {
    let booting = cluster.nodes().map(|id| cluster.node(id)).filter(|node| node.state == NodeState::Booting);
    let (mut room, mut wanted, mut last_purchase) = (Resources::default(), Resources::default(), None);
    for node in booting {
        room += &node.free();
        last_purchase = last_purchase.max(node.machine.map(|machine| machine.created));
    }
    pods.iter().for_each(|pod| wanted += pod.requests);
    let is_uniform = || cluster.unbound().windows(2).all(|pair| pair[0].requests == pair[1].requests);
    pods.iter().all(|pod| pod.pod.map(|pod| pod.created) <= last_purchase)
        && wanted.fits_in(&room)
        && !is_uniform()
}

/// Places the pods wherever there is room, and returns the rest.
pub(crate) fn place_where_there_is_room<'a>(
    cluster: &mut SimulatedCluster<'a>,
    pods: Vec<SimulatedPod<'a>>,
) -> Vec<SimulatedPod<'a>> {
    place_on_allowed(cluster, pods, |_| true)
}

pub(crate) fn place_on_allowed<'a>(
    cluster: &mut SimulatedCluster<'a>,
    mut pods: Vec<SimulatedPod<'a>>,
    allowed: impl Fn(&SimulatedNode<'a>) -> bool,
) -> Vec<SimulatedPod<'a>> {
    sort_largest_first(&mut pods);
    loop {
        let mut left: Vec<SimulatedPod> = Vec::new();
        for replicas in pods.chunk_by(|one, other| one.shape_id == other.shape_id) {
            let mut node = None;
            for (index, &pod) in replicas.iter().enumerate() {
                // The fullest node that took one replica is still the fullest for the next.
                match node.filter(|&id| cluster.fits(pod, id).is_ok()) {
                    Some(id) => cluster.place(pod, id),
                    None => node = cluster.place_on_fullest(pod, |_, node| allowed(node)),
                }
                if node.is_none() {
                    left.extend(&replicas[index..]);
                    break;
                }
            }
        }
        if left.len() == pods.len()
            || !left.iter().any(|&pod| cluster.filters().may_depend_on_other_pods(pod))
        {
            return left;
        }
        pods = left;
    }
}
