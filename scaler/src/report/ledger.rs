//! The ConfigMaps that hold the cost ledger, as gzipped JSON.
//!
//! `LEASE-cost` has what still changes. A day that is over moves to its month's `LEASE-cost-N`. A Role can grant
//! only names that it lists, so the months take turns in a fixed number of them.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;
use slipway_api::{Identity, input, time};
use slipway_planner::Time;
use slipway_planner::ledger::{Day, Ledger, MONTHS_KEPT, VERSION};

/// The rows of what no pod is charged for. No Kubernetes name has brackets.
pub(crate) const IDLE: &str = "(idle)";
pub(crate) const REST_OF_HOUR: &str = "(rest of hour)";
pub(crate) const GAPS: &str = "(gaps)";

/// Not the scaler's own label, by which every `slipway status` would download them all.
const LABEL: &str = "slipway.dev/cost-ledger";
const LEDGER_KEY: &str = "ledger.json.gz";
const SLOTS: i32 = MONTHS_KEPT as i32 + 1;
/// So that 31 days fit a ConfigMap's 1 MiB.
const MOST_DAY_BYTES: usize = 32_000;
const MOST_UNPACKED_BYTES: usize = 16 << 20;

type Files = BTreeMap<String, ByteString>;

pub(crate) fn name(lease: &str) -> String {
    format!("{lease}-cost")
}

pub(crate) fn date_of(time: Time) -> Date {
    TimeZone::UTC.to_datetime(time::to_kube(time).0).date()
}

pub(crate) struct StoredLedger {
    maps: Api<ConfigMap>,
    scaler: String,
    name: String,
}

impl StoredLedger {
    pub fn new(client: &Client, identity: &Identity) -> Self {
        let maps = Api::namespaced(client.clone(), &identity.namespace);
        Self { maps, scaler: identity.scaler.clone(), name: name(&identity.lease) }
    }

    pub async fn read(&self) -> Result<Option<Ledger>> {
        let damaged =
            || format!("the ConfigMap {} is unreadable; restore it, or delete it to start anew", self.name);
        let files = self.get(&self.name).await?;
        files.get(LEDGER_KEY).map(|file| unpack_ledger(file).with_context(damaged)).transpose()
    }

    pub async fn write(&self, ledger: &Ledger) -> Result<()> {
        self.put(&self.name, [(LEDGER_KEY.to_owned(), pack(ledger)?)].into()).await
    }

    pub async fn archive(&self, day: &Day) -> Result<()> {
        let name = self.archive_name(month_number(date_of(day.start)));
        self.put(&name, with_day(self.get(&name).await?, day.clone())?).await
    }

    /// The days that are on record from `first` to `last`. One that cannot be read is not.
    pub async fn days(&self, ledger: &Ledger, first: Date, last: Date) -> Result<BTreeMap<Date, Day>> {
        let newest = month_number(date_of(ledger.until));
        let mut days = Vec::new();
        for month in month_number(first).max(newest - SLOTS + 1)..=month_number(last).min(newest) {
            let files = self.get(&self.archive_name(month)).await?;
            let readable = files.values().filter_map(|file| unpack::<Day>(file).ok());
            days.extend(readable.filter(|day| month_number(date_of(day.start)) == month));
        }
        let days = days.into_iter().chain(ledger.open_days()).map(|day| (date_of(day.start), day));
        Ok(days.filter(|(date, _)| (first..=last).contains(date)).collect())
    }

    fn archive_name(&self, month: i32) -> String {
        format!("{}-{}", self.name, month.rem_euclid(SLOTS))
    }

    async fn get(&self, name: &str) -> Result<Files> {
        Ok(self.maps.get_opt(name).await?.and_then(|map| map.binary_data).unwrap_or_default())
    }

