//! Gives each Machine its step, and puts what comes of it into the plan.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fleet::{Member, Removal, WaitChange};
use super::matching::Match;
use super::step::{self, Facts, Move, Turn};
use super::track::{Chore, Track};
use super::unlisted::Lookups;
use super::{delete, doubt, spending};
use crate::{Action, Machine, Name, Pass, Phase, Pool, Reason, Step, Subject};

pub(super) fn all<'a>(
    pass: &mut Pass<'a>,
    matches: &[Match<'a>],
    mut tracks: BTreeMap<Name, Track>,
    lookups: &Lookups,
) {
    let snapshot = pass.snapshot;
    let pools: FxHashMap<&Name, &Pool> = snapshot.pools.iter().map(|pool| (&pool.name, &**pool)).collect();
    let widespread_trouble = doubt::is_trouble_widespread(&snapshot.machines, matches);
    let bought: FxHashSet<&Name> = (snapshot.machines.iter())
        .filter(|machine| machine.spec.adopted.is_none())
        .filter_map(|machine| machine.status.provider_id.as_ref())
        .collect();
    let mut adopted = FxHashSet::default();
    for (machine, found) in snapshot.machines.iter().zip(matches) {
        // A create whose reply was lost can leave a server adopted twice.
        let twin = machine.spec.adopted.as_ref().is_some_and(|id| bought.contains(id) || !adopted.insert(id));
        let pool = pools.get(&machine.spec.pool).copied().filter(|_| !snapshot.uninstalling && !twin);
        let node = found.node.filter(|_| !twin);
        let mut track = tracks.remove(&machine.name).unwrap_or_default();
        let member = pass.fleet.members.len();
        pass.fleet.member_by_node.extend(node.map(|node| (&*node.name, member)));
        let quiet_until = track.quiet_until().filter(|until| *until > pass.now);
        let engaged = machine.busy || quiet_until.is_some();
        let gone = twin || track.gone;
        pass.fleet.members.push(Member {
            machine,
            pool,
            node,
            status: machine.status.clone(),
            gone,
            engaged,
            stuck: false,
            delete_protected: found.listed.or(track.server()).is_some_and(|server| server.delete_protected),
        });
        match pool {
            _ if engaged => quiet_until.into_iter().for_each(|until| pass.wake_at(until)),
            Some(pool) => {
                let unlisted = lookups.due.contains(&machine.name);
                let facts = Facts { widespread_trouble, unlisted, ..facts(pass, machine, pool, found) };
                let next = step::step(facts, &mut track);
                apply(pass, member, next, &mut track);
            }
            None => abandon(pass, member, &mut track),
        }
        report_if_stuck(pass, member, &track);
        keep(pass, machine, track);
    }
}

fn facts<'f>(pass: &'f Pass<'_>, machine: &'f Machine, pool: &'f Pool, found: &'f Match<'f>) -> Facts<'f> {
    let record = pass.plan.memory.records.get(&pool.name);
    // A deleted Node's pods are still there, unless another server has taken its name.
    let is_free = |name: &&Name| !pass.snapshot.nodes.iter().any(|node| node.name == **name);
    let node = found.node.map(|node| &node.name).or_else(|| machine.status.node.as_ref().filter(is_free));
    Facts {
        snapshot: pass.snapshot,
        now: pass.now,
        machine,
        pool,
        found,
        pods: node.map_or(&[], |node| pass.fleet.pods_on(node)),
        held: pass.fleet.held.get(&machine.spec.offering.cloud),
        local_volumes: &pass.local_volumes,
        widespread_trouble: false,
        unlisted: false,
        given_up: record.is_some_and(|record| record.given_up.contains(&machine.name)),
    }
}

/// From the track, so that the condition stands while the Machine is busy with yet another try.
fn report_if_stuck(pass: &mut Pass<'_>, index: usize, track: &Track) {
    let member = &mut pass.fleet.members[index];
    let Some(why) = track.stuck.as_ref().filter(|_| member.is_leaving() && !member.gone) else { return };
    member.stuck = true;
    let Machine { name, spec, .. } = member.machine;
    let reason = Reason::new(&why.code, format!("{name}: {}", why.message));
    pass.flag(&spec.pool, "RemovalBlocked", &reason);
}

fn keep(pass: &mut Pass<'_>, machine: &Machine, track: Track) {
    if track != Track::default() {
        pass.plan.memory.life.tracks.insert(machine.name.clone(), track);
    }
}

