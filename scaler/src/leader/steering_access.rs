//! Whether this installation may nominate pods.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::Client;
use tokio::time::{Instant, timeout};

use crate::state::context::Context;
use crate::support::rights;

const ASK_AGAIN_AFTER: Duration = Duration::from_mins(5);
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// A pass waits for the answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// It has to be known before a purchase, which is packed more tightly if so.
pub(super) struct SteeringAccess {
    /// Absent in a dry run, which sends nothing and takes the right for granted.
    client: Option<Client>,
    review: Mutex<AccessReview>,
}

#[derive(Default)]
struct AccessReview {
    is_allowed: bool,
    stands_until: Option<Instant>,
    /// The last that was logged.
    refusal: Option<String>,
}

impl SteeringAccess {
    pub fn new(context: &Context) -> Self {
        Self { client: (!context.read_only).then(|| context.client.clone()), review: Mutex::default() }
    }

    pub async fn is_allowed(&self) -> bool {
        let Some(client) = &self.client else { return true };
        if self.review().stands_until.is_none_or(|until| Instant::now() >= until) {
            match timeout(ANSWER_WITHIN, rights::is_allowed(client, "patch", "", "pods/status")).await {
                Ok(Ok(true)) => self.decide(true),
                Ok(Ok(false)) => {
                    self.refuse("not allowed to patch pods/status; upgrade the chart".to_owned())
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                    self.refuse(format!("cannot ask for the right to patch pods/status: {}", status.message));
                }
                // The last answer stands.
                _ => self.review().stands_until = Some(Instant::now() + RETRY_AFTER),
            }
        }
        self.review().is_allowed
    }

    /// Turns steering off for a while, when a write shows that it does not work after all.
    pub fn revoke(&self, why: String) {
        if self.review().is_allowed {
            self.refuse(why);
        }
    }

    fn refuse(&self, why: String) {
        self.decide(false);
        if self.review().refusal.replace(why.clone()).as_ref() != Some(&why) {
            tracing::warn!("pods are not steered to the nodes that were bought for them: {why}");
        }
    }

    fn decide(&self, is_allowed: bool) {
        let mut review = self.review();
        (review.is_allowed, review.stands_until) = (is_allowed, Some(Instant::now() + ASK_AGAIN_AFTER));
    }

    fn review(&self) -> MutexGuard<'_, AccessReview> {
        self.review.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
