//! Requests against what is left of a node's allocatable resources.

use super::Misfit;
use crate::Resources;
use crate::trial::TrialNode;

pub(super) fn check<'a>(requests: &'a Resources, node: &TrialNode) -> Result<(), Misfit<'a>> {
    // Asking for none of something succeeds even on a node that is overdrawn.
    let lacks = |name, amount| amount > 0 && amount > node.allocatable.amount(name) - node.used.amount(name);
    if lacks("pods", 1) {
        return Err(Misfit::Insufficient("pods"));
    }
    match requests.amounts().find(|&(name, amount)| lacks(name, amount)) {
        Some((name, _)) => Err(Misfit::Insufficient(name)),
        None => Ok(()),
    }
}
