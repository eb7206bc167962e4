//! The one leadership check.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::Instant;

/// Until when this replica may act, by the last renewal of its Lease.
#[derive(Clone)]
pub struct LeaderGuard {
    acts_until: watch::Receiver<Instant>,
    holder: Option<Arc<str>>,
}

impl LeaderGuard {
    pub fn new(acts_until: watch::Receiver<Instant>) -> Self {
        Self { acts_until, holder: None }
    }

    pub fn with_holder(self, holder: &str) -> Self {
        Self { holder: Some(holder.into()), ..self }
    }

    /// The name under which this replica holds the Lease.
    pub fn holder(&self) -> Option<&str> {
        self.holder.as_deref()
    }

    pub fn is_held(&self) -> bool {
        Instant::now() < *self.acts_until.borrow()
    }

    /// Returns at once while the Lease is held, and never after it is lost.
    pub async fn held(&self) {
        if !self.is_held() && self.acts_until.clone().wait_for(|until| Instant::now() < *until).await.is_err()
        {
            pending().await
        }
    }

    /// Lets `work` advance only while the Lease is held.
    ///
    /// A process that was frozen wakes up in the middle of anything, such as the pause before a retry inside some
    /// client. So the check is made each time that `work` is resumed, and not only before the calls that we know of.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.held().await;
            let advance = poll_fn(|context| match self.is_held() {
                true => work.as_mut().poll(context).map(Some),
                false => Poll::Ready(None),
            });
            if let Some(output) = advance.await {
                return output;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_wakes_after_the_term_goes_on_only_if_the_lease_is_renewed() {
        let seconds = Duration::from_secs;
        let term = watch::Sender::new(Instant::now() + seconds(10));
        let leader_guard = LeaderGuard::new(term.subscribe());
        let mut retry = pin!(leader_guard.guard(sleep(seconds(11))));
        assert!(timeout(seconds(60), &mut retry).await.is_err());
        term.send_replace(Instant::now() + seconds(10));
        assert!(retry.now_or_never().is_some());
    }
}
