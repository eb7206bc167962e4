//! What keeps a node: its annotations, its pods and the volumes on its disk.
//!
//! The choice of a node, its drain and the last check before its server is deleted all ask here, so that they
//! cannot disagree.

mod pods;
mod volumes;

pub(crate) use pods::PodRules;
pub(crate) use volumes::LocalVolumes;

use crate::{Node, Reason, Time};

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// Why the node's own annotations keep it, even when it is dead.
pub(crate) fn by_annotation(node: &Node, now: Time) -> Option<Reason> {
    if node.scale_down_disabled {
        let message = "it is annotated cluster-autoscaler.kubernetes.io/scale-down-disabled";
        Some(Reason::new("ScaleDownDisabled", message))
    } else if node.do_not_disrupt_until > Some(now) {
        Some(Reason::new("DoNotDisrupt", format!("it is annotated {DO_NOT_DISRUPT}")))
    } else {
        None
    }
}
