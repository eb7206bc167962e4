//! Replacing one or several nodes by cheaper ones.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Shrink;
use super::candidate::{Candidate, dominant_share};
use super::findings::Inquiry;
use super::paid_hour::{Exit, hour_end};
use super::removal::Spare;
use crate::buy::Order;
use crate::{Money, Name, Offering, Pool, Reason, Time};

pub(super) const CHEAPER: &str = "Cheaper";

/// The most nodes that are replaced together.
const LARGEST_GROUP: usize = 8;
/// What a replacement must save in a pool that has grown recently.
const UNSTEADY_SAVING_PERCENT: u32 = 50;
/// A replacement must earn back the paid time that it throws away within this many hours.
const PAYBACK_HOURS: f64 = 4.0;
/// A server that was there before Slipway may run at a price from before a rise, and clouds tell only today's.
/// Such rises have more than doubled a price, so only this much of today's is taken as certain.
const ADOPTED_PRICE_SHARE: f64 = 1.0 / 3.0;

/// What some servers cost, in millionths.
#[derive(Clone, Copy, Default)]
struct Cost {
    hourly: f64,
    monthly: f64,
}

impl Cost {
    fn total(costs: impl Iterator<Item = Cost>) -> Cost {
        costs.fold(Cost::default(), |a, b| Cost {
            hourly: a.hourly + b.hourly,
            monthly: a.monthly + b.monthly,
        })
    }

    fn listed(offering: &Offering) -> Option<Cost> {
        offering
            .price
            .as_ref()
            .map(|price| Cost { hourly: price.hourly.0 as f64, monthly: price.monthly.0 as f64 })
    }

    /// The least that a running server can be costing: a price may have been cut since it was bought.
    fn at_least(node: &Candidate) -> Option<Cost> {
        let spec = &node.machine.spec;
        let paid = spec.price.as_ref()?;
        let share = if spec.adopted.is_some() { ADOPTED_PRICE_SHARE } else { 1.0 };
        let paid = Cost { hourly: paid.hourly.0 as f64 * share, monthly: paid.monthly.0 as f64 * share };
        let today =
            node.pool.offerings.iter().find(|offering| offering.id == spec.offering).and_then(Cost::listed);
        Some(today.map_or(paid, |today| Cost {
            hourly: paid.hourly.min(today.hourly),
            monthly: paid.monthly.min(today.monthly),
        }))
    }
}

/// A node that may be replaced along with another.
struct Partner<'n, 'a> {
    node: &'n Candidate<'a>,
    cost: Cost,
}

