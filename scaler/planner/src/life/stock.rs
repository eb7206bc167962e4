//! Whether an offering can be had. One in doubt is tried with a single server, not with a whole burst.

use std::time::Duration;

use super::Member;
use crate::{Machine, Offering, Pass, Phase, Time};

/// For this long after a cloud's last refusal, each of its offerings is in doubt until it has delivered.
const DOUBT: Duration = Duration::from_mins(10);
/// A cloud that accepts an order and then cannot fill it says so within this time.
const LATE_REFUSAL: Duration = Duration::from_secs(5);
/// Kubernetes stores times to the second.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct LastRefusal {
    at: Time,
    /// It came after the order had been accepted.
    was_late: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stock {
    Likely,
    InDoubt,
    BeingProbed,
}

pub(super) fn note_refusal(pass: &mut Pass<'_>, machine: &Machine) {
    let refusal = LastRefusal { at: pass.now, was_late: machine.status.phase != Phase::Requested };
    pass.plan.memory.life.refusals.insert(machine.spec.offering.cloud.clone(), refusal);
}

impl Stock {
    pub fn of(pass: &mut Pass<'_>, offering: &Offering) -> Self {
        let now = pass.now;
        let refusal = pass.plan.memory.life.refusals.get(&offering.id.cloud).filter(|it| now < it.at + DOUBT);
        if !pass.snapshot.settings.probe_stock || offering.in_stock && refusal.is_none() {
            return Self::Likely;
        }
        let since = refusal.map_or(now - DOUBT, |refusal| refusal.at - ROUNDING);
        let patience =
            if refusal.is_some_and(|refusal| !refusal.was_late) { Duration::ZERO } else { LATE_REFUSAL };
        let certain_at = |member: &Member| match member.status.phase {
            Phase::Requested => Time::NEVER,
            Phase::Launched => member.status.phase_since.unwrap_or(now) + patience,
            _ => now,
        };
        let is_alike = |member: &&Member| {
            member.machine.spec.offering == offering.id && member.machine.spec.adopted.is_none()
        };
        let orders = pass.fleet.members.iter().filter(is_alike).filter(|member| !member.is_leaving());
        match orders.filter(|it| it.machine.created >= since || certain_at(it) > now).map(certain_at).min() {
            Some(time) if time <= now => Self::Likely,
            Some(time) => {
                pass.wake_at(time);
                Self::BeingProbed
            }
            None => Self::InDoubt,
        }
    }
}
