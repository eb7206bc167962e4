use std::sync::Arc;
use std::time::Duration;

use super::money::Price;
use super::name::Name;
use super::node::NodeTemplate;
use super::pool::OfferingId;
use super::reason::Reason;
use super::reason_code::ReasonCode;
use super::revision::Revision;
use super::time::Time;

/// After a drain or a deletion that failed for a reason that may last, the node is left alone for this long.
pub(crate) const RETRY_AFTER_FAILURE: Duration = Duration::from_hours(1);

/// One server, from the intent to buy it until it is certainly gone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Machine {
    pub name: Name,
    pub spec: Arc<MachineSpec>,
    pub status: MachineStatus,
    pub boot: Boot,
    pub created: Time,
    /// Someone ran `kubectl delete machine`.
    pub deletion_requested: bool,
    pub replacement: Replacement,
    /// What its node has of its pool's settings.
    pub revision: Option<Arc<Revision>>,
    /// A write or a step is under way: it counts as ever, but takes no other step yet.
    pub busy: bool,
}

/// Whether a new node comes first when a person deletes a Machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Replacement {
    /// If its pods fit nowhere else, and one can be bought.
    #[default]
    IfNeeded,
    /// `slipway replace`.
    Always,
    /// `slipway remove`.
    Never,
}

impl Replacement {
    /// What a person did to a Machine that is deleted with this.
    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::IfNeeded => "the Machine was deleted",
            Self::Always => "the Machine was deleted by `slipway replace`",
            Self::Never => "the Machine was deleted by `slipway remove`",
        }
    }
}

/// Never changes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MachineSpec {
    pub pool: Name,
    pub offering: OfferingId,
    pub image: Name,
    pub node: NodeTemplate,
    pub price: Option<Price>,
    pub pool_hash: Name,
    pub join_timeout: Duration,
    /// The Machines that go once this one works.
    pub replaces: Vec<Name>,
    /// The code of the purchase's reason.
    pub bought_for: Name,
    /// Set if the server was there before the Machine.
    pub adopted: Option<Name>,
}

/// The part of the status that steps write. Times are stored to the second.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MachineStatus {
    pub phase: Phase,
    pub phase_since: Option<Time>,
    /// When the phase must be over. Before Ready, the ticket is good until then. In Ready, it is set while the
    /// node waits to be drained.
    pub deadline: Option<Time>,
    /// Why it is in this phase.
    pub reason: Option<Reason>,
    pub provider_id: Option<Name>,
    /// When the cloud made the server, which is when paid hours count from.
    pub launched_at: Option<Time>,
    /// Its Node, once one has registered.
    pub node: Option<Name>,
    /// When it first worked: Ready, with its startup taints gone.
    pub ready_at: Option<Time>,
    /// It has run a pod other than a DaemonSet's.
    pub used: bool,
    /// In Ready: its Node is NotReady or missing.
    pub node_unready: bool,
    /// When that last changed, if it has in this phase.
    pub node_changed: Option<Time>,
}

impl MachineSpec {
    pub(crate) fn was_bought_for(&self, code: ReasonCode) -> bool {
        &*self.bought_for == code.as_str()
    }
}

impl MachineStatus {
    pub(crate) fn has_reason(&self, code: ReasonCode) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.is(code))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    #[default]
    Requested,
    Launched,
    Joining,
    Ready,
    Draining,
    Deleting,
}

/// What the join server has heard from the agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Boot {
    pub stage: Option<Name>,
    pub failure: Option<String>,
}
