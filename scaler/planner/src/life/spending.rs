//! What failures teach about buying, so that no loop spends without end.

use std::collections::BTreeSet;
use std::time::Duration;

use super::fleet::{Allowance, Member};
use super::step::{Lesson, brief};
use super::track::doubling;
use super::{LifeMemory, NEW_IMAGE, POOL_CHANGED, stock};
use crate::{
    Machine, Name, Offering, OfferingId, Pass, Pause, Phase, Pool, PoolRecord, Reason, Subject, Time,
};

const FAILURES_TO_PAUSE: u32 = 3;
const SAME_BURST: Duration = Duration::from_mins(2);
/// Every failed boot costs a paid hour, so probes soon become rare.
const FIRST_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_PAUSE: Duration = Duration::from_hours(2);
const LONGEST_ROLLOUT_PAUSE: Duration = Duration::from_hours(24);
/// A refused call costs nothing but a share of the rate limit.
const LONGEST_SETBACK: Duration = Duration::from_mins(2);
/// Another quota is tried at once, and the one that refused again after this, and then ever more rarely.
const FIRST_QUOTA_REST: Duration = Duration::from_secs(10);
const NEXT_ORDER: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);
/// A pool may be filled once for nothing, as when a burst is called off, and still have this many tries left.
const SPARE_PURCHASES: u32 = 10;
const LARGEST_FILL: u32 = 1000;

/// An offering that is left alone for a while.
#[derive(Debug, Clone, PartialEq)]
pub struct Rest {
    pub offering: OfferingId,
    /// Set if the fault may lie with one pool.
    pub pool: Option<Name>,
    pub until: Time,
    pub reason: Reason,
}

/// The cloud has been refusing a pool's orders. It waits, then orders one at a time until one goes through.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Setback {
    rounds: u32,
    since: Time,
    until: Time,
    reason: Reason,
    /// They come last, so that every other offering has its turn however long the waits get.
    refused: BTreeSet<OfferingId>,
}

impl LifeMemory {
    pub fn was_refused(&self, pool: &str, offering: &OfferingId) -> bool {
        self.setbacks.get(pool).is_some_and(|setback| setback.refused.contains(offering))
    }
}

pub(super) fn learn(pass: &mut Pass<'_>, machine: &Machine, pool: &Pool, lesson: Lesson) {
    match lesson {
        Lesson::Launched => {
            let setbacks = &mut pass.plan.memory.life.setbacks;
            setbacks.retain(|name, setback| *name != pool.name || machine.created < setback.since);
        }
        Lesson::Joined => {
            let Some(record) = pass.plan.memory.records.get_mut(&pool.name) else { return };
            (record.failed_joins, record.failed_rollout) = (0, None);
            if record.pause.take().is_some() {
                let message = format!("{} has joined, so the pool buys as usual again", machine.name);
                pass.inform(Subject::Pool(pool.name.clone()), Reason::new("Resumed", message));
            }
        }
        Lesson::SoldOut(reason) => {
            stock::note_refusal(pass, machine);
            rest(pass, &machine.spec.offering, None, pass.snapshot.settings.sold_out_rest, reason);
        }
        Lesson::OverQuota(reason) => over_quota(pass, machine, pool, reason),
        Lesson::Misconfigured(reason) => turned_down(pass, machine, reason),
        Lesson::Outage(reason) => {
            for other in pass.snapshot.pools.iter().filter(|other| other.cloud == machine.spec.offering.cloud)
            {
                set_back(pass, &other.name, Duration::from_mins(1), LONGEST_SETBACK, reason.clone());
            }
        }
        Lesson::FailedToJoin(reason) => failed_to_join(pass, machine, pool, reason),
    }
}

/// Rests what the quota covers. A smaller type may still fit under it, and so gets a try of its own.
fn over_quota(pass: &mut Pass<'_>, machine: &Machine, pool: &Pool, reason: Reason) {
    stock::note_refusal(pass, machine);
    let rounds = set_back(pass, &pool.name, NEXT_ORDER, NEXT_ORDER, reason.clone()).rounds;
    let length = doubling(FIRST_QUOTA_REST, rounds, pass.snapshot.settings.sold_out_rest);
    let quota = |id: &OfferingId| (id.spot, pool.quotas.get(&id.server_type));
    let is_covered = |other: &&Offering| {
        quota(&other.id) == quota(&machine.spec.offering)
            && other.node.allocatable.cpu_millis >= machine.spec.node.allocatable.cpu_millis
    };
    for offering in pool.offerings.iter().filter(is_covered) {
        rest(pass, &offering.id, Some(pool.name.clone()), length, reason.clone());
    }
}

