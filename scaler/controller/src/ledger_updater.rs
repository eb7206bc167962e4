//! Keeps the cost ledger beside the control loop, which never waits for one of its writes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slipway_planner::ledger::{Ledger, Usage};
use slipway_planner::{Plan, Snapshot, Time};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::backend::{ApiError, ApiErrorKind, ApiResult, LedgerStore, Reporter};

/// A crash makes a gap of what has not been written, and loses no cost.
const WRITE_EVERY: Duration = Duration::from_mins(1);
/// Pods are counted, and new or ended servers written, no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Roles are seldom changed, and each refusal is a line in the cluster's audit log.
const RETRY_REFUSED: Duration = Duration::from_mins(5);

pub(crate) struct LedgerUpdater {
    store: Box<dyn LedgerStore>,
    clock: Arc<dyn Reporter>,
    state: Mutex<State>,
    passed: Notify,
    read: Notify,
}

struct State {
    /// Or why there is none.
    ledger: Result<Ledger, String>,
    /// None was stored. It begins with the first pass, and so has missed nothing.
    is_new: bool,
    /// It has followed a pass, and the watches have not broken since.
    is_following: bool,
    /// The latest nodes, pods and namespaces, until they are counted.
    uncounted: Option<Snapshot>,
    needs_write: bool,
}

impl LedgerUpdater {
    pub fn new(store: Box<dyn LedgerStore>, clock: Arc<dyn Reporter>) -> Self {
        let ledger = Err("it has not been read yet".to_owned());
        let state = Mutex::new(State {
            ledger,
            is_new: false,
            is_following: false,
            uncounted: None,
            needs_write: false,
        });
        Self { store, clock, state, passed: Notify::new(), read: Notify::new() }
    }

    /// Waits until the ledger has been read, or has failed to be for a new reason.
    pub async fn next_change(&self) {
        self.read.notified().await;
    }

    pub fn fill_in(&self, snapshot: &mut Snapshot, now: Time) {
        if snapshot.pools.iter().any(|pool| pool.max_monthly_bill.is_some()) {
            match &self.state().ledger {
                Ok(ledger) => snapshot.monthly_bills = ledger.spent_by_pool(now),
                Err(fault) => snapshot.ledger_fault = Some(fault.clone()),
            }
        }
    }

    pub fn follow(&self, snapshot: &Snapshot, plan: &Plan, now: Time) {
        let state = &mut *self.state();
        let Ok(ledger) = &mut state.ledger else { return };
        if state.is_following {
            state.needs_write |= ledger.track(snapshot, plan, now);
        } else if snapshot.clouds.values().all(|cloud| cloud.listing.is_some() || cloud.failure.is_some()) {
            if std::mem::take(&mut state.is_new) {
                *ledger = Ledger::new(now);
            }
            ledger.resume(snapshot, plan, now);
            (state.is_following, state.needs_write) = (true, true);
        }
    }

    pub fn count_pods(&self, Snapshot { nodes, pods, namespaces, .. }: Snapshot) {
        let mut state = self.state();
        if state.is_following {
            state.uncounted = Some(Snapshot { nodes, pods, namespaces, ..Snapshot::default() });
            self.passed.notify_one();
        }
    }

    /// The time until the next pass will be a gap.
    pub fn begin_gap(&self) {
        self.state().is_following = false;
    }

    pub async fn run(self: Arc<Self>) {
        self.open().await;
        let (mut usage, mut due, mut last_failure) = (None, Instant::now(), None);
        loop {
            _ = timeout_at(due, self.passed.notified()).await;
            let (is_due, uncounted) = (Instant::now() >= due, self.state().uncounted.take());
            let counted = uncounted.map(|snapshot| Usage::of(&snapshot));
            // The first count also stands for the moments before it, which were not idle.
            let changed =
                self.accrue(usage.as_ref().or(counted.as_ref()).unwrap_or(&Usage::default()), is_due);
            usage = counted.or(usage);
            if is_due || changed.is_some() {
                due = Instant::now() + WRITE_EVERY;
            }
            if let Some(ledger) = changed {
                let failure = self.write(ledger).await.err();
                if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
                    tracing::warn!("cannot store the cost ledger, and keeps it in memory for now: {error}");
                }
                last_failure = failure;
            }
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// A ledger that cannot be read is never replaced by an empty one.
    async fn open(&self) {
        loop {
            let stored = in_time(self.store.read()).await;
            self.state().is_new = matches!(stored, Ok(None));
            let (ledger, retry_after) = match stored {
                Ok(stored) => (Ok(stored.unwrap_or_else(|| Ledger::new(self.clock.now()))), None),
                Err(error) if error.kind == ApiErrorKind::Unavailable => {
                    (Err(error.message), Some(SHORTEST_PAUSE))
                }
                Err(error) => (Err(error.message), Some(RETRY_REFUSED)),
            };
            if self.state().ledger != ledger {
                if let Err(fault) = &ledger {
                    tracing::warn!("no cost ledger is kept: {fault}");
                }
                self.state().ledger = ledger;
                self.read.notify_one();
            }
            let Some(pause) = retry_after else { return };
            sleep(pause).await;
        }
    }

    /// Returns a copy of the ledger if it should be written.
    fn accrue(&self, usage: &Usage, is_due: bool) -> Option<Ledger> {
        let state = &mut *self.state();
        let ledger = state.ledger.as_mut().ok().filter(|_| state.is_following)?;
        ledger.accrue(usage, self.clock.now());
        (std::mem::take(&mut state.needs_write) || is_due).then(|| ledger.clone())
    }

    /// A day leaves the ledger only once it is in the archive.
    async fn write(&self, mut ledger: Ledger) -> ApiResult<()> {
        while let Some(day) = ledger.closed_day() {
            in_time(self.store.archive(day)).await?;
            let start = day.start;
            ledger.forget_day(start);
            self.state().ledger.iter_mut().for_each(|own| own.forget_day(start));
        }
        in_time(self.store.write(&ledger)).await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn in_time<T>(call: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
    let late =
        |_| ApiError { kind: ApiErrorKind::Unavailable, message: "the API server does not answer".into() };
    timeout(CALL_TIMEOUT, call).await.map_err(late)?
}
