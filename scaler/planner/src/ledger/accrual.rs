//! Accrues what the meters show to days, pools and pods.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::day::{DAY, Day, Gap, start_of_day};
use super::meter::Meter;
use super::usage::Usage;
use crate::model::{CalendarMonth, Money, Name, Time};

pub const VERSION: u32 = 1;
/// Beside the month that is running.
pub const MONTHS_KEPT: u32 = 13;
const MOST_ROWS: usize = 600;
/// A listing may show a server again that it had left out, which must not start a second meter.
const STOPPED_METER_STAYS: Duration = Duration::from_mins(15);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    pub version: u32,
    /// Nothing is known of earlier times.
    pub since: Time,
    /// Everything before this has been accrued.
    pub until: Time,
    /// By provider ID.
    pub(super) meters: BTreeMap<Name, Meter>,
    /// The start of the month that `totals` are of.
    pub(super) month: Time,
    /// By pool, and then by currency.
    pub(super) totals: BTreeMap<Name, BTreeMap<Name, MonthTotal>>,
    /// Oldest first.
    days: Vec<Day>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MonthTotal {
    pub billed: Money,
    /// The part that went on servers which were gone within a day.
    pub short_lived: Money,
}

impl Ledger {
    pub fn new(now: Time) -> Self {
        Self { version: VERSION, since: now, until: now, ..Self::default() }
    }

    /// Accrues the time up to `now`, in which the nodes were used like this.
    pub fn accrue(&mut self, usage: &Usage, now: Time) {
        self.accrue_days(Some(usage), now);
    }

    /// The oldest day that is over, and can be archived.
    pub fn closed_day(&self) -> Option<&Day> {
        self.days.first().filter(|day| day.start + DAY <= self.until)
    }

    pub fn forget_day(&mut self, start: Time) {
        self.days.retain(|day| day.start != start);
    }

    /// The days that have not been archived. The last includes the rest of each hour that has been started.
    pub fn open_days(&self) -> Vec<Day> {
        let mut days = self.days.clone();
        let today = day_at(&mut days, self.until);
        for meter in self.meters.values() {
            let Some(price) = &meter.price else { continue };
            let index = today.open_pool(&meter.pool, &price.currency);
            let rest = meter.cost(meter.accrued_until, meter.paid_until(self.until));
            today.pools[index].billed += rest;
            if meter.ends.is_none() {
                today.pools[index].rest_of_hour += rest;
            }
        }
        days
    }

    /// Without a usage, the time is a gap.
    pub(super) fn accrue_days(&mut self, usage: Option<&Usage>, now: Time) {
        self.until = self.until.max(now - DAY * 31 * (MONTHS_KEPT + 1));
        while self.until < now {
            let to = now.min(start_of_day(self.until) + DAY);
            self.accrue_within_day(usage, to);
            self.until = to;
        }
        self.meters.retain(|_, meter| {
            meter.is_in_snapshot || meter.ends.is_none_or(|ends| now < ends + STOPPED_METER_STAYS)
        });
    }

    fn accrue_within_day(&mut self, usage: Option<&Usage>, to: Time) {
        let (from, month) = (self.until, CalendarMonth::of(self.until).start);
        if std::mem::replace(&mut self.month, month) != month {
            self.totals.clear();
        }
        let day = day_at(&mut self.days, from);
        let mut shares = FxHashMap::<(usize, u32), f64>::default();
        for meter in self.meters.values_mut() {
            let (accrued, due) = (meter.accrued_until, meter.ends.unwrap_or(to));
            if due <= accrued {
                continue;
            }
            meter.accrued_until = due;
            let Some(price) = &meter.price else {
                day.unpriced_pools.insert(meter.pool.clone());
                continue;
            };
            let (index, cost) = (day.open_pool(&meter.pool, &price.currency), meter.cost(accrued, due));
            day.pools[index].billed += cost;
            let total =
                self.totals.entry(meter.pool.clone()).or_default().entry(price.currency.clone()).or_default();
            total.billed += cost;
            if meter.ends.is_some_and(|ends| ends <= meter.launched + DAY) {
                total.short_lived += meter.cost(meter.launched.max(month).max(self.since), due);
            }

            let elapsed = meter.cost(accrued.max(from), due.min(to));
            let Some(usage) = usage else {
                day.pools[index].in_gaps += elapsed;
                continue;
            };
            for &(consumer, fraction) in meter.node.iter().filter_map(|it| usage.by_node.get(it)).flatten() {
                *shares.entry((index, consumer)).or_default() += elapsed.0 as f64 * f64::from(fraction);
            }
        }
        match usage {
            Some(usage) => shares.into_iter().for_each(|((pool, consumer), share)| {
                day.pools[pool].charge(&usage.consumers[consumer as usize], share)
            }),
            None => day.mark_gap(Gap { from, to }),
        }
        day.shrink_to(MOST_ROWS);
    }
}

fn day_at(days: &mut Vec<Day>, time: Time) -> &mut Day {
    let start = start_of_day(time);
    if days.last().is_none_or(|day| day.start != start) {
        days.push(Day { start, ..Day::default() });
    }
    let last = days.len() - 1;
    &mut days[last]
}
