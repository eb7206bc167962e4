//! How long each pool's Machines took from the order to each stage of their boot.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;
use slipway_api::{Machine, MachineStatus};

type BootStage = (&'static str, fn(&MachineStatus) -> Option<&Time>);

const STAGES: [BootStage; 5] = [
    ("created", |status| status.launched_at.as_ref()),
    ("agentStarted", |status| status.boot.as_ref()?.agent_started_at.as_ref()),
    ("unitStarted", |status| status.boot.as_ref()?.unit_started_at.as_ref()),
    ("registered", |status| status.boot.as_ref()?.registered_at.as_ref()),
    ("ready", |status| status.ready_at.as_ref()),
];

#[derive(Debug, PartialEq, Serialize)]
pub struct BootTimes {
    pool: String,
    /// Those that the scaler bought, and that have turned Ready.
    machines: usize,
    /// A stage that none of them recorded is left out.
    stages: BTreeMap<&'static str, StageSummary>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct StageSummary {
    median_seconds: f64,
    worst_seconds: i64,
}

impl BootTimes {
    pub fn by_pool(machines: &[Machine]) -> Vec<Self> {
        let mut pools = BTreeMap::<&str, Vec<_>>::new();
        for machine in machines.iter().filter(|machine| machine.spec.adopted.is_none()) {
            let ready = machine.status.as_ref().filter(|status| status.ready_at.is_some());
            if let Some(boot) = machine.metadata.creation_timestamp.as_ref().zip(ready) {
                pools.entry(&machine.spec.pool).or_default().push(boot);
            }
        }
        pools.into_iter().map(|(pool, boots)| Self::of(pool, &boots)).collect()
    }

    fn of(pool: &str, boots: &[(&Time, &MachineStatus)]) -> Self {
        let stage = |(name, reached): BootStage| {
            // The cloud's clock may be behind the API server's.
            let seconds = boots.iter().filter_map(|(ordered, status)| {
                Some(reached(status)?.0.duration_since(ordered.0).as_secs().max(0))
            });
            Some((name, StageSummary::of(seconds.collect())?))
        };
        Self {
            pool: pool.to_owned(),
            machines: boots.len(),
            stages: STAGES.into_iter().filter_map(stage).collect(),
        }
    }

    pub fn row(&self) -> [String; 2 + STAGES.len()] {
        let cell = |spread: &StageSummary| format!("{}s / {}s", spread.median_seconds, spread.worst_seconds);
        std::array::from_fn(|column| match column {
            0 => self.pool.clone(),
            1 => self.machines.to_string(),
            _ => self.stages.get(STAGES[column - 2].0).map_or("-".to_owned(), cell),
        })
    }
}

impl StageSummary {
    fn of(mut seconds: Vec<i64>) -> Option<Self> {
        seconds.sort_unstable();
        let worst_seconds = *seconds.last()?;
        let middle = seconds[(seconds.len() - 1) / 2] + seconds[seconds.len() / 2];
        Some(Self { median_seconds: middle as f64 / 2.0, worst_seconds })
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn machine(pool: &str, ordered: i64, ready: Option<i64>) -> Machine {
        let at = |second| Time(Timestamp::from_second(second).unwrap());
        let mut machine = Machine::new("a", Default::default());
        (machine.spec.pool, machine.metadata.creation_timestamp) = (pool.into(), Some(at(ordered)));
        let (launched_at, ready_at) = (Some(at(ordered - 1)), ready.map(at));
        machine.status = Some(MachineStatus { launched_at, ready_at, ..MachineStatus::default() });
        machine
    }

    #[test]
    fn only_machines_that_were_bought_and_turned_ready_count() {
        let mut adopted = machine("a", 0, Some(1));
        adopted.spec.adopted = Some("hcloud://1".into());
        let timed = [("a", 190), ("b", 140), ("a", 120), ("a", 130), ("b", 145)];
        let mut machines = Vec::from(timed.map(|(pool, ready)| machine(pool, 100, Some(ready))));
        machines.extend([adopted, machine("a", 0, None), machine("c", 0, None)]);
        let rows: Vec<_> = BootTimes::by_pool(&machines).iter().map(|times| times.row().join("|")).collect();
        assert_eq!(rows, ["a|3|0s / 0s|-|-|-|30s / 90s", "b|2|0s / 0s|-|-|-|42.5s / 45s"]);
    }
}
