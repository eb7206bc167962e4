//! The type on which the files beside this one implement the controller crate's traits.

use std::sync::Arc;

use kube::Client;
use slipway_controller::backend::{ApiError, ApiErrorKind};
use tokio::sync::watch;

use super::steering_access::SteeringAccess;
use crate::report::metrics::Metrics;
use crate::state::cluster::ClusterCache;
use crate::state::context::Context;
use crate::state::pools::ResolvedPools;
use crate::support::events::Events;

/// The API server, the clouds, Events and metrics, as the control loop calls them.
pub(super) struct Backend {
    pub(super) context: Arc<Context>,
    pub(super) client: Client,
    /// This replica's name in the Lease, if it leads.
    pub(super) lease_holder: Option<String>,
    pub(super) cluster: Arc<ClusterCache>,
    /// As the last snapshot had them.
    pub(super) pools: watch::Receiver<ResolvedPools>,
    pub(super) steering: Arc<SteeringAccess>,
    pub(super) events: Events,
    pub(super) metrics: Arc<Metrics>,
}

pub(super) fn api_error(error: kube::Error) -> ApiError {
    let kind = match &error {
        kube::Error::Api(status) => match status.code {
            404 | 422 => ApiErrorKind::Impossible,
            400..=428 | 430..=499 => ApiErrorKind::Refused,
            _ => ApiErrorKind::Unavailable,
        },
        _ => ApiErrorKind::Unavailable,
    };
    ApiError { kind, message: error.to_string() }
}
