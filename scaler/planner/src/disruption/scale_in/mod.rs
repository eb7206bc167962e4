//! `steerScaleIn`: deletion costs that make a shrinking ReplicaSet empty the nodes that should go next.

mod node_order;
mod pod_order;

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use self::node_order::NodeOrder;
use crate::model::{DeletionCost, Name, Placement, Pod, PodEdit, Right, Time};
use crate::pass::Pass;

/// Every watcher of pods hears of each write, so they are made in rounds of a limited size.
const ROUND: Duration = Duration::from_secs(10);
const WRITES_PER_ROUND: usize = 200;
/// A write that has not shown is repeated no sooner, so that refused ones do not use up every round.
const RETRY_AFTER: Duration = Duration::from_secs(40);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ScaleInMemory {
    nodes: NodeOrder,
    next_round: Time,
    /// By the pod's UID, the cost that was last asked for, and when.
    asked: BTreeMap<Name, (Option<i32>, Time)>,
}

pub(crate) fn run(pass: &mut Pass, memory: &mut ScaleInMemory) {
    let snapshot = pass.snapshot;
    let is_on = !snapshot.uninstalling && snapshot.pools.iter().any(|pool| pool.disruption.steer_scale_in);
    let has_work = || is_on || snapshot.pods.iter().any(|pod| pod.has_cost_of_slipway());
    if snapshot.patch_pods != Right::Granted || !has_work() {
        return *memory = ScaleInMemory::default();
    }
    // The Machines are about to go, and with them what tells our nodes from others.
    if pass.now < memory.next_round && !snapshot.uninstalling {
        return pass.wake_at(memory.next_round);
    }
    memory.next_round = pass.now + ROUND;
    memory.nodes.update(pass);
    memory.asked.retain(|_, (_, at)| pass.now < *at + RETRY_AFTER);

    let mut stale = stale_costs(pass, &memory.nodes);
    if !stale.is_empty() {
        pass.wake_at(memory.next_round);
    }
    stale.retain(|(pod, cost)| memory.asked.get(&pod.uid).is_none_or(|(asked, _)| asked != cost));
    // Pods that have just started come first, and then those that should go first.
    stale.sort_by_key(|(pod, cost)| (pod.has_cost_of_slipway(), cost.unwrap_or(0)));
    for (pod, cost) in stale.into_iter().take(WRITES_PER_ROUND) {
        memory.asked.insert(pod.uid.clone(), (cost, pass.now));
        pass.output.pod_changes.push(PodEdit::SetDeletionCost(cost).of(pod));
    }
}

/// The pods on our nodes whose cost should change, each with its new one.
fn stale_costs<'a>(pass: &Pass<'a>, nodes: &NodeOrder) -> Vec<(&'a Pod, Option<i32>)> {
    let mut by_namespace: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
    let mut by_replica_set: BTreeMap<(&str, &str), Vec<&Pod>> = BTreeMap::new();
    for pod in pass.snapshot.pods.iter().filter(|pod| node_of(pod).is_some() && pod.terminating.is_none()) {
        by_namespace.entry(&pod.shape.namespace).or_default().push(pod);
        let controller = pod.shape.controller.as_ref().filter(|it| &*it.kind == "ReplicaSet");
        if let Some(set) = controller.filter(|_| pod.released.is_none()) {
            by_replica_set.entry((&pod.shape.namespace, &set.name)).or_default().push(pod);
        }
    }
    let node_costs = nodes.costs();
    let by_name: FxHashMap<_, _> = pass.snapshot.nodes.iter().map(|node| (&*node.name, &**node)).collect();
    let mut stale = Vec::new();
    for ((namespace, _), pods) in by_replica_set {
        // Any value of ours would upset the order that the user has asked for.
        let is_left_alone = pods.iter().any(|pod| pod.deletion_cost == DeletionCost::SetByUser);
        let costs = match is_left_alone || pods.len() == 1 {
            true => vec![None; pods.len()],
            false => pod_order::costs(&pods, &node_costs, &by_namespace[namespace], &by_name),
        };
        stale.extend(pods.into_iter().zip(costs).filter(|(pod, cost)| {
            let wanted = cost.map_or(DeletionCost::Unset, DeletionCost::SetBySlipway);
            let is_ours = node_of(pod).is_some_and(|node| pass.fleet.member_of(node).is_some());
            is_ours && pod.deletion_cost != wanted && pod.deletion_cost != DeletionCost::SetByUser
        }));
    }
    stale
}

fn node_of(pod: &Pod) -> Option<&str> {
    match &pod.placement {
        Placement::Bound(node) => Some(node),
        _ => None,
    }
}
