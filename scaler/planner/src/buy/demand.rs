//! Which pods a node may be bought for, and when.

use std::time::Duration;

use crate::pass::Pass;
use crate::trial::TrialPod;
use crate::{Placement, Reason, Time};

/// A lone pod waits this long for company. Controllers make pods about 50 ms apart.
const SHORTEST_QUIET: Duration = Duration::from_millis(120);

/// The longer pods have kept coming, the longer a pause must be to count as the end, up to this.
const LONGEST_QUIET: Duration = Duration::from_secs(1);

/// Pods that keep coming are bought for in lots this far apart.
const LONGEST_BATCH: Duration = Duration::from_secs(5);

/// Why a pod that is on no node is not bought for.
pub(super) enum Excuse {
    NotTried,
    Resident,
    Terminating,
    UnderCutoff,
    TooYoung { until: Time },
}

impl Excuse {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NotTried => {
                Reason::new("NotUnschedulable", "it is gated, or the scheduler has not tried it yet")
            }
            Self::Resident => {
                Reason::new("DaemonSetPod", "it belongs to one node, so another would not help")
            }
            Self::Terminating => Reason::new("Terminating", "it is being deleted"),
            Self::UnderCutoff => Reason::new("UnderPriorityCutoff", "its priority is under the cut-off"),
            Self::TooYoung { .. } => Reason::new("ScaleUpDelayed", "its scale-up delay has not passed"),
        }
    }
}

/// Since when the pod has been in need of a node.
pub(super) fn wanting_since(pass: &Pass, pod: TrialPod) -> Result<Time, Excuse> {
    let settings = &pass.snapshot.settings;
    let Some(real) = pod.pod else { return Err(Excuse::NotTried) };
    let since = match real.placement {
        Placement::Unschedulable { since } => since,
        // It would be on that node, were the node not gone.
        Placement::Nominated(_) => real.created,
        Placement::Undecided | Placement::Bound(_) => return Err(Excuse::NotTried),
    };
    let delay = settings.new_pod_delay.max(pod.shape.scale_up_delay);
    // Without a delay, the API server's clock being ahead of ours must not hold a pod back.
    let due = if delay.is_zero() { since } else { real.created + delay };
    match pod {
        _ if pod.is_resident() => Err(Excuse::Resident),
        _ if pod.is_terminating() => Err(Excuse::Terminating),
        _ if pod.shape.priority < settings.priority_cutoff => Err(Excuse::UnderCutoff),
        _ if !delay.is_zero() && pass.now < due => Err(Excuse::TooYoung { until: due }),
        _ => Ok(since.max(due)),
    }
}

/// When to buy for pods that arrived at these times.
pub(super) fn batch_closes(arrivals: impl Iterator<Item = Time> + Clone) -> Option<Time> {
    let (first, last) = (arrivals.clone().min()?, arrivals.max()?);
    let quiet = (SHORTEST_QUIET + last.since(first) / 2).min(LONGEST_QUIET);
    Some((last + quiet).min(first + LONGEST_BATCH))
}
