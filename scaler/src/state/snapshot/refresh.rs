//! A value that a background task keeps fresh: a pool's findings, a cloud's listing.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::state::cluster::ClusterCache;

/// Planning waits this long for a first answer, so that it does not settle for a dearer pool that answered
/// sooner. It waits no longer, so that a cloud that is down holds up nobody else.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(1);

/// The last success, and the error since then if there is one.
#[derive(Debug)]
pub struct Latest<T, E> {
    pub value: Option<T>,
    pub error: Option<E>,
}

/// Refreshing stops when this is dropped.
pub struct Refreshed<T, E> {
    latest: watch::Receiver<Latest<T, E>>,
    started: Instant,
    wanted: Arc<Notify>,
    _task: JoinSet<()>,
}

impl<T: Send + Sync + 'static, E: Send + Sync + 'static> Refreshed<T, E> {
    pub fn start<F>(
        every: Duration,
        cluster: Arc<ClusterCache>,
        fetch: impl Fn() -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, E>> + Send,
    {
        let (publisher, latest) = watch::channel(Latest { value: None, error: None });
        let retries = ExponentialBuilder::new()
            .with_min_delay(FIRST_RETRY)
            .with_max_delay(LONGEST_RETRY)
            .without_max_times();
        let (mut task, wanted) = (JoinSet::new(), Arc::new(Notify::new()));
        let is_wanted = wanted.clone();
        task.spawn(async move {
            let mut delays = retries.build();
            loop {
                let pause = match fetch().await {
                    Ok(value) => {
                        publisher.send_replace(Latest { value: Some(value), error: None });
                        delays = retries.build();
                        every
                    }
                    Err(error) => {
                        publisher.send_modify(|latest| latest.error = Some(error));
                        delays.next().map_or(every, |delay| delay.min(every))
                    }
                };
                let wanted = is_wanted.notified();
                cluster.changed.notify_one();
                _ = tokio::time::timeout(pause, wanted).await;
            }
        });
        Self { latest, started: Instant::now(), wanted, _task: task }
    }

    /// Fetches now, unless a fetch is under way.
    pub fn refresh(&self) {
        self.wanted.notify_waiters();
    }

    pub fn has_changed(&self) -> bool {
        self.latest.has_changed().unwrap_or_default()
    }

    pub fn read(&mut self) -> watch::Ref<'_, Latest<T, E>> {
        self.latest.borrow_and_update()
    }

    /// Set while there is no answer of either kind: until when one is worth waiting for.
    pub fn awaited_until(&self) -> Option<Instant> {
        let latest = self.latest.borrow();
        (latest.value.is_none() && latest.error.is_none()).then(|| self.started + FIRST_ANSWER_TIMEOUT)
    }
}
