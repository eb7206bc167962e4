//! Learning from moves that did not work out.
//!
//! The trial cluster cannot know every rule of every scheduler. Without a memory, a node whose pods only seem to
//! fit elsewhere would be removed and bought back for ever.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Shrink;
use super::candidate::Candidate;
use crate::{Name, Placement, Reason, Shape, Time};

/// For this long after a drain has begun, a pod like its pods that finds no node is put down to it.
const WATCH: Duration = Duration::from_mins(5);
const FIRST_REST: Duration = Duration::from_hours(1);
const LONGEST_REST: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Regrets {
    /// By the hash of the pods' shape.
    moves: BTreeMap<u64, Move>,
    /// Machines whose replacement could not take their pods, and when they may get another.
    misfits: BTreeMap<Name, Time>,
    /// By pool: swaps that were left half done, which leaves the pool dearer than it was.
    swaps: BTreeMap<Name, Move>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Move {
    began: Time,
    stranded: bool,
    /// How many moves in a row have stranded a pod. One alone may be load that grew at the same time.
    failures: u32,
}

impl Move {
    fn rests_until(&self) -> Option<Time> {
        let doublings = self.failures.checked_sub(2).filter(|_| self.stranded)?;
        Some(self.began + FIRST_REST.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_REST))
    }
}

fn key(shape: &Shape) -> u64 {
    FxBuildHasher.hash_one(shape)
}

impl Shrink<'_, '_> {
    pub(super) fn note_move(&mut self, node: &Candidate) {
        for pod in &node.tenants {
            let entry = self.pass.plan.memory.findings.regrets.moves.entry(key(&pod.shape)).or_default();
            (entry.began, entry.stranded) = (self.pass.now, false);
        }
    }

    pub(super) fn review_moves(&mut self) {
        let (regrets, now) = (&mut self.pass.plan.memory.findings.regrets, self.pass.now);
        regrets.misfits.retain(|_, until| now < *until);
        regrets.swaps.retain(|_, it| now < it.began + 2 * LONGEST_REST);
        regrets.moves.retain(|_, it| now < it.began + if it.stranded { 2 * LONGEST_REST } else { WATCH });
        if regrets.moves.values().all(|it| it.stranded) {
            return;
        }
        let mut seen = FxHashSet::default();
        for seated in self.trial.unbound() {
            if let Some(pod) = seated.pod
                && matches!(pod.placement, Placement::Unschedulable { .. })
                && seen.insert(seated.shape_id)
                && let Some(it) = regrets.moves.get_mut(&key(seated.shape)).filter(|it| !it.stranded)
            {
                (it.stranded, it.failures) = (true, it.failures + 1);
            }
        }
    }

    /// Whether the node's pods may be moved to save money.
    pub(super) fn moves_reliably(&mut self, node: &Candidate) -> Result<(), Reason> {
        let (moves, now) = (&self.pass.plan.memory.findings.regrets.moves, self.pass.now);
        if !moves.values().any(|it| it.rests_until() > Some(now)) {
            return Ok(());
        }
        let rests = node
            .tenants
            .iter()
            .filter_map(|pod| Some((moves.get(&key(&pod.shape))?.rests_until()?, &pod.key)));
        let Some((until, pod)) = rests.max() else { return Ok(()) };
        self.wait_until(Some(until), || {
            let message =
                format!("pods like {pod} found no node when they were last moved, though they seemed to fit");
            Reason::new("MovedInVain", message)
        })
    }

    pub(super) fn note_misfit(&mut self, old: &Candidate) {
        let misfits = &mut self.pass.plan.memory.findings.regrets.misfits;
        misfits.entry(old.machine.name.clone()).or_insert(self.pass.now + FIRST_REST);
    }

    /// Some of a swap's old nodes have gone, and this one's pods no longer fit.
    pub(super) fn note_half_done_swap(&mut self, old: &Candidate, group: &[Name]) {
        let regrets = &mut self.pass.plan.memory.findings.regrets;
        if !group.iter().any(|machine| regrets.misfits.contains_key(machine)) {
            let swap = regrets.swaps.entry(old.pool.name.clone()).or_default();
            *swap = Move { began: self.pass.now, stranded: true, failures: swap.failures + 1 };
        }
        self.note_misfit(old);
    }

    pub(super) fn note_finished_swap(&mut self, old: &Candidate) {
        self.pass.plan.memory.findings.regrets.swaps.remove(&old.pool.name);
    }

    /// Whether the node's pool may swap nodes for cheaper ones.
    pub(super) fn swaps_reliably(&mut self, node: &Candidate) -> Result<(), Reason> {
        let swaps = &self.pass.plan.memory.findings.regrets.swaps;
        self.wait_until(swaps.get(&node.pool.name).and_then(Move::rests_until), || {
            Reason::new("SwappedInVain", "the pool's last swaps were left half done")
        })
    }

    /// Whether another replacement may be bought for the node.
    pub(super) fn last_successor_fitted(&mut self, node: &Candidate) -> Result<(), Reason> {
        let until = self.pass.plan.memory.findings.regrets.misfits.get(&node.machine.name).copied();
        self.wait_until(until, || {
            Reason::new("ReplacementDidNotFit", "its pods did not fit on its last replacement")
        })
    }
}
