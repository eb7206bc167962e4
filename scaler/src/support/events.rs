//! Kubernetes Events, written in the background so that nothing waits for them.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use slipway_api::{Identity, time};
use slipway_controller::LeaderGuard;
use slipway_join::text::printable_lines;
use tokio::sync::mpsc;

/// Kubernetes keeps an Event for an hour, so what still holds is said again before then.
const REPEAT_AFTER: Duration = Duration::from_mins(30);
/// A reason that keeps coming and going is said no more often than this.
const RESTATE_AFTER: Duration = Duration::from_mins(1);
const QUEUE_LENGTH: usize = 4096;
/// Few, so that a burst of Events does not slow the writes that buy servers.
const PARALLEL_WRITES: usize = 2;
const MAX_MESSAGE_BYTES: usize = 2048;

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<QueuedEvent>,
    recent: Arc<Mutex<RecentEvents>>,
    leader_guard: Option<LeaderGuard>,
}

struct QueuedEvent {
    about: ObjectReference,
    warning: bool,
    reason: String,
    message: String,
    leader_guard: Option<LeaderGuard>,
}

impl Events {
    pub fn new(client: Client, identity: &Identity) -> Self {
        let (queue, mut queued) = mpsc::channel(QUEUE_LENGTH);
        let scaler = identity.scaler.clone();
        let announcements = futures::stream::poll_fn(move |context| queued.poll_recv(context));
        tokio::spawn(announcements.for_each_concurrent(PARALLEL_WRITES, move |announcement: QueuedEvent| {
            let is_current = announcement.leader_guard.as_ref().is_none_or(LeaderGuard::is_held);
            let written = is_current.then(|| write(client.clone(), announcement.into_event(&scaler)));
            OptionFuture::from(written).map(drop)
        }));
        Self { queue, recent: Arc::default(), leader_guard: None }
    }

    /// Only logs, for a dry run.
    pub fn unwritten() -> Self {
        let (queue, mut queued) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(async move { while queued.recv().await.is_some() {} });
        Self { queue, recent: Arc::default(), leader_guard: None }
    }

    /// For what only a leader may say. What is still queued when the Lease is lost is dropped.
    pub(crate) fn while_leading(&self, leader_guard: Option<LeaderGuard>) -> Self {
        Self { leader_guard, ..self.clone() }
    }

    /// Logs it and queues it, unless the same was said of the same object lately.
    pub fn publish(&self, about: ObjectReference, warning: bool, reason: &str, message: &str) {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        // With the queue full it is not remembered either, so a later pass says it again.
        let Ok(slot) = self.queue.try_reserve() else { return };
        let (object, now) = ((&about.uid, &about.name), Instant::now());
        let is_news = match about.kind.as_deref() {
            Some("Node" | "Pod") => recent.is_new_state(object, (reason, message), now),
            _ => recent.is_new((object, reason, message), now),
        };
        if !is_news {
            return;
        }
        drop(recent);
        let message = event_message(message);
        log(&about, warning, reason, &message);
        slot.send(QueuedEvent {
            about,
            warning,
            reason: reason.to_owned(),
            message,
            leader_guard: self.leader_guard.clone(),
        });
    }
}

fn log(about: &ObjectReference, warning: bool, reason: &str, message: &str) {
    let kind = about.kind.as_deref().unwrap_or_default();
    let name = about.name.as_deref().unwrap_or_default();
    let message = message.replace('\n', " | ");
    match (kind, warning) {
        ("Pod" | "ConfigMap", _) => tracing::debug!(kind, name, reason, "{message}"),
        (_, true) => tracing::warn!(kind, name, reason, "{message}"),
        (_, false) => tracing::info!(kind, name, reason, "{message}"),
    }
}

/// Messages quote nodes and users, and end up in terminals.
fn event_message(message: &str) -> String {
    let mut message = printable_lines(message);
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    message
}

