//! What a node's own annotations say.

use crate::model::{Node, Reason, ReasonCode, Time};

pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// Why the node's own annotations keep it, even when it is dead.
pub(crate) fn by_annotation(node: &Node, now: Time) -> Option<Reason> {
    if node.scale_down_disabled {
        let message = "it is annotated cluster-autoscaler.kubernetes.io/scale-down-disabled";
        Some(Reason::of(ReasonCode::ScaleDownDisabled, message))
    } else if node.do_not_disrupt_until > Some(now) {
        Some(Reason::of(ReasonCode::DoNotDisrupt, format!("it is annotated {DO_NOT_DISRUPT}")))
    } else {
        None
    }
}
