//! How long the stages of a boot took, by the word of each node's agent.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use slipway_join::Stage;

/// A node must not be able to make up series.
const TIMED: [Stage; 7] = [
    Stage::ReadingMetadata,
    Stage::WaitingForNetwork,
    Stage::RequestingToken,
    Stage::CheckingVersion,
    Stage::WritingFiles,
    Stage::StartingUnit,
    Stage::Registering,
];
/// No agent keeps trying for longer.
const LONGEST: Duration = Duration::from_hours(24);

type ByStage = Family<[(&'static str, String); 1], Histogram, fn() -> Histogram>;

pub struct StageTimes([(Stage, Histogram); TIMED.len()]);

impl StageTimes {
    pub fn register(metrics: &mut Registry) -> Self {
        let family = ByStage::new_with_constructor(|| Histogram::new(exponential_buckets(0.05, 2.0, 15)));
        let help = "How long the agents of nodes that joined spent in each stage";
        metrics.register("slipway_boot_stage_duration_seconds", help, family.clone());
        Self(TIMED.map(|stage| (stage, family.get_or_create(&[("stage", stage.to_string())]).clone())))
    }

    pub fn observe(&self, millis: &BTreeMap<String, u64>) {
        for (stage, histogram) in &self.0 {
            let time = millis.get(&stage.to_string()).copied().map(Duration::from_millis);
            if let Some(time) = time.filter(|time| *time <= LONGEST) {
                histogram.observe(time.as_secs_f64());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_stages_and_possible_times_are_counted() {
        let mut metrics = Registry::default();
        let said = [("StartingUnit", 1500), ("MadeUp", 1), ("Registering", u64::MAX)];
        StageTimes::register(&mut metrics)
            .observe(&said.map(|(stage, time)| (stage.to_owned(), time)).into());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &metrics).unwrap();
        assert!(text.contains("_sum{stage=\"StartingUnit\"} 1.5\n"), "{text}");
        assert!(text.contains("_count{stage=\"Registering\"} 0\n") && !text.contains("MadeUp"), "{text}");
    }
}
