//! Connects the control loop to a real cluster and its clouds.

mod backend;
mod demand_status;
mod ledger_store;
mod live_reads;
mod node_patches;
mod nominations;
mod notices;
mod observer;
pub(crate) mod pod_patches;
mod pool_status;
mod servers;
mod steering_access;
mod uninstall;
mod writes;

use std::convert::Infallible;
use std::sync::Arc;

use slipway_controller::{ControlLoop, LeaderGuard};
use tokio::task::JoinSet;

use self::backend::Backend;
use self::ledger_store::ConfigMapStore;
use self::observer::ClusterObserver;
use crate::report::outputs::Outputs;
use crate::state::context::Context;

/// Everything that it has started stops when it is dropped.
pub struct Controller {
    control_loop: ControlLoop<ClusterObserver, Backend>,
    status_writer: JoinSet<()>,
}

impl Controller {
    /// Without a leader guard it only reports what it would do.
    pub fn new(context: Arc<Context>, leader_guard: Option<LeaderGuard>, outputs: Outputs) -> Self {
        let observer = ClusterObserver::new(context.clone(), outputs.clone());
        let cluster = observer.cluster().clone();
        let mut status_writer = JoinSet::new();
        if let Some(leader_guard) = leader_guard.clone() {
            let keep =
                pool_status::keep(context.client.clone(), cluster.clone(), outputs.overview.subscribe());
            status_writer.spawn(async move { leader_guard.guard(keep).await });
        }
        let ledger = ConfigMapStore::new(&context, outputs.metrics.clone());
        let backend = Backend {
            client: context.candidate.as_ref().map_or(&context.client, |candidate| &candidate.client).clone(),
            lease_holder: leader_guard.as_ref().and_then(LeaderGuard::holder).map(str::to_owned),
            cluster,
            pools: observer.pools(),
            steering: observer.steering(),
            events: context.events.while_leading(leader_guard.clone()),
            metrics: outputs.metrics,
            context,
        };
        let control_loop = ControlLoop::new(observer, Arc::new(backend), leader_guard).with_ledger(ledger);
        Self { control_loop, status_writer }
    }

    pub async fn run(self) -> Infallible {
        let _stops_with_the_loop = self.status_writer;
        self.control_loop.run().await
    }
}
