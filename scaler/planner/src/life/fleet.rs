//! What the Machines' steps leave for buying and shrinking to work with.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Wait;
use super::spending::Rest;
use crate::{Machine, MachineStatus, Name, Node, OfferingId, Phase, Pod, Pool, Reason, Server, Time};

#[derive(Debug, Default)]
pub(crate) struct Fleet<'a> {
    /// One for each of the snapshot's Machines, in the same order.
    pub members: Vec<Member<'a>>,
    pub unrecorded: Vec<Unrecorded<'a>>,
    /// Pools that are not listed may buy whatever their caps allow.
    pub pool_allowances: BTreeMap<Name, Allowance>,
    /// For all the pools of a cloud together.
    pub cloud_allowances: BTreeMap<Name, Allowance>,
    /// Clouds where nothing may be removed now.
    pub held: BTreeMap<Name, Reason>,
    pub(super) rests: Vec<Rest>,
    pub(super) member_by_node: FxHashMap<&'a str, usize>,
    pub(super) pods_by_node: FxHashMap<&'a str, Vec<&'a Pod>>,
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
    pub engaged: bool,
    /// It is leaving, and something that may last is in the way. It then holds up no other node.
    pub stuck: bool,
    pub delete_protected: bool,
}

/// A server of ours, or of a pool's group, that no Machine records. It counts against every cap.
#[derive(Debug)]
pub(crate) struct Unrecorded<'a> {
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

/// How a Machine is asked to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    /// Evict its pods first. Undone if that cannot finish, or if a pod that may not be evicted arrives.
    Drain,
    /// As `Drain`, but undone if the node is not empty by this time.
    DrainBy(Time),
    /// Delete the server at once: its node is dead, and would never finish an eviction.
    Delete,
}

/// What becomes of a Ready Machine that is not drained yet.
pub(crate) enum WaitChange {
    Start {
        wait: Wait,
        since: Time,
        deadline: Time,
    },
    /// The node is put back into service.
    Cancel,
    /// The same, as a failed drain.
    GiveUp(String),
}

impl<'a> Fleet<'a> {
    /// Why the pool must not buy this offering now.
    pub fn rest(&self, pool: &str, offering: &OfferingId) -> Option<&Reason> {
        let applies =
            |rest: &&Rest| rest.offering == *offering && rest.pool.as_deref().is_none_or(|only| only == pool);
        self.rests.iter().find(applies).map(|rest| &rest.reason)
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
