//! Removing the nodes whose pods fit elsewhere.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::Shrink;
use super::candidate::{Candidate, dominant_share};
use super::findings::Inquiry;
use super::paid_hour::{Exit, clock, stagger};
use crate::life::{self, Removal, Wait};
use crate::{Reason, Time};

/// Whoever cordoned a node may be rebooting it, without saying so in a way that Slipway knows.
const CORDON_PATIENCE: Duration = Duration::from_mins(10);

/// A node that the cluster could do without.
pub(super) struct Spare<'a> {
    pub node: Candidate<'a>,
    pub since: Time,
    pub exit: Option<Exit>,
}

impl<'a> Shrink<'_, 'a> {
    /// Returns the nodes that are needed. The others are out of the trial cluster afterwards.
    pub(super) fn remove_unneeded(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let mut inquiry = self.open_inquiry(|findings| &mut findings.removable);
        let (mut spares, mut needed) = self.imagine(|shrink| shrink.find_spares(&mut inquiry, nodes));
        self.queue_for_budget(&mut spares);
        let mut waiting = Vec::new();
        for mut spare in spares {
            let (node, verdict) = (&spare.node, self.may_remove(&spare));
            if let Err(reason) = verdict {
                self.explain(node, reason);
                // Moving pods onto an empty node, only to empty another, would gain nothing.
                if !node.is_empty() || self.evacuate(&[node], &[]).is_err() {
                    waiting.push(spare.node);
                }
            } else if let Err(reason) = self.evacuate(&[node], &[]) {
                self.retract(&mut inquiry, node, &reason);
                self.still_waiting.remove(&node.member);
                spare.node.stays = Some(reason);
                needed.push(spare.node);
            } else {
                self.remove(&spare);
            }
        }
        self.vacate(&waiting.iter().collect::<Vec<_>>());
        self.close_inquiry(inquiry);
        needed
    }

    /// Splits the nodes into those that could all go together, in the order in which they should, and the rest.
    fn find_spares(
        &mut self,
        inquiry: &mut Inquiry,
        nodes: Vec<Candidate<'a>>,
    ) -> (Vec<Spare<'a>>, Vec<Candidate<'a>>) {
        let now = self.pass.now;
        // A node that waits has been chosen already, so its paid hour no longer matters.
        let exit = |node: &Candidate| Exit::of(node, Duration::ZERO, now).filter(|_| node.wait.is_none());
        let mut nodes: Vec<_> = nodes.into_iter().map(|node| (exit(&node), node)).collect();
        nodes.sort_by_cached_key(|(exit, node)| {
            let watched = exit.is_none_or(|exit| exit.watch_from(node.pool.disruption.idle_after) <= now);
            let price = node.machine.spec.price.as_ref().map(|price| price.hourly);
            let due = exit.filter(|_| !watched || node.is_empty()).map(|exit| exit.opens);
            (
                !node.is_empty(),
                node.wait.is_none(),
                due,
                inquiry.idle_since(node).unwrap_or(now),
                self.load(node),
                Reverse(price),
            )
        });
        let (mut spares, mut needed) = (Vec::new(), Vec::new());
        let mut spare_in_pool: BTreeMap<&str, u32> = BTreeMap::new();
        for (exit, mut node) in nodes {
            let spare_so_far = spare_in_pool.entry(&node.pool.name).or_default();
            if node.blocked {
                needed.push(node);
                continue;
            }
            match self.unneeded_since(inquiry, &node, exit, *spare_so_far) {
                Ok(since) => {
                    *spare_so_far += 1;
                    spares.push(Spare { node, since, exit });
                }
                Err(reason) => {
                    self.still_waiting.extend(reason.is_none().then_some(node.member));
                    node.stays = reason;
                    needed.push(node);
                }
            }
        }
        (spares, needed)
    }

    /// Thousandths of the node that are in use.
    fn load(&self, node: &Candidate) -> i64 {
        let seated = self.trial.node(node.id);
        (dominant_share(&seated.used, &seated.allocatable) * 1000.0) as i64
    }

    /// There is no reason either way for a node that the search has not reached yet.
    fn unneeded_since(
        &mut self,
        inquiry: &mut Inquiry,
        node: &Candidate<'a>,
        exit: Option<Exit>,
        spare_so_far: u32,
    ) -> Result<Time, Option<Reason>> {
        self.pool_could_spare(node, spare_so_far)?;
        self.moves_reliably(node)?;
        let watched_from =
            exit.filter(|_| !node.is_empty()).map(|exit| exit.watch_from(node.pool.disruption.idle_after));
        if let Some(from) = watched_from.filter(|&from| from > self.pass.now) {
            return Err(Some(self.postpone(inquiry, node, from).unwrap_or_else(|| {
                Reason::new(
                    "PaidHour",
                    "its hour is paid for; whether it is needed is decided near the end of it",
                )
            })));
        }
        let mut moved = false;
        let answer =
            self.ask(inquiry, node, |shrink| shrink.evacuate(&[node], &[]).inspect(|()| moved = true));
        let since = answer.ok_or(None)??;
        if !moved {
            self.vacate(&[node]);
        }
        Ok(since)
    }

    fn pool_could_spare(&self, node: &Candidate, spare_so_far: u32) -> Result<(), Reason> {
        let (pool, limit) = (node.pool, i64::from(node.pool.disruption.max_utilization_percent));
        if !pool.disruption.shrink {
            Err(Reason::new("ShrinkingOff", "shrinking is turned off for its pool"))
        } else if self.pace(pool).serving.saturating_sub(spare_so_far) <= pool.min_nodes {
            Err(Reason::new("AtMinimum", format!("its pool keeps a minimum of {}", pool.min_nodes)))
        } else if limit < 100 && !node.is_empty() && node.utilization_percent(self.pass) >= limit {
            Err(Reason::new("WellUsed", format!("pods request at least {limit}% of it")))
        } else {
            Ok(())
        }
    }

    pub(super) fn queue_for_budget(&self, spares: &mut [Spare<'a>]) {
        let mut by_pool = BTreeMap::new();
        for Spare { node, exit, .. } in spares {
            by_pool.entry(&node.pool.name).or_insert((node.pool, Vec::new())).1.extend(exit.as_mut());
        }
        for (pool, exits) in by_pool.into_values() {
            stagger(exits, pool.disruption.budget, self.pace(pool).size);
        }
    }

    /// Whether the node has been spare for long enough, and has used what was paid for.
    pub(super) fn is_due(&mut self, Spare { node, since, exit }: &Spare) -> Result<(), Reason> {
        if let Some(exit) = exit {
            self.wait_until(Some(exit.opens), || {
                let message = format!(
                    "it is not needed, but stays usable until shortly before {}",
                    clock(exit.hour_ends)
                );
                Reason::new("HeldForPaidHour", message)
            })?;
        }
        let patience = if node.node.cordoned { CORDON_PATIENCE } else { Duration::ZERO };
        let idle_until = *since + node.pool.disruption.idle_after.max(patience);
        self.wait_until(Some(idle_until), || {
            Reason::new(
                "Unneeded",
                format!("it is not needed, and may go at {} if that lasts", clock(idle_until)),
            )
        })?;
        self.has_been_calm(node.pool, node.pool.disruption.delay_after_add)
    }

    fn may_remove(&mut self, spare: &Spare<'a>) -> Result<(), Reason> {
        let node = &spare.node;
        match node.wait {
            Some(_) => _ = self.still_waiting.insert(node.member),
            None => self.is_due(spare)?,
        }
        self.is_a_good_time(node, Duration::ZERO)?;
        let is_outdated = self.outdated(node).is_some();
        self.await_jobs(node, if is_outdated { Wait::ReplacedAfterJobs } else { Wait::UnneededAfterJobs })?;
        self.may_drain(node)?;
        // Drains started in this pass may have used up a PodDisruptionBudget.
        self.budget_objection(node).map_or(Ok(()), Err)
    }

    fn remove(&mut self, Spare { node, exit, .. }: &Spare<'a>) {
        if node.is_empty() {
            let how = exit.map_or(Removal::Drain, |exit| Removal::DrainBy(exit.hour_ends));
            self.dismiss(node, how, Reason::new(life::EMPTY, "no pod needs it"));
        } else {
            self.dismiss(node, Removal::Drain, Reason::new(life::UNDERUSED, "its pods fit on other nodes"));
        }
    }
}
