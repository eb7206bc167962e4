//! The reads behind the check before each deletion. None has a resource version, so no cache may answer them.

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use slipway_controller::backend::{ApiError, ApiErrorKind, ApiResult, LiveReads, Storage};
use slipway_planner::{self as planner, Name};

use super::backend::{Backend, api_error};
use crate::state::cluster::{self, WatchedKind};

#[async_trait]
impl LiveReads for Backend {
    async fn holds_lease(&self) -> ApiResult<bool> {
        let (identity, Some(holder)) = (&self.context.identity, &self.lease_holder) else {
            return Ok(false);
        };
        let leases = Api::<Lease>::namespaced(self.client.clone(), &identity.namespace);
        let lease = leases.get_opt(&identity.lease).await.map_err(api_error)?;
        Ok(lease.and_then(|lease| lease.spec?.holder_identity).as_ref() == Some(holder))
    }

    async fn read_node(&self, node: &Name) -> ApiResult<Option<Arc<planner::Node>>> {
        Ok(self.read::<Node>(Some(&format!("metadata.name={node}"))).await?.pop())
    }

    async fn read_nodes(&self) -> ApiResult<Vec<Arc<planner::Node>>> {
        self.read::<Node>(None).await
    }

    async fn read_pods_on(&self, node: &Name) -> ApiResult<Vec<Arc<planner::Pod>>> {
        self.read::<Pod>(Some(&format!("spec.nodeName={node}"))).await
    }

    async fn read_pod_budgets(&self) -> ApiResult<Vec<Arc<planner::PodBudget>>> {
        self.read::<PodDisruptionBudget>(None).await
    }

    async fn read_storage(&self) -> ApiResult<Storage> {
        let reads =
            tokio::try_join!(self.read::<PersistentVolumeClaim>(None), self.read::<PersistentVolume>(None));
        reads.map(|(claims, volumes)| Storage { claims, volumes })
    }
}

impl Backend {
    async fn read<K: WatchedKind>(&self, fields: Option<&str>) -> ApiResult<Vec<Arc<K::Record>>> {
        let unavailable = |error| ApiError { kind: ApiErrorKind::Unavailable, message: format!("{error:#}") };
        cluster::read::<K>(&self.client, fields).await.map_err(unavailable)
    }
}