    /// Applying also drops the files that are no longer given.
    async fn put(&self, name: &str, files: Files) -> Result<()> {
        let labels = Some([(LABEL.to_owned(), self.scaler.clone())].into());
        let metadata = ObjectMeta { name: Some(name.to_owned()), labels, ..ObjectMeta::default() };
        let map = ConfigMap { metadata, binary_data: Some(files), ..ConfigMap::default() };
        self.maps.patch(name, &PatchParams::apply("slipway").force(), &Patch::Apply(map)).await?;
        Ok(())
    }
}

fn month_number(date: Date) -> i32 {
    i32::from(date.year()) * 12 + i32::from(date.month())
}

/// A month's files with this day among them, and without those of the month that had the ConfigMap before.
fn with_day(mut files: Files, mut day: Day) -> Result<Files> {
    let (date, mut file) = (date_of(day.start), pack(&day)?);
    let mut rows = day.rows();
    while file.0.len() > MOST_DAY_BYTES && rows > 0 {
        rows /= 2;
        day.shrink_to(rows);
        file = pack(&day)?;
    }
    let month = date.strftime("%Y-%m-").to_string();
    files.retain(|key, _| key.starts_with(&month));
    files.insert(format!("{date}.v{VERSION}.json.gz"), file);
    Ok(files)
}

fn pack(value: &impl Serialize) -> Result<ByteString> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(&serde_json::to_vec(value)?)?;
    Ok(ByteString(encoder.finish()?))
}

fn unpack<T: DeserializeOwned>(file: &ByteString) -> Result<T> {
    Ok(serde_json::from_slice(&input::bounded(GzDecoder::new(&file.0[..]), MOST_UNPACKED_BYTES)?)?)
}

fn unpack_ledger(file: &ByteString) -> Result<Ledger> {
    let ledger: Ledger = unpack(file)?;
    ensure!(
        ledger.version == VERSION,
        "it is of version {}, and this release knows {VERSION}",
        ledger.version
    );
    Ok(ledger)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use sha2::{Digest, Sha256};
    use slipway_planner::Money;
    use slipway_planner::ledger::DAY;

    use super::*;

    fn frozen() -> Value {
        serde_json::from_str(include_str!("../../tests/fixtures/ledger-1.json")).unwrap()
    }

    #[test]
    fn a_ledger_of_version_1_opens_whole_and_a_later_one_is_left_alone() {
        let mut stored = frozen();
        assert_eq!(json!(unpack_ledger(&pack(&stored).unwrap()).unwrap()), stored);
        stored["version"] = json!(2);
        assert!(unpack_ledger(&pack(&stored).unwrap()).unwrap_err().to_string().contains("version 2"));
    }

    #[test]
    fn a_month_fits_a_config_map_and_makes_way_for_a_later_one() {
        let noise = |seed: i32| hex::encode(Sha256::digest(seed.to_string()));
        let share =
            |row| json!([{"namespace": "ci", "workload": noise(row), "labels": {"run": noise(-row)}}, 10.0]);
        let pool = json!({"billed": "1.00", "shares": (1..=600).map(share).collect::<Value>()});
        let day: Day =
            serde_json::from_value(json!({"start": 1_798_761_600_000_i64, "pools": [pool]})).unwrap();
        assert!(pack(&day).unwrap().0.len() > MOST_DAY_BYTES);

        let earlier = Files::from(
            ["2025-11-30.v1.json.gz", "2027-01-01.v1.json.gz"]
                .map(|key| (key.to_owned(), ByteString::default())),
        );
        let files = with_day(earlier, Day { start: day.start + DAY, ..day }).unwrap();
        assert_eq!(Vec::from_iter(files.keys()), ["2027-01-01.v1.json.gz", "2027-01-02.v1.json.gz"]);
        let file = &files["2027-01-02.v1.json.gz"];
        assert!(file.0.len() * 31 < 1 << 20);
        assert_eq!(unpack::<Day>(file).unwrap().pools[0].idle(), Money(994_000));
    }
}
