//! The Machines and servers of one pass, as the lifecycle stage leaves them for the later stages.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::machine::{Machine, MachineStatus, Phase};
use super::name::Name;
use super::node::Node;
use super::pod::Pod;
use super::pool::{OfferingId, Pool, UnavailableOffering};
use super::reason::Reason;
use super::server::Server;
use super::time::Time;

#[derive(Debug, Default)]
pub(crate) struct Fleet<'a> {
    /// One for each of the snapshot's Machines, in the same order.
    pub members: Vec<Member<'a>>,
    pub unrecorded: Vec<UnrecordedServer<'a>>,
    /// Pools that are not listed may buy whatever their caps allow.
    pub pool_allowances: BTreeMap<Name, Allowance>,
    /// For all the pools of a cloud together.
    pub cloud_allowances: BTreeMap<Name, Allowance>,
    /// Clouds where nothing may be removed now.
    pub deletions_stopped: BTreeMap<Name, Reason>,
    pub unavailable_offerings: Vec<UnavailableOffering>,
    /// By pool: the offerings that the cloud has refused since the pool's launches began to fail.
    pub refused_offerings: BTreeMap<Name, BTreeSet<OfferingId>>,
    /// By cloud.
    pub last_refusals: BTreeMap<Name, LastRefusal>,
    /// Since when each node has been away for a planned reboot.
    pub rebooting: BTreeMap<Name, Time>,
    pub member_by_node: FxHashMap<&'a str, usize>,
    pub pods_by_node: FxHashMap<&'a str, Vec<&'a Pod>>,
}

#[derive(Debug)]
pub(crate) struct Member<'a> {
    pub machine: &'a Machine,
    /// Absent if the pool is gone, and the server is being let go.
    pub pool: Option<&'a Pool>,
    pub node: Option<&'a Node>,
    /// With this pass's step applied.
    pub status: MachineStatus,
    /// Its server is certainly gone, or was never made, so it counts against no cap.
    pub gone: bool,
    /// It is busy or has had its step, and can take no other in this pass.
    pub is_busy: bool,
    /// It is leaving, and something that may last is in the way. It then holds up no other node.
    pub stuck: bool,
    pub delete_protected: bool,
}

/// A server of ours, or of a pool's group, that no Machine records. It counts against every cap.
#[derive(Debug)]
pub(crate) struct UnrecordedServer<'a> {
    pub server: &'a Server,
    pub pool: Option<&'a Pool>,
    /// Set if it is being adopted.
    pub node: Option<&'a Node>,
    /// It is young and has no Node yet, so it is capacity.
    pub booting: bool,
}

/// How many more Machines may be bought in this pass.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Allowance {
    pub at_most: u32,
    pub reason: Reason,
}

/// The last time that a cloud had no stock or quota for a server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct LastRefusal {
    pub at: Time,
    /// It came after the create call had been accepted.
    pub was_late: bool,
}

impl<'a> Fleet<'a> {
    /// Why the pool must not buy this offering now.
    pub fn why_unavailable(&self, pool: &str, offering: &OfferingId) -> Option<&Reason> {
        let applies = |it: &&UnavailableOffering| {
            it.offering == *offering && it.pool.as_deref().is_none_or(|only| only == pool)
        };
        self.unavailable_offerings.iter().find(applies).map(|it| &it.reason)
    }

    /// The index in `members` of the Machine that this Node belongs to. Other Nodes are foreign.
    pub fn member_of(&self, node: &str) -> Option<usize> {
        self.member_by_node.get(node).copied()
    }

    /// The pods bound to a Node.
    pub fn pods_on(&self, node: &str) -> &[&'a Pod] {
        self.pods_by_node.get(node).map_or(&[], Vec::as_slice)
    }
}

impl Member<'_> {
    /// On its way to Ready: capacity, at its predicted size and with its startup taints ignored.
    pub fn is_booting(&self) -> bool {
        !self.gone && self.status.phase < Phase::Ready
    }

    /// No longer capacity, though it counts against the caps until it is `gone`.
    pub fn is_leaving(&self) -> bool {
        self.gone || self.status.phase > Phase::Ready
    }
}
