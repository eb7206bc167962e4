//! One poller for every action under way.
//!
//! An action is asked about soon after it starts, when "sold out" is likeliest, and then ever more
//! rarely. Each call carries as many others as fit, so a burst costs a fraction of a call per server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use slipway_planner::{CloudError, CloudErrorKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::client::Client;
use super::wire::{Action, Id, One};
use crate::lock::lock;

const IDS_PER_CALL: usize = 25;
const FIRST_LOOK: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(100);
const TICK_WHEN_SHORT_OF_CALLS: Duration = Duration::from_secs(10);
/// Beyond any join deadline: by then the planner has judged the server by its Node.
const GIVE_UP: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub enum Urgency {
    /// The server boots whether or not anyone looks.
    Watching,
    /// The next step waits for this one.
    Blocking,
}

pub struct Actions {
    client: Arc<Client>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiters: Vec<Waiter>,
    polling: bool,
}

struct Waiter {
    id: Id,
    urgency: Urgency,
    started: Instant,
    due: Instant,
    done: oneshot::Sender<Result<(), CloudError>>,
}

impl Waiter {
    fn postpone(&mut self) {
        let age = self.started.elapsed();
        let longest = match self.urgency {
            Urgency::Watching => Duration::from_secs(10),
            Urgency::Blocking => Duration::from_secs(3),
        };
        let pause = (age * 2).min(longest.max(age / 4));
        self.due = (Instant::now() + pause).max(self.started + FIRST_LOOK);
    }
}

impl Actions {
    pub fn new(client: Arc<Client>) -> Arc<Self> {
        Arc::new(Self { client, queue: Mutex::default() })
    }

    pub async fn wait(self: &Arc<Self>, action: Action, urgency: Urgency) -> Result<(), CloudError> {
        let id = action.id;
        if let Some(outcome) = outcome(action) {
            return outcome;
        }
        let (done, finished) = oneshot::channel();
        let started = Instant::now();
        self.enqueue(Waiter { id, urgency, started, due: started + FIRST_LOOK, done });
        let finished = tokio::time::timeout(GIVE_UP, finished).await.ok().and_then(Result::ok);
        finished.unwrap_or_else(|| {
            Err(CloudError::new(
                CloudErrorKind::OutcomeUnknown,
                format!("Hetzner never finished action {id}"),
            ))
        })
    }

    fn enqueue(self: &Arc<Self>, waiter: Waiter) {
        let mut queue = lock(&self.queue);
        queue.waiters.push(waiter);
        if !std::mem::replace(&mut queue.polling, true) {
            tokio::spawn(self.clone().poll_until_idle());
        }
    }

    async fn poll_until_idle(self: Arc<Self>) {
        loop {
            let short = self.client.is_short_of_calls();
            tokio::time::sleep(if short { TICK_WHEN_SHORT_OF_CALLS } else { TICK }).await;
            let Some(mut due) = self.take_due() else { return };
            if short {
                due.truncate(IDS_PER_CALL);
            }
            futures::future::join_all(due.chunks(IDS_PER_CALL).map(|ids| self.poll(ids))).await;
        }
    }

    /// Those that are due, and others to fill the last call. `None` once nobody waits.
    fn take_due(&self) -> Option<Vec<Id>> {
        let mut queue = lock(&self.queue);
        queue.waiters.retain(|waiter| !waiter.done.is_closed());
        queue.polling = !queue.waiters.is_empty();
        queue.waiters.sort_by_key(|waiter| waiter.due);
        let due = queue.waiters.partition_point(|waiter| waiter.due <= Instant::now());
        let taken = queue.waiters.iter().take(due.next_multiple_of(IDS_PER_CALL));
        queue.polling.then(|| taken.map(|waiter| waiter.id).collect())
    }

    async fn poll(&self, ids: &[Id]) {
        let texts: Vec<_> = ids.iter().map(Id::to_string).collect();
        let query: Vec<_> = texts.iter().map(|id| ("id", id.as_str())).collect();
        // A failed look says nothing about the action, so it stays in the queue.
        let actions = self.client.get::<One<Vec<Action>>>("/actions", &query).await;
        let waiters = &mut lock(&self.queue).waiters;
        for action in actions.map(|reply| reply.item).unwrap_or_default() {
            let place = waiters.iter().position(|waiter| waiter.id == action.id);
            if let (Some(place), Some(outcome)) = (place, outcome(action)) {
                let _ = waiters.swap_remove(place).done.send(outcome);
            }
        }
        waiters.iter_mut().filter(|waiter| ids.contains(&waiter.id)).for_each(Waiter::postpone);
    }
}

fn outcome(action: Action) -> Option<Result<(), CloudError>> {
    match action.status.as_str() {
        "success" => Some(Ok(())),
        "error" => Some(Err(action.error.unwrap_or_default().into_failure(CloudErrorKind::Transient).error)),
        _ => None,
    }
}
