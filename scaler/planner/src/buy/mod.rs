//! The buying stage: nodes for pending pods, then for headroom, then for each pool's minimum.

mod approach;
mod caps;
mod demand;
mod drains;
mod explain;
mod guard;
mod improve;
mod layout;
mod market;
mod mismatch;
mod pack;
mod reserve;
mod scheduler;
mod search;
mod seats;
mod shelf;
mod shortfall;
mod skew;
mod verdict;
mod waves;
mod workloads;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::pass::Pass;
use crate::trial::{NodeId, NodeState, Trial, TrialPod};
use crate::{Condition, Name, Pod, Reason, Subject, Time};
use demand::Excuse;
use drains::Leaving;
pub(crate) use explain::explain;
pub use explain::{Explanation, Fate};
pub use guard::{BACKED_OFF, WorkloadRecord};
use guard::{Guard, HeldPods};
pub(crate) use market::{Market, Order, Refusal};
pub use mismatch::Mismatch;
use pack::Packer;
use seats::{Seats, Unseated};
pub use verdict::Verdict;
use waves::Waves;

/// Why a Machine was bought, if it was for pods.
const PENDING_PODS: &str = "PendingPods";

/// The scheduler does not follow the plan. Pods that it leaves over are bought for together, once the
/// rest of their lot has landed or this long has passed.
const LONGEST_LANDING: Duration = Duration::from_secs(30);

/// A pod that will be gone within this time frees its room sooner than a new node could come.
const SOON_GONE: Duration = Duration::from_secs(30);

/// A pod that outstays its grace period by this much may never go.
const OVERDUE: Duration = Duration::from_secs(10);

/// What buying remembers from pass to pass.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Buying {
    seats: Seats,
    waves: Waves,
    /// Pods that were pending by then have had their batch.
    last_batch: Option<Time>,
    displaced_since: Option<Time>,
    /// Since when each node has been away for a planned reboot.
    pub(crate) rebooting: BTreeMap<Name, Time>,
}

/// Updates what is known of real nodes. The trial cluster is built on it.
pub(crate) fn observe(pass: &mut Pass) {
    mismatch::forget_what_is_stale(pass);
    let known = &mut pass.plan.memory.buying.rebooting;
    // system-upgrade-controller leaves no mark on a node; its Job's pod is the only sign.
    let is_upgrade = |pod: &&Pod| pod.shape.labels.contains_key("upgrade.cattle.io/plan");
    let out_of_service = pass.snapshot.nodes.iter().filter(|node| node.cordoned || !node.ready);
    let away = out_of_service
        .filter(|node| node.planned_reboot || pass.fleet.pods_on(&node.name).iter().any(is_upgrade));
    *known =
        away.map(|node| (node.name.clone(), known.get(&node.name).copied().unwrap_or(pass.now))).collect();
}

pub(crate) fn run<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>, market: &mut Market<'a>) -> HeldPods {
    let seats = std::mem::take(&mut pass.plan.memory.buying.seats);
    if pass.snapshot.uninstalling {
        return HeldPods::default();
    }
    caps::report_idle_currency(pass);
    let pending = pending_pods(pass, trial);
    let (mut leaving, soon_gone): (Leaving, Vec<_>) = match pending.is_empty() {
        true => Default::default(),
        false => (Leaving::take_out(pass, trial), lift_terminating(pass, trial)),
    };
    let mut unseated = seats.restore(pass, trial, &pending);
    leaving.recall(pass, trial, &mut unseated.pods);
    market.heed(pass);
    let Turn { mut due, displaced, is_batching } = take_turn(pass, trial, unseated);
    let mut guard = Guard::open(pass, trial);
    let held = guard.admit(pass, trial, &mut due);
    guard.close(pass);

    let orders = buy_for(pass, trial, market, due);
    if !pending.is_empty() {
        pass.plan.memory.buying.seats = seats.record(pass, trial, &orders, &displaced);
    }
    waves::run(pass, trial);
    reserve::run(pass, trial, market, is_batching);
    for (pod, node) in soon_gone {
        trial.place(pod, node);
    }
    leaving.put_back(trial);
    held
}

/// Returns what was bought.
fn buy_for<'a>(
    pass: &mut Pass<'a>,
    trial: &mut Trial<'a>,
    market: &mut Market<'a>,
    pods: Vec<TrialPod<'a>>,
) -> Vec<Order<'a>> {
    let minimums = reserve::minimums_that_suffice(pass, trial, market, &pods);
    if !minimums.is_empty() || pods.is_empty() {
        return minimums;
    }
    let mut packer = Packer::new(market, market.select(|_, _| true), true);
    let refused = packer.pack(trial, pods);
    let mut orders = packer.orders;
    orders.retain(|order| market.commit(pass, trial, order.clone(), for_pods(trial, order.node), Vec::new()));
    refuse(pass, trial, market, refused);
    orders
}

fn pending_pods<'a>(pass: &mut Pass<'a>, trial: &Trial<'a>) -> Vec<TrialPod<'a>> {
    let mut pending = Vec::new();
    for &pod in trial.unbound() {
        match demand::wanting_since(pass, pod) {
            Ok(_) => pending.push(pod),
            Err(Excuse::TooYoung { until }) => pass.wake_at(until),
            Err(_) => {}
        }
    }
    pending
}

