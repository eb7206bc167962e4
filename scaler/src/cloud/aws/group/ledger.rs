//! A group's orders, kept as annotations on the Machines so that they outlive the scaler.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_planner::{CloudError, CloudErrorKind};

use crate::api::Machine;
use crate::cloud::aws::instances::instance_id;
use crate::cloud::provider_id_of;

const ANNOTATION: &str = "slipway.dev/group-order";

/// Written before the group is asked for anything. No field relies on two clocks agreeing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub group: String,
    /// The desired capacity that covers this Machine.
    pub target: u32,
    /// Instances without a Machine that were there before, and so do not fill this order.
    pub earlier_instances: BTreeSet<String>,
    /// When the group's latest activity began. Only later failures concern this order.
    pub earlier_activity: Option<Timestamp>,
    /// The instance that filled it.
    pub instance: Option<String>,
}

impl Entry {
    pub fn of(machine: &Machine) -> Option<Self> {
        serde_json::from_str(machine.annotations().get(ANNOTATION)?).ok()
    }
}

/// The instance that a Machine has, by its status or by its order.
pub fn instance_of(machine: &Machine) -> Option<String> {
    let recorded = provider_id_of(machine).and_then(|id| instance_id(id).ok());
    recorded.map(str::to_owned).or_else(|| Entry::of(machine)?.instance)
}

/// Whether the Machine has ordered from this group, and still wants an instance.
pub fn awaits_instance(machine: &Machine, group: &str) -> bool {
    let phase = machine.status.as_ref().and_then(|status| status.phase.as_deref());
    phase != Some("Deleting")
        && instance_of(machine).is_none()
        && Entry::of(machine).is_some_and(|entry| entry.group == group)
}

#[derive(Clone)]
pub struct Ledger(pub Api<Machine>);

impl Ledger {
    /// Straight from the API server, and of every pool: an instance is never given to two Machines.
    pub async fn machines(&self) -> Result<Vec<Machine>, CloudError> {
        Ok(self.0.list(&ListParams::default()).await.map_err(unavailable)?.items)
    }

    pub async fn entry(&self, machine: &str) -> Result<Option<Entry>, CloudError> {
        Ok(self.0.get_opt(machine).await.map_err(unavailable)?.as_ref().and_then(Entry::of))
    }

    pub async fn write(&self, machine: &str, entry: &Entry) -> Result<(), CloudError> {
        self.annotate(machine, Some(json!(entry).to_string())).await
    }

    pub async fn clear(&self, machine: &str) -> Result<(), CloudError> {
        self.annotate(machine, None).await
    }

    async fn annotate(&self, machine: &str, entry: Option<String>) -> Result<(), CloudError> {
        let patch = json!({"metadata": {"annotations": {ANNOTATION: entry}}});
        self.0
            .patch(machine, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map(drop)
            .map_err(unavailable)
    }
}

fn unavailable(error: kube::Error) -> CloudError {
    CloudError::new(
        CloudErrorKind::Transient,
        format!("cannot keep the group's order on its Machine: {error}"),
    )
}
