//! Stops a cloud's deletions while what it says cannot be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::clone_detection;
use super::matching::{LISTING_DELAY, Match};
use super::memory::LifecycleMemory;
use super::unlisted::Lookups;
use crate::model::{
    Allowance, CloudErrorKind, CloudView, ConditionType, Machine, Name, Phase, Reason, ReasonCode, Time,
};
use crate::pass::Pass;

/// Fewer than this can be bad luck, or a person tidying up.
const MANY: usize = 3;
const MANY_SPOT: usize = 20;
const FIRST_RELISTING: Duration = Duration::from_secs(5);

type Matched<'m, 'a> = (&'m Machine, &'m Match<'a>);

/// Stops deletions, and if need be purchases, in each cloud that cannot be trusted.
pub(crate) fn check_clouds(
    pass: &mut Pass<'_>,
    memory: &mut LifecycleMemory,
    matches: &[Match<'_>],
    lookups: &Lookups,
) {
    let snapshot = pass.snapshot;
    let incomplete_since = std::mem::take(&mut memory.incomplete_since);
    let unbroken_since = clone_detection::unbroken_since(pass, memory, matches);
    // A pool that was moved to another cloud still has Machines in the old one.
    let of_machines =
        snapshot.machines.iter().map(|machine| (&machine.spec.offering.cloud, &machine.spec.pool));
    let mut pools_by_cloud: BTreeMap<&Name, BTreeSet<&Name>> = BTreeMap::new();
    for (cloud, pool) in snapshot.pools.iter().map(|pool| (&pool.cloud, &pool.name)).chain(of_machines) {
        pools_by_cloud.entry(cloud).or_default().insert(pool);
    }
    for (cloud, pools) in pools_by_cloud {
        let settled = snapshot.machines.iter().zip(matches).filter(|(machine, _)| {
            machine.spec.offering.cloud == *cloud
                && machine.status.node.is_some()
                && machine.status.phase != Phase::Deleting
        });
        let settled: Vec<_> = settled.collect();
        let Some(stop) = reason_to_stop(snapshot.clouds.get(cloud), &settled, unbroken_since) else {
            continue;
        };
        if stop.stops_buying {
            pass.fleet
                .cloud_allowances
                .insert(cloud.clone(), Allowance { at_most: 0, reason: stop.reason.clone() });
        }
        let have_vanished = stop.reason.is(ReasonCode::ServersVanished);
        if have_vanished {
            list_again_soon(pass, memory, cloud, incomplete_since.get(cloud).copied());
        }
        // Every start begins without a listing, which is nothing to warn of.
        let has_answered =
            snapshot.clouds.get(cloud).is_some_and(|view| view.listing.is_some() || view.failure.is_some());
        if has_answered && !(have_vanished && lookups.awaited.contains(cloud)) {
            for pool in pools {
                pass.warn_with_condition(pool, ConditionType::DeletionsStopped, &stop.reason);
            }
        }
        pass.fleet.deletions_stopped.insert(cloud.clone(), stop.reason);
    }
}

/// The cloud may have had a bad moment. Each wait is as long as the trouble has lasted.
fn list_again_soon(
    pass: &mut Pass<'_>,
    memory: &mut LifecycleMemory,
    cloud: &Name,
    incomplete_since: Option<Time>,
) {
    let Some(listing) = pass.snapshot.clouds.get(cloud).and_then(|view| view.listing.as_ref()) else {
        return;
    };
    let since = incomplete_since.unwrap_or(listing.started);
    memory.incomplete_since.insert(cloud.clone(), since);
    let due = listing.started + listing.started.since(since).max(FIRST_RELISTING);
    if pass.now >= due {
        pass.output.relist.push(cloud.clone());
    }
    pass.wake_at(due);
}

/// Asking after each server would miss that they vanished together, and could use up the rate limit.
pub(crate) fn is_trouble_widespread(machines: &[Machine], matches: &[Match<'_>]) -> bool {
    let unwell = machines.iter().zip(matches).filter(|(machine, found)| {
        machine.status.phase == Phase::Ready && !found.node.is_some_and(|node| node.ready)
    });
    let (spot, others): (Vec<_>, Vec<_>) = unwell.partition(|(machine, _)| machine.spec.offering.spot);
    others.len() >= MANY || spot.len() >= MANY_SPOT
}

struct DeletionStop {
    reason: Reason,
    stops_buying: bool,
}

fn reason_to_stop(
    view: Option<&CloudView>,
    machines: &[Matched],
    unbroken_since: Time,
) -> Option<DeletionStop> {
    let listed = view.is_some_and(|view| view.listing.is_some());
    let vanished = servers_vanished(machines);
    match view.and_then(|view| view.failure.as_ref()) {
        Some(error) => Some(DeletionStop {
            reason: Reason::of(
                ReasonCode::ListingFailed,
                format!("the cloud's servers could not be listed: {error}"),
            ),
            stops_buying: !listed
                || error.kind == CloudErrorKind::Misconfigured
                || vanished.is_some_and(|stop| stop.stops_buying),
        }),
        None if !listed => Some(DeletionStop {
            reason: Reason::of(ReasonCode::NotListedYet, "the cloud's servers have not been listed yet"),
            stops_buying: true,
        }),
        None => vanished.or_else(|| nodes_vanished(machines, unbroken_since)),
    }
}

/// Credentials for the wrong project make every server vanish.
fn servers_vanished(machines: &[Matched]) -> Option<DeletionStop> {
    let launched = |machine: &Machine| machine.status.launched_at.unwrap_or(machine.created);
    let alive = |found: &Match| found.node.is_some_and(|node| node.ready);
    let (present, missing): (Vec<Matched>, Vec<Matched>) =
        machines.iter().partition(|(_, found)| found.exists());
    let missing: Vec<Matched> = missing
        .into_iter()
        .filter(|(machine, found)| found.listed_at.is_some_and(|at| at >= launched(machine) + LISTING_DELAY))
        // Spot instances do go all at once, and a cloud controller deletes the Nodes of servers that have gone.
        .filter(|(machine, found)| alive(found) || (found.node.is_some() && !machine.spec.offering.spot))
        .collect();
    let newest = missing.iter().map(|(machine, _)| launched(machine)).max()?;
    // A listed server that is older than a missing one shows that these credentials see our project.
    let is_right_project = present.iter().any(|(machine, _)| launched(machine) <= newest);
    let most_are_missing = missing.len() >= MANY && missing.len() >= present.len();
    let a_missing_server_has_a_ready_node = missing.iter().any(|(_, found)| alive(found));
    let is_listing_suspect = match is_right_project {
        true => most_are_missing && a_missing_server_has_a_ready_node,
        false => most_are_missing || a_missing_server_has_a_ready_node,
    };
    let message = format!(
        "{} of {} servers are missing from the cloud's listing; check that the credentials are for the right \
         project, or, if the servers are really gone, delete their Machines",
        missing.len(),
        missing.len() + present.len(),
    );
    is_listing_suspect.then(|| DeletionStop {
        reason: Reason::of(ReasonCode::ServersVanished, message),
        stops_buying: a_missing_server_has_a_ready_node && !is_right_project,
    })
}

/// In a copy of a cluster, the Machines' servers live on but their Nodes are elsewhere.
fn nodes_vanished(machines: &[Matched], unbroken_since: Time) -> Option<DeletionStop> {
    let count = |test: &dyn Fn(&Matched) -> bool| machines.iter().filter(|machine| test(machine)).count();
    let nodeless = count(&|(_, found)| found.node.is_none() && found.exists());
    let inherited =
        count(&|(machine, found)| clone_detection::may_be_inherited(machine, found, unbroken_since));
    let message = || {
        format!(
            "{} of {} servers have lost their Nodes, as if this were a copy of their cluster; \
             if they are this cluster's to delete, delete their Machines",
            nodeless.max(inherited),
            machines.len(),
        )
    };
    let most_have_lost_their_node = nodeless >= MANY && nodeless * 2 >= machines.len();
    (inherited > 0 || most_have_lost_their_node).then(|| DeletionStop {
        reason: Reason::of(ReasonCode::NodesVanished, message()),
        stops_buying: false,
    })
}
