//! Nodes that no pod asks for: headroom, and each pool's minimum.

use super::market::{Market, Order};
use super::pack::Packer;
use super::seats::seat_all;
use super::{mark_limited, verdict};
use crate::pass::Pass;
use crate::trial::{NodeId, NodeState, Trial, TrialPod};
use crate::{Pool, Reason};

/// Buys the minimums at once if they would also hold all the pods, which then need no nodes of their own.
pub(super) fn minimums_that_suffice<'a>(
    pass: &mut Pass<'a>,
    trial: &mut Trial<'a>,
    market: &mut Market<'a>,
    pods: &[TrialPod<'a>],
) -> Vec<Order<'a>> {
    if pods.is_empty() {
        return Vec::new();
    }
    let mark = trial.mark();
    let orders = quote_minimums(pass, trial, market);
    if orders.is_empty() || !seat_all(trial, pods.to_vec()).is_empty() {
        trial.undo(mark);
        return Vec::new();
    }
    commit_minimums(pass, trial, market, &orders);
    orders
}

/// Leaves all the headroom that fits seated in the trial. While pods are about to be bought for, buys nothing.
pub(super) fn run<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>, market: &mut Market<'a>, only_seat: bool) {
    let expendable = lift_expendable(pass, trial);
    if only_seat {
        seat_all(trial, trial.headroom().to_vec());
    } else {
        keep_headroom(pass, trial, market);
        keep_minimums(pass, trial, market);
    }
    expendable.into_iter().for_each(|(pod, node)| trial.place(pod, node));
}

/// Pods that buy no node would buy one after all if they could use up headroom.
fn lift_expendable<'a>(pass: &Pass<'a>, trial: &mut Trial<'a>) -> Vec<(TrialPod<'a>, NodeId)> {
    let mut lifted = Vec::new();
    for pool in pass.snapshot.pools.iter().filter(|pool| !pool.headroom.is_empty()) {
        let is_expendable =
            |pod: &&TrialPod| !pod.is_resident() && pool.overlooks(pod.shape, &pass.snapshot.settings);
        for id in trial.nodes().filter(|&id| trial.node(id).pool == Some(&pool.name)) {
            lifted.extend(trial.node(id).pods.iter().filter(is_expendable).map(|&pod| (pod, id)));
        }
    }
    lifted.iter().for_each(|&(pod, id)| trial.unplace(pod, id));
    lifted
}

fn keep_minimums<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>, market: &mut Market<'a>) {
    let orders = quote_minimums(pass, trial, market);
    commit_minimums(pass, trial, market, &orders);
    for pool in &pass.snapshot.pools {
        if missing(pass, trial, pool) > 0 {
            report_shortfall(pass, trial, market, pool, &[], "minNodes");
        }
    }
}

/// Headroom is seated afresh in every pass, so what is bought must be enough for that seating too.
fn keep_headroom<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>, market: &mut Market<'a>) {
    loop {
        let mark = trial.mark();
        let unseated = seat_all(trial, trial.headroom().to_vec());
        let mut packer = Packer::new(market, market.select(|pool, _| !pool.headroom.is_empty()), false);
        let mut left = packer.pack(trial, unseated);
        let orders = packer.orders;
        if orders.is_empty() {
            left.sort_by_key(|pod| pod.headroom_of.map(|pool| &pool.name));
            left.dedup_by_key(|pod| pod.headroom_of.map(|pool| &pool.name));
            for (pool, pod) in left.into_iter().filter_map(|pod| Some((pod.headroom_of?, pod))) {
                report_shortfall(pass, trial, market, pool, &[pod], "headroom");
            }
            return;
        }
        trial.undo(mark);
        for offer in orders.into_iter().map(|order| order.offer) {
            if let Some(order) = market.open(trial, offer) {
                let reason =
                    Reason::new("Headroom", "the pool has less free room than its headroom asks for");
                market.commit(pass, trial, order, reason, Vec::new());
            }
        }
    }
}

fn missing(pass: &Pass, trial: &Trial, pool: &Pool) -> usize {
    if !pool.enforce_min || pool.min_nodes == 0 || pool.deleting {
        return 0;
    }
    let is_this = |other: Option<&Pool>| other.is_some_and(|other| other.name == pool.name);
    let recorded = pass.fleet.members.iter().filter(|member| is_this(member.pool) && !member.is_leaving());
    let unrecorded =
        pass.fleet.unrecorded.iter().filter(|it| is_this(it.pool) && (it.booting || it.node.is_some()));
    let nodes = trial.nodes().map(|id| trial.node(id));
    let planned = nodes.filter(|node| node.state == NodeState::Planned && node.pool == Some(&pool.name));
    (pool.min_nodes as usize).saturating_sub(recorded.count() + unrecorded.count() + planned.count())
}

fn quote_minimums<'a>(pass: &Pass<'a>, trial: &mut Trial<'a>, market: &Market<'a>) -> Vec<Order<'a>> {
    let mut packer = Packer::new(market, Vec::new(), false);
    for pool in &pass.snapshot.pools {
        for _ in 0..missing(pass, trial, pool) {
            let offers = market.select(|other, _| other.name == pool.name).into_iter();
            let holds_its_daemons = |trial: &mut Trial<'a>, offer: usize| {
                let offering = market.offers[offer].offering;
                trial.probe(pool, offering, |trial, id| {
                    trial.node(id).used.fits_in(&trial.node(id).allocatable)
                })
            };
            let affordable = offers.filter(|&offer| packer.can_afford(offer));
            let cheapest = affordable.min_by_key(|&offer| !holds_its_daemons(trial, offer));
            match cheapest.and_then(|offer| market.open(trial, offer)) {
                Some(order) => packer.keep(order),
                None => break,
            }
        }
    }
    packer.orders
}

fn commit_minimums<'a>(
    pass: &mut Pass<'a>,
    trial: &Trial<'a>,
    market: &mut Market<'a>,
    orders: &[Order<'a>],
) {
    for order in orders {
        let reason =
            Reason::new("MinNodes", format!("the pool is under its minNodes of {}", order.pool.min_nodes));
        market.commit(pass, trial, order.clone(), reason, Vec::new());
    }
}

fn report_shortfall<'a>(
    pass: &mut Pass<'a>,
    trial: &mut Trial<'a>,
    market: &Market<'a>,
    pool: &Pool,
    pods: &[TrialPod<'a>],
    field: &str,
) {
    let offers = market.select(|other, _| other.name == pool.name);
    let verdicts = verdict::verdicts(market, &market.caps.balance, trial, &offers, &[pods]).concat();
    if let Some(verdict) = verdicts.into_iter().find(|verdict| verdict.pool == pool.name) {
        let message = format!("{field} is not met: {}", verdict.reason.message);
        mark_limited(pass, verdict.pool, Reason { code: verdict.reason.code, message });
    }
}
