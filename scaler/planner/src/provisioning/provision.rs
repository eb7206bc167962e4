//! The steps of the provisioning stage, in their order.

use super::batch::{Batch, Batcher, SkipReason};
use super::buy_ahead::BuyAhead;
use super::demand::{self, RefusedRequests};
use super::fill_order::FillOrder;
use super::nominations::Nominations;
use super::offerings::{Offerings, PlannedNode};
use super::own_drains::{DrainedWorkloads, LeavingNodes};
use super::packing::Packer;
use super::purchase_guard::{HeldPods, PurchaseGuard};
use super::steering::Steering;
use super::verdict::Verdict;
use super::{
    batch, buy_ahead, capacity, caps, min_nodes, placeholders, surplus_pods, terminating_pods, verdict,
};
use crate::lifecycle::LifecycleMemory;
use crate::model::{ConditionType, Reason, ReasonCode, Subject};
use crate::pass::Pass;
use crate::scheduling::{NodeId, SimulatedCluster, SimulatedPod, sort_largest_first};

/// What this stage hands to the next pass.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ProvisioningMemory {
    pub buy_ahead: BuyAhead,
    pub(super) nominations: Nominations,
    drained: DrainedWorkloads,
    batcher: Batcher,
    steering: Steering,
    refused_requests: RefusedRequests,
    fill_order: FillOrder,
}

pub(crate) fn run<'a>(
    pass: &mut Pass<'a>,
    memory: &mut ProvisioningMemory,
    lifecycle: &mut LifecycleMemory,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
) -> HeldPods {
    let nominations = std::mem::take(&mut memory.nominations);
    if pass.snapshot.uninstalling {
        return HeldPods::default();
    }
    caps::report_unused_currency(pass);
    capacity::report_uncounted_gpus(pass);
    let mut pending = pending_pods(pass, cluster);
    buy_ahead::keep_allowed(pass, cluster, &mut pending);
    let mut held = surplus_pods::hold(pass, &mut pending);
    let (mut leaving, soon_gone) = match pending.is_empty() && cluster.placeholders().is_empty() {
        true => (LeavingNodes::default(), Vec::new()),
        false => (LeavingNodes::take_out(pass, cluster), terminating_pods::unplace(pass, cluster)),
    };
    let mut unplaced = nominations.restore(pass, cluster, &pending);
    memory.steering.replan(pass, cluster, &mut unplaced);
    memory.drained.update(pass);
    leaving.cancel_needed_drains(pass, &memory.drained, lifecycle, cluster, &mut unplaced.pods);
    offerings.load_mismatches(pass);
    let Batch { mut due, displaced, is_batching } = memory.batcher.next_batch(pass, cluster, unplaced);
    let mut guard = PurchaseGuard::open(pass, cluster);
    held.extend(demand::hold_consumers(pass, cluster, &mut due));
    held.extend(guard.admit(pass, cluster, &mut due));
    guard.close(pass);

    let planned_nodes = buy_for(pass, cluster, offerings, due);
    if !pending.is_empty() {
        memory.nominations = nominations.record(pass, cluster, &planned_nodes, &displaced);
    }
    memory.steering.nominate(pass, cluster);
    memory.fill_order.update(pass, cluster, memory.steering.is_under_way());
    if !leaving.is_empty() {
        let mut unmet = placeholders::unmet_headroom_and_buffers(pass, cluster);
        leaving.cancel_needed_drains(pass, &memory.drained, lifecycle, cluster, &mut unmet);
    }
    placeholders::place_and_buy(pass, cluster, offerings, &mut memory.refused_requests, is_batching);
    for (pod, node) in soon_gone {
        cluster.place(pod, node);
    }
    leaving.put_back(cluster);
    held
}

/// Returns what was bought.
fn buy_for<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    pods: Vec<SimulatedPod<'a>>,
) -> Vec<PlannedNode<'a>> {
    let minimums = min_nodes::minimums_that_suffice(pass, cluster, offerings, &pods);
    if !minimums.is_empty() || pods.is_empty() {
        return minimums;
    }
    let mut packer = Packer::new(offerings, offerings.select(|_, _| true), true);
    let refused = packer.pack(cluster, pods);
    if refused.is_empty() {
        packer.add_margin(cluster);
    }
    let mut planned_nodes = packer.planned_nodes;
    planned_nodes.retain(|planned| {
        offerings.commit(pass, cluster, planned.clone(), for_pods(cluster, planned.node), Vec::new())
    });
    refuse(pass, cluster, offerings, refused);
    planned_nodes
}

fn pending_pods<'a>(pass: &mut Pass<'a>, cluster: &SimulatedCluster<'a>) -> Vec<SimulatedPod<'a>> {
    let mut pending = Vec::new();
    for &pod in cluster.unbound() {
        match batch::pending_since(pass, pod) {
            Ok(_) => pending.push(pod),
            Err(SkipReason::TooYoung { until }) => pass.wake_at(until),
            Err(_) => {}
        }
    }
    pending
}

fn for_pods(cluster: &SimulatedCluster, node: NodeId) -> Reason {
    let pods = cluster.node(node).pending_pod_keys();
    let message = match (pods.iter().min_by_key(|pod| pod.is_upcoming()), pods.len()) {
        (Some(first), count) if first.is_upcoming() => {
            format!("pods that are about to be created fit on no node: {count}, such as {}", first.name)
        }
        (Some(only), 1) => format!("pod {only} fits on no node"),
        (Some(first), count) => format!("pod {first} and {} more fit on no node", count - 1),
        (None, _) => "pending pods fit on no node".to_owned(),
    };
    Reason::of(ReasonCode::PendingPods, message)
}

/// Tells each pod why it gets no node, and marks the pools whose limits are in the way.
fn refuse<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &Offerings<'a>,
    mut pods: Vec<SimulatedPod<'a>>,
) {
    if pods.is_empty() {
        return;
    }
    sort_largest_first(&mut pods);
    let replicas: Vec<_> = pods.chunk_by(|one, other| one.shape_id == other.shape_id).collect();
    let samples: Vec<_> = replicas.iter().map(|pods| &pods[..1]).collect();
    let verdicts = verdict::verdicts(
        offerings,
        &offerings.caps.balance,
        cluster,
        &offerings.select(|_, _| true),
        &samples,
    );
    for (pods, verdicts) in replicas.into_iter().zip(verdicts) {
        let why = cluster
            .filters()
            .pre_filter(pods[0])
            .map_or_else(|it| it.to_string(), |()| verdict::summary(&verdicts));
        let reason =
            Reason::of(ReasonCode::NotTriggerScaleUp, format!("pod did not trigger scale-up: {why}"));
        for pod in pods.iter().filter_map(|pod| pod.pod) {
            pass.inform(Subject::Pod(pod.key.clone()), reason.clone());
        }
        for Verdict { pool, reason, .. } in verdicts.into_iter().filter(|verdict| verdict.at_cap) {
            pass.set_condition(&pool, ConditionType::Limited, reason);
        }
    }
}
