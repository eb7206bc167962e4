//! What this leader knows of a Machine beyond its status. Without it, a step assumes the worst.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{
    CloudError, CloudErrorKind, Name, Outcome, PodKey, Reason, Report, Server, ServerState, Time,
    exponential_backoff,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct MachineState {
    pub create_call: CreateCall,
    /// Since when a create call may have made a server that nobody has seen.
    pub outcome_unknown_at: Option<Time>,
    /// The cloud's last word on the server, and when it was given.
    pub lookup: Option<(Time, ServerLookup)>,
    /// Why the cloud will not make the server.
    pub refusal: Option<CloudError>,
    /// The last call that failed, unless one has worked since.
    pub error: Option<CloudError>,
    /// Since when the cloud has been failing for a reason other than throttling.
    pub failing_since: Option<Time>,
    /// Why the API server last refused to evict each pod.
    pub eviction_refusals: BTreeMap<PodKey, String>,
    /// When the longest grace period of its deleted Node's pods ends. Kubernetes forgets those pods sooner.
    pub grace_ends: Option<Time>,
    /// When the cloud accepted the delete call, which does not yet mean that the server is gone.
    pub delete_accepted: Option<Time>,
    /// Why the last delete call failed, or was not made.
    pub delete_failure: Option<DeleteFailure>,
    /// What keeps its removal from going on.
    pub stuck: Option<Reason>,
    /// The last group of pods that its drain has asked to leave.
    pub eviction_group: Option<u32>,
    /// Its failure has been counted against its pool.
    pub counted: bool,
    /// Its server is certainly gone, or was never made.
    pub gone: bool,
    tries: BTreeMap<RetryKey, Tries>,
    timer_start: BTreeMap<Timer, Time>,
    failed_writes: Option<Tries>,
}

/// The state of the create call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum CreateCall {
    /// An earlier leader may have made one.
    #[default]
    Unknown,
    Sent,
    /// None is under way.
    Settled,
    /// This leader will hear of it if the cloud cannot finish the server.
    Accepted,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ServerLookup {
    Present(Box<Server>),
    NotFound,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum DeleteFailure {
    Cloud(CloudError),
    Refused(Reason),
}

/// What is retried, ever more slowly, until it shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RetryKey {
    Launch,
    Find,
    LabelNode,
    Mark,
    Evict,
    EvictDaemons,
    Delete,
    MarkOutOfService,
    Release,
    Update,
}

/// Something that matters only once it has lasted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    NodeMissing,
    Tainted,
    Emptied,
    EvictionRefused,
    DaemonsEvicted,
    DeletionDelayed,
    ServerGone,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Tries {
    count: u32,
    last: Time,
}

impl Tries {
    fn after(earlier: Option<Tries>, now: Time) -> Tries {
        Tries { count: earlier.map_or(1, |tries| tries.count.saturating_add(1)), last: now }
    }

    fn next(self, longest: Duration) -> Time {
        self.last + exponential_backoff(Duration::from_secs(1), self.count, longest)
    }
}

impl RetryKey {
    /// The cloud's calls are scarcer than the API server's.
    fn longest_wait(self) -> Duration {
        match self {
            RetryKey::Find | RetryKey::Delete => Duration::from_mins(1),
            RetryKey::Update => Duration::from_mins(5),
            RetryKey::Launch => Duration::from_secs(30),
            _ => Duration::from_secs(10),
        }
    }
}

