//! What became of each pod that is on no node, for people who ask.

use rustc_hash::{FxHashMap, FxHashSet};

use super::offerings::Offerings;
use super::provision::ProvisioningMemory;
use super::verdict::Verdict;
use super::{batch, provision, verdict};
use crate::lifecycle::LifecycleMemory;
use crate::model::{Name, Placement, Pod, PodKey, Reason, ReasonCode};
use crate::pass::Pass;
use crate::scheduling::{NodeState, SimulatedCluster, SimulatedNode, SimulatedPod};

#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    pub pod: PodKey,
    pub fate: Fate,
    pub reason: Reason,
    /// Whether each pool could take it on a new node.
    pub pools: Vec<Verdict>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    /// It fits on this node or Machine, or waits for a preemption there.
    Waits(Name),
    /// A node is bought for it.
    Buys,
    Nothing,
}

/// Runs the provisioning stage, and explains every pod that is not bound.
pub(crate) fn explain<'a>(
    pass: &mut Pass<'a>,
    memory: &mut ProvisioningMemory,
    lifecycle: &mut LifecycleMemory,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
) -> Vec<Explanation> {
    let mut pods: Vec<_> = cluster.unbound().iter().copied().filter(|pod| !pod.is_upcoming()).collect();
    pods.sort_by_key(|pod| pod.shape_id);
    let replicas: Vec<_> = pods.chunk_by(|one, other| one.shape_id == other.shape_id).collect();
    let samples: Vec<_> = replicas.iter().map(|pods| &pods[..1]).collect();
    offerings.load_mismatches(pass);
    let offers = offerings.select(|_, _| true);
    let before = verdict::verdicts(offerings, &offerings.caps.balance, cluster, &offers, &samples);
    let held = provision::run(pass, memory, lifecycle, cluster, offerings);
    let after = verdict::verdicts(offerings, &offerings.caps.balance, cluster, &offers, &samples);

    let nodes = cluster.nodes().map(|id| cluster.node(id));
    let nominations = nodes.flat_map(|node| node.pending_pod_keys().into_iter().map(move |pod| (pod, node)));
    let nominations: FxHashMap<PodKey, &SimulatedNode> = nominations.collect();
    let mut explanations = nominated(pass);
    for ((pods, before), after) in replicas.into_iter().zip(before).zip(after) {
        for (&pod, key) in pods.iter().filter_map(|pod| Some((pod, &pod.pod?.key))) {
            let ((fate, reason), pools) = match nominations.get(key) {
                Some(node) => (fate_on(node), crediting_buyer(before.clone(), node)),
                None => match held.get(key) {
                    Some(reason) => ((Fate::Nothing, reason.clone()), Vec::new()),
                    None => (
                        (Fate::Nothing, why_nothing_is_bought(pass, memory, cluster, pod, &after)),
                        after.clone(),
                    ),
                },
            };
            explanations.push(Explanation { pod: key.clone(), fate, reason, pools });
        }
    }
    explanations.sort_by(|one, other| one.pod.cmp(&other.pod));
    explanations
}

fn nominated(pass: &Pass) -> Vec<Explanation> {
    let nodes: FxHashSet<&Name> = pass.snapshot.nodes.iter().map(|node| &node.name).collect();
    let explanations = pass.snapshot.pods.iter().filter_map(|pod| {
        let Placement::Nominated(node) = &pod.placement else { return None };
        let is_victim =
            |other: &&Pod| other.terminating.is_some() && other.shape.priority < pod.shape.priority;
        let reason = if pass.fleet.pods_on(nodes.get(node)?).iter().any(is_victim) {
            Reason::of(
                ReasonCode::Preempting,
                format!("it waits for pods of lower priority to leave node {node}"),
            )
        } else {
            Reason::of(
                ReasonCode::Nominated,
                format!("the scheduler has chosen node {node}, and has yet to bind it there"),
            )
        };
        Some(Explanation { pod: pod.key.clone(), fate: Fate::Waits(node.clone()), reason, pools: Vec::new() })
    });
    explanations.collect()
}

fn fate_on(node: &SimulatedNode) -> (Fate, Reason) {
    let pool = node.pool.map_or("", |pool| pool);
    let name = node.node.map(|node| &node.name).or(node.stable_name()).unwrap_or(&node.name);
    let waits = |code, message| (Fate::Waits(name.clone()), Reason::of(code, message));
    match node.state {
        NodeState::Planned => {
            (Fate::Buys, Reason::of(ReasonCode::TriggeredScaleUp, format!("pool {pool} buys a node for it")))
        }
        NodeState::Booting => waits(ReasonCode::NodeBooting, format!("it fits on {name}, which is booting")),
        NodeState::Rebooting => {
            waits(ReasonCode::NodeRebooting, format!("it fits on {name}, which is in a planned reboot"))
        }
        NodeState::Ready | NodeState::Recallable | NodeState::Closed => {
            waits(ReasonCode::FitsExistingNode, format!("it fits on node {name}"))
        }
    }
}

/// A verdict is on the pod alone, but the pods that are bought for with it can be what lets it fit.
fn crediting_buyer(mut verdicts: Vec<Verdict>, node: &SimulatedNode) -> Vec<Verdict> {
    let is_buyer =
        |verdict: &&mut Verdict| node.state == NodeState::Planned && node.pool == Some(&verdict.pool);
    if let Some(verdict) = verdicts.iter_mut().find(is_buyer).filter(|it| !it.reason.is(ReasonCode::Fits)) {
        verdict.reason = Reason::of(ReasonCode::Fits, "fits once the other pending pods are placed");
    }
    verdicts
}

fn why_nothing_is_bought<'a>(
    pass: &Pass,
    memory: &ProvisioningMemory,
    cluster: &SimulatedCluster<'a>,
    pod: SimulatedPod<'a>,
    verdicts: &[Verdict],
) -> Reason {
    match (batch::pending_since(pass, pod), cluster.filters().pre_filter(pod)) {
        (Err(skipped), _) => skipped.reason(),
        (_, Err(obstacle)) => Reason::of(ReasonCode::NotTriggerScaleUp, obstacle.to_string()),
        _ if pod.pod.is_some_and(|pod| memory.nominations.is_displaced(&pod.key)) => {
            Reason::of(ReasonCode::NodesBooting, "it waits to see what room the booting nodes have left")
        }
        _ => Reason::of(ReasonCode::NotTriggerScaleUp, verdict::summary(verdicts)),
    }
}
