//! Connects the control loop to a real cluster and its clouds.

mod live;
mod marks;
mod notices;
mod observer;
mod overview;
mod pool_status;
mod servers;
mod uninstall;
mod writes;

use std::convert::Infallible;
use std::sync::Arc;

use kube::Client;
use slipway_controller::ControlLoop;
use slipway_controller::backend::{ApiError, ApiErrorKind};
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;

pub use overview::{Overview, PoolOverview};

use crate::cluster::Shared;
use crate::events::Events;
use crate::lease::Mandate;
use crate::metrics::Metrics;
use crate::upstream::StatusEvent;
use crate::world::{Context, ResolvedPools};
use observer::WorldObserver;

/// Where a controller tells what it sees and does.
#[derive(Clone)]
pub struct Outputs {
    pub metrics: Arc<Metrics>,
    /// `None` until the first pass, and while this replica does not lead.
    pub overview: watch::Sender<Option<Arc<Overview>>>,
    /// Nobody listens unless the status ConfigMap is written.
    pub status_events: broadcast::Sender<StatusEvent>,
}

/// Everything that it has started stops when it is dropped.
pub struct Controller {
    control_loop: ControlLoop<WorldObserver, Backend>,
    status_writer: JoinSet<()>,
}

/// The API server, the clouds, Events and metrics, as the control loop calls them.
struct Backend {
    context: Arc<Context>,
    client: Client,
    cluster: Arc<Shared>,
    /// As the last snapshot had them.
    pools: watch::Receiver<ResolvedPools>,
    events: Events,
    metrics: Arc<Metrics>,
}

impl Controller {
    /// Without a mandate it only reports what it would do.
    pub fn new(context: Arc<Context>, mandate: Option<Mandate>, outputs: Outputs) -> Self {
        let observer = WorldObserver::new(context.clone(), outputs.clone());
        let cluster = observer.cluster().clone();
        let mut status_writer = JoinSet::new();
        if let Some(mandate) = mandate.clone() {
            let keep =
                pool_status::keep(context.client.clone(), cluster.clone(), outputs.overview.subscribe());
            status_writer.spawn(async move { mandate.guard(keep).await });
        }
        let backend = Backend {
            client: context.candidacy.as_ref().map_or(&context.client, |candidacy| &candidacy.client).clone(),
            cluster,
            pools: observer.pools(),
            events: context.events.while_leading(mandate.clone()),
            metrics: outputs.metrics,
            context,
        };
        Self { control_loop: ControlLoop::new(observer, Arc::new(backend), mandate), status_writer }
    }

    pub async fn run(self) -> Infallible {
        let _stops_with_the_loop = self.status_writer;
        self.control_loop.run().await
    }
}

fn api_error(error: kube::Error) -> ApiError {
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
