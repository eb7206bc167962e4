//! What this leader knows of a Machine beyond its status. Without it, a step assumes the worst.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{CloudError, CloudErrorKind, Name, Outcome, PodKey, Reason, Report, Server, ServerState, Time};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Track {
    pub order: Order,
    /// Since when a create call may have made a server that nobody has seen.
    pub doubted_at: Option<Time>,
    /// The cloud's last word on the server, and when it was given.
    pub sighting: Option<(Time, Sighting)>,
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
    /// The last wave of pods that its drain has asked to leave.
    pub wave: Option<u32>,
    /// Its failure has been counted against its pool.
    pub counted: bool,
    /// Its server is certainly gone, or was never made.
    pub gone: bool,
    tries: BTreeMap<Chore, Tries>,
    first_seen: BTreeMap<Sign, Time>,
    failed_writes: Option<Tries>,
}

/// The state of the create call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Order {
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
pub(crate) enum Sighting {
    Present(Box<Server>),
    NotFound,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum DeleteFailure {
    Cloud(CloudError),
    Refused(Reason),
}

/// Work that is repeated, ever more slowly, until it shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chore {
    Launch,
    Find,
    Welcome,
    Mark,
    Evict,
    EvictDaemons,
    Delete,
    MarkOutOfService,
    Release,
}

/// Something that matters only once it has lasted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sign {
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
        self.last + doubling(Duration::from_secs(1), self.count, longest)
    }
}

/// The wait after the `count`th failure.
pub(crate) fn doubling(first: Duration, count: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(count.saturating_sub(1))).min(longest)
}

impl Chore {
    /// The cloud's calls are scarcer than the API server's.
    fn longest_wait(self) -> Duration {
        match self {
            Chore::Find | Chore::Delete => Duration::from_mins(1),
            Chore::Launch => Duration::from_secs(30),
            _ => Duration::from_secs(10),
        }
    }
}

impl Track {
    pub fn hear(&mut self, report: &Report, cluster_id: &Name) {
        let at = report.at;
        match &report.outcome {
            Outcome::Launched(server) => {
                self.order = Order::Accepted;
                self.saw(at, Sighting::Present(Box::new(server.clone())));
            }
            Outcome::LaunchFailed(error) => self.launch_failed(error, at),
            Outcome::Found(Some(server))
                if server.owner.cluster.as_ref().is_none_or(|id| id == cluster_id) =>
            {
                self.saw(at, Sighting::Present(Box::new(server.clone())));
            }
            Outcome::Found(_) => self.saw(at, Sighting::NotFound),
            Outcome::ServerDeleted => {
                (self.delete_accepted, self.delete_failure) = (Some(at), None);
                self.forget(Chore::Find);
            }
            Outcome::DeleteFailed(error) if error.kind == CloudErrorKind::Gone => {
                self.saw(at, Sighting::NotFound);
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
                if self.order == Order::Sent {
                    self.order = Order::Settled;
                }
                self.forget(Chore::Welcome);
                self.failed_writes = Some(Tries::after(self.failed_writes, at));
            }
        }
    }

    fn saw(&mut self, at: Time, sighting: Sighting) {
        if let Sighting::Present(server) = &sighting {
            self.error = None;
            self.failing_since = None;
            // One that is on its way out is asked about ever more rarely.
            if self.delete_accepted.is_none() && server.state != ServerState::Ending {
                self.forget(Chore::Find);
            }
        }
        self.sighting = Some((at, sighting));
    }

    fn launch_failed(&mut self, error: &CloudError, at: Time) {
        use CloudErrorKind::{OutcomeUnknown, Throttled, Transient};
        let accepted = self.order == Order::Accepted;
        self.order = Order::Settled;
        match error.kind {
            OutcomeUnknown | Throttled if accepted => {}
            OutcomeUnknown => {
                self.doubt(at);
                self.call_failed(error, at);
            }
            Throttled | Transient if !accepted => self.call_failed(error, at),
            _ => self.refusal = Some(error.clone()),
        }
    }

    fn call_failed(&mut self, error: &CloudError, at: Time) {
        self.failing_since =
            (error.kind != CloudErrorKind::Throttled).then(|| self.failing_since.unwrap_or(at));
        self.error = Some(error.clone());
    }

    pub fn doubt(&mut self, at: Time) {
        self.doubted_at = Some(at);
        self.sighting.take_if(|(_, sighting)| *sighting == Sighting::NotFound);
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.sighting {
            Some((_, Sighting::Present(server))) => Some(server),
            _ => None,
        }
    }

    pub fn looked_at(&self) -> Option<Time> {
        self.sighting.as_ref().map(|(at, _)| *at)
    }

    pub fn not_found_at(&self) -> Option<Time> {
        self.looked_at().filter(|_| matches!(self.sighting, Some((_, Sighting::NotFound))))
    }

    /// Sold out after all, so the server cost nothing.
    pub fn was_never_filled(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.kind == CloudErrorKind::SoldOut)
    }

    /// When the chore may be tried again, if it has been tried.
    pub fn retry_at(&self, chore: Chore) -> Option<Time> {
        self.tries.get(&chore).map(|tries| tries.next(chore.longest_wait()))
    }

    /// No step is taken before this time, as the API server is failing.
    pub fn quiet_until(&self) -> Option<Time> {
        self.failed_writes.map(|tries| tries.next(Duration::from_secs(15)))
    }

    pub fn tried(&mut self, chore: Chore, now: Time) {
        let tries = Tries::after(self.tries.get(&chore).copied(), now);
        self.tries.insert(chore, tries);
    }

    pub fn forget(&mut self, chore: Chore) {
        self.tries.remove(&chore);
    }

    pub fn first_seen(&mut self, sign: Sign, now: Time) -> Time {
        *self.first_seen.entry(sign).or_insert(now)
    }

    pub fn unsee(&mut self, sign: Sign) {
        self.first_seen.remove(&sign);
    }
}
