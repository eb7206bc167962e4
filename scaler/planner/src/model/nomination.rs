//! What steering writes to a pending pod.

use super::name::Name;
use super::pod::PodKey;

/// What a pending pod's `status.nominatedNodeName` should say. The scheduler tries that node first, and keeps the
/// pod's room there from others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodNomination {
    pub pod: PodKey,
    /// `None` withdraws Slipway's nomination.
    pub node: Option<Name>,
    /// The pod says so already.
    pub is_written: bool,
    /// Nodes are arriving, so it is written again as soon as the scheduler clears it. Otherwise it waits until the
    /// scheduler is idle, as each one that is cleared makes the scheduler try all pending pods again.
    pub is_urgent: bool,
}