impl MachineState {
    pub fn apply_report(&mut self, report: &Report, cluster_id: &Name) {
        let at = report.at;
        match &report.outcome {
            Outcome::Launched(server) => {
                self.create_call = CreateCall::Accepted;
                self.saw(at, ServerLookup::Present(Box::new(server.clone())));
            }
            Outcome::LaunchFailed(error) => self.launch_failed(error, at),
            Outcome::Found(Some(server))
                if server.owner.cluster.as_ref().is_none_or(|id| id == cluster_id) =>
            {
                self.saw(at, ServerLookup::Present(Box::new(server.clone())));
            }
            Outcome::Found(_) => self.saw(at, ServerLookup::NotFound),
            Outcome::ServerDeleted => {
                (self.delete_accepted, self.delete_failure) = (Some(at), None);
                self.forget(RetryKey::Find);
            }
            Outcome::DeleteFailed(error) if error.kind == CloudErrorKind::Gone => {
                self.saw(at, ServerLookup::NotFound);
            }
            Outcome::DeleteFailed(error) => self.delete_failure = Some(DeleteFailure::Cloud(error.clone())),
            Outcome::DeletionRefused(reason) => {
                self.delete_failure = Some(DeleteFailure::Refused(reason.clone()))
            }
            Outcome::FindFailed(error) => self.call_failed(error, at),
            Outcome::EvictionRefused { pod, message } => {
                self.eviction_refusals.insert(pod.clone(), message.clone());
            }
            Outcome::WriteFailed { .. } => {
                if self.create_call == CreateCall::Sent {
                    self.create_call = CreateCall::Settled;
                }
                self.forget(RetryKey::LabelNode);
                self.failed_writes = Some(Tries::after(self.failed_writes, at));
            }
        }
    }

    fn saw(&mut self, at: Time, lookup: ServerLookup) {
        if let ServerLookup::Present(server) = &lookup {
            self.error = None;
            self.failing_since = None;
            // One that is on its way out is asked about ever more rarely.
            if self.delete_accepted.is_none() && server.state != ServerState::Ending {
                self.forget(RetryKey::Find);
            }
        }
        self.lookup = Some((at, lookup));
    }

    fn launch_failed(&mut self, error: &CloudError, at: Time) {
        use CloudErrorKind::{NoFreeAddress, OutcomeUnknown, Throttled, Transient};
        let accepted = self.create_call == CreateCall::Accepted;
        self.create_call = CreateCall::Settled;
        match error.kind {
            OutcomeUnknown | Throttled if accepted => {}
            OutcomeUnknown => {
                self.note_unknown_outcome(at);
                self.call_failed(error, at);
            }
            Throttled | Transient | NoFreeAddress if !accepted => self.call_failed(error, at),
            _ => self.refusal = Some(error.clone()),
        }
    }

    fn call_failed(&mut self, error: &CloudError, at: Time) {
        self.failing_since =
            (error.kind != CloudErrorKind::Throttled).then(|| self.failing_since.unwrap_or(at));
        self.error = Some(error.clone());
    }

    pub fn note_unknown_outcome(&mut self, at: Time) {
        self.outcome_unknown_at = Some(at);
        self.lookup.take_if(|(_, lookup)| *lookup == ServerLookup::NotFound);
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.lookup {
            Some((_, ServerLookup::Present(server))) => Some(server),
            _ => None,
        }
    }

    pub fn looked_at(&self) -> Option<Time> {
        self.lookup.as_ref().map(|(at, _)| *at)
    }

    pub fn not_found_at(&self) -> Option<Time> {
        self.looked_at().filter(|_| matches!(self.lookup, Some((_, ServerLookup::NotFound))))
    }

    /// Sold out after all, so the server cost nothing.
    pub fn was_never_filled(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.kind == CloudErrorKind::SoldOut)
    }

    /// When this may be tried again, if it has been tried.
    pub fn retry_at(&self, key: RetryKey) -> Option<Time> {
        self.tries.get(&key).map(|tries| tries.next(key.longest_wait()))
    }

    /// No step is taken before this time, as the API server is failing.
    pub fn quiet_until(&self) -> Option<Time> {
        self.failed_writes.map(|tries| tries.next(Duration::from_secs(15)))
    }

    pub fn tried(&mut self, key: RetryKey, now: Time) {
        let tries = Tries::after(self.tries.get(&key).copied(), now);
        self.tries.insert(key, tries);
    }

    pub fn forget(&mut self, key: RetryKey) {
        self.tries.remove(&key);
    }

    pub fn timer_start(&mut self, timer: Timer, now: Time) -> Time {
        *self.timer_start.entry(timer).or_insert(now)
    }

    pub fn reset_timer(&mut self, timer: Timer) {
        self.timer_start.remove(&timer);
    }
}
