//! The leader's loop: look, plan, and hand the plan to the executor. It decides nothing itself.

mod effects;
mod executor;
mod hands;
mod notices;
mod overview;
mod pool_status;
mod records;
mod uninstall;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slipway_planner::{Memory, Plan, Time};
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

pub use overview::{Overview, PoolOverview};

use crate::lease::Mandate;
use crate::metrics::Metrics;
use crate::time;
use crate::upstream::{StatusEvent, status_events};
use crate::world::{Context, View, World};
use executor::Executor;
use notices::Announcer;
use records::Records;
use uninstall::UninstallGuard;

/// Lets changes that come together be planned together.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const RETRY_AFTER: Duration = Duration::from_secs(1);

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
    world: World,
    /// `None` in a dry run.
    executor: Option<Executor>,
    announcer: Announcer,
    records: Records,
    uninstall: UninstallGuard,
    memory: Memory,
    outputs: Outputs,
    _status_writer: JoinSet<()>,
}

impl Controller {
    /// Without a mandate it only reports what it would do.
    pub fn new(context: Arc<Context>, mandate: Option<Mandate>, outputs: Outputs) -> Self {
        let world = World::watch(context.clone());
        let cluster = world.cluster();
        let announcer = Announcer::new(cluster.clone(), context.events.clone());
        let mut status_writer = JoinSet::new();
        let executor = mandate.map(|mandate| {
            status_writer.spawn(pool_status::keep(
                context.client.clone(),
                cluster.clone(),
                outputs.overview.subscribe(),
            ));
            Executor::new(
                context.clone(),
                cluster.clone(),
                mandate,
                announcer.clone(),
                outputs.metrics.clone(),
            )
        });
        Self {
            records: Records::default(),
            uninstall: UninstallGuard::new(context.client.clone()),
            memory: Memory::default(),
            world,
            executor,
            announcer,
            outputs,
            _status_writer: status_writer,
        }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            self.outputs.metrics.health.pass_is_due();
            if let Err(failure) = self.world.settle().await {
                tracing::warn!("nothing is bought or removed for now: {failure}");
                self.outputs.metrics.count_error("apiCallError");
                continue;
            }
            let began = Instant::now();
            let wake_at = self.pass().await.inspect(|_| self.outputs.metrics.health.nothing_is_due());
            let wake_at = wake_at.unwrap_or_else(|error| {
                tracing::warn!("{error:#}");
                Some(time::now() + RETRY_AFTER)
            });
            // However busy the cluster, planning takes at most half a core.
            sleep(began.elapsed().clamp(SHORTEST_PAUSE, RETRY_AFTER)).await;
            let changed = self.world.cluster().next_change();
            match wake_at {
                Some(wake_at) => _ = tokio::time::timeout(wake_at.since(time::now()), changed).await,
                None => changed.await,
            }
        }
    }

    /// Returns when to plan again.
    async fn pass(&mut self) -> anyhow::Result<Option<Time>> {
        // First, so that a step that counts as finished has its writes in the view.
        self.executor.iter_mut().for_each(Executor::collect);
        let Some(mut view) = self.world.view() else { return Ok(Some(time::now() + RETRY_AFTER)) };
        view.snapshot.uninstalling = self.uninstall.is_under_way(&view).await?;
        if let Some(executor) = &mut self.executor {
            executor.complete(&mut view.snapshot);
        }
        self.records.load(&view.pools, &mut self.memory);
        let (now, began) = (time::now(), Instant::now());
        let plan = slipway_planner::plan(&view.snapshot, &self.memory, now);
        self.outputs.metrics.observe_pass(began.elapsed());
        self.outputs.overview.send_replace(Some(Arc::new(Overview::of(&view, &plan, now))));
        Ok(self.carry_out(plan, &view))
    }

    fn carry_out(&mut self, plan: Plan, view: &View) -> Option<Time> {
        status_events(&plan, &view.snapshot.machines)
            .for_each(|event| _ = self.outputs.status_events.send(event));
        self.memory = plan.memory;
        plan.notices.iter().for_each(|notice| self.announcer.announce(notice));
        match &mut self.executor {
            Some(executor) => {
                // First, as they must be on a node before it turns Ready.
                plan.waves.into_iter().for_each(|change| executor.change_wave(change));
                self.records.store(&self.memory, executor);
                plan.actions.into_iter().for_each(|action| executor.start(action, view, &self.records));
            }
            None => plan.actions.iter().for_each(|action| self.announcer.rehearse(action)),
        }
        plan.wake_at
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.outputs.overview.send_replace(None);
        self.outputs.metrics.health.nothing_is_due();
    }
}
