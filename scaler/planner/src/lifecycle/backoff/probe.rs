//! Trying again with one Machine, not with a whole burst.

use crate::model::{Member, Pool, Time};
use crate::pass::Pass;

/// Nothing until `until`, and from then on one Machine at a time.
pub(crate) fn one_at_a_time(
    pass: &mut Pass<'_>,
    pool: &Pool,
    until: Time,
    is_probe: impl Fn(&Member) -> bool,
) -> u32 {
    pass.wake_at(until);
    let under_way =
        pass.fleet.members.iter().any(|member| member.machine.spec.pool == pool.name && is_probe(member));
    u32::from(pass.now >= until && !under_way)
}
