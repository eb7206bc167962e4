//! Gives the placeholders of requests, headroom and buffers their room, and buys nodes for those that find none.

use super::demand::{self, DemandQuote, RefusedRequests};
use super::min_nodes::keep_minimums;
use super::nominations::place_where_there_is_room;
use super::offerings::Offerings;
use super::verdict::report_unmet;
use crate::model::DemandSource;
use crate::pass::Pass;
use crate::scheduling::{NodeId, Placeholders, SimulatedCluster, SimulatedPod};

/// Places all the placeholders that fit, and buys for the others and then for `minNodes`. While pods are about to be
/// bought for, buys nothing.
pub(crate) fn place_and_buy<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    refusals: &mut RefusedRequests,
    only_place: bool,
) {
    let expendable = unplace_expendable(pass, cluster);
    demand::book_requests(pass, cluster, offerings, refusals, !only_place);
    keep_headroom_and_buffers(pass, cluster, offerings, only_place);
    if !only_place {
        keep_minimums(pass, cluster, offerings);
    }
    // A node that is still new may turn out not to have the room after all.
    for node in cluster.nodes().map(|id| cluster.node(id)) {
        if let Some(time) = node.settles_at
            && node.pods.iter().any(|pod| pod.demand.is_some())
        {
            pass.wake_at(time);
        }
    }
    expendable.into_iter().for_each(|(pod, node)| cluster.place(pod, node));
}

/// Pods that buy no node would buy one after all if they could use up spare room.
fn unplace_expendable<'a>(
    pass: &Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
) -> Vec<(SimulatedPod<'a>, NodeId)> {
    if cluster.placeholders().is_empty() {
        return Vec::new();
    }
    let (settings, mut unplaced) = (&pass.snapshot.settings, Vec::new());
    for id in cluster.nodes() {
        let node = cluster.node(id);
        let pool = pass
            .snapshot
            .pools
            .iter()
            .find(|pool| node.pool == Some(&pool.name) && !pool.headroom.is_empty());
        let is_expendable = |pod: &&SimulatedPod| {
            !pod.is_daemon()
                && (pod.shape.priority < settings.priority_cutoff
                    || pool.is_some_and(|pool| pool.overlooks(pod.shape, settings)))
        };
        unplaced.extend(node.pods.iter().filter(is_expendable).map(|&pod| (pod, id)));
    }
    unplaced.iter().for_each(|&(pod, id)| cluster.unplace(pod, id));
    unplaced
}

/// Their placeholders.
fn headroom_and_buffers<'a>(cluster: &SimulatedCluster<'a>) -> Vec<SimulatedPod<'a>> {
    let wanted =
        cluster.placeholders().iter().filter(|it| !matches!(it.demand.source, DemandSource::Request(_)));
    wanted.flat_map(Placeholders::pods).collect()
}

/// Those of them that fit on no node. Leaves the simulated cluster as it was.
pub(super) fn unmet_headroom_and_buffers<'a>(
    pass: &Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
) -> Vec<SimulatedPod<'a>> {
    let (checkpoint, pods) = (cluster.checkpoint(), headroom_and_buffers(cluster));
    unplace_expendable(pass, cluster);
    let left = place_where_there_is_room(cluster, pods);
    cluster.roll_back(checkpoint);
    left
}

/// Headroom and buffers are packed together, and each gets as much as can be had.
fn keep_headroom_and_buffers<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    only_place: bool,
) {
    let pods = headroom_and_buffers(cluster);
    let place = |cluster: &mut SimulatedCluster<'a>| place_where_there_is_room(cluster, pods.clone());
    if only_place {
        place(cluster);
        return;
    }
    let checkpoint = cluster.checkpoint();
    let mut quote = DemandQuote::new(cluster, offerings, place);
    if demand::note_mismatches(pass, cluster, offerings, &quote.wanted) {
        cluster.roll_back(checkpoint);
        quote = DemandQuote::new(cluster, offerings, place);
    }
    quote.buy(pass, cluster, offerings);
    demand::report_buffers(pass, cluster, offerings, &quote);
    let mut short: Vec<_> = quote.left.iter().filter_map(|&pod| Some((pod.headroom_of()?, pod))).collect();
    short.sort_by_key(|(pool, _)| &pool.name);
    short.dedup_by_key(|(pool, _)| pool.name.clone());
    for (pool, pod) in short {
        report_unmet(pass, cluster, offerings, pool, &[pod], "headroom");
    }
}
