//! Replacing nodes that have an old image, differ from their pool, or are too old.

use std::collections::{BTreeMap, BTreeSet};

use super::Shrink;
use super::blockers::POD_BUDGET;
use super::candidate::Candidate;
use super::findings::Inquiry;
use super::images::has_proved_itself;
use crate::buy::Order;
use crate::life::{self, Member, Wait};
use crate::{Name, Pool, Reason, Time};

/// The kind of the pool's condition while a rollout cannot go on by itself.
pub(super) const BLOCKED: &str = "RolloutBlocked";

/// What this pass has bought a first node of.
#[derive(Default)]
struct OnTrial<'a> {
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

impl<'a> Shrink<'_, 'a> {
    /// Returns the nodes that are up to date.
    pub(super) fn roll(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let mut inquiry = self.open_inquiry(|findings| &mut findings.rollable);
        let (mut current, mut outdated) = (Vec::new(), Vec::new());
        for node in nodes {
            match self.outdated(&node) {
                Some(why) => outdated.push((node, why)),
                None => current.push(node),
            }
        }
        outdated.sort_by_key(|(node, _)| (node.wait.is_none(), node.launched));
        let mut pools: BTreeMap<&Name, (&Pool, u32)> = BTreeMap::new();
        let mut on_trial = OnTrial::default();
        for (node, why) in &outdated {
            pools.entry(&node.pool.name).or_insert((node.pool, 0)).1 += 1;
            match self.roll_one(&mut inquiry, &mut on_trial, node, why) {
                Ok(()) => {}
                Err(Stop::Waiting(reason)) => self.explain(node, reason),
                Err(Stop::Blocked(reason)) => {
                    let message = format!("node {} cannot be rolled: {}", node.node.name, reason.message);
                    self.report(node.pool, BLOCKED, Reason::new(&reason.code, message));
                    self.explain(node, reason);
                }
            }
        }
        for (pool, count) in pools.into_values() {
            self.report(
                pool,
                "Rolling",
                Reason::new("NodesOutdated", format!("nodes left to replace: {count}")),
            );
        }
        self.close_inquiry(inquiry);
        current
    }

    pub(super) fn outdated(&mut self, node: &Candidate) -> Option<Reason> {
        let (pool, name) = (node.pool, &node.node.name);
        if pool.fault.is_some() {
            return None;
        }
        if pool.disruption.roll && has_drifted(&node.machine.spec.pool_hash, &pool.hash) {
            return Some(Reason::new(
                life::POOL_CHANGED,
                format!("the pool has changed since node {name} was made"),
            ));
        }
        if let Some(image) = self.better_image(node).filter(|_| pool.disruption.roll) {
            return Some(Reason::new(life::NEW_IMAGE, format!("node {name} is not made from image {image}")));
        }
        let expires = node.launched + pool.disruption.max_node_age?;
        self.pass.wake_at(expires);
        (self.pass.now >= expires)
            .then(|| Reason::new("MaxNodeAge", format!("node {name} has reached maxNodeAge")))
    }

    /// While the newest image is bad, only nodes made from a bad one are rolled.
    fn better_image<'n>(&self, node: &Candidate<'n>) -> Option<&'n Name> {
        let spec = &node.machine.spec;
        let images = &node.pool.offerings.iter().find(|offering| offering.id == spec.offering)?.images;
        let record = self.pass.plan.memory.records.get(&node.pool.name);
        let is_bad = |image: &Name| record.is_some_and(|record| record.bad_images.contains(image));
        let best = images.iter().find(|image| !is_bad(image))?;
        let both_known = !spec.image.is_empty() && !best.is_empty();
        let wanted = both_known && *best != spec.image && (!is_bad(&images[0]) || is_bad(&spec.image));
        wanted.then_some(best)
    }

    fn roll_one(
        &mut self,
        inquiry: &mut Inquiry,
        on_trial: &mut OnTrial<'a>,
        node: &Candidate<'a>,
        why: &Reason,
    ) -> Result<(), Stop> {
        match node.stays.clone().filter(|_| node.blocked) {
            Some(obstacle) if &*obstacle.code == "NotEmpty" => return Err(Stop::Waiting(obstacle)),
            Some(obstacle) if &*obstacle.code != POD_BUDGET => return Err(Stop::Blocked(obstacle)),
            _ => {}
        }
        self.last_successor_fitted(node).map_err(Stop::Blocked)?;
        self.last_successor_joined(node.pool).map_err(Stop::Blocked)?;
        let possible = |shrink: &mut Self| {
            shrink.imagine(|shrink| shrink.renewal(node).map(drop).map_err(|no| no.reason))
        };
        // One that waits stays tainted through whatever else holds it up for a while.
        self.still_waiting.insert(node.member);
        self.is_a_good_time(node, self.boot_time(node)).map_err(Stop::Waiting)?;
        self.may_buy_successor(node.pool).map_err(Stop::Waiting)?;
        let waiting_for_trial =
            || Stop::Waiting(Reason::new("AwaitingTrial", "one new node has to work first"));
        if on_trial.pools.contains(&node.pool.name) {
            return Err(waiting_for_trial());
        }
        let Some(answer) = self.ask(inquiry, node, possible) else { return Ok(()) };
        // Its room may have gone to the work that it turned away. Once it is empty, it needs no replacement.
        if answer.is_ok() || node.wait.is_some() {
            self.await_jobs(node, Wait::ReplacedAfterJobs).map_err(Stop::Waiting)?;
        }
        answer.inspect_err(|_| _ = self.still_waiting.remove(&node.member)).map_err(Stop::Blocked)?;
        self.await_pod_budgets(node).map_err(Stop::Blocked)?;

        let orders = self.attempt(|shrink| {
            let orders = shrink.renewal(node).map_err(|refusal| {
                shrink.retract(inquiry, node, &refusal.reason);
                Stop::Blocked(refusal.reason)
            })?;
            if let Some(unproven) = orders.iter().find(|order| !shrink.is_proven(order)) {
                on_trial.pools.insert(&node.pool.name);
                let is_first =
                    on_trial.images.insert(unproven.image.clone()) || shrink.has_image_worked(unproven);
                if shrink.pace(node.pool).claimed > 0 || !is_first || shrink.is_on_trial(unproven) {
                    return Err(waiting_for_trial());
                }
            }
            Ok(orders)
        })?;
        self.buy_successors(orders, &[node], why);
        Ok(())
    }

    /// After a new node has failed to join, the next is bought hours later, or once the pool or its image changes.
    fn last_successor_joined(&mut self, pool: &Pool) -> Result<(), Reason> {
        let Some(record) = self.pass.plan.memory.records.get(&pool.name) else { return Ok(()) };
        let failure =
            record.failed_rollout.clone().filter(|failure| failure.setup == life::setup(pool, record));
        let Some(failure) = failure else { return Ok(()) };
        self.wait_until(Some(failure.until), || {
            let wait = life::brief(failure.until.since(failure.since));
            let message = format!(
                "the last new node did not join, so the next is tried after {wait} or as soon as the pool or its \
                 image changes. It was {}",
                failure.cause
            );
            Reason::new("TrialNodeFailed", message)
        })
    }

    /// Whether a node of this image and of today's pool has worked for the pool's `soakTime`.
    fn is_proven(&self, order: &Order) -> bool {
        self.pass.fleet.members.iter().any(|member| is_like(member, order) && self.has_soaked(member))
    }

    fn has_image_worked(&self, order: &Order) -> bool {
        let mut members = self.pass.fleet.members.iter();
        order.image.is_empty()
            || members.any(|member| member.machine.spec.image == order.image && self.has_soaked(member))
    }

    /// Whether a node like this one is soaking, or another pool is the first to try its image.
    fn is_on_trial(&mut self, order: &Order) -> bool {
        let is_new_image = !self.has_image_worked(order);
        let is_trial = |member: &&Member| {
            let spec = &member.machine.spec;
            let is_working = member.is_booting() || member.node.is_some_and(|node| node.ready);
            let tries_image = is_new_image && spec.image == order.image && !spec.replaces.is_empty();
            let is_soaking = is_like(member, order) && has_proved_itself(self.pass, member);
            !member.is_leaving() && is_working && (is_soaking || tries_image && spec.pool != order.pool.name)
        };
        let trials: Vec<_> = self.pass.fleet.members.iter().filter(is_trial).map(soaked_at).collect();
        trials.iter().flatten().for_each(|&time| self.pass.wake_at(time));
        !trials.is_empty()
    }

    fn has_soaked(&self, member: &Member) -> bool {
        has_proved_itself(self.pass, member) && soaked_at(member).is_some_and(|time| time <= self.pass.now)
    }
}

fn is_like(member: &Member, order: &Order) -> bool {
    let spec = &member.machine.spec;
    spec.pool == order.pool.name
        && spec.image == order.image
        && !has_drifted(&spec.pool_hash, &order.pool.hash)
}

fn soaked_at(member: &Member) -> Option<Time> {
    Some(member.status.ready_at? + member.pool?.disruption.soak_time)
}

/// Hashes of different versions say nothing about each other, so upgrading Slipway rolls no node.
fn has_drifted(made_with: &str, current: &str) -> bool {
    let parts = made_with.split_once(':').zip(current.split_once(':'));
    parts.is_some_and(|((old_version, old), (version, digest))| old_version == version && old != digest)
}
