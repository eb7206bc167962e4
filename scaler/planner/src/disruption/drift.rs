//! Replacing nodes that have an old image, differ from their pool, or are too old.

use std::collections::BTreeMap;

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use super::evaluation::Evaluation;
use super::soak::Canaries;
use crate::lifecycle;
use crate::model::{ConditionType, DrainWait, Name, Pool, Purchase, Reason, ReasonCode, short_duration};
use crate::provisioning::PlannedNode;

/// Why a node is not rolled now.
enum Stop {
    /// Its turn will come.
    Waiting(Reason),
    /// Something has to change first.
    Blocked(Reason),
}

impl<'a> Disruptor<'_, 'a> {
    /// Returns the nodes that are not due for replacement.
    pub(super) fn replace_drifted(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let mut evaluation = self.start_evaluation(|memory| &mut memory.rollable);
        let (mut current, mut outdated) = (Vec::new(), Vec::new());
        for node in nodes {
            match self.outdated(&node) {
                Some(why) => outdated.push((node, why)),
                None => current.push(node),
            }
        }
        outdated.sort_by_key(|(node, _)| (node.wait.is_none(), node.launched));
        let mut pools: BTreeMap<&Name, (&Pool, u32)> = BTreeMap::new();
        let mut canaries = Canaries::default();
        for (node, why) in &outdated {
            pools.entry(&node.pool.name).or_insert((node.pool, 0)).1 += 1;
            match self.replace_drifted_node(&mut evaluation, &mut canaries, node, why) {
                Ok(()) => {}
                Err(Stop::Waiting(reason)) => {
                    self.preview_replacement(node, why);
                    self.explain(node, reason);
                }
                Err(Stop::Blocked(reason)) => {
                    let message = format!("node {} cannot be rolled: {}", node.node.name, reason.message);
                    self.pass.set_condition(
                        &node.pool.name,
                        ConditionType::RolloutBlocked,
                        Reason::new(&reason.code, message),
                    );
                    self.explain(node, reason);
                }
            }
        }
        for (pool, count) in pools.into_values() {
            self.pass.set_condition(
                &pool.name,
                ConditionType::Rolling,
                Reason::of(ReasonCode::NodesOutdated, format!("nodes left to replace: {count}")),
            );
        }
        self.finish_evaluation(evaluation);
        current
    }

    fn preview_replacement(&mut self, node: &Candidate<'a>, why: &Reason) {
        if !self.pass.snapshot.settings.preview_rollouts {
            return;
        }
        for PlannedNode { pool, offering, image, .. } in self.plan_in_its_place(node).unwrap_or_default() {
            self.pass.output.later_purchases.push(Purchase {
                pool: pool.name.clone(),
                offering: offering.id.clone(),
                image,
                node: offering.node.clone(),
                price: offering.price.clone(),
                reason: why.clone(),
                pods: Vec::new(),
                replaces: vec![node.machine.name.clone()],
            });
        }
    }

    fn plan_roll(&mut self, node: &Candidate<'a>) -> Result<Vec<PlannedNode<'a>>, Reason> {
        match self.must_go_first(node) {
            true => self.plan_in_its_place(node),
            false => self.plan_replacement(node).map_err(|refusal| refusal.reason),
        }
    }

    fn replace_drifted_node(
        &mut self,
        evaluation: &mut Evaluation,
        canaries: &mut Canaries<'a>,
        node: &Candidate<'a>,
        why: &Reason,
    ) -> Result<(), Stop> {
        match node.stays.clone().filter(|_| node.blocked) {
            Some(obstacle) if obstacle.is(ReasonCode::NotEmpty) => return Err(Stop::Waiting(obstacle)),
            Some(obstacle) if !obstacle.is(ReasonCode::PodDisruptionBudget) => {
                return Err(Stop::Blocked(obstacle));
            }
            _ => {}
        }
        self.last_replacement_fitted(node).map_err(Stop::Blocked)?;
        self.last_replacement_joined(node.pool).map_err(Stop::Blocked)?;
        let possible =
            |disruptor: &mut Self| disruptor.simulate(|disruptor| disruptor.plan_roll(node).map(drop));
        // One that waits stays tainted through whatever else holds it up for a while.
        self.keep_waiting.insert(node.member);
        self.is_disruption_allowed(node, self.boot_time(node)).map_err(Stop::Waiting)?;
        self.may_buy_replacement(node.pool).map_err(Stop::Waiting)?;
        self.await_canary(canaries, node).map_err(Stop::Waiting)?;
        if !why.is(ReasonCode::MaxNodeAge) {
            self.await_earlier_pools(node).map_err(Stop::Waiting)?;
        }
        let Some(answer) = self.evaluate_cached(evaluation, node, possible) else { return Ok(()) };
        let goes_first = answer.is_ok() && self.must_go_first(node);
        if goes_first {
            self.may_go_first(node).and_then(|()| self.has_budget_to_drain(node)).map_err(Stop::Waiting)?;
        }
        // Its room may have gone to the pods that its taint sent elsewhere. Once it is empty, it needs no replacement.
        if answer.is_ok() || node.wait.is_some() {
            self.await_jobs(node, DrainWait::ReplacedAfterJobs).map_err(Stop::Waiting)?;
        }
        answer.inspect_err(|_| _ = self.keep_waiting.remove(&node.member)).map_err(Stop::Blocked)?;
        self.await_pod_budgets(node).map_err(Stop::Blocked)?;

        let planned_nodes = self.attempt(|disruptor| {
            let planned_nodes = disruptor.plan_roll(node).map_err(|refusal| {
                disruptor.cache_failure(evaluation, node, &refusal);
                Stop::Blocked(refusal)
            })?;
            if goes_first && let Some(objection) = disruptor.objection_to_drain_without_room(node) {
                return Err(Stop::Blocked(objection));
            }
            disruptor.await_soak(canaries, &planned_nodes).map_err(Stop::Waiting)?;
            Ok(planned_nodes)
        })?;
        if goes_first {
            self.preview_replacement(node, why);
            let message = format!("{}, and it goes first as a cap leaves no room for another", why.message);
            self.drain_even_without_room(node, Reason::new(&why.code, message), ReasonCode::OldNodeFirst);
        } else {
            self.buy_replacements(planned_nodes, &[node], why);
        }
        Ok(())
    }

    /// After a new node has failed to join, the next is bought hours later, or once the pool or its image changes.
    fn last_replacement_joined(&mut self, pool: &Pool) -> Result<(), Reason> {
        let Some(record) = self.pass.records.get(&pool.name) else { return Ok(()) };
        let failure = record
            .failed_rollout
            .clone()
            .filter(|failure| failure.setup == lifecycle::boot_settings(pool, record));
        let Some(failure) = failure else { return Ok(()) };
        self.wait_until(Some(failure.until), || {
            let wait = short_duration(failure.until.since(failure.since));
            let message = format!(
                "the last new node did not join, so the next is tried after {wait} or as soon as the pool or its \
                 image changes. It was {}",
                failure.cause
            );
            Reason::of(ReasonCode::TrialNodeFailed, message)
        })
    }
}