/// The fault may be the offering's or the whole pool's, so the next try, after a wait, is of another offering.
fn turned_down(pass: &mut Pass<'_>, machine: &Machine, reason: Reason) {
    let (now, spec) = (pass.now, &machine.spec);
    let setback = set_back(pass, &spec.pool, NEXT_ORDER, LONGEST_SETBACK, reason.clone());
    setback.refused.insert(spec.offering.clone());
    let length = (setback.until.since(now) * 2).max(pass.snapshot.settings.sold_out_rest);
    rest(pass, &spec.offering, Some(spec.pool.clone()), length, reason);
}

fn rest(pass: &mut Pass<'_>, offering: &OfferingId, pool: Option<Name>, length: Duration, reason: Reason) {
    let rests = &mut pass.plan.memory.life.rests;
    rests.retain(|rest| rest.offering != *offering || rest.pool != pool);
    rests.push(Rest { offering: offering.clone(), pool, until: pass.now + length, reason });
}

fn set_back<'p>(
    pass: &'p mut Pass<'_>,
    pool: &Name,
    first_wait: Duration,
    longest: Duration,
    reason: Reason,
) -> &'p mut Setback {
    let now = pass.now;
    let fresh =
        Setback { rounds: 0, since: now, until: now, reason: reason.clone(), refused: BTreeSet::new() };
    let setback = pass.plan.memory.life.setbacks.entry(pool.clone()).or_insert(fresh);
    // The refusals of one burst are one round.
    if now >= setback.until {
        setback.rounds = setback.rounds.saturating_add(1);
        (setback.since, setback.until) = (now, now + doubling(first_wait, setback.rounds, longest));
        setback.reason = reason;
    }
    setback
}

fn failed_to_join(pass: &mut Pass<'_>, machine: &Machine, pool: &Pool, reason: Reason) {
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
    let record = pass.plan.memory.records.entry(pool.name.clone()).or_default();
    if [POOL_CHANGED, NEW_IMAGE].contains(&&*machine.spec.bought_for) {
        let setup = setup(pool, record);
        let rounds = record
            .failed_rollout
            .as_ref()
            .filter(|it| it.setup == setup)
            .map_or(1, |it| it.rounds.saturating_add(1));
        let until = now + doubling(LONGEST_PAUSE, rounds, LONGEST_ROLLOUT_PAUSE);
        record.failed_rollout =
            Some(Pause { since: now, until, rounds, cause: reason.message.clone(), setup });
    }
    record.failed_joins = record.failed_joins.saturating_add(1);
    let rounds = match &record.pause {
        None if record.failed_joins >= FAILURES_TO_PAUSE => 1,
        Some(pause) if machine.created >= pause.since => pause.rounds.saturating_add(1),
        _ => return,
    };
    let until = now + doubling(FIRST_PAUSE, rounds, LONGEST_PAUSE);
    record.pause =
        Some(Pause { since: now, until, rounds, cause: reason.message, setup: setup(pool, record) });
}

/// What a person changes to mend a pool that does not boot.
pub(crate) fn setup(pool: &Pool, record: &PoolRecord) -> String {
    let best = pool.offerings.iter().filter_map(|offering| {
        offering.images.iter().find(|image| !record.bad_images.contains(image)).map(|image| &**image)
    });
    let images: BTreeSet<&str> = best.collect();
    [&*pool.hash].into_iter().chain(images).collect::<Vec<_>>().join(" ")
}

/// Notes a server that was paid for, and is going without having run a pod.
pub(super) fn wasted(pass: &mut Pass<'_>, machine: &Machine) {
    let unused = &mut pass.plan.memory.records.entry(machine.spec.pool.clone()).or_default().unused_purchases;
    // Each new leader finds out afresh that a lingering Machine's server is gone.
    let inherited = machine.status.phase == crate::Phase::Deleting
        && machine.status.phase_since.is_some_and(|since| since < pass.snapshot.watching_since);
    if !(inherited && unused.contains(&machine.created)) {
        unused.push(machine.created);
    }
}

pub(super) fn give_up(pass: &mut Pass<'_>, machine: &Machine) {
    let given_up = &mut pass.plan.memory.records.entry(machine.spec.pool.clone()).or_default().given_up;
    if !given_up.contains(&machine.name) {
        given_up.push(machine.name.clone());
    }
}

