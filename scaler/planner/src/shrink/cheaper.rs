//! Replacing one or several nodes by cheaper ones.

use std::collections::{BTreeMap, BTreeSet};

use super::Shrink;
use super::candidate::Candidate;
use super::cost::{Cost, currency, prepaid};
use super::findings::Inquiry;
use super::paid_hour::Exit;
use super::removal::Spare;
use super::waste::{Rated, complements, may_succeed, other_pairs};
use crate::buy::Order;
use crate::{Money, Offering, Pool, Reason};

const CHEAPER: &str = "Cheaper";

/// The most nodes that are replaced together.
const LARGEST_GROUP: usize = 8;
/// With how many partners, besides its best, a node is tried alone.
const OTHER_PAIRS: usize = 8;
/// No further group is tried once the search from one node has taken this many steps.
const STEPS_PER_ANCHOR: usize = 2_000_000;
/// A replacement must earn back the paid time that it throws away within this many hours.
const PAYBACK_HOURS: f64 = 4.0;

impl<'a> Shrink<'_, 'a> {
    /// Returns the nodes that stay.
    pub(super) fn replace_by_cheaper(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let mut inquiry = self.open_inquiry(|findings| &mut findings.cheaper);
        let mut partners = self.rate(&nodes);
        let is_wasteful =
            |it: &&Rated| it.waste * 100.0 > f64::from(it.node.pool.disruption.min_saving_percent);
        let mut anchors: Vec<_> = partners.iter().filter(is_wasteful).map(|it| it.node).zip(0..).collect();
        // A pass has steps for only some, so those that have waited longest come first.
        anchors.sort_by_key(|(node, _)| inquiry.searched(node));
        let found = anchors
            .into_iter()
            .filter_map(|(node, rank)| Some((rank, self.overpriced(&mut inquiry, node, &partners)?)));
        let mut spares: Vec<_> = found.collect::<BTreeMap<usize, _>>().into_values().collect();
        self.renew_steps(&mut inquiry);
        self.queue_for_budget(&mut spares);
        let mut replaced = BTreeSet::new();
        for spare in &spares {
            let node = &spare.node;
            if replaced.contains(&node.member)
                || self.may_replace(spare).is_err()
                || !self.has_steps(&inquiry)
            {
                continue;
            }
            match self.best_group(node, &partners).and_then(|group| self.replace(&group).map(|()| group)) {
                Ok(group) => replaced.extend(group.iter().map(|node| node.member)),
                Err(reason) => self.retract(&mut inquiry, node, &reason),
            }
            partners.retain(|partner| !replaced.contains(&partner.node.member));
        }
        self.close_inquiry(inquiry);
        nodes.into_iter().filter(|node| !replaced.contains(&node.member)).collect()
    }

    fn overpriced(
        &mut self,
        inquiry: &mut Inquiry,
        node: &Candidate<'a>,
        partners: &[Rated<'_, 'a>],
    ) -> Option<Spare<'a>> {
        let exit = Exit::of(node, self.boot_time(node), self.pass.now);
        let watched_from = exit.map(|exit| exit.watch_from(node.pool.disruption.idle_after));
        if let Some(from) = watched_from.filter(|&from| from > self.pass.now) {
            self.postpone(inquiry, node, from);
            return None;
        }
        let since = self.ask(inquiry, node, |shrink| shrink.best_group(node, partners).map(drop))?.ok()?;
        Some(Spare { node: node.clone(), since, exit })
    }

    fn may_replace(&mut self, spare: &Spare<'a>) -> Result<(), Reason> {
        self.is_due(spare)?;
        self.is_a_good_time(&spare.node, self.boot_time(&spare.node))?;
        self.may_buy_successor(spare.node.pool)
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
        let step_limit = self.steps + STEPS_PER_ANCHOR;
        let offers = [&wasteful[..1]].into_iter().chain(groups).filter_map(|group| {
            let has_steps = self.steps < step_limit;
            let (_, surplus) = has_steps.then(|| self.imagine(|shrink| shrink.bargain(group)))?.ok()?;
            Some((group, surplus))
        });
        let (group, _) = offers.max_by(|a, b| a.1.total_cmp(&b.1)).ok_or_else(no_saving)?;
        Ok(group.to_vec())
    }

    /// Swaps the group for cheaper nodes in the trial cluster. Also returns the hourly saving beyond the minimum.
    fn bargain(&mut self, group: &[&Candidate<'a>]) -> Result<(Vec<Order<'a>>, f64), Reason> {
        let pool = group[0].pool;
        let old: Cost = group.iter().filter_map(|node| Cost::at_least(node)).sum();
        let kept = 1.0 - f64::from(pool.disruption.min_saving_percent) / 100.0;
        let affordable = |new: Cost| {
            new.hourly < old.hourly && new.hourly <= old.hourly * kept && new.monthly <= old.monthly * kept
        };
        let allowed = |other: &Pool, offering: &Offering| {
            may_succeed(group[0], other, offering) && Cost::listed(offering).is_some_and(affordable)
        };
        let pools = self.pass.snapshot.pools.iter();
        if !pools.into_iter().any(|other| other.offerings.iter().any(|offering| allowed(other, offering))) {
            return Err(no_saving());
        }
        let orders = self.cheapest_successors(group, allowed, old.hourly * kept).ok_or_else(no_saving)?;
        let new: Cost = orders.iter().filter_map(|order| Cost::listed(order.offering)).sum();
        // The first node leaves at the end of its hour, and the others with it.
        let thrown_away: f64 = group[1..].iter().map(|node| prepaid(node, self.pass.now)).sum();
        let repaid = (old.hourly - new.hourly) * PAYBACK_HOURS >= thrown_away;
        if !orders.is_empty() && affordable(new) && repaid && self.keeps_minimum(group, &orders) {
            Ok((orders, old.hourly * kept - new.hourly))
        } else {
            Err(no_saving())
        }
    }

    fn keeps_minimum(&self, group: &[&Candidate], orders: &[Order]) -> bool {
        let pool = group[0].pool;
        let gained = orders.iter().filter(|order| order.pool.name == pool.name).count();
        let lost = group.len().saturating_sub(gained) as u32;
        lost == 0 || self.pace(pool).serving.saturating_sub(lost) >= pool.min_nodes
    }

    fn replace(&mut self, group: &[&Candidate<'a>]) -> Result<(), Reason> {
        let (orders, _) = self.attempt(|shrink| shrink.bargain(group))?;
        let old: Cost = group.iter().filter_map(|node| Cost::at_least(node)).sum();
        let new: Cost = orders.iter().filter_map(|order| Cost::listed(order.offering)).sum();
        let names: Vec<_> = group.iter().map(|node| &*node.node.name).collect();
        let message = format!(
            "replacing {} saves {:.2} {} a month",
            names.join(", "),
            Money((old.monthly - new.monthly) as i64),
            currency(group[0]).map_or("", |currency| currency)
        );
        self.buy_successors(orders, group, &Reason::new(CHEAPER, message));
        Ok(())
    }
}

fn no_saving() -> Reason {
    Reason::new("NoSaving", "no replacement saves enough")
}
