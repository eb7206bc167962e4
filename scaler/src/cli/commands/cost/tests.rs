use jiff::civil::date;
use slipway_planner::ledger::{DAY, Ledger};

use super::*;

/// Asked a day after the frozen ledger ends.
fn report(by: &str) -> CostReport {
    let ledger: Ledger =
        serde_json::from_str(include_str!("../../../../tests/fixtures/ledger-1.json")).unwrap();
    let days = ledger.open_days().into_iter().map(|day| (date_of(day.start), day)).collect();
    CostReport::new(
        &ledger,
        &days,
        date(2026, 12, 27)..=date(2027, 1, 3),
        &by.parse().unwrap(),
        ledger.until + DAY,
    )
}

#[test]
fn the_rounded_rows_add_up_and_what_is_not_known_is_said() {
    let expected = "\
Spent from 2026-12-27 to 2027-01-03 (UTC), net of tax

      EUR  SHARE  NAMESPACE
     6.33    51%  shop
     3.33    27%  007
     2.09    17%  (idle)
     0.25     2%  (rest of hour)
     0.50     4%  (gaps)
    12.50   100%  total

Thu 2026-12-31        -  no record
Fri 2027-01-01    12.00  ████████████████████████████████████ gap 1h
Sat 2027-01-02     0.50  ██
Sun 2027-01-03        -  no record

JANUARY SO FAR  FORECAST    POOL
12.50 EUR       312.00 EUR  workers

The ledger begins at 2026-12-31 00:00 UTC.
No scaler has written the ledger since 2027-01-02 00:30 UTC.
In gaps of 1h in all, only servers that outlasted them count.
Servers of unknown price are left out, in these pools: burst.
";
    assert_eq!(report("namespace").to_string(), expected);
}

#[test]
fn every_grouping_adds_up_to_the_same_total() {
    for (by, names) in [
        ("pool", "workers|workers (idle)|workers (rest of hour)|workers (gaps)"),
        ("workload", "shop/Deployment/web|007/Job/build-*|(idle)|(rest of hour)|(gaps)"),
        ("label=team", "sales|(no label)|(idle)|(rest of hour)|(gaps)"),
    ] {
        let report = report(by);
        assert_eq!(Vec::from_iter(report.rows.iter().map(|row| row.name.as_str())).join("|"), names);
        assert_eq!(report.totals["EUR"], report.rows.iter().map(|row| row.cost).sum());
    }
}

#[test]
fn csv_has_exact_amounts_and_no_total() {
    let expected = "namespace,kind,currency,cost\nshop,requested,EUR,6.333333\n'007,requested,EUR,3.333333\n\
                    (idle),idle,EUR,2.083334\n(rest of hour),restOfHour,EUR,0.25\n(gaps),gaps,EUR,0.50\n";
    assert_eq!(spreadsheet::write(&report("namespace")).unwrap(), expected);
}

#[test]
fn a_day_is_a_date_or_a_duration() {
    let day = |text| day_at(text, "2026-12-31T06:00:00Z".parse().unwrap());
    for (text, expected) in [
        ("2026-11-01", date(2026, 11, 1)),
        ("2026-12-30T10:00:00Z", date(2026, 12, 30)),
        ("2026-12-30T23:30:00-05:00", date(2026, 12, 31)),
        ("today", date(2026, 12, 31)),
        ("36h", date(2026, 12, 29)),
        ("4w", date(2026, 12, 3)),
        ("3mo", date(2026, 9, 30)),
        ("1y", date(2025, 12, 31)),
        ("100000d", date(1970, 1, 1)),
    ] {
        assert_eq!(day(text), Ok(expected), "{text}");
    }
    assert!(["7", "-1d", "3m", "01/11/2026", ""].into_iter().all(|text| day(text).is_err()));
}
