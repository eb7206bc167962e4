use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::name::Name;

/// Millionths of a currency's unit, so that sums and caps are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Money(pub i64);

const DECIMALS: usize = 6;
const UNIT: i64 = 1_000_000;

impl Money {
    /// For showing, never for sums.
    pub fn units(self) -> f64 {
        self.0 as f64 / UNIT as f64
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// ISO 4217, such as `EUR`. Currencies are never converted.
    pub currency: Name,
    pub hourly: Money,
    /// The most that a month can cost.
    pub monthly: Money,
    /// Each started hour is paid in full.
    pub billed_by_the_hour: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an amount of money; write digits with an optional point, such as 150 or 49.90")]
pub struct NotMoney(String);

impl FromStr for Money {
    type Err = NotMoney;

    /// Digits beyond the sixth decimal round up, so that no price becomes zero.
    fn from_str(text: &str) -> Result<Self, NotMoney> {
        let parse = || {
            let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
            if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            let (kept, dropped) = fraction.split_at(fraction.len().min(DECIMALS));
            let millionths: i64 = format!("{whole}{kept:0<DECIMALS$}").parse().ok()?;
            millionths.checked_add(dropped.bytes().any(|digit| digit != b'0').into())
        };
        parse().map(Money).ok_or_else(|| NotMoney(text.to_owned()))
    }
}

impl fmt::Display for Money {
    /// Exact, with at least two decimals. `{:.2}` rounds to cents.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(precision) = f.precision() {
            return write!(f, "{:.precision$}", self.units());
        }
        let timer = if self.0 < 0 { "-" } else { "" };
        let fraction = format!("{:0DECIMALS$}", (self.0 % UNIT).abs());
        write!(f, "{timer}{}.{:0<2}", (self.0 / UNIT).abs(), fraction.trim_end_matches('0'))
    }
}

impl TryFrom<String> for Money {
    type Error = NotMoney;

    fn try_from(text: String) -> Result<Self, NotMoney> {
        text.parse()
    }
}

impl From<Money> for String {
    fn from(money: Money) -> String {
        money.to_string()
    }
}

impl Add for Money {
    type Output = Money;

    fn add(self, other: Money) -> Money {
        Money(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Money) {
        *self = *self + other;
    }
}

impl Sub for Money {
    type Output = Money;

    fn sub(self, other: Money) -> Money {
        Money(self.0.saturating_sub(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Money>>(amounts: I) -> Money {
        amounts.fold(Money(0), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_exactly_and_never_round_down() {
        assert_eq!("150".parse(), Ok(Money(150_000_000)));
        assert_eq!("5.4900000000000000".parse(), Ok(Money(5_490_000)));
        assert_eq!("0.0000001".parse(), Ok(Money(1)));
    }

    #[test]
    fn ambiguous_amounts_are_refused() {
        for text in ["", "1,50", "-3", "1e3", "€5", "1.2.3", "99999999999999999999"] {
            assert!(text.parse::<Money>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_print_exactly_unless_rounded_on_request() {
        assert_eq!(Money(8_800).to_string(), "0.0088");
        assert_eq!(Money(5_500_000).to_string(), "5.50");
        assert_eq!(format!("{:.2}", Money(8_800)), "0.01");
    }
}
