//! Pausing a pool whose servers do not join. The pause is stored, as each failure costs a paid hour.

use std::collections::BTreeSet;
use std::time::Duration;

use super::probe::one_at_a_time;
use crate::model::{
    Allowance, ConditionType, JoinBackoff, Machine, Pool, PoolRecord, Reason, ReasonCode, Subject,
    exponential_backoff, short_duration,
};
use crate::pass::Pass;

const FAILURES_TO_PAUSE: u32 = 3;
const SAME_BURST: Duration = Duration::from_mins(2);
/// Every failed boot costs a paid hour, so probes soon become rare.
const FIRST_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_PAUSE: Duration = Duration::from_hours(2);
const FIRST_ROLLOUT_PAUSE: Duration = Duration::from_hours(2);
const LONGEST_ROLLOUT_PAUSE: Duration = Duration::from_hours(24);

fn pause_length(rounds: u32) -> Duration {
    exponential_backoff(FIRST_PAUSE, rounds, LONGEST_PAUSE)
}

pub(crate) fn record_join(pass: &mut Pass<'_>, machine: &Machine, pool: &Pool) {
    let Some(record) = pass.records.get_mut(&pool.name) else { return };
    (record.failed_joins, record.failed_rollout) = (0, None);
    if record.pause.take().is_some() {
        let message = format!("{} has joined, so the pool buys as usual again", machine.name);
        pass.inform(Subject::Pool(pool.name.clone()), Reason::of(ReasonCode::Resumed, message));
    }
}

pub(crate) fn record_failure(pass: &mut Pass<'_>, machine: &Machine, pool: &Pool, reason: Reason) {
    // Failures are known only at their deadline, and so always come after the joins of the same burst.
    let has_joined_since = |other: &Machine| {
        other.spec.pool == pool.name
            && other.spec.adopted.is_none()
            && other.status.ready_at >= Some(machine.created)
            && other.created + SAME_BURST >= machine.created
    };
    if pass.snapshot.machines.iter().any(has_joined_since) {
        return;
    }
    let now = pass.now;
    let record = pass.records.entry(pool.name.clone()).or_default();
    if machine.spec.was_bought_for(ReasonCode::PoolChanged)
        || machine.spec.was_bought_for(ReasonCode::NewImage)
    {
        let setup = boot_settings(pool, record);
        let rounds = record
            .failed_rollout
            .as_ref()
            .filter(|it| it.setup == setup)
            .map_or(1, |it| it.rounds.saturating_add(1));
        let until = now + exponential_backoff(FIRST_ROLLOUT_PAUSE, rounds, LONGEST_ROLLOUT_PAUSE);
        record.failed_rollout =
            Some(JoinBackoff { since: now, until, rounds, cause: reason.message.clone(), setup });
    }
    record.failed_joins = record.failed_joins.saturating_add(1);
    let rounds = match &record.pause {
        None if record.failed_joins >= FAILURES_TO_PAUSE => 1,
        Some(pause) if machine.created >= pause.since => pause.rounds.saturating_add(1),
        _ => return,
    };
    let until = now + pause_length(rounds);
    record.pause = Some(JoinBackoff {
        since: now,
        until,
        rounds,
        cause: reason.message,
        setup: boot_settings(pool, record),
    });
}

/// What a person changes to fix a pool that does not boot.
pub(crate) fn boot_settings(pool: &Pool, record: &PoolRecord) -> String {
    let best = pool.offerings.iter().filter_map(|offering| {
        offering.images.iter().find(|image| !record.bad_images.contains(image)).map(|image| &**image)
    });
    let images: BTreeSet<&str> = best.collect();
    [&*pool.hash].into_iter().chain(images).collect::<Vec<_>>().join(" ")
}

pub(crate) fn allowance(pass: &mut Pass<'_>, pool: &Pool) -> Option<Allowance> {
    let now = pass.now;
    let record = pass.records.get_mut(&pool.name)?;
    let setup = record.pause.is_some().then(|| boot_settings(pool, record))?;
    let pause = record.pause.as_mut()?;
    if pause.setup != setup && !pool.offerings.is_empty() {
        (pause.since, pause.until, pause.setup) = (pause.since.min(now), now, setup);
    }
    let (until, since) = (pause.until, pause.since);
    let message = format!(
        "{} servers in a row failed to join, so the pool tries one at a time, {} after each failure or as soon \
         as the pool or its image changes. The last was {}",
        record.failed_joins,
        short_duration(pause_length(pause.rounds)),
        pause.cause,
    );
    let reason = Reason::of(ReasonCode::JoinsFailing, message);
    pass.warn_with_condition(&pool.name, ConditionType::Paused, &reason);
    let at_most =
        one_at_a_time(pass, pool, until, |member| member.is_booting() && member.machine.created >= since);
    Some(Allowance { at_most, reason })
}
