//! What an agent's report says of its boot: when each stage began, and whether anything is wrong.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use slipway_api::{BootStatus, Machine};
use slipway_join::{Report, Stage};

/// Adds the times that are not recorded yet. A new server's clock may be wrong, so the agent sends only
/// lengths, and they count back from now.
pub fn with_times(boot: BootStatus, machine: &Machine, report: &Report, now: Timestamp) -> BootStatus {
    let created = machine.metadata.creation_timestamp.as_ref().map(|time| time.0);
    let ago = |millis: u64| {
        let time = now.checked_sub(SignedDuration::from_millis(millis.try_into().ok()?)).ok()?;
        (Some(time) >= created).then_some(Time(time))
    };
    let in_all = report.stage_millis.values().copied().reduce(u64::saturating_add);
    let since_unit = report.stage_millis.get(&Stage::Registering.to_string()).copied();
    BootStatus {
        agent_started_at: boot.agent_started_at.or(in_all.and_then(ago)),
        unit_started_at: boot.unit_started_at.or(since_unit.and_then(ago)),
        ..boot
    }
}

/// A unit that runs may only be importing images. It is a problem once half the time to join has passed.
pub fn problem(report: &Report, machine: &Machine, now: Timestamp) -> Option<String> {
    let half = SignedDuration::from_secs(i64::from(machine.spec.join_timeout_seconds) / 2);
    let is_late = machine.metadata.creation_timestamp.as_ref().is_none_or(|time| now >= time.0 + half);
    match &report.problem {
        Some(problem) if problem.ends_with(Report::NOT_REGISTERED) && !report.failed && !is_late => None,
        None if is_late && !report.log.is_empty() => Some(format!("the unit {}", Report::NOT_REGISTERED)),
        problem => problem.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn machine() -> Machine {
        let mut machine = Machine::new("a", Default::default());
        (machine.metadata.creation_timestamp, machine.spec.join_timeout_seconds) = (Some(Time(at(0))), 900);
        machine
    }

    fn report(problem: Option<&str>) -> Report {
        let released = include_str!("../../../join/tests/fixtures/0.1.0/report.json");
        Report { problem: problem.map(Into::into), failed: false, ..serde_json::from_str(released).unwrap() }
    }

    #[test]
    fn a_slow_unit_is_no_problem_until_half_the_time_is_gone_and_a_failed_one_is_at_once() {
        let released_agents = "rke2-agent.service was started, but no Node has registered";
        for (said, early) in [(Some(released_agents), false), (None, false), (Some("it has failed"), true)] {
            let shown = |second| problem(&report(said), &machine(), at(second)).is_some();
            assert_eq!((shown(449), shown(450)), (early, true), "{said:?}");
        }
        assert_eq!(problem(&Report { log: Vec::new(), ..report(None) }, &machine(), at(800)), None);
    }

    #[test]
    fn stages_count_back_from_the_first_report_that_has_them() {
        let times = |boot, millis: &[(&str, u64)], second| {
            let stage_millis = millis.iter().map(|(stage, time)| (stage.to_string(), *time)).collect();
            with_times(boot, &machine(), &Report { stage_millis, ..report(None) }, at(second))
        };
        let waiting =
            times(BootStatus::default(), &[("ReadingMetadata", 1000), ("WaitingForNetwork", 4000)], 30);
        let started = times(waiting, &[("ReadingMetadata", 1000), ("Registering", 2000)], 60);
        assert_eq!(
            [started.agent_started_at, started.unit_started_at],
            [25, 58].map(|it| Some(Time(at(it))))
        );
        for impossible in [61_000, u64::MAX] {
            let millis = [("Registering", impossible), ("MadeUp", impossible)];
            assert_eq!(times(BootStatus::default(), &millis, 60), BootStatus::default());
        }
    }
}
