//! `slipway cost`.

mod report;
mod spreadsheet;
#[cfg(test)]
mod tests;
mod text;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use slipway_api::time;

use self::report::{CostReport, Grouping};
use crate::cli::connection::Connection;
use crate::cli::output::print;
use crate::report::ledger::{StoredLedger, date_of};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It reads the ledger that the scaler keeps, and needs no cloud token. Days are those of UTC.

Examples:
  slipway cost --by namespace
  slipway cost --since 30d --by label=team
  slipway cost --since 2026-11-01 --until 2026-11-30 --by workload -o csv"
)]
pub struct CostArgs {
    /// The first day: a date, or how long ago it was
    #[arg(long, value_name = "DAY", default_value = "7d", value_parser = parse_day)]
    since: Date,
    /// The last day, in the same forms [default: today]
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    until: Option<Date>,
    /// pool, namespace, workload, or label=KEY for a label of the pods or of their namespace
    #[arg(long, value_name = "WHAT", default_value = "pool")]
    by: Grouping,
    /// JSON only ever gains fields
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

impl CostArgs {
    pub async fn execute(self) -> Result<ExitCode> {
        let now = time::now();
        let (first, last) = (self.since, self.until.unwrap_or(Date::MAX).min(date_of(now)));
        ensure!(first <= last, "no day is both from {first} and until {last}; give an earlier --since");
        let (client, identity) = self.connection.connect().await?;
        let stored = StoredLedger::new(&client, &identity);
        let ledger = stored.read().await.context("cannot read the cost ledger")?.with_context(|| {
            format!(
                "no scaler with the Lease {}/{} has kept a cost ledger; if one runs, its Role is older than its \
                 image, so upgrade the chart or apply `slipway manifest`",
                identity.namespace, identity.lease
            )
        })?;
        let days =
            stored.days(&ledger, first, last).await.context("cannot read the cost ledger's archive")?;
        let report = CostReport::new(&ledger, &days, first..=last, &self.by, now);
        print(&match self.output {
            Format::Text => report.to_string(),
            Format::Json => serde_json::to_string_pretty(&report)? + "\n",
            Format::Csv => {
                report.caveats().iter().for_each(|caveat| eprintln!("slipway: {caveat}"));
                spreadsheet::write(&report)?
            }
        })
    }
}

fn parse_day(text: &str) -> Result<Date, &'static str> {
    day_at(text.trim(), Timestamp::now())
}

fn day_at(text: &str, now: Timestamp) -> Result<Date, &'static str> {
    const REFUSAL: &str =
        "write a date such as 2026-11-01, `today`, or a duration such as 36h, 7d, 4w or 3mo";
    let in_utc = |time: Timestamp| time.to_zoned(TimeZone::UTC);
    if let Ok(day) = text.parse().map(|time| in_utc(time).date()).or_else(|_| text.parse()) {
        return Ok(day);
    }
    let ago: Span = if text == "today" { Span::new() } else { text.parse().map_err(|_| REFUSAL)? };
    // Whoever writes 3m here probably means months.
    if ago.is_negative() || ago.get_minutes() != 0 {
        return Err(REFUSAL);
    }
    Ok(in_utc(now).saturating_sub(ago).max(in_utc(Timestamp::UNIX_EPOCH)).date())
}
