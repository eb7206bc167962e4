//! Taints, tolerations and cordons.

use super::failure::FilterFailure;
use crate::model::{CORDON_TAINT, Pool, Taint, TaintEffect, Toleration, tolerates};
use crate::scheduling::node::SimulatedNode;

pub(crate) fn check<'a>(
    tolerations: &[Toleration],
    node: &SimulatedNode<'a>,
) -> Result<(), FilterFailure<'a>> {
    if node.cordoned && !tolerates(tolerations, CORDON_TAINT, "", TaintEffect::NoSchedule) {
        return Err(FilterFailure::Cordoned);
    }
    first_untolerated(tolerations, node).map_or(Ok(()), |taint| Err(FilterFailure::Taint(taint)))
}

/// Whether the pool's own pods could start there. Taints that people add may well be meant for those pods.
pub(crate) fn check_in_service<'a>(node: &SimulatedNode<'a>, pool: &Pool) -> Result<(), FilterFailure<'a>> {
    if node.cordoned {
        return Err(FilterFailure::Cordoned);
    }
    let is_declared = |taint| pool.offerings.iter().any(|offering| offering.node.taints.contains(taint));
    let trouble = node.taints.iter().copied().find(|taint| taint.is_node_condition() && !is_declared(taint));
    trouble.map_or(Ok(()), |taint| Err(FilterFailure::Taint(taint)))
}

pub(crate) fn first_untolerated<'a>(
    tolerations: &[Toleration],
    node: &SimulatedNode<'a>,
) -> Option<&'a Taint> {
    node.taints.iter().copied().find(|taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && !tolerates(tolerations, &taint.key, &taint.value, taint.effect)
    })
}