impl<'a> Shrink<'_, 'a> {
    /// Returns the nodes that stay.
    pub(super) fn replace_by_cheaper(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let mut inquiry = self.open_inquiry(|findings| &mut findings.cheaper);
        let mut partners = self.worst_value_first(&nodes);
        let anchors = partners.iter().map(|partner| partner.node);
        let mut spares: Vec<_> =
            anchors.filter_map(|node| self.overpriced(&mut inquiry, node, &partners)).collect();
        self.queue_for_budget(&mut spares);
        let mut replaced = BTreeSet::new();
        for spare in &spares {
            let node = &spare.node;
            if replaced.contains(&node.member) || self.may_replace(spare).is_err() {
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

    /// The nodes that may be replaced, by what they cost for the work they do.
    fn worst_value_first<'n>(&mut self, nodes: &'n [Candidate<'a>]) -> Vec<Partner<'n, 'a>> {
        let mut ranked = Vec::new();
        for node in nodes {
            let rules = &node.pool.disruption;
            if node.blocked || node.node.cordoned || !rules.shrink || !rules.replace {
                continue;
            }
            if let Some(cost) = Cost::at_least(node) {
                let work = dominant_share(&self.trial.node(node.id).used, &nodes[0].node.allocatable);
                ranked.push((work / cost.hourly.max(1.0), Partner { node, cost }));
            } else if node.pool.offerings.iter().any(|offering| offering.price.is_some()) {
                let message =
                    format!("the price of node {} is unknown, so it is not replaced to save", node.node.name);
                self.report(node.pool, "PriceUnknown", Reason::new("PriceUnknown", message));
            }
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, partner)| partner).collect()
    }

    fn overpriced(
        &mut self,
        inquiry: &mut Inquiry,
        node: &Candidate<'a>,
        partners: &[Partner<'_, 'a>],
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

    /// Grows a group from `anchor`, and returns it at the size that saves most beyond the pool's minimum.
    fn best_group<'n>(
        &mut self,
        anchor: &'n Candidate<'a>,
        partners: &[Partner<'n, 'a>],
    ) -> Result<Vec<&'n Candidate<'a>>, Reason> {
        let others = partners.iter().filter(|partner| {
            partner.node.pool.name == anchor.pool.name
                && partner.node.member != anchor.member
                && partner.cost.hourly > 0.0
        });
        let group: Vec<_> =
            [anchor].into_iter().chain(others.map(|partner| partner.node)).take(LARGEST_GROUP).collect();
        let offers = (1..=group.len()).filter_map(|size| {
            let (_, surplus) = self.imagine(|shrink| shrink.bargain(&group[..size])).ok()?;
            Some((size, surplus))
        });
        let (size, _) = offers.max_by(|a, b| a.1.total_cmp(&b.1)).ok_or_else(no_saving)?;
        Ok(group[..size].to_vec())
    }

    /// Swaps the group for cheaper nodes in the trial cluster. Also returns the hourly saving beyond the minimum.
    fn bargain(&mut self, group: &[&Candidate<'a>]) -> Result<(Vec<Order<'a>>, f64), Reason> {
        let (pool, currency) = (group[0].pool, currency(group[0]));
        let old = Cost::total(group.iter().filter_map(|node| Cost::at_least(node)));
        let kept = 1.0 - f64::from(self.required_saving_percent(pool)) / 100.0;
        let affordable = |new: Cost| {
            new.hourly < old.hourly && new.hourly <= old.hourly * kept && new.monthly <= old.monthly * kept
        };
        let allowed = |other: &Pool, offering: &Offering| {
            (other.name == pool.name || (other.weight >= pool.weight && other.disruption.replace))
                && offering.in_stock
                && offering.price.as_ref().map(|price| &price.currency) == currency
                && Cost::listed(offering).is_some_and(affordable)
        };
        let pools = self.pass.snapshot.pools.iter();
        if !pools.into_iter().any(|other| other.offerings.iter().any(|offering| allowed(other, offering))) {
            return Err(no_saving());
        }
        let orders = self.cheapest_successors(group, allowed).map_err(|refusal| refusal.reason)?;
        let new = Cost::total(orders.iter().filter_map(|order| Cost::listed(order.offering)));
        let repaid = (old.hourly - new.hourly) * PAYBACK_HOURS >= prepaid(&group[1..], self.pass.now);
        if !orders.is_empty() && affordable(new) && repaid && self.keeps_minimum(group, &orders) {
            Ok((orders, old.hourly * kept - new.hourly))
        } else {
            Err(no_saving())
        }
    }

    /// While load moves, nodes come and go by themselves, and a modest swap is undone before it has paid.
    fn required_saving_percent(&mut self, pool: &Pool) -> u32 {
        let rules = &pool.disruption;
        let is_steady = self.has_been_calm(pool, rules.steady_after).is_ok();
        rules.min_saving_percent.max(if is_steady { 0 } else { UNSTEADY_SAVING_PERCENT })
    }

    fn keeps_minimum(&self, group: &[&Candidate], orders: &[Order]) -> bool {
        let pool = group[0].pool;
        let gained = orders.iter().filter(|order| order.pool.name == pool.name).count();
        let lost = group.len().saturating_sub(gained) as u32;
        lost == 0 || self.pace(pool).serving.saturating_sub(lost) >= pool.min_nodes
    }

    fn replace(&mut self, group: &[&Candidate<'a>]) -> Result<(), Reason> {
        let (orders, _) = self.attempt(|shrink| shrink.bargain(group))?;
        let old = Cost::total(group.iter().filter_map(|node| Cost::at_least(node)));
        let new = Cost::total(orders.iter().filter_map(|order| Cost::listed(order.offering)));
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

fn currency<'a>(node: &Candidate<'a>) -> Option<&'a Name> {
    node.machine.spec.price.as_ref().map(|price| &price.currency)
}

/// What has been paid for the rest of these nodes' hours.
fn prepaid(nodes: &[&Candidate], now: Time) -> f64 {
    let unused = |node: &&Candidate| {
        let price = node.machine.spec.price.as_ref().filter(|price| price.billed_by_the_hour)?;
        let left = hour_end(node.launched, now).since(now);
        Some(price.hourly.0 as f64 * left.div_duration_f64(Duration::from_hours(1)))
    };
    nodes.iter().filter_map(unused).sum()
}

fn no_saving() -> Reason {
    Reason::new("NoSaving", "no replacement saves enough")
}
