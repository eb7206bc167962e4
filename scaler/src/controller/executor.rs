//! Runs the planner's actions side by side, and keeps what is under way in the next snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use slipway_planner::{
    self as planner, Action, Name, Notice, PoolRecord, Reason, Report, Snapshot, Step, Subject, WaveChange,
};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::effects::Turn;
use super::hands::Hands;
use super::notices::Announcer;
use super::records::{Records, Stored};
use crate::api::{Machine, POOL_LABEL};
use crate::cluster::Shared;
use crate::lease::Mandate;
use crate::machines::{self, KnownMachine};
use crate::metrics::Metrics;
use crate::world::{Context, View};

/// Enough for a burst of hundreds to take seconds, and few enough for a small API server.
const PARALLEL_WRITES: usize = 32;
/// After a refused write the same action is planned again; this keeps that from spinning.
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(5);

pub(super) enum Message {
    Report(Box<Report>),
    /// The Machine, pool or Node of this name can be acted on again.
    MachineIdle(Name),
    PoolIdle(Name),
    NodeIdle(Name),
}

pub(super) struct Executor {
    hands: Arc<Hands>,
    announcer: Announcer,
    inbox: mpsc::UnboundedReceiver<Message>,
    tasks: JoinSet<()>,
    /// Machines whose creation is not yet answered. They count as if it were.
    unwritten: BTreeMap<Name, planner::Machine>,
    busy: BTreeSet<Name>,
    /// The new status of each busy Machine that is starting to leave, so that budgets count it at once.
    leaving: BTreeMap<Name, planner::MachineStatus>,
    releasing: BTreeSet<Name>,
    changing_wave: BTreeSet<Name>,
    reports: Vec<Report>,
}

impl Executor {
    pub fn new(
        context: Arc<Context>,
        cluster: Arc<Shared>,
        mandate: Mandate,
        announcer: Announcer,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (outbox, inbox) = mpsc::unbounded_channel();
        let writes = Semaphore::new(PARALLEL_WRITES);
        Self {
            hands: Arc::new(Hands { context, cluster, mandate, metrics, outbox, writes }),
            announcer,
            inbox,
            tasks: JoinSet::new(),
            unwritten: BTreeMap::new(),
            busy: BTreeSet::new(),
            leaving: BTreeMap::new(),
            releasing: BTreeSet::new(),
            changing_wave: BTreeSet::new(),
            reports: Vec::new(),
        }
    }

