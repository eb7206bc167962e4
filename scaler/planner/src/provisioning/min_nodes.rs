//! Buys the nodes that a pool lacks of its `minNodes`.

use super::nominations::place_where_there_is_room;
use super::offerings::{Offerings, PlannedNode};
use super::packing::Packer;
use super::verdict::report_unmet;
use crate::model::{Pool, Reason, ReasonCode};
use crate::pass::Pass;
use crate::scheduling::{NodeState, SimulatedCluster, SimulatedPod};

/// Buys the minimums at once if they would also hold all the pods, which then need no nodes of their own.
pub(crate) fn minimums_that_suffice<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    pods: &[SimulatedPod<'a>],
) -> Vec<PlannedNode<'a>> {
    if pods.is_empty() {
        return Vec::new();
    }
    let checkpoint = cluster.checkpoint();
    let planned_nodes = quote_minimums(pass, cluster, offerings);
    if planned_nodes.is_empty() || !place_where_there_is_room(cluster, pods.to_vec()).is_empty() {
        cluster.roll_back(checkpoint);
        return Vec::new();
    }
    commit_minimums(pass, cluster, offerings, &planned_nodes);
    planned_nodes
}

pub(super) fn keep_minimums<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
) {
    let planned_nodes = quote_minimums(pass, cluster, offerings);
    commit_minimums(pass, cluster, offerings, &planned_nodes);
    for pool in &pass.snapshot.pools {
        if missing(pass, cluster, pool) > 0 {
            report_unmet(pass, cluster, offerings, pool, &[], "minNodes");
        }
    }
}

fn missing(pass: &Pass, cluster: &SimulatedCluster, pool: &Pool) -> usize {
    if !pool.enforce_min || pool.min_nodes == 0 || pool.deleting {
        return 0;
    }
    let is_this = |other: Option<&Pool>| other.is_some_and(|other| other.name == pool.name);
    let recorded = pass.fleet.members.iter().filter(|member| is_this(member.pool) && !member.is_leaving());
    let unrecorded =
        pass.fleet.unrecorded.iter().filter(|it| is_this(it.pool) && (it.booting || it.node.is_some()));
    let nodes = cluster.nodes().map(|id| cluster.node(id));
    let planned = nodes.filter(|node| node.state == NodeState::Planned && node.pool == Some(&pool.name));
    (pool.min_nodes as usize).saturating_sub(recorded.count() + unrecorded.count() + planned.count())
}

fn quote_minimums<'a>(
    pass: &Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &Offerings<'a>,
) -> Vec<PlannedNode<'a>> {
    let mut packer = Packer::new(offerings, Vec::new(), false);
    for pool in &pass.snapshot.pools {
        for _ in 0..missing(pass, cluster, pool) {
            let offers = offerings.select(|other, _| other.name == pool.name).into_iter();
            let holds_its_daemons = |cluster: &mut SimulatedCluster<'a>, offer: usize| {
                let offering = offerings[offer].offering;
                cluster.with_new_node(pool, offering, |cluster, id| {
                    cluster.node(id).used.fits_in(&cluster.node(id).allocatable)
                })
            };
            let affordable = offers.filter(|&offer| packer.can_afford(offer));
            let cheapest = affordable.min_by_key(|&offer| !holds_its_daemons(cluster, offer));
            match cheapest.and_then(|offer| offerings.open(cluster, offer)) {
                Some(planned) => packer.keep(planned),
                None => break,
            }
        }
    }
    packer.planned_nodes
}

fn commit_minimums<'a>(
    pass: &mut Pass<'a>,
    cluster: &SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    planned_nodes: &[PlannedNode<'a>],
) {
    for planned in planned_nodes {
        let reason = Reason::of(
            ReasonCode::MinNodes,
            format!("the pool is under its minNodes of {}", planned.pool.min_nodes),
        );
        offerings.commit(pass, cluster, planned.clone(), reason, Vec::new());
    }
}
