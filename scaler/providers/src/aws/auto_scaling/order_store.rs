//! A group's orders, kept as annotations on the Machines so that they outlive the scaler.

use async_trait::async_trait;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use slipway_api::Machine;
use slipway_controller::group::{GroupOrder, OrderStore, OrderingMachine};
use slipway_planner::{CloudError, CloudErrorKind};

use crate::aws::instances::instance_id;
use crate::ownership::provider_id_of;

const ANNOTATION: &str = "slipway.dev/group-order";

/// `None` for a command that runs without a cluster.
#[derive(Clone)]
pub struct OrderAnnotations(pub Option<Api<Machine>>);

impl OrderAnnotations {
    fn api(&self) -> Result<&Api<Machine>, CloudError> {
        let message = "a group cannot grow without the Kubernetes API";
        self.0.as_ref().ok_or_else(|| CloudError::new(CloudErrorKind::Misconfigured, message))
    }
}

#[async_trait]
impl OrderStore for OrderAnnotations {
    async fn machines(&self) -> Result<Vec<OrderingMachine>, CloudError> {
        let machines = self.api()?.list(&ListParams::default()).await.map_err(unavailable)?;
        let machines = machines.iter().map(|machine| OrderingMachine {
            name: machine.name_any(),
            order: order_of(machine),
            recorded_instance: provider_id_of(machine).and_then(|id| instance_id(id).ok()).map(str::to_owned),
            is_deleting: machine.status.as_ref().and_then(|status| status.phase.as_deref())
                == Some("Deleting"),
        });
        Ok(machines.collect())
    }

    async fn read(&self, machine: &str) -> Result<Option<GroupOrder>, CloudError> {
        let Some(api) = &self.0 else { return Ok(None) };
        Ok(api.get_opt(machine).await.map_err(unavailable)?.as_ref().and_then(order_of))
    }

    async fn write(&self, machine: &str, order: Option<&GroupOrder>) -> Result<(), CloudError> {
        let patch =
            json!({"metadata": {"annotations": {ANNOTATION: order.map(|order| json!(order).to_string())}}});
        let written = self.api()?.patch(machine, &PatchParams::default(), &Patch::Merge(patch)).await;
        written.map(drop).map_err(unavailable)
    }
}

fn order_of(machine: &Machine) -> Option<GroupOrder> {
    serde_json::from_str(machine.annotations().get(ANNOTATION)?).ok()
}

fn unavailable(error: kube::Error) -> CloudError {
    CloudError::new(
        CloudErrorKind::Transient,
        format!("cannot keep the group's order on its Machine: {error}"),
    )
}
