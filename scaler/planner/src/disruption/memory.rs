//! What the disruption stage hands to the next pass.

use std::collections::BTreeMap;

use super::recent_moves::RecentMoves;
use super::scale_in::ScaleInMemory;
use crate::model::{Name, Reason, Time};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct DisruptionMemory {
    pub(super) removable: AnswerCache,
    pub(super) rollable: AnswerCache,
    pub(super) cheaper: AnswerCache,
    pub(super) backoff: ConsolidationBackoff,
    pub(super) recent_moves: RecentMoves,
    pub(super) scale_in: ScaleInMemory,
    /// The pools whose repair has been stopped by a mass failure, and when that ended, if it has.
    pub(super) mass_failures: BTreeMap<Name, Option<Time>>,
}

impl DisruptionMemory {
    pub fn inherit_backoff(&mut self, machine: Name, reason: Reason) {
        self.backoff.inherited.insert(machine, reason);
    }

    pub fn is_removable(&self, machine: &str) -> bool {
        self.removable.get(machine).is_some_and(|cached| cached.answer.is_ok())
    }
}

/// The latest answer to one question, by Machine.
pub(crate) type AnswerCache = BTreeMap<Name, CachedAnswer>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CachedAnswer {
    /// Since when the answer has been yes, or why it is no.
    pub answer: Result<Time, Reason>,
    pub found: Time,
    pub fingerprint: u64,
    pub was_empty: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ConsolidationBackoff {
    /// By the hash of the pods' shape.
    pub moves: BTreeMap<u64, MoveAttempt>,
    /// Machines whose replacement could not take their pods, and when they may get another.
    pub too_small_replacements: BTreeMap<Name, Time>,
    /// By pool: consolidations that were left half done, which leaves the pool costlier than it was.
    pub consolidations: BTreeMap<Name, MoveAttempt>,
    /// In a preview: why the running scaler keeps each Machine, which may be one of these back-offs.
    pub inherited: BTreeMap<Name, Reason>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct MoveAttempt {
    pub began: Time,
    pub left_pending: bool,
    /// How many moves in a row have left a pod pending. One alone may be load that grew at the same time.
    pub failures: u32,
}
