//! One day's costs, in a bounded number of rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Labels, Money, Name, Time};

pub const DAY: Duration = Duration::from_hours(24);
/// Stands for the names that were merged to keep a day small.
pub const OTHER: &str = "(other)";
const MOST_GAPS: usize = 50;

/// Midnight in UTC.
pub fn start_of_day(time: Time) -> Time {
    Time(time.0 - time.0.rem_euclid(DAY.as_millis() as i64))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Day {
    pub start: Time,
    pub pools: Vec<PoolDay>,
    pub gaps: Vec<Gap>,
    /// The pools that had servers of unknown price, which no figure includes.
    pub unpriced_pools: BTreeSet<Name>,
}

/// A time in which no scaler kept the ledger.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub from: Time,
    pub to: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolDay {
    pub pool: Name,
    pub currency: Name,
    pub billed: Money,
    /// The part of that which fell in gaps, where nobody saw the pods.
    pub in_gaps: Money,
    /// The part that is for time yet to come, in hours that running servers have started. Pods share it as it passes.
    #[serde(skip)]
    pub rest_of_hour: Money,
    /// In millionths, and sorted. A small pod's share of a few seconds is less than one.
    shares: Vec<(Consumer, f64)>,
}

/// Pods that are accounted for together.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumer {
    pub namespace: Name,
    /// Such as `Deployment/web`.
    pub workload: Name,
    pub labels: Labels,
}

impl PoolDay {
    /// With [`Self::idle`], `in_gaps` and `rest_of_hour`, they add up to `billed`.
    pub fn shares(&self) -> impl Iterator<Item = (&Consumer, Money)> {
        let mut left = self.billed - self.in_gaps - self.rest_of_hour;
        self.shares.iter().map(move |(consumer, millionths)| {
            let share = Money(*millionths as i64).min(left);
            left = left - share;
            (consumer, share)
        })
    }

    /// What no pod requested, and paid time that was not used.
    pub fn idle(&self) -> Money {
        self.billed - self.in_gaps - self.rest_of_hour - self.shares().map(|(_, share)| share).sum()
    }

    pub(super) fn charge(&mut self, consumer: &Consumer, millionths: f64) {
        match self.shares.binary_search_by(|(known, _)| known.cmp(consumer)) {
            Ok(index) => self.shares[index].1 += millionths,
            Err(index) => self.shares.insert(index, (consumer.clone(), millionths)),
        }
    }

    /// Merges the rows that cost at most `limit`. Each keeps the labels that all its pods have in common.
    fn merge_cheapest(&mut self, limit: f64, forget: fn(&mut Consumer)) {
        let (cheap, dear): (Vec<_>, Vec<_>) = self.shares.drain(..).partition(|(_, cost)| *cost <= limit);
        self.shares = dear;
        let mut merged: BTreeMap<(Name, Name), (Consumer, f64)> = BTreeMap::new();
        for (mut consumer, cost) in cheap {
            forget(&mut consumer);
            let key = (consumer.namespace.clone(), consumer.workload.clone());
            let (common, sum) = merged.entry(key).or_insert_with(|| (consumer.clone(), 0.0));
            common.labels.retain(|key, value| consumer.labels.get(key) == Some(value));
            *sum += cost;
        }
        merged.into_values().for_each(|(consumer, cost)| self.charge(&consumer, cost));
    }
}

impl Day {
    pub fn rows(&self) -> usize {
        self.pools.iter().map(|pool| pool.shares.len()).sum()
    }

    /// Leaves at most `most` rows, or else one for each pool. The cheapest lose first the labels in which a
    /// workload's pods differ, then their workload, and last their namespace.
    pub fn shrink_to(&mut self, most: usize) {
        let steps: [fn(&mut Consumer); 3] = [
            |_| {},
            |consumer| consumer.workload = OTHER.into(),
            |consumer| (consumer.namespace, consumer.workload) = (OTHER.into(), OTHER.into()),
        ];
        for forget in steps {
            if self.rows() <= most {
                return;
            }
            let mut costs: Vec<_> =
                self.pools.iter().flat_map(|pool| &pool.shares).map(|row| row.1).collect();
            costs.sort_by(|one, other| other.total_cmp(one));
            self.pools.iter_mut().for_each(|pool| pool.merge_cheapest(costs[most / 2], forget));
        }
    }

    /// Its index in `pools`.
    pub(super) fn open_pool(&mut self, pool: &Name, currency: &Name) -> usize {
        self.pools.iter().position(|it| it.pool == *pool && it.currency == *currency).unwrap_or_else(|| {
            self.pools.push(PoolDay { pool: pool.clone(), currency: currency.clone(), ..PoolDay::default() });
            self.pools.len() - 1
        })
    }

    /// In a crash loop, the last gap grows over the moments in between.
    pub(super) fn mark_gap(&mut self, gap: Gap) {
        let is_full = self.gaps.len() >= MOST_GAPS;
        match self.gaps.last_mut() {
            Some(last) if is_full || last.to == gap.from => last.to = gap.to,
            _ => self.gaps.push(gap),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_shrinks_by_its_cheapest_details_and_keeps_its_total() {
        let mut pool = PoolDay { billed: Money(10_000), ..PoolDay::default() };
        let consumer = |namespace: String, run: i32| Consumer {
            namespace: namespace.into(),
            workload: "Job/build-*".into(),
            labels: [("team".into(), "ci".into()), ("run".into(), run.to_string().into())].into(),
        };
        pool.charge(&consumer("shop".into(), 0), 5000.0);
        (0..1000).for_each(|run| pool.charge(&consumer(format!("ci-{}", run % 10), run), 2.0));
        let mut day = Day { pools: vec![pool], ..Day::default() };
        for (most, rows, namespace) in [(100, 11, "ci-0"), (4, 2, OTHER)] {
            day.shrink_to(most);
            let shares: Vec<_> = day.pools[0].shares().collect();
            assert_eq!((shares.len(), &*shares[0].0.namespace), (rows, namespace));
            assert_eq!(shares[0].0.labels, [("team".into(), "ci".into())].into());
            assert_eq!(shares.last(), Some(&(&consumer("shop".into(), 0), Money(5000))));
            assert_eq!(day.pools[0].idle(), Money(3000));
        }
    }
}