/// Sets what each pool may buy in this pass.
pub(super) fn limit(pass: &mut Pass<'_>) {
    let (snapshot, now) = (pass.snapshot, pass.now);
    let exists = |name: &Name| snapshot.pools.iter().any(|pool| pool.name == *name);
    let memory = &mut pass.plan.memory;
    memory.records.retain(|pool, _| exists(pool));
    // A busy Machine shows a status that may yet fail to be stored.
    let may_be_requested = |machine: &Machine| machine.busy || machine.status.phase == Phase::Requested;
    let requested = |name: &Name| snapshot.machines.iter().any(|it| it.name == *name && may_be_requested(it));
    memory.records.values_mut().for_each(|record| record.given_up.retain(requested));
    memory.life.setbacks.retain(|pool, setback| exists(pool) && now < setback.until + LONGEST_SETBACK * 5);
    memory.life.rests.retain(|rest| rest.until > now);
    pass.fleet.rests = memory.life.rests.clone();
    if let Some(soonest) = pass.fleet.rests.iter().map(|rest| rest.until).min() {
        pass.wake_at(soonest);
    }
    for pool in &snapshot.pools {
        let deleting = (pool.deleting).then(|| Allowance {
            at_most: 0,
            reason: Reason::new("PoolDeleted", "the pool is being deleted"),
        });
        let limits = [deleting, while_paused(pass, pool), after_setback(pass, pool), by_the_hour(pass, pool)];
        if let Some(tightest) = limits.into_iter().flatten().min_by_key(|allowance| allowance.at_most) {
            pass.fleet.pool_allowances.insert(pool.name.clone(), tightest);
        }
    }
}

/// Nothing until `until`, and from then on one Machine at a time.
fn probing(pass: &mut Pass<'_>, pool: &Pool, until: Time, is_probe: impl Fn(&Member) -> bool) -> u32 {
    pass.wake_at(until);
    let under_way =
        pass.fleet.members.iter().any(|member| member.machine.spec.pool == pool.name && is_probe(member));
    u32::from(pass.now >= until && !under_way)
}

fn while_paused(pass: &mut Pass<'_>, pool: &Pool) -> Option<Allowance> {
    let now = pass.now;
    let record = pass.plan.memory.records.get_mut(&pool.name)?;
    let setup = record.pause.is_some().then(|| setup(pool, record))?;
    let pause = record.pause.as_mut()?;
    if pause.setup != setup && !pool.offerings.is_empty() {
        (pause.since, pause.until, pause.setup) = (pause.since.min(now), now, setup);
    }
    let (until, since) = (pause.until, pause.since);
    let message = format!(
        "{} servers in a row failed to join, so the pool tries one at a time, {} after each failure or as soon \
         as the pool or its image changes. The last was {}",
        record.failed_joins,
        brief(doubling(FIRST_PAUSE, pause.rounds, LONGEST_PAUSE)),
        pause.cause,
    );
    let reason = Reason::new("JoinsFailing", message);
    pass.flag(&pool.name, "Paused", &reason);
    let at_most = probing(pass, pool, until, |member| member.is_booting() && member.machine.created >= since);
    Some(Allowance { at_most, reason })
}

fn after_setback(pass: &mut Pass<'_>, pool: &Pool) -> Option<Allowance> {
    let Setback { until, reason, .. } = pass.plan.memory.life.setbacks.get(&pool.name)?.clone();
    pass.flag(&pool.name, "LaunchesFailing", &reason);
    let at_most = probing(pass, pool, until, |member| member.status.phase == Phase::Requested);
    Some(Allowance { at_most, reason })
}

fn by_the_hour(pass: &mut Pass<'_>, pool: &Pool) -> Option<Allowance> {
    let now = pass.now;
    let wasted = &mut pass.plan.memory.records.get_mut(&pool.name)?.unused_purchases;
    wasted.retain(|bought| *bought + HOUR > now);
    let oldest = *wasted.iter().min()?;
    let unproven = pass.fleet.members.iter().filter(|member| {
        member.machine.spec.pool == pool.name
            && !member.gone
            && !member.status.used
            && member.machine.created + HOUR > now
    });
    let limit = pool.max_nodes.min(LARGEST_FILL) + SPARE_PURCHASES;
    let at_most = limit.saturating_sub((wasted.len() + unproven.count()).try_into().unwrap_or(u32::MAX));
    let message =
        format!("the pool may buy {limit} servers an hour that never run a pod, and has reached that limit");
    let reason = Reason::new("TooManyUnusedServers", message);
    pass.wake_at(oldest + HOUR);
    if at_most == 0 {
        pass.flag(&pool.name, "PurchasesLimited", &reason);
    }
    Some(Allowance { at_most, reason })
}
