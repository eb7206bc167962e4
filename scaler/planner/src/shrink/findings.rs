//! What earlier passes found out about each node, so that an idle pass need not search again.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::time::Duration;

use rustc_hash::FxHasher;

use super::Shrink;
use super::candidate::Candidate;
use super::regrets::Regrets;
use crate::pass::Pass;
use crate::trial::Trial;
use crate::{Name, Reason, Time};

/// How many steps each search may take in one pass. A step holds one pod against one node or offering.
const STEPS: usize = 400_000;
/// The wait before a search that ran out of steps goes on.
const BREATHER: Duration = Duration::from_secs(1);
/// How often a changing cluster is searched again, if it is small...
const RECHECK: Duration = Duration::from_secs(10);
/// ...and how much rarer each node makes that.
const RECHECK_PER_NODE: Duration = Duration::from_millis(100);
/// The fingerprint misses small changes, such as a pod's labels.
const SHELF_LIFE: Duration = Duration::from_hours(1);

/// The latest answer to each question about each Machine.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Findings {
    pub(super) removable: Ledger,
    pub(super) rollable: Ledger,
    pub(super) cheaper: Ledger,
    pub(super) regrets: Regrets,
    /// The pools whose repair has been stopped by a mass failure, and when that ended, if it has.
    pub(super) brakes: BTreeMap<Name, Option<Time>>,
}

impl Findings {
    pub fn is_removable(&self, machine: &str) -> bool {
        self.removable.get(machine).is_some_and(|finding| finding.answer.is_ok())
    }
}

pub(super) type Ledger = BTreeMap<Name, Finding>;
type Shelf = fn(&mut Findings) -> &mut Ledger;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Finding {
    /// Since when the answer has been yes, or why it is no.
    pub answer: Result<Time, Reason>,
    found: Time,
    fingerprint: u64,
    was_empty: bool,
}

/// Tells whether a finding still stands.
pub(super) struct Outlook {
    fingerprint: u64,
    nodes: u32,
}

impl Outlook {
    pub fn new(pass: &Pass, trial: &Trial) -> Self {
        let state = &mut FxHasher::default();
        for node in trial.nodes().map(|id| trial.node(id)) {
            (node.state as u8, &node.allocatable, &node.used, node.pods.len()).hash(state);
            node.node.map(|node| (&node.labels, &node.taints, node.cordoned)).hash(state);
        }
        for pool in &pass.snapshot.pools {
            (&pool.hash, pool.weight, pool.min_nodes, pool.max_nodes, pool.max_monthly_cost).hash(state);
            (&pool.disruption, &pool.fault).hash(state);
            for offering in &pool.offerings {
                (&offering.id, &offering.price, &offering.images, offering.in_stock).hash(state);
                pass.fleet.rest(&pool.name, &offering.id).is_some().hash(state);
            }
        }
        let fleet = &pass.fleet;
        fleet.members.iter().for_each(|member| (member.status.phase, member.gone).hash(state));
        for (name, allowance) in fleet.pool_allowances.iter().chain(&fleet.cloud_allowances) {
            (name, allowance.at_most).hash(state);
        }
        Self { fingerprint: state.finish(), nodes: pass.snapshot.nodes.len() as u32 }
    }
}

/// One question, asked of many nodes in one pass. What is not asked again is forgotten.
pub(super) struct Inquiry {
    earlier: Ledger,
    ledger: Ledger,
    shelf: Shelf,
    step_limit: usize,
}

impl Inquiry {
    /// When the answer was last searched for, if ever.
    pub fn searched(&self, node: &Candidate) -> Option<Time> {
        Some(self.earlier.get(&node.machine.name)?.found)
    }

    /// Since when the answer had been yes, as of the last pass.
    pub fn idle_since(&self, node: &Candidate) -> Option<Time> {
        self.earlier.get(&node.machine.name)?.answer.as_ref().ok().copied()
    }
}

