//! When what a cloud says cannot be trusted enough to delete by.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::fleet::Allowance;
use super::lineage;
use super::matching::Match;
use super::ready::VISIBILITY;
use super::unlisted::Lookups;
use crate::{CloudErrorKind, CloudView, Machine, Name, Pass, Phase, Reason, Time};

/// Fewer than this can be bad luck, or a person tidying up.
const MANY: usize = 3;
const MANY_SPOT: usize = 20;
const SERVERS_VANISHED: &str = "ServersVanished";
const FIRST_RELISTING: Duration = Duration::from_secs(5);

type Matched<'m, 'a> = (&'m Machine, &'m Match<'a>);

/// Stops deletions, and if need be purchases, in each cloud that is in doubt.
pub(super) fn weigh(pass: &mut Pass<'_>, matches: &[Match<'_>], lookups: &Lookups) {
    let snapshot = pass.snapshot;
    let incomplete_since = std::mem::take(&mut pass.plan.memory.life.incomplete_since);
    let unbroken_since = lineage::unbroken_since(pass, matches);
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
        let Some(doubt) = doubt(snapshot.clouds.get(cloud), &settled, unbroken_since) else { continue };
        if doubt.stops_buying {
            pass.fleet
                .cloud_allowances
                .insert(cloud.clone(), Allowance { at_most: 0, reason: doubt.reason.clone() });
        }
        let have_vanished = &*doubt.reason.code == SERVERS_VANISHED;
        if have_vanished {
            list_again_soon(pass, cloud, incomplete_since.get(cloud).copied());
        }
        // Every start begins without a listing, which is nothing to warn of.
        let has_answered =
            snapshot.clouds.get(cloud).is_some_and(|view| view.listing.is_some() || view.failure.is_some());
        if has_answered && !(have_vanished && lookups.awaited.contains(cloud)) {
            for pool in pools {
                pass.flag(pool, "DeletionsStopped", &doubt.reason);
            }
        }
        pass.fleet.held.insert(cloud.clone(), doubt.reason);
    }
}

/// The cloud may have had a bad moment. Each wait is as long as the trouble has lasted.
fn list_again_soon(pass: &mut Pass<'_>, cloud: &Name, incomplete_since: Option<Time>) {
    let Some(listing) = pass.snapshot.clouds.get(cloud).and_then(|view| view.listing.as_ref()) else {
        return;
    };
    let since = incomplete_since.unwrap_or(listing.started);
    pass.plan.memory.life.incomplete_since.insert(cloud.clone(), since);
    let due = listing.started + listing.started.since(since).max(FIRST_RELISTING);
    if pass.now >= due {
        pass.plan.relist.push(cloud.clone());
    }
    pass.wake_at(due);
}

/// Asking after each server would miss that they vanished together, and could use up the rate limit.
pub(super) fn is_trouble_widespread(machines: &[Machine], matches: &[Match<'_>]) -> bool {
    let unwell = machines.iter().zip(matches).filter(|(machine, found)| {
        machine.status.phase == Phase::Ready && !found.node.is_some_and(|node| node.ready)
    });
    let (spot, others): (Vec<_>, Vec<_>) = unwell.partition(|(machine, _)| machine.spec.offering.spot);
    others.len() >= MANY || spot.len() >= MANY_SPOT
}

struct Doubt {
    reason: Reason,
    stops_buying: bool,
}

fn doubt(view: Option<&CloudView>, machines: &[Matched], unbroken_since: Time) -> Option<Doubt> {
    let listed = view.is_some_and(|view| view.listing.is_some());
    let vanished = servers_vanished(machines);
    match view.and_then(|view| view.failure.as_ref()) {
        Some(error) => Some(Doubt {
            reason: Reason::new("ListingFailed", format!("the cloud's servers could not be listed: {error}")),
            stops_buying: !listed
                || error.kind == CloudErrorKind::Misconfigured
                || vanished.is_some_and(|doubt| doubt.stops_buying),
        }),
        None if !listed => Some(Doubt {
            reason: Reason::new("NotListedYet", "the cloud's servers have not been listed yet"),
            stops_buying: true,
        }),
        None => vanished.or_else(|| nodes_vanished(machines, unbroken_since)),
    }
}

/// Credentials for the wrong project make every server vanish.
fn servers_vanished(machines: &[Matched]) -> Option<Doubt> {
    let launched = |machine: &Machine| machine.status.launched_at.unwrap_or(machine.created);
    let alive = |found: &Match| found.node.is_some_and(|node| node.ready);
    let (present, missing): (Vec<Matched>, Vec<Matched>) =
        machines.iter().partition(|(_, found)| found.exists());
    let missing: Vec<Matched> = missing
        .into_iter()
        .filter(|(machine, found)| found.listed_at.is_some_and(|at| at >= launched(machine) + VISIBILITY))
        // Spot instances do go all at once, and a cloud controller deletes the Nodes of servers that have gone.
        .filter(|(machine, found)| alive(found) || (found.node.is_some() && !machine.spec.offering.spot))
        .collect();
    let newest = missing.iter().map(|(machine, _)| launched(machine)).max()?;
    let right_project = present.iter().any(|(machine, _)| launched(machine) <= newest);
    let many = missing.len() >= MANY && missing.len() >= present.len();
    let some_alive = missing.iter().any(|(_, found)| alive(found));
    let suspicious = if right_project { many && some_alive } else { many || some_alive };
    let message = format!(
        "{} of {} servers are missing from the cloud's listing; check that the credentials are for the right \
         project, or, if the servers are really gone, delete their Machines",
        missing.len(),
        missing.len() + present.len(),
    );
    suspicious.then(|| Doubt {
        reason: Reason::new(SERVERS_VANISHED, message),
        stops_buying: some_alive && !right_project,
    })
}

/// In a copy of a cluster, the Machines' servers live on but their Nodes are elsewhere.
fn nodes_vanished(machines: &[Matched], unbroken_since: Time) -> Option<Doubt> {
    let count = |test: &dyn Fn(&Matched) -> bool| machines.iter().filter(|machine| test(machine)).count();
    let nodeless = count(&|(_, found)| found.node.is_none() && found.exists());
    let inherited = count(&|(machine, found)| lineage::may_be_inherited(machine, found, unbroken_since));
    let message = || {
        format!(
            "{} of {} servers have lost their Nodes, as if this were a copy of their cluster; \
             if they are this cluster's to delete, delete their Machines",
            nodeless.max(inherited),
            machines.len(),
        )
    };
    (inherited > 0 || (nodeless >= MANY && nodeless * 2 >= machines.len()))
        .then(|| Doubt { reason: Reason::new("NodesVanished", message()), stops_buying: false })
}
