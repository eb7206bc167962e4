//! Telling this cluster's own Machines from those that came with a copy of another.
//!
//! In a copy, every Node that the backup held is gone or falls silent, while its server goes on working for the
//! original. So whatever is alive here shows that no copy was made since it came to be.

use std::time::Duration;

use super::matching::Match;
use super::memory::LifecycleMemory;
use crate::model::{Machine, Node, ServerState, Time};
use crate::pass::Pass;

/// A copy's Nodes read as Ready until Kubernetes misses their heartbeats, which takes under a minute.
const STALE_FOR: Duration = Duration::from_mins(3);

/// No copy is made faster, and the clocks that date Machines, Nodes and the leader differ by less.
const MARGIN: Duration = Duration::from_mins(1);

/// The time since which this has certainly been one and the same cluster.
pub(crate) fn unbroken_since(pass: &Pass<'_>, memory: &mut LifecycleMemory, matches: &[Match<'_>]) -> Time {
    let snapshot = pass.snapshot;
    // A copy's control plane may take over the Nodes of the original's, but not without a break.
    let alive_since = |node: &Node| if node.control_plane { node.ready_changed } else { node.created };
    let nodes = snapshot.nodes.iter().filter(|node| node.ready).map(|node| alive_since(node));
    let machines = snapshot.machines.iter().zip(matches);
    let machines = machines.filter(|(_, found)| is_alive(found)).map(|(machine, _)| machine.created);
    let known = &mut memory.unbroken_since;
    let since = nodes.chain(machines).chain(*known).fold(snapshot.watching_since, Time::min);
    if pass.now >= snapshot.watching_since + STALE_FOR {
        *known = Some(since);
    }
    since
}

/// Whether its server runs on, and nothing shows that its Node ever spoke to this cluster.
pub(crate) fn may_be_inherited(machine: &Machine, found: &Match, unbroken_since: Time) -> bool {
    let server_runs =
        found.found_by_id || found.listed.is_some_and(|server| server.state != ServerState::Ending);
    if !server_runs || is_alive(found) {
        return false;
    }
    let last_heartbeat = found.node.map(|node| node.ready_changed - STALE_FOR);
    let last_heard = last_heartbeat.unwrap_or_default().max(machine.created);
    let fell_silent_before_this_cluster_began = last_heard + MARGIN < unbroken_since;

    // A restore object by object dates everything anew, but for what a status says.
    let was_ready_before_it_was_made =
        machine.status.ready_at.is_some_and(|ready_at| ready_at + MARGIN < machine.created);
    let was_restored_without_its_node = was_ready_before_it_was_made && found.node.is_none();

    fell_silent_before_this_cluster_began || was_restored_without_its_node
}

fn is_alive(found: &Match) -> bool {
    found.node.is_some_and(|node| node.ready)
}
