//! The clients and settings of one process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use secrecy::SecretString;
use slipway_api::{Identity, NodePool};
use slipway_controller::LeaderGuard;
use slipway_planner::{CloudError, CloudErrorKind, Name, Settings};
use slipway_providers::{Cloud, Clouds};

use crate::join_server::JoinServer;
use crate::support::events::Events;

/// What stays the same for as long as the process runs.
pub struct Context {
    pub client: Client,
    pub identity: Identity,
    pub clouds: Arc<Clouds>,
    pub join: Arc<JoinServer>,
    pub events: Events,
    pub settings: Settings,
    /// How often servers are listed and pools examined again.
    pub sync_interval: Duration,
    /// Write nothing, and do without Slipway's CRDs if need be.
    pub read_only: bool,
    /// Pools from files or flags, to be read as if they had been applied.
    pub unapplied_pools: Vec<Arc<NodePool>>,
    /// The kinds that ProvisioningRequests and CapacityBuffers from files refer to.
    pub kinds_for_unapplied_demand: BTreeSet<Name>,
    /// The user data in cluster-autoscaler's variables, by node group. It holds tokens, so no pool has a copy.
    pub flag_user_data: BTreeMap<String, SecretString>,
    /// Set in a process that takes part in the election.
    pub candidate: Option<LeaderCandidate>,
}

/// What a replica needs in order to lead.
pub struct LeaderCandidate {
    pub(crate) leader_guard: LeaderGuard,
    /// Repeats no request by itself. A PodDisruptionBudget refuses with 429, which must reach the planner.
    pub(crate) client: Client,
}

impl Context {
    pub fn cloud(&self, key: &str) -> Result<Arc<dyn Cloud>, CloudError> {
        self.clouds
            .get(key)
            .map_err(|problem| CloudError::new(CloudErrorKind::Misconfigured, problem.to_string()))
    }
}
