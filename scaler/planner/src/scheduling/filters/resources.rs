//! Requests against what is left of a node's allocatable resources.

use super::failure::FilterFailure;
use crate::model::Resources;
use crate::scheduling::node::SimulatedNode;

pub(crate) fn check<'a>(requests: &'a Resources, node: &SimulatedNode) -> Result<(), FilterFailure<'a>> {
    // Asking for none of something succeeds even on a node that is overdrawn.
    let lacks = |name, amount| amount > 0 && amount > node.allocatable.amount(name) - node.used.amount(name);
    if lacks("pods", 1) {
        return Err(FilterFailure::Insufficient("pods"));
    }
    match requests.amounts().find(|&(name, amount)| lacks(name, amount)) {
        Some((name, _)) => Err(FilterFailure::Insufficient(name)),
        None => Ok(()),
    }
}
