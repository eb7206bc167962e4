//! The scale-down rules in an Auto Scaling group's `autoscaling-options` tags.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::crd::DisruptionSpec;
use crate::flag_values::{go_bool, parse_share};
use crate::values::parse_duration;

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupOptions {
    max_utilization_percent: Option<u32>,
    count_daemon_utilization: Option<bool>,
    idle_after: Option<String>,
    repair_after: Option<String>,
}

impl GroupOptions {
    pub fn read(group: &str, tags: &BTreeMap<String, String>) -> Result<Self, String> {
        let mut options = Self::default();
        for (key, value) in tags {
            let value = value.trim();
            let duration = || parse_duration(value).map(|_| Some(value.to_owned()));
            let read = match key.strip_prefix(PREFIX).map(str::to_lowercase).as_deref() {
                Some("scaledownutilizationthreshold") => {
                    parse_share(value).map(|share| options.max_utilization_percent = Some(share))
                }
                Some("scaledownunneededtime") => duration().map(|time| options.idle_after = time),
                Some("scaledownunreadytime") => duration().map(|time| options.repair_after = time),
                Some("ignoredaemonsetsutilization") => {
                    go_bool(value).map(|on| options.count_daemon_utilization = Some(!on))
                }
                _ => Ok(()),
            };
            read.map_err(|error| format!("the tag {key} of {group}: {error}"))?;
        }
        Ok(options)
    }

    /// Flags are for every group, so a tag wins over them. It only sets timers, and turns nothing back on.
    pub fn over(self, flags: DisruptionSpec) -> DisruptionSpec {
        let repairs = flags.repair_after.as_deref().map(parse_duration) != Some(Ok(Duration::ZERO));
        DisruptionSpec {
            max_utilization_percent: self.max_utilization_percent.or(flags.max_utilization_percent),
            count_daemon_utilization: self.count_daemon_utilization.or(flags.count_daemon_utilization),
            idle_after: self.idle_after.or(flags.idle_after),
            repair_after: self.repair_after.filter(|_| repairs).or(flags.repair_after),
            ..flags
        }
    }

    /// A NodePool is for this very group, so a tag only fills in what it leaves out.
    pub fn under(self, pool: DisruptionSpec) -> DisruptionSpec {
        DisruptionSpec {
            max_utilization_percent: pool.max_utilization_percent.or(self.max_utilization_percent),
            count_daemon_utilization: pool.count_daemon_utilization.or(self.count_daemon_utilization),
            idle_after: pool.idle_after.or(self.idle_after),
            repair_after: pool.repair_after.or(self.repair_after),
            ..pool
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_does_not_turn_on_a_repair_that_the_flags_turn_off() {
        let tags = [(format!("{PREFIX}scaledownunreadytime"), "5m".to_owned())].into();
        for (flag, wanted) in [("20m", "5m"), ("0s", "0s")] {
            let flags = DisruptionSpec { repair_after: Some(flag.to_owned()), ..DisruptionSpec::default() };
            assert_eq!(GroupOptions::read("a", &tags).unwrap().over(flags).repair_after.unwrap(), wanted);
        }
    }
}
