//! Resizes one group: raises its capacity for waiting Machines, hands them the instances that appear,
//! and takes back what AWS cannot deliver.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::Retryable;
use futures::future::try_join_all;
use kube::ResourceExt;
use slipway_planner::{CloudError, CloudErrorKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::api::Activity;
use super::ledger::{Entry, Ledger, awaits_instance, instance_of};
use super::round::Look;
use crate::cloud::aws::client::Client;
use crate::cloud::aws::error::late_refusal;
use crate::cloud::cache::lock;
use crate::cloud::http::{RETRIES, is_worth_retrying, without_doubt};

/// Lets the Machines of one pass share a call.
const GATHERING: Duration = Duration::from_millis(200);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// A group that neither launches nor fails in this time is not going to.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Controller {
    group: String,
    client: Arc<Client>,
    ledger: Option<Ledger>,
    queue: Mutex<Queue>,
    /// Held from reading the capacity to changing it.
    resizing: tokio::sync::Mutex<Terminated>,
}

/// Instances that were terminated from here, and that AWS may still list as in service.
type Terminated = BTreeMap<String, Instant>;

#[derive(Default)]
struct Queue {
    waiters: BTreeMap<String, Waiter>,
    running: bool,
}

struct Waiter {
    since: Instant,
    /// A failure counts once a later look still shows no instance.
    saw_failure: bool,
    done: oneshot::Sender<Result<String, CloudError>>,
}

impl Controller {
    pub fn new(group: &str, client: Arc<Client>, ledger: Option<Ledger>) -> Arc<Self> {
        Arc::new(Self {
            group: group.to_owned(),
            client,
            ledger,
            queue: Mutex::default(),
            resizing: Default::default(),
        })
    }

    /// Waits for the ID of the Machine's instance. Dropping the future stops all work for it.
    pub async fn order(self: &Arc<Self>, machine: String) -> Result<String, CloudError> {
        let (done, answer) = oneshot::channel();
        {
            let mut queue = lock(&self.queue);
            queue.waiters.insert(machine, Waiter { since: Instant::now(), saw_failure: false, done });
            if !std::mem::replace(&mut queue.running, true) {
                tokio::spawn(self.clone().run_until_idle());
            }
        }
        let superseded = || CloudError::new(CloudErrorKind::OutcomeUnknown, "the Machine was ordered twice");
        answer.await.unwrap_or_else(|_| Err(superseded()))
    }

    /// Gives the Machine an instance that came for it while no scaler was looking. Orders nothing.
    /// If none came and the Machine has given up, its order is taken back.
    pub async fn claim(&self, machine: &str) -> Result<Option<String>, CloudError> {
        let terminated = self.resizing.lock().await;
        let (look, _) = self.look(&[machine.to_owned()], &terminated).await?;
        if let Some(entry) = look.decide().filled.remove(machine) {
            self.ledger()?.write(machine, &entry).await?;
            return Ok(entry.instance);
        }
        if look.has_given_up(machine) {
            if let Some(lower) = look.lowered(1, look.wanting.len()) {
                self.client.set_desired_capacity(&self.group, lower).await?;
            }
            self.ledger()?.clear(machine).await?;
        }
        Ok(None)
    }

    /// Terminates this very instance. At the group's minimum, AWS then replaces it.
    pub async fn terminate(&self, instance: &str) -> Result<(), CloudError> {
        let mut terminated = self.resizing.lock().await;
        let attempt = || async {
            let group = self.client.existing_group(&self.group).await?;
            match group.instances.items.iter().find(|member| member.instance_id == instance) {
                Some(member) if member.is_leaving() => Ok(()),
                Some(member) => {
                    let lower = member.is_live() && group.desired_capacity > group.min_size;
                    self.client.terminate_in_group(instance, lower).await
                }
                None => Err(CloudError::new(
                    CloudErrorKind::Gone,
                    format!("{instance} is not in {:?}", self.group),
                )),
            }
        };
        if !terminated.contains_key(instance) {
            attempt.retry(RETRIES).when(is_worth_retrying).await.map_err(without_doubt)?;
            terminated.retain(|_, at| at.elapsed() < PATIENCE);
            terminated.insert(instance.to_owned(), Instant::now());
        }
        Ok(())
    }

    async fn run_until_idle(self: Arc<Self>) {
        tokio::time::sleep(GATHERING).await;
        while let Some(machines) = self.waiting() {
            if let Err(error) = self.round(&machines).await {
                for machine in &machines {
                    let in_doubt = is_worth_retrying(&error) || self.may_have_ordered(machine).await;
                    let kind = if in_doubt { CloudErrorKind::OutcomeUnknown } else { error.kind };
                    self.answer(machine, Err(CloudError { kind, ..error.clone() }));
                }
            }
            let idle = lock(&self.queue).waiters.is_empty();
            tokio::time::sleep(if idle { GATHERING } else { BETWEEN_LOOKS }).await;
        }
    }

    /// If so, the capacity may have been raised already, and an instance may still come.
    async fn may_have_ordered(&self, machine: &str) -> bool {
        let Some(ledger) = &self.ledger else { return false };
        !matches!(ledger.entry(machine).await, Ok(None))
    }