impl QueuedEvent {
    fn into_event(self, scaler: &str) -> Event {
        let now = time::to_kube(time::now());
        Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", self.about.name.as_deref().unwrap_or("slipway"))),
                // Events of cluster-scoped objects live in the default namespace.
                namespace: Some(self.about.namespace.clone().unwrap_or_else(|| "default".to_owned())),
                ..ObjectMeta::default()
            },
            involved_object: self.about,
            type_: Some(if self.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(self.reason),
            message: Some(self.message),
            count: Some(1),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            source: Some(EventSource { component: Some("slipway".to_owned()), host: None }),
            reporting_instance: Some(scaler.to_owned()),
            ..Event::default()
        }
    }
}

async fn write(client: Client, event: Event) {
    let events = Api::<Event>::namespaced(client, event.metadata.namespace.as_deref().unwrap_or_default());
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::warn!(reason = event.reason, "could not write an Event: {error}");
    }
}

#[derive(Default)]
struct RecentEvents {
    hasher: RandomState,
    published_at: HashMap<u64, Instant>,
    /// By object.
    latest: HashMap<u64, EventDigests>,
}

/// Digests of one object's Events.
#[derive(Default)]
struct EventDigests {
    offered: u64,
    published: u64,
}

impl RecentEvents {
    /// People take the last Event of a Node or a pod for its state, so one that holds again is said again. It must
    /// come twice in a row, or two that hold together would take turns for ever.
    fn is_new_state(&mut self, object: impl Hash, state: impl Hash, now: Instant) -> bool {
        let (object, event) = (self.hasher.hash_one(&object), (&object, &state));
        let digest = self.hasher.hash_one(event);
        if self.latest.len() == self.latest.capacity() {
            self.latest.retain(|_, latest| self.published_at.contains_key(&latest.published));
        }
        let mut latest = self.latest.remove(&object).unwrap_or_default();
        let holds_again =
            std::mem::replace(&mut latest.offered, digest) == digest && latest.published != digest;
        if holds_again && self.published_at.get(&digest).is_some_and(|at| now >= *at + RESTATE_AFTER) {
            self.published_at.remove(&digest);
        }
        let is_new = self.is_new(event, now);
        if is_new {
            latest.published = digest;
        }
        self.latest.insert(object, latest);
        is_new
    }

    fn is_new(&mut self, event: impl Hash, now: Instant) -> bool {
        let is_fresh = |published_at: &Instant| now.duration_since(*published_at) < REPEAT_AFTER;
        let digest = self.hasher.hash_one(event);
        if self.published_at.get(&digest).is_some_and(is_fresh) {
            return false;
        }
        if self.published_at.len() == self.published_at.capacity() {
            self.published_at.retain(|_, published_at| is_fresh(published_at));
        }
        self.published_at.insert(digest, now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_thing_is_said_again_only_before_its_event_expires() {
        let (mut recent, start) = (RecentEvents::default(), Instant::now());
        assert!(recent.is_new("sold out", start));
        assert!(!recent.is_new("sold out", start + Duration::from_mins(29)));
        assert!(recent.is_new("over quota", start + Duration::from_mins(29)));
        assert!(recent.is_new("sold out", start + Duration::from_mins(31)));
    }

    #[test]
    fn the_last_event_of_a_node_is_the_reason_that_holds_now() {
        let (mut recent, start) = (RecentEvents::default(), Instant::now());
        let mut say =
            |minute, state: &str| recent.is_new_state("node", state, start + Duration::from_mins(minute));
        assert!(say(0, "back-off") && say(2, "budget"));
        assert_eq!([3, 3, 5].map(|minute| say(minute, "back-off")), [false, true, false]);
        assert!(!(6..12).any(|minute| say(minute, "budget") || say(minute, "back-off")), "both hold");
    }

    #[test]
    fn messages_lose_terminal_escapes_and_are_cut_between_characters() {
        assert_eq!(event_message("a\u{1b}[2J\rb\nc"), "a\\u{1b}[2J\\rb\nc");
        assert_eq!(event_message(&"€".repeat(1000)).chars().count(), MAX_MESSAGE_BYTES / 3);
    }
}
