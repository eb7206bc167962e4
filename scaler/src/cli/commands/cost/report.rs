//! The ledger's days, added up as `-o json` prints them. Fields are only ever added.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;
use slipway_api::time::to_kube;
use slipway_planner::ledger::{Consumer, Day, Gap, Ledger, MonthlyBill, OTHER, PoolDay};
use slipway_planner::{Money, Name, Time};

use crate::report::ledger::{GAPS, IDLE, REST_OF_HOUR, date_of};

/// A leader writes every minute.
const STALE_AFTER: Duration = Duration::from_mins(3);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Grouping {
    Pool,
    Namespace,
    Workload,
    Label(String),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CostReport {
    pub since: Date,
    pub until: Date,
    pub by: String,
    /// By currency, which is never converted.
    pub totals: BTreeMap<Name, Money>,
    /// Those of one currency add up to its total.
    pub rows: Vec<Row>,
    /// From the day on which the ledger begins.
    pub days: Vec<DayTotal>,
    /// For the calendar month that is running, whatever the period.
    pub month: Vec<MonthlyBill>,
    pub gaps: Vec<Span>,
    /// Their servers of unknown price are in no figure.
    pub unpriced_pools: BTreeSet<Name>,
    pub recorded: Span,
    /// False if the scaler has stopped writing.
    pub current: bool,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub name: String,
    pub kind: Kind,
    pub currency: Name,
    pub cost: Money,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Requested,
    Idle,
    RestOfHour,
    Gaps,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DayTotal {
    pub date: Date,
    /// Absent if the day is not on record.
    pub totals: Option<BTreeMap<Name, Money>>,
    pub gap_seconds: u64,
}

#[derive(Serialize)]
pub(super) struct Span {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_prefix("label=")) {
            ("pool", _) => Ok(Self::Pool),
            ("namespace", _) => Ok(Self::Namespace),
            ("workload", _) => Ok(Self::Workload),
            (_, Some(key)) if slipway_join::labels::is_key(key) => Ok(Self::Label(key.to_owned())),
            _ => Err("choose pool, namespace, workload, or a label's key as in label=team"),
        }
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool => f.write_str("pool"),
            Self::Namespace => f.write_str("namespace"),
            Self::Workload => f.write_str("workload"),
            Self::Label(key) => write!(f, "label={key}"),
        }
    }
}

impl Grouping {
    fn name(&self, pool: &PoolDay, consumer: &Consumer) -> String {
        match self {
            Self::Pool => pool.pool.to_string(),
            Self::Namespace => consumer.namespace.to_string(),
            Self::Workload => format!("{}/{}", consumer.namespace, consumer.workload),
            Self::Label(key) => match consumer.labels.get(key.as_str()) {
                Some(value) if value.is_empty() => "(empty)".to_owned(),
                Some(value) => value.to_string(),
                None if &*consumer.workload == OTHER => OTHER.to_owned(),
                None => "(no label)".to_owned(),
            },
        }
    }

    fn rows<'a>(&self, pools: impl Iterator<Item = &'a PoolDay>) -> Vec<Row> {
        let mut costs = BTreeMap::<(&Name, Kind, String), Money>::new();
        for pool in pools {
            let rest =
                |name| if *self == Self::Pool { format!("{} {name}", pool.pool) } else { String::from(name) };
            let shares =
                pool.shares().map(|(consumer, share)| (Kind::Requested, self.name(pool, consumer), share));
            let rest = [
                (Kind::Idle, rest(IDLE), pool.idle()),
                (Kind::RestOfHour, rest(REST_OF_HOUR), pool.rest_of_hour),
                (Kind::Gaps, rest(GAPS), pool.in_gaps),
            ];
            for (kind, name, cost) in
                shares.chain(rest).filter(|(kind, _, cost)| *kind == Kind::Idle || cost.0 > 0)
            {
                *costs.entry((&pool.currency, kind, name)).or_default() += cost;
            }
        }
        let rows = costs.into_iter().map(|((currency, kind, name), cost)| Row {
            name,
            kind,
            currency: currency.clone(),
            cost,
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| (row.currency.clone(), row.kind, Reverse(row.cost)));
        rows
    }
}

impl CostReport {
    pub fn new(
        ledger: &Ledger,
        days: &BTreeMap<Date, Day>,
        period: RangeInclusive<Date>,
        by: &Grouping,
        now: Time,
    ) -> Self {
        let (since, until) = period.into_inner();
        let pools = || days.values().flat_map(|day| &day.pools);
        // The archive outlives a ledger that was started anew.
        let begins = days.values().map(|day| day.start).find(|start| date_of(*start) < date_of(ledger.since));
        let begins = begins.unwrap_or(ledger.since);
        let day_total = |date| DayTotal {
            date,
            totals: days.get(&date).map(|day| totals(day.pools.iter())),
            gap_seconds: days
                .get(&date)
                .iter()
                .flat_map(|day| &day.gaps)
                .map(|gap| gap.to.since(gap.from))
                .sum::<Duration>()
                .as_secs(),
        };
        let dates = since.max(date_of(begins)).series(1.day()).take_while(|date| *date <= until);
        Self {
            since,
            until,
            by: by.to_string(),
            totals: totals(pools()),
            rows: by.rows(pools()),
            days: dates.map(day_total).collect(),
            month: ledger.monthly_bills(ledger.until),
            gaps: days
                .values()
                .flat_map(|day| &day.gaps)
                .map(|&Gap { from, to }| Span::new(from, to))
                .collect(),
            unpriced_pools: days.values().flat_map(|day| day.unpriced_pools.clone()).collect(),
            recorded: Span::new(begins, ledger.until),
            current: now < ledger.until + STALE_AFTER,
        }
    }
}

impl Span {
    fn new(from: Time, to: Time) -> Self {
        Self { from: to_kube(from).0, to: to_kube(to).0 }
    }
}

fn totals<'a>(pools: impl Iterator<Item = &'a PoolDay>) -> BTreeMap<Name, Money> {
    let mut totals = BTreeMap::<Name, Money>::new();
    pools.for_each(|pool| *totals.entry(pool.currency.clone()).or_default() += pool.billed);
    totals
}