    /// `None` once nobody waits.
    fn waiting(&self) -> Option<Vec<String>> {
        let mut queue = lock(&self.queue);
        queue.waiters.retain(|_, waiter| !waiter.done.is_closed());
        queue.running = !queue.waiters.is_empty();
        queue.running.then(|| queue.waiters.keys().cloned().collect())
    }

    async fn round(&self, machines: &[String]) -> Result<(), CloudError> {
        let terminated = self.resizing.lock().await;
        let (look, activities) = self.look(machines, &terminated).await?;
        let decision = look.decide();
        let failed: BTreeMap<_, _> = decision
            .open
            .iter()
            .filter_map(|(name, entry)| Some((name, self.failure(name, entry, &activities)?)))
            .collect();
        // First, while the look is fresh: an instance that starts meanwhile would be one too many.
        if let Some(lower) = look.lowered(failed.len(), decision.open.len() - failed.len()) {
            self.client.set_desired_capacity(&self.group, lower).await?;
        }

        let ledger = self.ledger()?;
        let entries = decision.filled.iter().chain(&decision.open);
        let changed = entries.filter(|(name, entry)| look.waiting[*name].as_ref() != Some(entry));
        try_join_all(changed.map(|(name, entry)| ledger.write(name, entry))).await?;
        for (machine, entry) in decision.filled {
            self.answer(&machine, Ok(entry.instance.unwrap_or_default()));
        }
        for machine in &decision.refused {
            let message = format!("{:?} is at its maximum of {}; raise it in AWS", self.group, look.max);
            self.answer(machine, Err(CloudError::new(CloudErrorKind::OverQuota, message)));
        }
        let may_raise = failed.is_empty() && decision.open.keys().all(|machine| self.still_waits(machine));
        failed.into_iter().for_each(|(machine, error)| self.answer(machine, Err(error)));
        match decision.raise_to.filter(|_| may_raise) {
            Some(target) => self.client.set_desired_capacity(&self.group, target).await,
            None => Ok(()),
        }
    }

    /// The group is read last, so that it is the freshest of the three.
    async fn look(
        &self,
        waiting: &[String],
        terminated: &Terminated,
    ) -> Result<(Look, Vec<Activity>), CloudError> {
        let machines = self.ledger()?.machines().await?;
        let activities = self.client.recent_activities(&self.group).await?;
        let group = self.client.existing_group(&self.group).await?;
        let live = group.instances.items.iter().filter(|member| member.is_live());
        let entry =
            |name: &String| machines.iter().find(|machine| machine.name_any() == *name).and_then(Entry::of);
        let look = Look {
            group: self.group.clone(),
            min: group.min_size,
            max: group.max_size,
            desired: group.desired_capacity,
            live: live
                .map(|member| member.instance_id.clone())
                .filter(|id| !terminated.contains_key(id))
                .collect(),
            taken: machines.iter().filter_map(instance_of).collect(),
            latest_activity: activities.iter().map(|activity| activity.start_time).max(),
            waiting: waiting.iter().map(|name| (name.clone(), entry(name))).collect(),
            wanting: (machines.iter().filter(|machine| awaits_instance(machine, &self.group)))
                .map(|machine| machine.name_any())
                .collect(),
        };
        Ok((look, activities))
    }

    /// Why this order should be given up, if it should.
    fn failure(&self, machine: &str, entry: &Entry, activities: &[Activity]) -> Option<CloudError> {
        let since_order = activities
            .iter()
            .filter(|activity| activity.is_launch() && Some(activity.start_time) > entry.earlier_activity);
        let latest = since_order.max_by_key(|activity| (activity.start_time, activity.has_failed()));
        let failed = latest.filter(|activity| activity.has_failed());
        let mut queue = lock(&self.queue);
        let waiter = queue.waiters.get_mut(machine)?;
        let seen_before = std::mem::replace(&mut waiter.saw_failure, failed.is_some());
        failed.filter(|_| seen_before).map(|activity| late_refusal(&activity.status_message)).or_else(|| {
            let message =
                format!("{:?} launched nothing in {PATIENCE:?}; see its activity history", self.group);
            (waiter.since.elapsed() > PATIENCE)
                .then(|| CloudError::new(CloudErrorKind::Misconfigured, message))
        })
    }

    /// Not so once the scaler has lost its Lease.
    fn still_waits(&self, machine: &str) -> bool {
        lock(&self.queue).waiters.get(machine).is_some_and(|waiter| !waiter.done.is_closed())
    }

    fn answer(&self, machine: &str, answer: Result<String, CloudError>) {
        if let Some(waiter) = lock(&self.queue).waiters.remove(machine) {
            let _ = waiter.done.send(answer);
        }
    }

    fn ledger(&self) -> Result<&Ledger, CloudError> {
        let message = "a group cannot grow without the Kubernetes API";
        self.ledger.as_ref().ok_or_else(|| CloudError::new(CloudErrorKind::Misconfigured, message))
    }
}