fn apply(pass: &mut Pass<'_>, index: usize, next: Move, track: &mut Track) {
    let Member { machine, pool, .. } = pass.fleet.members[index];
    pass.plan.notices.extend(next.notices);
    next.wake_at.into_iter().for_each(|time| pass.wake_at(time));
    if let (Some(lesson), Some(pool)) = (next.lesson, pool) {
        spending::learn(pass, machine, pool, lesson);
    }
    if machine.status.phase == Phase::Requested && next.status.phase == Phase::Deleting {
        spending::give_up(pass, machine);
    }
    if next.gone
        && !std::mem::replace(&mut track.gone, true)
        && let Some(provider_id) = &next.status.provider_id
    {
        let departure = (machine.spec.offering.cloud.clone(), pass.now);
        pass.plan.memory.life.departed.insert(provider_id.clone(), departure);
        if !next.status.used && !track.was_never_filled() {
            spending::wasted(pass, machine);
        }
    }
    let status = (next.status != machine.status).then(|| next.status.clone());
    let step = Step { status, effects: next.effects, deletion: next.deletion };
    let member = &mut pass.fleet.members[index];
    (member.status, member.gone, member.engaged) = (next.status, track.gone, step != Step::default());
    if member.engaged {
        pass.plan.actions.push(Action::Advance { machine: machine.name.clone(), step });
    }
}

/// Without its pool, a Machine goes and its server stays. It is adopted again if the pool comes back.
fn abandon(pass: &mut Pass<'_>, index: usize, track: &mut Track) {
    let member = &mut pass.fleet.members[index];
    member.engaged = true;
    let (name, effects) = (member.machine.name.clone(), delete::release(member.node));
    if let Some(later) = track.retry_at(Chore::Release).filter(|time| *time > pass.now) {
        return pass.wake_at(later);
    }
    track.tried(Chore::Release, pass.now);
    if let Some(node) = member.node {
        let message =
            format!("Slipway no longer manages this node, as pool {} is gone", member.machine.spec.pool);
        pass.inform(Subject::Node(node.name.clone()), Reason::new("ServerLeftRunning", message));
    }
    pass.plan.actions.push(Action::Advance { machine: name, step: Step { effects, ..Step::default() } });
}

/// Starts a member's removal. Declines, with `false`, if it is engaged or leaving, or its cloud is in doubt.
pub(crate) fn remove(pass: &mut Pass<'_>, index: usize, how: Removal, reason: Reason) -> bool {
    let member = &pass.fleet.members[index];
    let is_held = pass.fleet.held.contains_key(&member.machine.spec.offering.cloud);
    if is_held || member.is_leaving() || member.node.is_some_and(|node| node.control_plane) {
        return false;
    }
    take_turn(pass, index, |turn| {
        turn.announce(&reason, false);
        match how {
            Removal::Drain => turn.start_drain(reason, None),
            Removal::DrainBy(time) => turn.start_drain(reason, Some(time)),
            Removal::Delete => turn.start_deleting(Some(reason)),
        }
    })
}

/// Declines, with `false`, if the member is engaged or leaving.
pub(crate) fn set_wait(pass: &mut Pass<'_>, index: usize, change: WaitChange) -> bool {
    !pass.fleet.members[index].is_leaving()
        && take_turn(pass, index, |turn| match change {
            WaitChange::Start { wait, since, deadline } => turn.start_waiting(wait, since, deadline),
            WaitChange::Cancel => turn.enter(Phase::Ready, None, None),
            WaitChange::GiveUp(why) => turn.undo(Reason::new(super::DRAIN_FAILED, why)),
        })
}

/// Puts a draining node back into service. Does nothing if the member is engaged.
pub(crate) fn cancel_drain(pass: &mut Pass<'_>, index: usize, reason: Reason) {
    take_turn(pass, index, |turn| {
        turn.announce(&reason, false);
        turn.enter(Phase::Ready, None, Some(reason));
        *turn.track = Track::default();
    });
}

/// Gives a member that has had no step in this pass one that begins with `begin`.
fn take_turn(pass: &mut Pass<'_>, index: usize, begin: impl FnOnce(&mut Turn)) -> bool {
    let member = &pass.fleet.members[index];
    let (machine, Some(pool), Some(node)) = (member.machine, member.pool, member.node) else { return false };
    if member.engaged {
        return false;
    }
    let mut track = pass.plan.memory.life.tracks.remove(&machine.name).unwrap_or_default();
    let found = Match { node: Some(node), ..Match::default() };
    let mut turn = Turn::new(facts(pass, machine, pool, &found), &mut track);
    begin(&mut turn);
    let next = turn.run();
    apply(pass, index, next, &mut track);
    keep(pass, machine, track);
    true
}
