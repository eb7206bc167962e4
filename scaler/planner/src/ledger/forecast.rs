//! What each pool has cost this month, and will have by its end.

use std::collections::BTreeMap;

use serde::Serialize;

use super::accrual::Ledger;
use super::day::DAY;
use crate::model::{CalendarMonth, Money, Name, Time};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MonthlyBill {
    pub pool: Name,
    pub currency: Name,
    pub so_far: Money,
    pub forecast: Money,
}

#[derive(Default)]
struct Parts {
    so_far: Money,
    short_lived: Money,
    still_to_pay: Money,
}

impl Ledger {
    /// For the calendar month of `now`. Servers that have run for a day are taken to stay, and the others to go on
    /// costing what they have on average this month. Until a day of the month is on record, all are taken to stay.
    pub fn monthly_bills(&self, now: Time) -> Vec<MonthlyBill> {
        let month = CalendarMonth::of(now);
        let recorded_since = month.start.max(self.since);
        let has_average = now >= recorded_since + DAY;
        let mut pools: BTreeMap<(&Name, &Name), Parts> = BTreeMap::new();
        for (pool, totals) in self.totals.iter().filter(|_| self.month == month.start) {
            for (currency, total) in totals {
                let parts =
                    Parts { so_far: total.billed, short_lived: total.short_lived, ..Parts::default() };
                pools.insert((pool, currency), parts);
            }
        }
        for meter in self.meters.values() {
            let Some(price) = &meter.price else { continue };
            let (parts, paid_until) =
                (pools.entry((&meter.pool, &price.currency)).or_default(), meter.paid_until(now));
            parts.so_far += meter.cost(meter.accrued_until.max(month.start), paid_until);
            match meter.ends {
                Some(_) => {}
                None if has_average && now < meter.launched + DAY => {
                    parts.short_lived += meter.cost(meter.launched, paid_until)
                }
                None => parts.still_to_pay += meter.cost(paid_until, month.end),
            }
        }
        let repeats =
            if has_average { month.end.since(now).div_duration_f64(now.since(recorded_since)) } else { 0.0 };
        let bill = |((pool, currency), parts): ((&Name, &Name), Parts)| MonthlyBill {
            pool: pool.clone(),
            currency: currency.clone(),
            so_far: parts.so_far,
            forecast: parts.so_far
                + parts.still_to_pay
                + Money((parts.short_lived.0 as f64 * repeats) as i64),
        };
        pools.into_iter().map(bill).collect()
    }

    /// What [`crate::Snapshot::monthly_bills`] holds.
    pub fn spent_by_pool(&self, now: Time) -> BTreeMap<Name, Money> {
        let mut spent = BTreeMap::<Name, Money>::new();
        self.monthly_bills(now)
            .into_iter()
            .for_each(|bill| *spent.entry(bill.pool).or_default() += bill.so_far);
        spent
    }
}
