//! Caches the answer for each node, so that an idle pass need not search again.

use std::time::Duration;

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use super::memory::{AnswerCache, CachedAnswer, DisruptionMemory};
use crate::model::{Reason, Time};

/// How many fit checks, of one pod on one node or offering, each search may make in one pass.
const FIT_CHECKS_PER_SEARCH: usize = 400_000;
/// The wait before a search that ran out of fit checks goes on.
const RESUME_AFTER: Duration = Duration::from_secs(1);
/// How often a changing cluster is searched again, if it is small...
const RECHECK: Duration = Duration::from_secs(10);
/// ...and how much rarer each node makes that.
const RECHECK_PER_NODE: Duration = Duration::from_millis(100);
/// The fingerprint misses small changes, such as a pod's labels.
const LONGEST_CACHED: Duration = Duration::from_hours(1);

type CacheSelector = fn(&mut DisruptionMemory) -> &mut AnswerCache;

/// One question, asked of many nodes in one pass. What is not asked again is forgotten.
pub(crate) struct Evaluation {
    earlier: AnswerCache,
    answers: AnswerCache,
    select_cache: CacheSelector,
    fit_check_limit: usize,
}

impl Evaluation {
    /// When the answer was last searched for, if ever.
    pub fn searched(&self, node: &Candidate) -> Option<Time> {
        Some(self.earlier.get(&node.machine.name)?.found)
    }

    /// Since when the answer had been yes, as of the last pass.
    pub fn yes_since(&self, node: &Candidate) -> Option<Time> {
        self.earlier.get(&node.machine.name)?.answer.as_ref().ok().copied()
    }
}

impl Disruptor<'_, '_> {
    pub(super) fn start_evaluation(&mut self, select_cache: CacheSelector) -> Evaluation {
        let earlier = std::mem::take(select_cache(self.memory));
        Evaluation {
            earlier,
            answers: AnswerCache::new(),
            select_cache,
            fit_check_limit: self.fit_checks + FIT_CHECKS_PER_SEARCH,
        }
    }

    pub(super) fn finish_evaluation(&mut self, mut evaluation: Evaluation) {
        for name in &self.keep_cached_answers_for {
            evaluation.answers.extend(evaluation.earlier.remove_entry(*name));
        }
        *(evaluation.select_cache)(self.memory) = evaluation.answers;
    }

    /// The earlier answer while it stands, else that of `search`. `None` if there is none and no fit check is left.
    pub(super) fn evaluate_cached(
        &mut self,
        evaluation: &mut Evaluation,
        node: &Candidate,
        search: impl FnOnce(&mut Self) -> Result<(), Reason>,
    ) -> Option<Result<Time, Reason>> {
        let earlier = evaluation.earlier.remove(&node.machine.name);
        let is_cache_valid = earlier.as_ref().is_some_and(|cached| self.is_cache_valid(cached, node));
        let cached = if is_cache_valid || !self.has_fit_checks_left(evaluation) {
            earlier?
        } else {
            let since = earlier.and_then(|cached| cached.answer.ok()).unwrap_or(self.pass.now);
            let answer = search(self).map(|()| since);
            self.cached(node, answer)
        };
        let answer = cached.answer.clone();
        evaluation.answers.insert(node.machine.name.clone(), cached);
        Some(answer)
    }

    /// Puts the question off, and returns why the answer was last no. That needs no pass at `until`, unless the
    /// cluster has changed since.
    pub(super) fn postpone(
        &mut self,
        evaluation: &mut Evaluation,
        node: &Candidate,
        until: Time,
    ) -> Option<Reason> {
        let earlier =
            evaluation.earlier.remove_entry(&node.machine.name).filter(|(_, cached)| cached.answer.is_err());
        if earlier.as_ref().is_none_or(|(_, cached)| cached.fingerprint != self.fingerprint.hash) {
            self.pass.wake_at(until);
        }
        let (name, cached) = earlier?;
        let reason = cached.answer.clone().err();
        evaluation.answers.insert(name, cached);
        reason
    }

    /// Notes that a yes did not hold when it was checked again.
    pub(super) fn cache_failure(&self, evaluation: &mut Evaluation, node: &Candidate, reason: &Reason) {
        evaluation.answers.insert(node.machine.name.clone(), self.cached(node, Err(reason.clone())));
    }

    fn cached(&self, node: &Candidate, answer: Result<Time, Reason>) -> CachedAnswer {
        CachedAnswer {
            answer,
            found: self.pass.now,
            fingerprint: self.fingerprint.hash,
            was_empty: node.is_empty(),
        }
    }

    /// So that a long search does not keep what it has found from being done.
    pub(super) fn renew_fit_checks(&self, evaluation: &mut Evaluation) {
        evaluation.fit_check_limit = self.fit_checks + FIT_CHECKS_PER_SEARCH;
    }

    pub(super) fn has_fit_checks_left(&mut self, evaluation: &Evaluation) -> bool {
        let spent = self.fit_checks >= evaluation.fit_check_limit;
        if spent {
            self.pass.wake_at(self.pass.now + RESUME_AFTER);
        }
        !spent
    }

    fn is_cache_valid(&mut self, cached: &CachedAnswer, node: &Candidate) -> bool {
        // Otherwise a node whose last pod has just ended could be given a replacement.
        if node.is_empty() && !cached.was_empty {
            return false;
        }
        if cached.fingerprint == self.fingerprint.hash {
            return self.pass.now < cached.found + LONGEST_CACHED;
        }
        // Periods start at the same moments for all nodes, so that they share one pass.
        let period = RECHECK.min(node.pool.disruption.idle_after) + RECHECK_PER_NODE * self.fingerprint.nodes;
        let period = (period.as_millis() as i64).max(1);
        let next_period = Time((cached.found.0.div_euclid(period) + 1) * period);
        self.pass.wake_at(next_period);
        self.pass.now < next_period
    }
}
