//! Whether an offering can be had. One that may be sold out is tried with a single server, not with a whole burst.

use std::time::Duration;

use crate::model::{Member, Offering, Phase, Time};
use crate::pass::Pass;

/// For this long after a cloud's last refusal, each of its offerings is probed until it has delivered.
const RECENT_REFUSAL: Duration = Duration::from_mins(10);
/// A cloud that accepts a create call and then cannot make the server says so within this time.
const LATE_REFUSAL: Duration = Duration::from_secs(5);
/// Kubernetes stores times to the second.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stock {
    Likely,
    Unknown,
    BeingProbed,
}

impl Stock {
    pub fn of(pass: &mut Pass<'_>, offering: &Offering) -> Self {
        let now = pass.now;
        let refusal =
            pass.fleet.last_refusals.get(&offering.id.cloud).filter(|it| now < it.at + RECENT_REFUSAL);
        if !pass.snapshot.settings.probe_stock || offering.in_stock && refusal.is_none() {
            return Self::Likely;
        }
        let since = refusal.map_or(now - RECENT_REFUSAL, |refusal| refusal.at - ROUNDING);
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
        let planned_nodes = pass.fleet.members.iter().filter(is_alike).filter(|member| !member.is_leaving());
        match planned_nodes
            .filter(|it| it.machine.created >= since || certain_at(it) > now)
            .map(certain_at)
            .min()
        {
            Some(time) if time <= now => Self::Likely,
            Some(time) => {
                pass.wake_at(time);
                Self::BeingProbed
            }
            None => Self::Unknown,
        }
    }
}
