//! Puts into words that every type of a pool is too small for a pod.

use std::collections::BTreeSet;

use crate::Offering;
use crate::rules::Misfit;

/// An offering, and the first resource that it has too little of.
#[derive(Clone, Copy)]
pub(super) struct Shortfall<'a> {
    pub offering: &'a Offering,
    pub resource: &'a str,
}

/// Names a resource that even the type with the most of it lacks. If there is none, types lack different ones.
pub(super) fn describe(shortfalls: &[Shortfall]) -> String {
    let lacked: BTreeSet<_> = shortfalls.iter().map(|it| it.resource).collect();
    let mut parts = Vec::new();
    for resource in lacked {
        let size = |it: &&Shortfall| {
            let size = &it.offering.node.allocatable;
            (size.amount(resource), it.resource == resource, size.memory_bytes, size.cpu_millis)
        };
        // The last of equals wins, and the cheapest comes first.
        let Some(richest) = shortfalls.iter().rev().max_by_key(size) else { continue };
        let (misfit, server_type) =
            (Misfit::Insufficient(richest.resource), &richest.offering.id.server_type);
        if richest.resource == resource {
            return format!("{misfit}, even on {server_type}");
        }
        parts.push(format!("{misfit} on {server_type}"));
    }
    parts.dedup();
    parts.join(", and ")
}
