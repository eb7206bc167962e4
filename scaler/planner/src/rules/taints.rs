//! Taints, tolerations and cordons.

use super::Misfit;
use crate::trial::TrialNode;
use crate::{Pool, Taint, TaintEffect, Toleration};

pub(crate) const CORDON: &str = "node.kubernetes.io/unschedulable";

pub(crate) fn check<'a>(tolerations: &[Toleration], node: &TrialNode<'a>) -> Result<(), Misfit<'a>> {
    if node.cordoned && !tolerates(tolerations, CORDON, "", TaintEffect::NoSchedule) {
        return Err(Misfit::Cordoned);
    }
    first_untolerated(tolerations, node).map_or(Ok(()), |taint| Err(Misfit::Taint(taint)))
}

/// Whether the pool's own pods could start there. Taints that people add may well be meant for those pods.
pub(crate) fn check_in_service<'a>(node: &TrialNode<'a>, pool: &Pool) -> Result<(), Misfit<'a>> {
    if node.cordoned {
        return Err(Misfit::Cordoned);
    }
    let is_declared = |taint| pool.offerings.iter().any(|offering| offering.node.taints.contains(taint));
    let trouble = node.taints.iter().copied().find(|taint| shows_condition(taint) && !is_declared(taint));
    trouble.map_or(Ok(()), |taint| Err(Misfit::Taint(taint)))
}

/// Whether Kubernetes sets it for as long as the node is in some state, such as short of disk.
pub(crate) fn shows_condition(taint: &Taint) -> bool {
    taint.key.starts_with("node.kubernetes.io/")
}

pub(super) fn first_untolerated<'a>(tolerations: &[Toleration], node: &TrialNode<'a>) -> Option<&'a Taint> {
    node.taints.iter().copied().find(|taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && !tolerates(tolerations, &taint.key, &taint.value, taint.effect)
    })
}

pub(crate) fn tolerates(tolerations: &[Toleration], key: &str, value: &str, effect: TaintEffect) -> bool {
    tolerations.iter().any(|toleration| {
        toleration.key.as_deref().is_none_or(|tolerated| tolerated == key)
            && toleration.value.as_deref().is_none_or(|tolerated| tolerated == value)
            && toleration.effect.is_none_or(|tolerated| tolerated == effect)
    })
}

/// Whether some controller takes this taint off a node soon after it starts.
pub(crate) fn is_transient(taint: &Taint) -> bool {
    const KEYS: [&str; 4] = [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
    ];
    const PREFIXES: [&str; 2] =
        ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];
    KEYS.contains(&&*taint.key)
        || PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
        || taint.key.ends_with("/agent-not-ready")
}
