//! Noticing that the cause of refused launches has been put right, so that its back-off need not run out first.

use std::collections::BTreeMap;

use crate::model::{Name, Reason, ReasonCode, Snapshot};
use crate::pass::Pass;

/// Each pool as the last pass saw it.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Recovery(BTreeMap<Name, PoolHealth>);

#[derive(Debug, Clone, PartialEq)]
struct PoolHealth {
    hash: Name,
    /// The pool has a fault, or its cloud cannot be listed.
    is_failing: bool,
}

impl Recovery {
    /// The pools that have been edited, or have stopped failing.
    pub fn since_last_pass<'a>(&mut self, snapshot: &'a Snapshot) -> Vec<&'a Name> {
        let (before, mut recovered) = (std::mem::take(&mut self.0), Vec::new());
        for pool in &snapshot.pools {
            let is_failing = pool.fault.is_some() || listing_fails(snapshot, &pool.cloud);
            if !is_failing && before.get(&pool.name).is_some_and(|it| it.is_failing || it.hash != pool.hash) {
                recovered.push(&pool.name);
            }
            self.0.insert(pool.name.clone(), PoolHealth { hash: pool.hash.clone(), is_failing });
        }
        recovered
    }
}

/// Stock, quotas and rate limits are as they were after any such change.
pub(crate) fn may_end_with_recovery(reason: &Reason) -> bool {
    reason.is(ReasonCode::LaunchRefused) || reason.is(ReasonCode::CloudUnavailable)
}

/// If the credentials or the cloud are at fault, a listing fails too, and is retried until that is over.
pub(crate) fn look_for_cause(pass: &mut Pass, cloud: &Name) {
    if !listing_fails(pass.snapshot, cloud) && !pass.output.relist.contains(cloud) {
        pass.output.relist.push(cloud.clone());
    }
}

fn listing_fails(snapshot: &Snapshot, cloud: &Name) -> bool {
    snapshot.clouds.get(cloud).is_some_and(|view| view.failure.is_some())
}
