//! A Machine's life, from the intent to buy a server until it is certainly gone.
//!
//! This is the first stage of a pass. It gives each Machine its [`step`](step::step), and leaves a [`Fleet`]
//! for buying and shrinking to work with.

mod advance;
mod boot;
mod delete;
mod deletion;
mod doubt;
mod drain;
mod evict;
mod fleet;
mod launch;
mod lineage;
mod matching;
mod ownership;
mod ready;
mod spending;
mod step;
mod stock;
mod track;
mod unlisted;
mod waiting;

pub use deletion::Deletion;
pub use spending::Rest;

use std::collections::BTreeMap;

pub(crate) use advance::{cancel_drain, remove, set_wait};
pub(crate) use fleet::*;
use matching::Index;
pub(crate) use spending::setup;
pub(crate) use step::brief;
pub(crate) use stock::Stock;
use track::Track;
pub(crate) use track::doubling;
pub(crate) use waiting::Wait;

use crate::{Action, Machine, Name, Pass, Placement, Reason, Time};

/// Why a Machine that never worked is being deleted. Upstream's name, as is the next.
pub(crate) const JOIN_FAILED: &str = "ScaleUpTimedOut";
/// Why a Machine is Ready again.
pub(crate) const DRAIN_FAILED: &str = "ScaleDownFailed";
/// The same, when pending pods needed its node.
pub(crate) const DRAIN_CANCELLED: &str = "DrainCancelled";
/// The same, when the cloud would not delete its server.
pub(crate) const DELETE_FAILED: &str = "DeleteFailed";
/// Why a node that is not needed goes.
pub(crate) const EMPTY: &str = "Empty";
pub(crate) const UNDERUSED: &str = "Underused";
/// Why a node that is out of date is replaced.
pub(crate) const POOL_CHANGED: &str = "PoolChanged";
pub(crate) const NEW_IMAGE: &str = "NewImage";
/// Why a dead node goes.
pub(crate) const REPAIR: &str = "Repair";
/// Why a node is drained although Jobs run on it.
pub(crate) const JOB_TIMEOUT: &str = "JobTimeout";

/// What this stage hands to the next pass.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LifeMemory {
    tracks: BTreeMap<Name, Track>,
    pub rests: Vec<Rest>,
    setbacks: BTreeMap<Name, spending::Setback>,
    /// By cloud.
    refusals: BTreeMap<Name, stock::LastRefusal>,
    /// The cloud and time of each deleted server that a listing may still show.
    departed: BTreeMap<Name, (Name, Time)>,
    /// Since when this is known not to be a copy of another cluster.
    unbroken_since: Option<Time>,
    /// By cloud: when the first of the listings in a row began that have lacked servers.
    incomplete_since: BTreeMap<Name, Time>,
}

pub(crate) fn run(pass: &mut Pass<'_>) {
    let snapshot = pass.snapshot;
    let mut tracks = std::mem::take(&mut pass.plan.memory.life.tracks);
    for report in &snapshot.reports {
        tracks.entry(report.machine.clone()).or_default().hear(report, &snapshot.settings.cluster_id);
    }
    for pod in &snapshot.pods {
        if let Placement::Bound(node) = &pod.placement {
            pass.fleet.pods_by_node.entry(node).or_default().push(pod);
        }
    }
    let index = Index::new(snapshot);
    let heard = |machine: &Machine| tracks.get(&machine.name).and_then(Track::server);
    let matches: Vec<_> =
        snapshot.machines.iter().map(|machine| index.machine(machine, heard(machine), snapshot)).collect();
    let lookups = unlisted::Lookups::choose(&snapshot.machines, &matches, &tracks);
    doubt::weigh(pass, &matches, &lookups);
    advance::all(pass, &matches, tracks, &lookups);
    ownership::forget_departed(pass);
    if snapshot.uninstalling {
        stand_down(pass);
    } else {
        ownership::survey(pass, &index, &matches);
    }
    spending::limit(pass);
    release_pools(pass);
}

fn stand_down(pass: &mut Pass<'_>) {
    let reason = Reason::new("Uninstalling", "Slipway's CRDs are being deleted");
    for pool in &pass.snapshot.pools {
        pass.fleet
            .cloud_allowances
            .insert(pool.cloud.clone(), Allowance { at_most: 0, reason: reason.clone() });
        pass.fleet.held.insert(pool.cloud.clone(), reason.clone());
    }
}

fn release_pools(pass: &mut Pass<'_>) {
    let snapshot = pass.snapshot;
    for pool in snapshot.pools.iter().filter(|pool| pool.deleting) {
        if !snapshot.machines.iter().any(|machine| machine.spec.pool == pool.name) {
            pass.plan.actions.push(Action::ReleasePool { pool: pool.name.clone() });
        }
    }
}
