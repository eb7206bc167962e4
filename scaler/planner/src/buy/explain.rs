//! What became of each pod that is on no node, for people who ask.

use rustc_hash::{FxHashMap, FxHashSet};

use super::market::Market;
use super::{Verdict, demand, seats, verdict};
use crate::pass::Pass;
use crate::trial::{NodeState, Trial, TrialNode, TrialPod};
use crate::{Name, Placement, Pod, PodKey, Reason};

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

/// Runs the buying stage, and explains every pod that is not bound.
pub(crate) fn explain<'a>(
    pass: &mut Pass<'a>,
    trial: &mut Trial<'a>,
    market: &mut Market<'a>,
) -> Vec<Explanation> {
    let mut pods = trial.unbound().to_vec();
    pods.sort_by_key(|pod| pod.shape_id);
    let replicas: Vec<_> = pods.chunk_by(|one, other| one.shape_id == other.shape_id).collect();
    let samples: Vec<_> = replicas.iter().map(|pods| &pods[..1]).collect();
    market.heed(pass);
    let offers = market.select(|_, _| true);
    let before = verdict::verdicts(market, &market.caps.balance, trial, &offers, &samples);
    let held = super::run(pass, trial, market);
    let after = verdict::verdicts(market, &market.caps.balance, trial, &offers, &samples);

    let nodes = trial.nodes().map(|id| trial.node(id));
    let seats = nodes.flat_map(|node| seats::waiting_on(node).into_iter().map(move |pod| (pod, node)));
    let seats: FxHashMap<PodKey, &TrialNode> = seats.collect();
    let mut explanations = nominated(pass);
    for ((pods, before), after) in replicas.into_iter().zip(before).zip(after) {
        for (&pod, key) in pods.iter().filter_map(|pod| Some((pod, &pod.pod?.key))) {
            let ((fate, reason), pools) = match seats.get(key) {
                Some(node) => (seated(node), crediting_buyer(before.clone(), node)),
                None => match held.get(key) {
                    Some(reason) => ((Fate::Nothing, reason.clone()), Vec::new()),
                    None => ((Fate::Nothing, unseated(pass, trial, pod, &after)), after.clone()),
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
            Reason::new("Preempting", format!("it waits for pods of lower priority to leave node {node}"))
        } else {
            Reason::new(
                "Nominated",
                format!("the scheduler has chosen node {node}, and has yet to bind it there"),
            )
        };
        Some(Explanation { pod: pod.key.clone(), fate: Fate::Waits(node.clone()), reason, pools: Vec::new() })
    });
    explanations.collect()
}

fn seated(node: &TrialNode) -> (Fate, Reason) {
    let pool = node.pool.map_or("", |pool| pool);
    let name = node.node.map(|node| &node.name).or(node.lasting_name()).unwrap_or(&node.name);
    let waits = |code, message| (Fate::Waits(name.clone()), Reason::new(code, message));
    match node.state {
        NodeState::Planned => {
            (Fate::Buys, Reason::new("TriggeredScaleUp", format!("pool {pool} buys a node for it")))
        }
        NodeState::Booting => waits("NodeBooting", format!("it fits on {name}, which is booting")),
        NodeState::Rebooting => {
            waits("NodeRebooting", format!("it fits on {name}, which is in a planned reboot"))
        }
        NodeState::Ready | NodeState::Recallable | NodeState::Closed => {
            waits("FitsExistingNode", format!("it fits on node {name}"))
        }
    }
}

/// A verdict is on the pod alone, but the pods that are bought for with it can be what lets it fit.
fn crediting_buyer(mut verdicts: Vec<Verdict>, node: &TrialNode) -> Vec<Verdict> {
    let is_buyer =
        |verdict: &&mut Verdict| node.state == NodeState::Planned && node.pool == Some(&verdict.pool);
    if let Some(verdict) = verdicts.iter_mut().find(is_buyer).filter(|it| &*it.reason.code != verdict::FITS) {
        verdict.reason = Reason::new(verdict::FITS, "fits once the other pending pods are placed");
    }
    verdicts
}

fn unseated<'a>(pass: &Pass, trial: &Trial<'a>, pod: TrialPod<'a>, verdicts: &[Verdict]) -> Reason {
    match (demand::wanting_since(pass, pod), trial.rules().obstacle(pod)) {
        (Err(excuse), _) => excuse.reason(),
        (_, Err(obstacle)) => Reason::new("NotTriggerScaleUp", obstacle.to_string()),
        _ if pod.pod.is_some_and(|pod| pass.plan.memory.buying.seats.is_displaced(&pod.key)) => {
            Reason::new("NodesBooting", "it waits to see what room the booting nodes have left")
        }
        _ => Reason::new("NotTriggerScaleUp", verdict::summary(verdicts)),
    }
}