impl Shrink<'_, '_> {
    pub(super) fn open_inquiry(&mut self, shelf: Shelf) -> Inquiry {
        let earlier = std::mem::take(shelf(&mut self.pass.plan.memory.findings));
        Inquiry { earlier, ledger: Ledger::new(), shelf, step_limit: self.steps + STEPS }
    }

    pub(super) fn close_inquiry(&mut self, mut inquiry: Inquiry) {
        for name in &self.set_aside {
            inquiry.ledger.extend(inquiry.earlier.remove_entry(*name));
        }
        *(inquiry.shelf)(&mut self.pass.plan.memory.findings) = inquiry.ledger;
    }

    /// The earlier answer while it stands, else that of `search`. `None` if there is none and no step is left.
    pub(super) fn ask(
        &mut self,
        inquiry: &mut Inquiry,
        node: &Candidate,
        search: impl FnOnce(&mut Self) -> Result<(), Reason>,
    ) -> Option<Result<Time, Reason>> {
        let earlier = inquiry.earlier.remove(&node.machine.name);
        let stands = earlier.as_ref().is_some_and(|finding| self.stands(finding, node));
        let finding = if stands || !self.has_steps(inquiry) {
            earlier?
        } else {
            let since = earlier.and_then(|finding| finding.answer.ok()).unwrap_or(self.pass.now);
            let answer = search(self).map(|()| since);
            self.finding(node, answer)
        };
        let answer = finding.answer.clone();
        inquiry.ledger.insert(node.machine.name.clone(), finding);
        Some(answer)
    }

    /// Puts the question off, and returns why the answer was last no. That needs no pass at `until`, unless the
    /// cluster has changed since.
    pub(super) fn postpone(
        &mut self,
        inquiry: &mut Inquiry,
        node: &Candidate,
        until: Time,
    ) -> Option<Reason> {
        let earlier =
            inquiry.earlier.remove_entry(&node.machine.name).filter(|(_, finding)| finding.answer.is_err());
        if earlier.as_ref().is_none_or(|(_, finding)| finding.fingerprint != self.outlook.fingerprint) {
            self.pass.wake_at(until);
        }
        let (name, finding) = earlier?;
        let reason = finding.answer.clone().err();
        inquiry.ledger.insert(name, finding);
        reason
    }

    /// Notes that a yes did not hold when it was checked again.
    pub(super) fn retract(&self, inquiry: &mut Inquiry, node: &Candidate, reason: &Reason) {
        inquiry.ledger.insert(node.machine.name.clone(), self.finding(node, Err(reason.clone())));
    }

    fn finding(&self, node: &Candidate, answer: Result<Time, Reason>) -> Finding {
        Finding {
            answer,
            found: self.pass.now,
            fingerprint: self.outlook.fingerprint,
            was_empty: node.is_empty(),
        }
    }

    /// So that a long search does not keep what it has found from being done.
    pub(super) fn renew_steps(&self, inquiry: &mut Inquiry) {
        inquiry.step_limit = self.steps + STEPS;
    }

    pub(super) fn has_steps(&mut self, inquiry: &Inquiry) -> bool {
        let spent = self.steps >= inquiry.step_limit;
        if spent {
            self.pass.wake_at(self.pass.now + BREATHER);
        }
        !spent
    }

    fn stands(&mut self, finding: &Finding, node: &Candidate) -> bool {
        // Otherwise a node whose last pod has just ended could be given a replacement.
        if node.is_empty() && !finding.was_empty {
            return false;
        }
        if finding.fingerprint == self.outlook.fingerprint {
            return self.pass.now < finding.found + SHELF_LIFE;
        }
        // Periods start at the same moments for all nodes, so that they share one pass.
        let period = RECHECK.min(node.pool.disruption.idle_after) + RECHECK_PER_NODE * self.outlook.nodes;
        let period = (period.as_millis() as i64).max(1);
        let next_period = Time((finding.found.0.div_euclid(period) + 1) * period);
        self.pass.wake_at(next_period);
        self.pass.now < next_period
    }
}
