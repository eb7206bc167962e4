//! A node that is chosen to go, and takes no new pod while it waits for those that it has.
//!
//! Its Machine stays Ready, so that everything is checked again before the drain begins.

use super::step::Turn;
use crate::{MachineStatus, NodeMarks, Phase, Reason, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// Its Jobs run on. It stays after all if pending pods need its room.
    UnneededAfterJobs,
    /// Its Jobs run on, and new work goes to new nodes.
    ReplacedAfterJobs,
    /// A PodDisruptionBudget allows no eviction, and its owner may open it on seeing the cordon.
    PodBudget,
}

impl Wait {
    pub fn of(status: &MachineStatus) -> Option<Self> {
        let reason = status.reason.as_ref().filter(|_| status.phase == Phase::Ready)?;
        let all = [Self::UnneededAfterJobs, Self::ReplacedAfterJobs, Self::PodBudget];
        all.into_iter().find(|wait| wait.code() == &*reason.code)
    }

    pub fn marks(self) -> NodeMarks {
        NodeMarks { tainted: true, out_of_load_balancers: false, cordoned: self == Self::PodBudget }
    }

    fn code(self) -> &'static str {
        match self {
            Self::UnneededAfterJobs => "UnneededAfterJobs",
            Self::ReplacedAfterJobs => "ReplacedAfterJobs",
            Self::PodBudget => "WaitingForPodBudget",
        }
    }

    fn message(self) -> &'static str {
        match self {
            Self::UnneededAfterJobs => "it is not needed, takes no new pod, and goes when its Jobs end",
            Self::ReplacedAfterJobs => "it takes no new pod, and is replaced when its Jobs end",
            Self::PodBudget => "it is cordoned, and is drained once its pods' PodDisruptionBudgets allow",
        }
    }
}

impl Turn<'_> {
    pub fn start_waiting(&mut self, wait: Wait, since: Time, deadline: Time) {
        let reason = Reason::new(wait.code(), wait.message());
        self.announce(&reason, false);
        self.enter(Phase::Ready, Some(deadline), Some(reason));
        self.next.status.phase_since = self.next.status.phase_since.min(Some(since));
    }
}