    /// Takes in what has finished.
    pub fn collect(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            // A Machine would stay busy for ever; a restart starts from a clean look.
            if let Err(Ok(panic)) = ended.map_err(tokio::task::JoinError::try_into_panic) {
                std::panic::resume_unwind(panic);
            }
        }
        while let Ok(message) = self.inbox.try_recv() {
            match message {
                Message::Report(report) => self.reports.push(*report),
                Message::MachineIdle(name) => {
                    self.unwritten.remove(&name);
                    self.busy.remove(&name);
                    self.leaving.remove(&name);
                }
                Message::PoolIdle(name) => _ = self.releasing.remove(&name),
                Message::NodeIdle(name) => _ = self.changing_wave.remove(&name),
            }
        }
    }

    /// Adds what only the executor knows.
    pub fn complete(&mut self, snapshot: &mut Snapshot) {
        let mut unseen = self.unwritten.clone();
        for machine in &mut snapshot.machines {
            unseen.remove(&machine.name);
            machine.busy = self.busy.contains(&machine.name);
            if let Some(status) = self.leaving.get(&machine.name) {
                machine.status = status.clone();
            }
        }
        snapshot.machines.extend(unseen.into_values());
        snapshot.machines.sort_by(|a, b| a.name.cmp(&b.name));
        snapshot.reports = std::mem::take(&mut self.reports);
    }

    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Tries for as long as the pool exists: its purchases wait, rather than outrun a pause that is not stored.
    pub fn write_record(&self, pool: Name, record: PoolRecord) -> impl Future<Output = ()> + use<> {
        let hands = self.hands.clone();
        async move {
            let is_gone = |error: &kube::Error| matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 422));
            let attempts =
                (|| hands.write_record(&pool, &record)).retry(until_answered()).when(|error| !is_gone(error));
            let complain =
                |error: &kube::Error, _| tracing::warn!(pool = &*pool, "cannot store status.record: {error}");
            _ = attempts.notify(complain).await;
        }
    }

    pub fn start(&mut self, action: Action, view: &View, records: &Records) {
        let identity = &self.hands.context.identity;
        match action {
            Action::Buy(purchase) => {
                let Some(pool) = view.pools.get(&purchase.pool) else { return };
                self.create(
                    machines::bought(&purchase, pool, identity),
                    None,
                    records.stored(&purchase.pool),
                );
            }
            Action::Adopt(adoption) => {
                let Some(pool) = view.pools.get(&adoption.pool) else { return };
                let object = machines::adopted(&adoption, pool, identity);
                self.create(object, Some(adoption.node), records.stored(&adoption.pool));
            }
            Action::Advance { machine, step } => self.advance(machine, step, view, records),
            Action::ReleasePool { pool } => self.release_pool(pool),
        }
    }

    pub fn change_wave(&mut self, WaveChange { node, wave }: WaveChange) {
        if !self.changing_wave.insert(node.clone()) {
            return;
        }
        let hands = self.hands.clone();
        self.spawn(async move {
            if let Err(error) = hands.mark_wave(&node, wave).await {
                tracing::warn!(node = &*node, "cannot change the taints of its wave: {error}");
            }
            // Even after a success, as a webhook or another controller may undo it.
            tokio::time::sleep(REST_AFTER_REFUSAL).await;
            hands.send(Message::NodeIdle(node));
        });
    }

    fn create(&mut self, object: Machine, adopted_node: Option<Name>, record: Stored) {
        let planned = planner::Machine { busy: true, ..KnownMachine::new(object.clone()).planned };
        let name = planned.name.clone();
        self.busy.insert(name.clone());
        self.unwritten.insert(name.clone(), planned);
        let (hands, announcer) = (self.hands.clone(), self.announcer.clone());
        self.spawn(async move {
            record.await;
            // First, as only an adoption that has left no Machine is planned again after a crash.
            if let Some(node) = adopted_node {
                label_adopted(&hands, &node, &object.spec.pool).await;
            }
            match create(&hands, &object).await {
                Ok(created) => {
                    hands.cluster.wrote(created);
                    let reason = Reason::new(&object.spec.reason, &object.spec.message);
                    announcer.announce(&Notice {
                        subject: Subject::Machine(name.clone()),
                        reason,
                        warning: false,
                    });
                }
                Err(error) => {
                    let reason =
                        Reason::new("MachineRefused", format!("the API server refused a Machine: {error}"));
                    let subject = Subject::Pool(object.spec.pool.as_str().into());
                    announcer.announce(&Notice { subject, reason, warning: true });
                    tokio::time::sleep(REST_AFTER_REFUSAL).await;
                }
            }
            hands.send(Message::MachineIdle(name));
        });
    }

    fn advance(&mut self, name: Name, step: Step, view: &View, records: &Records) {
        let Some(machine) = self.hands.cluster.lock().machines.get(&name).cloned() else { return };
        let pool = &machine.planned.spec.pool;
        let (record, pool) = (records.stored(pool), view.pools.get(pool).cloned());
        self.busy.insert(name.clone());
        if let Some(status) = step.status.as_ref().filter(|status| status.phase > planner::Phase::Ready) {
            self.leaving.insert(name.clone(), status.clone());
        }
        let hands = self.hands.clone();
        self.spawn(async move {
            record.await;
            Turn::new(&hands, machine, pool).take(step).await;
        });
    }

    fn release_pool(&mut self, name: Name) {
        if !self.releasing.insert(name.clone()) {
            return;
        }
        let hands = self.hands.clone();
        self.spawn(async move {
            if let Err(error) = hands.release_pool(&name).await {
                tracing::warn!(pool = &*name, "cannot remove the finalizer: {error}");
                tokio::time::sleep(REST_AFTER_REFUSAL).await;
            }
            hands.send(Message::PoolIdle(name));
        });
    }
}

async fn label_adopted(hands: &Hands, node: &str, pool: &str) {
    let attempt = || hands.label_node(node, [(POOL_LABEL.to_owned(), pool.to_owned())].into());
    if let Err(error) = attempt.retry(until_answered()).when(|error| !is_refusal(error)).await {
        tracing::warn!(node, "cannot give the Node the label {POOL_LABEL}: {error}");
    }
}

/// Tries under the one name until the API server says yes or no.
async fn create(hands: &Hands, object: &Machine) -> kube::Result<Machine> {
    let machines = Api::<Machine>::all(hands.context.client.clone());
    let attempt = async || match hands.write(machines.create(&PostParams::default(), object)).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => machines.get(&object.name_any()).await,
        result => result,
    };
    attempt.retry(until_answered()).when(|error| !is_refusal(error)).await
}

fn until_answered() -> ExponentialBuilder {
    let first = Duration::from_millis(100);
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(REST_AFTER_REFUSAL)
        .with_jitter()
        .without_max_times()
}

/// The API server answered, and asking again would not change its mind.
fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 429)
}
