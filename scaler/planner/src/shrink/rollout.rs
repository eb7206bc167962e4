//! Replacing nodes that have an old image, differ from their pool, or are too old.

use std::collections::{BTreeMap, BTreeSet};

use super::Shrink;
use super::candidate::Candidate;
use super::findings::Inquiry;
use super::images::has_proved_itself;
use crate::buy::Order;
use crate::{Name, Pool, Reason};

/// The kind of the pool's condition while a rollout cannot go on by itself.
pub(super) const BLOCKED: &str = "RolloutBlocked";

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
        outdated.sort_by_key(|(node, _)| node.launched);
        let mut pools: BTreeMap<&Name, (&Pool, u32)> = BTreeMap::new();
        let mut on_trial = BTreeSet::new();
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

    fn outdated(&mut self, node: &Candidate) -> Option<Reason> {
        let (pool, name) = (node.pool, &node.node.name);
        if pool.fault.is_some() {
            return None;
        }
        if pool.disruption.roll && has_drifted(&node.machine.spec.pool_hash, &pool.hash) {
            return Some(Reason::new(
                "PoolChanged",
                format!("the pool has changed since node {name} was made"),
            ));
        }
        if let Some(image) = self.better_image(node).filter(|_| pool.disruption.roll) {
            return Some(Reason::new("NewImage", format!("node {name} is not made from image {image}")));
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
        on_trial: &mut BTreeSet<&'a Name>,
        node: &Candidate<'a>,
        why: &Reason,
    ) -> Result<(), Stop> {
        if let Some(obstacle) = node.stays.clone().filter(|_| node.blocked) {
            return Err(Stop::Blocked(obstacle));
        }
        self.last_successor_fitted(node).map_err(Stop::Blocked)?;
        self.is_a_good_time(node, self.boot_time(node)).map_err(Stop::Waiting)?;
        self.may_buy_successor(node.pool).map_err(Stop::Waiting)?;
        let waiting_for_trial =
            || Stop::Waiting(Reason::new("AwaitingTrial", "one new node has to work first"));
        if on_trial.contains(&node.pool.name) {
            return Err(waiting_for_trial());
        }
        let possible = |shrink: &mut Self| {
            shrink.imagine(|shrink| shrink.renewal(node).map(drop).map_err(|no| no.reason))
        };
        let Some(answer) = self.ask(inquiry, node, possible) else { return Ok(()) };
        answer.map_err(Stop::Blocked)?;

        let orders = self.attempt(|shrink| {
            let orders = shrink.renewal(node).map_err(|refusal| {
                shrink.retract(inquiry, node, &refusal.reason);
                Stop::Blocked(refusal.reason)
            })?;
            if !orders.iter().all(|order| shrink.is_proven(order)) {
                on_trial.insert(&node.pool.name);
                if shrink.pace(node.pool).claimed > 0 {
                    return Err(waiting_for_trial());
                }
            }
            Ok(orders)
        })?;
        self.buy_successors(orders, &[node], why);
        Ok(())
    }

    /// Whether a node of this image and of today's pool has worked.
    fn is_proven(&self, order: &Order) -> bool {
        self.pass.fleet.members.iter().any(|member| {
            let spec = &member.machine.spec;
            spec.pool == order.pool.name
                && spec.image == order.image
                && !has_drifted(&spec.pool_hash, &order.pool.hash)
                && has_proved_itself(self.pass, member)
        })
    }
}

/// Hashes of different versions say nothing about each other, so upgrading Slipway rolls no node.
fn has_drifted(made_with: &str, current: &str) -> bool {
    let parts = made_with.split_once(':').zip(current.split_once(':'));
    parts.is_some_and(|((old_version, old), (version, digest))| old_version == version && old != digest)
}
