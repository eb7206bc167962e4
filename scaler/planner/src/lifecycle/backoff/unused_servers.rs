//! An hourly limit on servers that are paid for and never run a pod.

use std::time::Duration;

use crate::model::{Allowance, ConditionType, Machine, Phase, Pool, Reason, ReasonCode};
use crate::pass::Pass;

const HOUR: Duration = Duration::from_hours(1);
/// A pool may be filled once for nothing, as when a burst is called off, and still have this many tries left.
const SPARE_PURCHASES: u32 = 10;
const LARGEST_FILL: u32 = 1000;

/// Notes a server that was paid for, and is going without having run a pod.
pub(crate) fn record_unused_server(pass: &mut Pass<'_>, machine: &Machine) {
    let unused = &mut pass.records.entry(machine.spec.pool.clone()).or_default().unused_purchases;
    // Each new leader finds out afresh that a lingering Machine's server is gone.
    let inherited = machine.status.phase == Phase::Deleting
        && machine.status.phase_since.is_some_and(|since| since < pass.snapshot.watching_since);
    if !(inherited && unused.contains(&machine.created)) {
        unused.push(machine.created);
    }
}

pub(crate) fn allowance(pass: &mut Pass<'_>, pool: &Pool) -> Option<Allowance> {
    let now = pass.now;
    let wasted = &mut pass.records.get_mut(&pool.name)?.unused_purchases;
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
    let reason = Reason::of(ReasonCode::TooManyUnusedServers, message);
    pass.wake_at(oldest + HOUR);
    if at_most == 0 {
        pass.warn_with_condition(&pool.name, ConditionType::PurchasesLimited, &reason);
    }
    Some(Allowance { at_most, reason })
}