/// Takes the pods that are about to go off their nodes, so that nothing is bought in place of their room.
fn lift_terminating<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>) -> Vec<(TrialPod<'a>, NodeId)> {
    let mut lifted = Vec::new();
    for id in trial.nodes().filter(|&id| trial.node(id).state != NodeState::Closed) {
        for &pod in &trial.node(id).pods {
            let end = pod.pod.and_then(|pod| pod.terminating).filter(|_| !pod.is_resident());
            if let Some(end) = end.filter(|&end| end <= pass.now + SOON_GONE && pass.now < end + OVERDUE) {
                pass.wake_at(end + OVERDUE);
                lifted.push((pod, id));
            }
        }
    }
    lifted.iter().for_each(|&(pod, id)| trial.unplace(pod, id));
    lifted
}

/// The pods that fit nowhere, by whether to buy for them now.
struct Turn<'a> {
    due: Vec<TrialPod<'a>>,
    /// Not yet.
    displaced: Vec<TrialPod<'a>>,
    /// Others are held back while more may be coming.
    is_batching: bool,
}

fn take_turn<'a>(pass: &mut Pass<'a>, trial: &Trial<'a>, unseated: Unseated<'a>) -> Turn<'a> {
    let is_displaced = |pod: &TrialPod| pod.pod.is_some_and(|pod| unseated.displaced.contains(&pod.key));
    let (mut displaced, mut due): (Vec<_>, Vec<_>) = unseated.pods.iter().copied().partition(is_displaced);

    let last_batch = pass.plan.memory.buying.last_batch;
    let arrival =
        |pod: &TrialPod| demand::wanting_since(pass, *pod).ok().filter(|&since| Some(since) > last_batch);
    let closes = demand::batch_closes(due.iter().filter_map(arrival));
    let is_batching = closes.is_some_and(|closes| pass.now < closes);
    if is_batching {
        due.retain(|pod| arrival(pod).is_none());
    }
    match closes {
        Some(closes) if is_batching => pass.wake_at(closes),
        Some(_) => pass.plan.memory.buying.last_batch = Some(pass.now),
        None => {}
    }

    let since = pass.plan.memory.buying.displaced_since.take().unwrap_or(pass.now);
    if !displaced.is_empty() && pass.now < since + LONGEST_LANDING && seats::is_landing(trial) {
        pass.plan.memory.buying.displaced_since = Some(since);
        pass.wake_at(since + LONGEST_LANDING);
    } else {
        due.append(&mut displaced);
    }
    Turn { due, displaced, is_batching }
}

fn for_pods(trial: &Trial, node: NodeId) -> Reason {
    let message = match seats::waiting_on(trial.node(node)).as_slice() {
        [only] => format!("pod {only} fits on no node"),
        [first, others @ ..] => format!("pod {first} and {} more fit on no node", others.len()),
        [] => "pending pods fit on no node".to_owned(),
    };
    Reason::new(PENDING_PODS, message)
}

/// Tells each pod why it gets no node, and marks the pools whose limits are in the way.
fn refuse<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>, market: &Market<'a>, mut pods: Vec<TrialPod<'a>>) {
    if pods.is_empty() {
        return;
    }
    largest_first(&mut pods);
    let replicas: Vec<_> = pods.chunk_by(|one, other| one.shape_id == other.shape_id).collect();
    let samples: Vec<_> = replicas.iter().map(|pods| &pods[..1]).collect();
    let verdicts =
        verdict::verdicts(market, &market.caps.balance, trial, &market.select(|_, _| true), &samples);
    for (pods, verdicts) in replicas.into_iter().zip(verdicts) {
        let why = trial
            .rules()
            .obstacle(pods[0])
            .map_or_else(|it| it.to_string(), |()| verdict::summary(&verdicts));
        let reason = Reason::new("NotTriggerScaleUp", format!("pod did not trigger scale-up: {why}"));
        for pod in pods.iter().filter_map(|pod| pod.pod) {
            pass.inform(Subject::Pod(pod.key.clone()), reason.clone());
        }
        for Verdict { pool, reason, .. } in verdicts.into_iter().filter(|verdict| verdict.at_cap) {
            mark_limited(pass, pool, reason);
        }
    }
}

fn mark_limited(pass: &mut Pass, pool: Name, reason: Reason) {
    const LIMITED: &str = "Limited";
    if !pass.plan.conditions.iter().any(|condition| condition.kind == LIMITED && condition.pool == pool) {
        pass.plan.conditions.push(Condition { pool, kind: LIMITED, reason });
    }
}

/// Keeps replicas together.
fn largest_first(pods: &mut [TrialPod]) {
    pods.sort_by_key(|&pod| (Reverse(bulk(pod)), pod.shape_id));
}

/// A pod's size in bytes, taking a core for about 2 GiB.
fn bulk(pod: TrialPod) -> i64 {
    pod.requests.cpu_millis.saturating_mul(2 << 20).saturating_add(pod.requests.memory_bytes)
}
