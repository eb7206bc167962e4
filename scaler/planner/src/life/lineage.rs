//! Telling this cluster's own Machines from those that came with a copy of another.
//!
//! In a copy, every Node that the backup held is gone or falls silent, while its server goes on working for the
//! original. So whatever is alive here shows that no copy was made since it came to be.

use std::time::Duration;

use super::matching::Match;
use crate::{Machine, Node, Pass, ServerState, Time};

/// A copy's Nodes read as Ready until Kubernetes misses their heartbeats, which takes under a minute.
const STALE_FOR: Duration = Duration::from_mins(3);

/// No copy is made faster, and the clocks that date Machines, Nodes and the leader differ by less.
const MARGIN: Duration = Duration::from_mins(1);

/// The time since which this has certainly been one and the same cluster.
pub(super) fn unbroken_since(pass: &mut Pass<'_>, matches: &[Match<'_>]) -> Time {
    let snapshot = pass.snapshot;
    // A copy's control plane may take over the Nodes of the original's, but not without a break.
    let alive_since = |node: &Node| if node.control_plane { node.ready_changed } else { node.created };
    let nodes = snapshot.nodes.iter().filter(|node| node.ready).map(|node| alive_since(node));
    let machines = snapshot.machines.iter().zip(matches);
    let machines = machines.filter(|(_, found)| is_alive(found)).map(|(machine, _)| machine.created);
    let known = &mut pass.plan.memory.life.unbroken_since;
    let since = nodes.chain(machines).chain(*known).fold(snapshot.watching_since, Time::min);
    if pass.now >= snapshot.watching_since + STALE_FOR {
        *known = Some(since);
    }
    since
}

/// Whether its server runs on, and nothing shows that its Node ever spoke to this cluster.
pub(super) fn may_be_inherited(machine: &Machine, found: &Match, unbroken_since: Time) -> bool {
    let last_heard = found.node.map(|node| node.ready_changed - STALE_FOR);
    let last_heard = last_heard.unwrap_or_default().max(machine.created);
    // A restore object by object dates everything anew, but for what a status says.
    let is_restored = machine.status.ready_at.is_some_and(|ready_at| ready_at + MARGIN < machine.created);
    let runs = found.found_by_id || found.listed.is_some_and(|server| server.state != ServerState::Ending);
    runs && !is_alive(found) && (last_heard + MARGIN < unbroken_since || is_restored && found.node.is_none())
}

fn is_alive(found: &Match) -> bool {
    found.node.is_some_and(|node| node.ready)
}
