//! What a pass returns.

use crate::memory::Memory;
use crate::model::{
    Action, Condition, DemandReport, Name, Notice, PodChange, PodNomination, Purchase, Server, Time,
    WaveChange,
};
use crate::pass::{Output, Pass};

/// All that one pass has decided.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// Independent of each other, and at most one for each Machine.
    pub actions: Vec<Action>,
    /// Asked for in every pass until the Node shows it.
    pub waves: Vec<WaveChange>,
    /// All that should stand now, and those to withdraw.
    pub nominations: Vec<PodNomination>,
    /// What the rest of the rollouts will buy, if the settings ask for that. Nothing acts on it.
    pub later_purchases: Vec<Purchase>,
    /// Asked for again until the pod shows it.
    pub pod_changes: Vec<PodChange>,
    pub notices: Vec<Notice>,
    pub conditions: Vec<Condition>,
    /// One for each ProvisioningRequest and CapacityBuffer that the scaler acts on.
    pub demands: Vec<DemandReport>,
    /// Servers with this cluster's ID but neither Machine nor Node. Only a person removes them.
    pub strays: Vec<Server>,
    /// Clouds whose servers should be listed again now, as their last listing may be wrong.
    pub relist: Vec<Name>,
    /// For the next pass. Changed records are stored before any action starts.
    pub memory: Memory,
    /// When to plan again even if nothing changes.
    pub wake_at: Option<Time>,
}

impl Plan {
    pub(crate) fn new(pass: Pass, memory: Memory) -> Self {
        let Output {
            actions,
            waves,
            nominations,
            later_purchases,
            pod_changes,
            notices,
            conditions,
            demands,
            orphaned_servers,
            relist,
            wake_at,
        } = pass.output;
        let memory = Memory { records: pass.records, ..memory };
        Self {
            actions,
            waves,
            nominations,
            later_purchases,
            pod_changes,
            notices,
            conditions,
            demands,
            strays: orphaned_servers,
            relist,
            memory,
            wake_at,
        }
    }
}
