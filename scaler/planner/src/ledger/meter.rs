//! What one server costs, by its cloud's rules.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{CalendarMonth, Money, Name, Price, Time};

const HOUR: Duration = Duration::from_hours(1);
/// The least that a server which is billed by the second is charged for.
const SHORTEST_CHARGE: Duration = Duration::from_mins(1);

/// A started hour is accrued as it passes, so that the pods of that hour share it. What is left of it when the
/// server goes is accrued then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Meter {
    pub pool: Name,
    pub price: Option<Price>,
    pub launched: Time,
    #[serde(rename = "bookedUntil")]
    pub accrued_until: Time,
    /// The end of the time that is paid for, once the server is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends: Option<Time>,
    #[serde(skip)]
    pub node: Option<Name>,
    /// The last snapshot had its Machine, or had it as an orphaned server.
    #[serde(skip)]
    pub is_in_snapshot: bool,
}

impl Meter {
    /// Until when the server is paid for, if it goes at `time` or has gone.
    pub fn paid_until(&self, time: Time) -> Time {
        self.ends.unwrap_or_else(|| match &self.price {
            Some(price) if price.billed_by_the_hour => {
                let hours = time.since(self.launched).as_millis().div_ceil(HOUR.as_millis()).max(1);
                self.launched + HOUR * u32::try_from(hours).unwrap_or(u32::MAX)
            }
            _ => time.max(self.launched + SHORTEST_CHARGE),
        })
    }

    pub fn stop(&mut self, time: Time) {
        self.ends = Some(self.paid_until(time));
    }

    /// Zero unless `from` is before `to`.
    pub fn cost(&self, mut from: Time, to: Time) -> Money {
        let mut cost = Money(0);
        while from < to {
            let month = CalendarMonth::of(from);
            let until = to.min(month.end);
            cost += self.month_to_date(month, until) - self.month_to_date(month, from);
            from = until;
        }
        cost
    }

    fn month_to_date(&self, month: CalendarMonth, time: Time) -> Money {
        let Some(price) = &self.price else { return Money(0) };
        let millis = time.since(self.launched.max(month.start)).as_millis() as i128;
        let cost = i128::from(price.hourly.0) * millis / HOUR.as_millis() as i128;
        let cost = Money(cost.try_into().unwrap_or(i64::MAX));
        if price.billed_by_the_hour { cost.min(price.monthly) } else { cost }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW_YEAR: Time = Time(1_798_761_600_000);

    fn bill(billed_by_the_hour: bool, launched: Time, life: Duration) -> i64 {
        let price = Price {
            currency: "EUR".into(),
            hourly: Money(3600),
            monthly: Money(624 * 3600),
            billed_by_the_hour,
        };
        let (pool, price) = (Name::default(), Some(price));
        let meter = Meter {
            pool,
            price,
            launched,
            accrued_until: launched,
            ends: None,
            node: None,
            is_in_snapshot: true,
        };
        meter.cost(launched, meter.paid_until(launched + life)).0
    }

    #[test]
    fn each_started_hour_is_paid_up_to_the_ceiling_of_each_month() {
        let hours = |launched, life| bill(true, launched, life) as f64 / 3600.0;
        assert_eq!([0, 60, 61].map(|minutes| hours(NEW_YEAR, Duration::from_mins(minutes))), [1.0, 1.0, 2.0]);
        assert_eq!(hours(NEW_YEAR, HOUR * 744), 624.0);
        assert_eq!(hours(NEW_YEAR - HOUR * 10, HOUR * 759), 10.0 + 624.0 + 5.0);
    }

    #[test]
    fn seconds_are_paid_from_a_minute_up_and_without_a_ceiling() {
        let seconds = [1, 61, 744 * 3600].map(|seconds| bill(false, NEW_YEAR, Duration::from_secs(seconds)));
        assert_eq!(seconds, [60, 61, 744 * 3600]);
    }
}
