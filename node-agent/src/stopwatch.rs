//! How long each stage takes. Only the agent can tell, as most stages pass between two reports.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_join::Stage;
use tokio::time::Instant;

pub struct Stopwatch {
    stage: Stage,
    since: Instant,
    spent: BTreeMap<Stage, Duration>,
}

impl Stopwatch {
    pub fn start(stage: Stage) -> Self {
        Self { stage, since: Instant::now(), spent: BTreeMap::new() }
    }

    /// A stage that is tried again adds to its time.
    pub fn switch_to(&mut self, stage: Stage) {
        *self.spent.entry(self.stage).or_default() += self.since.elapsed();
        (self.stage, self.since) = (stage, Instant::now());
    }

    /// Includes the present stage, which the answer to a report may end.
    pub fn millis(&self) -> BTreeMap<String, u64> {
        let mut spent = self.spent.clone();
        *spent.entry(self.stage).or_default() += self.since.elapsed();
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        spent.into_iter().map(|(stage, time)| (stage.to_string(), millis(time))).collect()
    }
}
