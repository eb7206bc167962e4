//! Replacing nodes that have an old image, differ from their pool, or are too old.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use super::evaluation::Evaluation;
use super::images::has_proved_itself;
use crate::lifecycle;
use crate::model::{ConditionType, DrainWait, Member, Name, Pool, Reason, ReasonCode, Time, short_duration};
use crate::provisioning::PlannedNode;

/// What this pass has bought a first node of.
#[derive(Default)]
struct Canaries<'a> {
    pools: BTreeSet<&'a Name>,
    images: BTreeSet<Name>,
}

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
                Err(Stop::Waiting(reason)) => self.explain(node, reason),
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

    pub(super) fn outdated(&mut self, node: &Candidate) -> Option<Reason> {
        let (pool, name) = (node.pool, &node.node.name);
        if pool.fault.is_some() {
            return None;
        }
        if pool.disruption.roll && has_drifted(&node.machine.spec.pool_hash, &pool.hash) {
            return Some(Reason::of(
                ReasonCode::PoolChanged,
                format!("the pool has changed since node {name} was made"),
            ));
        }
        if let Some(image) = self.better_image(node).filter(|_| pool.disruption.roll) {
            return Some(Reason::of(
                ReasonCode::NewImage,
                format!("node {name} is not made from image {image}"),
            ));
        }
        let expires = node.launched + pool.disruption.max_node_age?;
        self.pass.wake_at(expires);
        (self.pass.now >= expires)
            .then(|| Reason::of(ReasonCode::MaxNodeAge, format!("node {name} has reached maxNodeAge")))
    }

    /// While the newest image is bad, only nodes made from a bad one are rolled.
    fn better_image<'n>(&self, node: &Candidate<'n>) -> Option<&'n Name> {
        let spec = &node.machine.spec;
        let images = &node.pool.offerings.iter().find(|offering| offering.id == spec.offering)?.images;
        let record = self.pass.records.get(&node.pool.name);
        let is_bad = |image: &Name| record.is_some_and(|record| record.bad_images.contains(image));
        let best = images.iter().find(|image| !is_bad(image))?;
        let both_known = !spec.image.is_empty() && !best.is_empty();
        let wanted = both_known && *best != spec.image && (!is_bad(&images[0]) || is_bad(&spec.image));
        wanted.then_some(best)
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
        let possible = |disruptor: &mut Self| {
            disruptor.simulate(|disruptor| disruptor.plan_replacement(node).map(drop).map_err(|no| no.reason))
        };
        // One that waits stays tainted through whatever else holds it up for a while.
        self.keep_waiting.insert(node.member);
        self.is_disruption_allowed(node, self.boot_time(node)).map_err(Stop::Waiting)?;
        self.may_buy_replacement(node.pool).map_err(Stop::Waiting)?;
        let waiting_for_canary =
            || Stop::Waiting(Reason::of(ReasonCode::AwaitingTrial, "one new node has to work first"));
        if canaries.pools.contains(&node.pool.name) {
            return Err(waiting_for_canary());
        }
        let Some(answer) = self.evaluate_cached(evaluation, node, possible) else { return Ok(()) };
        // Its room may have gone to the pods that its taint sent elsewhere. Once it is empty, it needs no replacement.
        if answer.is_ok() || node.wait.is_some() {
            self.await_jobs(node, DrainWait::ReplacedAfterJobs).map_err(Stop::Waiting)?;
        }
        answer.inspect_err(|_| _ = self.keep_waiting.remove(&node.member)).map_err(Stop::Blocked)?;
        self.await_pod_budgets(node).map_err(Stop::Blocked)?;

        let planned_nodes = self.attempt(|disruptor| {
            let planned_nodes = disruptor.plan_replacement(node).map_err(|refusal| {
                disruptor.cache_failure(evaluation, node, &refusal.reason);
                Stop::Blocked(refusal.reason)
            })?;
            if let Some(unproven) = planned_nodes.iter().find(|planned| !disruptor.is_proven(planned)) {
                canaries.pools.insert(&node.pool.name);
                let is_first =
                    canaries.images.insert(unproven.image.clone()) || disruptor.has_image_worked(unproven);
                if disruptor.pool_state(node.pool).being_replaced > 0
                    || !is_first
                    || disruptor.has_canary(unproven)
                {
                    return Err(waiting_for_canary());
                }
            }
            Ok(planned_nodes)
        })?;
        self.buy_replacements(planned_nodes, &[node], why);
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

    /// Whether a node of this image and of today's pool has worked for the pool's `soakTime`.
    fn is_proven(&self, planned: &PlannedNode) -> bool {
        self.pass.fleet.members.iter().any(|member| is_like(member, planned) && self.has_soaked(member))
    }

    fn has_image_worked(&self, planned: &PlannedNode) -> bool {
        let mut members = self.pass.fleet.members.iter();
        planned.image.is_empty()
            || members.any(|member| member.machine.spec.image == planned.image && self.has_soaked(member))
    }

    /// Whether a node like this one is soaking, or another pool is the first to try its image.
    fn has_canary(&mut self, planned: &PlannedNode) -> bool {
        let is_new_image = !self.has_image_worked(planned);
        let is_canary = |member: &&Member| {
            let spec = &member.machine.spec;
            let is_working = member.is_booting() || member.node.is_some_and(|node| node.ready);
            let tries_image = is_new_image && spec.image == planned.image && !spec.replaces.is_empty();
            let is_soaking = is_like(member, planned) && has_proved_itself(self.pass, member);
            !member.is_leaving()
                && is_working
                && (is_soaking || tries_image && spec.pool != planned.pool.name)
        };
        let soak_ends: Vec<_> = self.pass.fleet.members.iter().filter(is_canary).map(soaked_at).collect();
        soak_ends.iter().flatten().for_each(|&time| self.pass.wake_at(time));
        !soak_ends.is_empty()
    }

    fn has_soaked(&self, member: &Member) -> bool {
        has_proved_itself(self.pass, member) && soaked_at(member).is_some_and(|time| time <= self.pass.now)
    }
}

fn is_like(member: &Member, planned: &PlannedNode) -> bool {
    let spec = &member.machine.spec;
    spec.pool == planned.pool.name
        && spec.image == planned.image
        && !has_drifted(&spec.pool_hash, &planned.pool.hash)
}

fn soaked_at(member: &Member) -> Option<Time> {
    Some(member.status.ready_at? + member.pool?.disruption.soak_time)
}

/// Hashes of different versions say nothing about each other, so upgrading Slipway rolls no node.
fn has_drifted(made_with: &str, current: &str) -> bool {
    let parts = made_with.split_once(':').zip(current.split_once(':'));
    parts.is_some_and(|((old_version, old), (version, digest))| old_version == version && old != digest)
}
