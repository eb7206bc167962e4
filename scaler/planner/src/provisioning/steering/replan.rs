//! Moves pending pods between booting nodes: to spread each workload's replicas, and to make room for pods whose own
//! went to others.

use rustc_hash::FxHashMap;

use super::replicas::ReplicaNodes;
use crate::binpack::{Arrangement, Item, Size};
use crate::model::{ControllerId, Resources};
use crate::provisioning::packing::is_constrained;
use crate::scheduling::{NodeId, SimulatedCluster, SimulatedPod};

/// Pods of one workload that may take each other's place.
struct InterchangeablePods<'a> {
    /// With the index of the node that each is planned on.
    placed: Vec<(SimulatedPod<'a>, usize)>,
    unplaced: Vec<SimulatedPod<'a>>,
}

/// Takes the pods that it finds room for out of `unplaced`.
pub(super) fn replan<'a>(
    cluster: &mut SimulatedCluster<'a>,
    nodes: &[NodeId],
    replicas: &ReplicaNodes<'a>,
    unplaced: &mut Vec<SimulatedPod<'a>>,
) {
    let checkpoint = cluster.checkpoint();
    let (mut groups, items, limits) = take_off_nodes(cluster, nodes, replicas, unplaced);
    let rooms = nodes.iter().map(|&id| measure(&cluster.node(id).free())).collect();
    let mut arrangement = Arrangement::new(items, limits, rooms);
    for (item, group) in groups.iter().enumerate() {
        group.placed.iter().for_each(|&(_, bin)| arrangement.put(bin, (item, 1)));
    }

    let mut has_changed = arrangement.enforce_limits();
    for (item, group) in groups.iter_mut().enumerate() {
        let inserted = group.unplaced.iter().take_while(|_| arrangement.insert(item)).count();
        group.unplaced.truncate(inserted);
        has_changed |= inserted > 0;
    }
    if !has_changed {
        return cluster.roll_back(checkpoint);
    }
    for (item, group) in groups.into_iter().enumerate() {
        unplaced.retain(|pod| !group.unplaced.contains(pod));
        put_on_nodes(
            cluster,
            nodes,
            group,
            (0..nodes.len()).map(|bin| arrangement.count(bin, item)).collect(),
        );
    }
}

/// Whether nothing but its size and the node's labels and taints decides where it fits.
fn is_movable<'a>(cluster: &SimulatedCluster<'a>, pod: SimulatedPod<'a>) -> bool {
    !is_constrained(cluster, pod) && pod.requests.other.is_empty()
}

fn measure(resources: &Resources) -> Size {
    let mut amounts = resources.amounts().take(4).map(|(_, amount)| amount.max(0) as f64);
    std::array::from_fn(|_| amounts.next().unwrap_or(0.0))
}

/// Returns the groups, each as an item, and the most of each that one node should hold.
fn take_off_nodes<'a>(
    cluster: &mut SimulatedCluster<'a>,
    nodes: &[NodeId],
    replicas: &ReplicaNodes<'a>,
    unplaced: &[SimulatedPod<'a>],
) -> (Vec<InterchangeablePods<'a>>, Vec<Item>, Vec<u32>) {
    let mut pods: Vec<_> = unplaced.iter().map(|&pod| (pod, None)).collect();
    for (bin, &id) in nodes.iter().enumerate() {
        pods.extend(cluster.node(id).pending_pods().map(|pod| (pod, Some(bin))));
    }
    pods.retain(|&(pod, _)| is_movable(cluster, pod));
    pods.iter().for_each(|&(pod, bin)| bin.into_iter().for_each(|bin| cluster.unplace(pod, nodes[bin])));

    let (mut groups, mut items, mut limits) = (Vec::new(), Vec::new(), Vec::new());
    let mut by_shape = FxHashMap::default();
    let mut by_kind: FxHashMap<(Option<ControllerId>, &Resources, Vec<bool>), usize> = FxHashMap::default();
    for (pod, bin) in pods {
        let index = *by_shape.entry(pod.shape_id).or_insert_with(|| {
            let bins: Vec<_> = nodes.iter().map(|&id| cluster.fits_node(pod, id).is_ok()).collect();
            *by_kind.entry((pod.shape.controller_id(), pod.requests, bins.clone())).or_insert_with(|| {
                items.push(Item { size: measure(&Resources { pods: 1, ..pod.requests.clone() }), bins });
                limits.push(replicas.most_on_one_node(pod));
                groups.push(InterchangeablePods { placed: Vec::new(), unplaced: Vec::new() });
                groups.len() - 1
            })
        });
        match bin {
            Some(bin) => groups[index].placed.push((pod, bin)),
            None => groups[index].unplaced.push(pod),
        }
    }
    (groups, items, limits)
}

/// As many pods as possible stay where they were, since each that moves has to be nominated again.
fn put_on_nodes<'a>(
    cluster: &mut SimulatedCluster<'a>,
    nodes: &[NodeId],
    group: InterchangeablePods<'a>,
    mut counts: Vec<u32>,
) {
    let mut moving = group.unplaced;
    for (pod, bin) in group.placed {
        if counts[bin] > 0 {
            counts[bin] -= 1;
            cluster.place(pod, nodes[bin]);
        } else {
            moving.push(pod);
        }
    }
    let places = nodes.iter().zip(counts).flat_map(|(&id, count)| std::iter::repeat_n(id, count as usize));
    moving.into_iter().zip(places).for_each(|(pod, id)| cluster.place(pod, id));
}
