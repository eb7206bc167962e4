//! Replacing one or several nodes by cheaper ones.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate::Candidate;
use super::cost::{Cost, currency, prepaid};
use super::disruptor::Disruptor;
use super::evaluation::Evaluation;
use super::paid_hour::RemovalWindow;
use super::removal::UnneededNode;
use super::replacement_search::nodes_of;
use super::waste::{Rated, complements, may_replace_with, other_pairs};
use crate::model::{Money, Offering, Pool, Reason, ReasonCode};
use crate::provisioning::PlannedNode;

/// The most nodes that are replaced together.
const LARGEST_GROUP: usize = 8;
/// With how many partners, besides its best, a node is tried alone.
const OTHER_PAIRS: usize = 8;
/// No further group is tried once the search from one node has made this many fit checks.
const FIT_CHECKS_PER_ANCHOR: usize = 2_000_000;
/// A replacement must earn back the paid time that it throws away within this many hours.
const PAYBACK_HOURS: f64 = 4.0;

impl<'a> Disruptor<'_, 'a> {
    /// Returns the nodes that stay.
    pub(super) fn consolidate(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let mut evaluation = self.start_evaluation(|memory| &mut memory.cheaper);
        let mut partners = self.rate(&nodes);
        let is_wasteful = |it: &&Rated<'_, 'a>| it.waste > self.least_saving(&[it.node]);
        let mut anchors: Vec<_> = partners.iter().filter(is_wasteful).map(|it| it.node).zip(0..).collect();
        // A pass has fit checks for only some, so those that have waited longest come first.
        anchors.sort_by_key(|(node, _)| evaluation.searched(node));
        let found = anchors
            .into_iter()
            .filter_map(|(node, rank)| Some((rank, self.overpriced(&mut evaluation, node, &partners)?)));
        let mut unneeded_nodes: Vec<_> = found.collect::<BTreeMap<usize, _>>().into_values().collect();
        self.renew_fit_checks(&mut evaluation);
        self.queue_for_budget(&mut unneeded_nodes);
        let mut replaced = BTreeSet::new();
        for unneeded in &unneeded_nodes {
            let node = &unneeded.node;
            if replaced.contains(&node.member)
                || self.may_replace(unneeded).is_err()
                || !self.has_fit_checks_left(&evaluation)
            {
                continue;
            }
            match self.best_group(node, &partners).and_then(|group| self.replace(&group).map(|()| group)) {
                Ok(group) => replaced.extend(group.iter().map(|node| node.member)),
                Err(reason) => self.cache_failure(&mut evaluation, node, &reason),
            }
            partners.retain(|partner| !replaced.contains(&partner.node.member));
        }
        self.finish_evaluation(evaluation);
        nodes.into_iter().filter(|node| !replaced.contains(&node.member)).collect()
    }

    fn overpriced(
        &mut self,
        evaluation: &mut Evaluation,
        node: &Candidate<'a>,
        partners: &[Rated<'_, 'a>],
    ) -> Option<UnneededNode<'a>> {
        let window = RemovalWindow::of(node, self.boot_time(node), self.pass.now);
        let watched_from = window.map(|window| window.watch_from(node.pool.disruption.idle_after));
        if let Some(from) = watched_from.filter(|&from| from > self.pass.now) {
            self.postpone(evaluation, node, from);
            return None;
        }
        let since = self
            .evaluate_cached(evaluation, node, |disruptor| disruptor.best_group(node, partners).map(drop))?
            .ok()?;
        Some(UnneededNode { node: node.clone(), since, window })
    }

    fn may_replace(&mut self, unneeded: &UnneededNode<'a>) -> Result<(), Reason> {
        self.is_due(unneeded)?;
        self.is_disruption_allowed(&unneeded.node, self.boot_time(&unneeded.node))?;
        self.may_buy_replacement(unneeded.node.pool)
    }

    /// Tries groups around `anchor`, and returns the one that saves most beyond the pool's minimum.
    fn best_group<'n>(
        &mut self,
        anchor: &'n Candidate<'a>,
        partners: &[Rated<'n, 'a>],
    ) -> Result<Vec<&'n Candidate<'a>>, Reason> {
        let in_pool = partners.iter().filter(|partner| partner.node.pool.name == anchor.pool.name);
        let (rated, others): (Vec<_>, Vec<_>) = in_pool.partition(|it| it.node.member == anchor.member);
        let wasteful: Vec<_> =
            [anchor].into_iter().chain(others.iter().map(|it| it.node)).take(LARGEST_GROUP).collect();
        let rated = rated.first().ok_or_else(no_saving)?;
        let matched = complements(rated, &others, LARGEST_GROUP);
        let pairs = other_pairs(rated, &others, OTHER_PAIRS);
        let groups = (2..=wasteful.len()).flat_map(|size| [&wasteful[..size], &matched[..size]]);
        let groups = groups.chain(pairs.iter().map(|pair| &pair[..]));
        let fit_check_limit = self.fit_checks + FIT_CHECKS_PER_ANCHOR;
        let offers = [&wasteful[..1]].into_iter().chain(groups).filter_map(|group| {
            let has_fit_checks_left = self.fit_checks < fit_check_limit;
            let (_, surplus) = has_fit_checks_left
                .then(|| self.simulate(|disruptor| disruptor.try_cheaper_nodes(group)))?
                .ok()?;
            Some((group, surplus))
        });
        let (group, _) = offers.max_by(|a, b| a.1.total_cmp(&b.1)).ok_or_else(no_saving)?;
        Ok(group.to_vec())
    }

    /// Swaps the group for cheaper nodes in the simulated cluster. Also returns the hourly saving beyond the minimum.
    fn try_cheaper_nodes(&mut self, group: &[&Candidate<'a>]) -> Result<(Vec<PlannedNode<'a>>, f64), Reason> {
        let old: Cost = group.iter().filter_map(|node| Cost::at_least(node)).sum();
        let kept = 1.0 - self.least_saving(group);
        let affordable = |new: Cost| {
            new.hourly < old.hourly && new.hourly <= old.hourly * kept && new.monthly <= old.monthly * kept
        };
        let allowed = |other: &Pool, offering: &Offering| {
            may_replace_with(group[0], other, offering) && Cost::listed(offering).is_some_and(affordable)
        };
        let pools = self.pass.snapshot.pools.iter();
        if !pools.into_iter().any(|other| other.offerings.iter().any(|offering| allowed(other, offering))) {
            return Err(no_saving());
        }
        let planned_nodes =
            self.cheapest_replacements(group, allowed, old.hourly * kept).ok_or_else(no_saving)?;
        self.keeps_cluster_minimums(group, &planned_nodes)?;
        let new: Cost = planned_nodes.iter().filter_map(|planned| Cost::listed(planned.offering)).sum();
        // The first node leaves at the end of its hour, and the others with it.
        let thrown_away: f64 = group[1..].iter().map(|node| prepaid(node, self.pass.now)).sum();
        let repaid = (old.hourly - new.hourly) * PAYBACK_HOURS >= thrown_away;
        if !planned_nodes.is_empty() && affordable(new) && repaid && self.keeps_minimum(group, &planned_nodes)
        {
            self.placeholders_still_fit(group, &nodes_of(&planned_nodes))?;
            Ok((planned_nodes, old.hourly * kept - new.hourly))
        } else {
            Err(no_saving())
        }
    }

    fn keeps_minimum(&self, group: &[&Candidate], planned_nodes: &[PlannedNode]) -> bool {
        let pool = group[0].pool;
        let gained = planned_nodes.iter().filter(|planned| planned.pool.name == pool.name).count();
        let lost = group.len().saturating_sub(gained) as u32;
        lost == 0 || self.pool_state(pool).serving.saturating_sub(lost) >= pool.min_nodes
    }

    fn replace(&mut self, group: &[&Candidate<'a>]) -> Result<(), Reason> {
        let (planned_nodes, _) = self.attempt(|disruptor| disruptor.try_cheaper_nodes(group))?;
        let old: Cost = group.iter().filter_map(|node| Cost::at_least(node)).sum();
        let new: Cost = planned_nodes.iter().filter_map(|planned| Cost::listed(planned.offering)).sum();
        let names: Vec<_> = group.iter().map(|node| &*node.node.name).collect();
        let message = format!(
            "replacing {} saves {:.2} {} a month",
            names.join(", "),
            Money((old.monthly - new.monthly) as i64),
            currency(group[0]).map_or("", |currency| currency)
        );
        self.buy_replacements(planned_nodes, group, &Reason::of(ReasonCode::Cheaper, message));
        Ok(())
    }
}

fn no_saving() -> Reason {
    Reason::of(ReasonCode::NoSaving, "no replacement saves enough")
}
