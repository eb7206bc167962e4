//! Resizes one group: raises its capacity for waiting Machines, hands them the instances that appear,
//! and takes back what AWS cannot deliver.
//!
//! It has no task of its own. Its callers take turns to do the work for all, so it stops when they are stopped.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::try_join_all;
use slipway_planner::{CloudError, CloudErrorKind};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::round::GroupSnapshot;
use super::{Activity, GroupApi, GroupOrder, OrderStore, OrderingMachine};

/// Lets the Machines of one pass share a call.
const GATHERING: Duration = Duration::from_millis(200);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// A group that neither launches nor fails in this time is not going to.
const PATIENCE: Duration = Duration::from_secs(300);
/// An instance that is still in service this long after AWS agreed to terminate it counts as a member again.
const TERMINATION_DELAY: Duration = Duration::from_secs(60);

pub struct Resizer {
    group: String,
    api: Box<dyn GroupApi>,
    orders: Box<dyn OrderStore>,
    waiters: Mutex<BTreeMap<String, Waiter>>,
    /// When the next round is due. Held by the caller whose turn it is.
    next_round: tokio::sync::Mutex<Instant>,
    /// Held from reading the capacity to changing it.
    resizing: tokio::sync::Mutex<Terminated>,
}

/// Instances that were terminated from here, and that AWS may still list as in service.
type Terminated = BTreeMap<String, Instant>;

struct Waiter {
    since: Instant,
    /// A failure counts once a later look still shows no instance.
    saw_failure: bool,
    done: oneshot::Sender<Result<String, CloudError>>,
}

impl Resizer {
    pub fn new(group: &str, api: impl GroupApi + 'static, orders: impl OrderStore + 'static) -> Self {
        Self {
            group: group.to_owned(),
            api: Box::new(api),
            orders: Box::new(orders),
            waiters: Mutex::default(),
            next_round: Instant::now().into(),
            resizing: Default::default(),
        }
    }

    /// Waits for the ID of the Machine's instance. Dropping the future stops all work for it.
    pub async fn order(&self, machine: String) -> Result<String, CloudError> {
        let ((done, mut answer), since) = (oneshot::channel(), Instant::now());
        self.waiters().insert(machine, Waiter { since, saw_failure: false, done });
        let superseded = || CloudError::new(CloudErrorKind::OutcomeUnknown, "the Machine was ordered twice");
        loop {
            tokio::select! {
                biased;
                answer = &mut answer => return answer.unwrap_or_else(|_| Err(superseded())),
                mut due = self.next_round.lock() => {
                    sleep_until((since + GATHERING).max(*due)).await;
                    self.serve_waiters().await;
                    *due = Instant::now() + if self.waiters().is_empty() { GATHERING } else { BETWEEN_LOOKS };
                }
            }
        }
    }

    /// Gives the Machine an instance that came for it while no scaler was looking. Orders nothing.
    /// If none came and the Machine has given up, its order is taken back.
    pub async fn claim(&self, machine: &str) -> Result<Option<String>, CloudError> {
        let terminated = self.resizing.lock().await;
        let (snapshot, _) = self.read_group(&[machine.to_owned()], &terminated).await?;
        if let Some(order) = snapshot.decide().filled.remove(machine) {
            self.orders.write(machine, Some(&order)).await?;
            return Ok(order.instance);
        }
        if snapshot.has_given_up(machine) {
            if let Some(lower) = snapshot.lowered(1, snapshot.wanting.len()) {
                self.api.set_desired_capacity(lower).await?;
            }
            self.orders.write(machine, None).await?;
        }
        Ok(None)
    }

    /// Terminates this very instance. At the group's minimum, AWS then replaces it.
    pub async fn terminate(&self, instance: &str) -> Result<(), CloudError> {
        let mut terminated = self.resizing.lock().await;
        terminated.retain(|_, at| at.elapsed() < PATIENCE);
        if terminated.contains_key(instance) {
            return Ok(());
        }
        let group = self.api.describe().await?;
        let Some(member) = group.members.iter().find(|member| member.instance == instance) else {
            return Err(CloudError::new(
                CloudErrorKind::Gone,
                format!("{instance} is not in {:?}", self.group),
            ));
        };
        if !member.is_leaving {
            self.api.terminate(instance, member.is_live && group.desired > group.min).await?;
        }
        terminated.insert(instance.to_owned(), Instant::now());
        Ok(())
    }

    async fn serve_waiters(&self) {
        self.waiters().retain(|_, waiter| !waiter.done.is_closed());
        let machines: Vec<_> = self.waiters().keys().cloned().collect();
        let Err(error) = self.round(&machines).await else { return };
        let may_pass = matches!(
            error.kind,
            CloudErrorKind::Throttled | CloudErrorKind::Transient | CloudErrorKind::OutcomeUnknown
        );
        for machine in &machines {
            // With an order, the capacity may have been raised already, and an instance may still come.
            let in_doubt = may_pass || !matches!(self.orders.read(machine).await, Ok(None));
            let kind = if in_doubt { CloudErrorKind::OutcomeUnknown } else { error.kind };
            self.answer(machine, Err(CloudError { kind, ..error.clone() }));
        }
    }

    async fn round(&self, machines: &[String]) -> Result<(), CloudError> {
        let terminated = self.resizing.lock().await;
        let (snapshot, activities) = self.read_group(machines, &terminated).await?;
        let decision = snapshot.decide();
        let failed: BTreeMap<_, _> = decision
            .open
            .iter()
            .filter_map(|(name, order)| Some((name, self.failure(name, order, &activities)?)))
            .collect();
        // First, while the look is fresh: an instance that starts meanwhile would be one too many.
        if let Some(lower) = snapshot.lowered(failed.len(), decision.open.len() - failed.len()) {
            self.api.set_desired_capacity(lower).await?;
        }

        let orders = decision.filled.iter().chain(&decision.open);
        let changed = orders.filter(|(name, order)| snapshot.waiting[*name].as_ref() != Some(order));
        try_join_all(changed.map(|(name, order)| self.orders.write(name, Some(order)))).await?;
        for (machine, order) in decision.filled {
            self.answer(&machine, Ok(order.instance.unwrap_or_default()));
        }
        for machine in &decision.refused {
            let message = format!("{:?} is at its maximum of {}; raise it in AWS", self.group, snapshot.max);
            self.answer(machine, Err(CloudError::new(CloudErrorKind::OverQuota, message)));
        }
        let may_raise = failed.is_empty();
        failed.into_iter().for_each(|(machine, error)| self.answer(machine, Err(error)));
        match decision.raise_to.filter(|_| may_raise) {
            Some(target) => self.api.set_desired_capacity(target).await,
            None => Ok(()),
        }
    }

    /// The group is read last, so that it is the freshest of the three.
    async fn read_group(
        &self,
        waiting: &[String],
        terminated: &Terminated,
    ) -> Result<(GroupSnapshot, Vec<Activity>), CloudError> {
        let machines = self.orders.machines().await?;
        let activities = self.api.recent_activities().await?;
        let group = self.api.describe().await?;
        let live = group.members.into_iter().filter(|member| member.is_live).map(|member| member.instance);
        let order = |name: &String| machines.iter().find(|machine| machine.name == *name)?.order.clone();
        let snapshot = GroupSnapshot {
            group: self.group.clone(),
            min: group.min,
            max: group.max,
            desired: group.desired,
            live: live
                .filter(|id| terminated.get(id).is_none_or(|at| at.elapsed() > TERMINATION_DELAY))
                .collect(),
            taken: machines.iter().filter_map(OrderingMachine::instance).collect(),
            latest_activity: activities.iter().map(|activity| activity.started).max(),
            waiting: waiting.iter().map(|name| (name.clone(), order(name))).collect(),
            wanting: (machines.iter().filter(|machine| machine.awaits_instance_from(&self.group)))
                .map(|machine| machine.name.clone())
                .collect(),
        };
        Ok((snapshot, activities))
    }

    /// Why this order should be given up, if it should.
    fn failure(&self, machine: &str, order: &GroupOrder, activities: &[Activity]) -> Option<CloudError> {
        let since_order = activities
            .iter()
            .filter(|activity| activity.is_launch && Some(activity.started) > order.earlier_activity);
        let latest = since_order.max_by_key(|activity| (activity.started, activity.failure.is_some()));
        let failure = latest.and_then(|activity| activity.failure.clone());
        let mut waiters = self.waiters();
        let waiter = waiters.get_mut(machine)?;
        let seen_before = std::mem::replace(&mut waiter.saw_failure, failure.is_some());
        failure.filter(|_| seen_before).or_else(|| {
            let message =
                format!("{:?} launched nothing in {PATIENCE:?}; see its activity history", self.group);
            (waiter.since.elapsed() > PATIENCE)
                .then(|| CloudError::new(CloudErrorKind::Misconfigured, message))
        })
    }

    fn answer(&self, machine: &str, answer: Result<String, CloudError>) {
        if let Some(waiter) = self.waiters().remove(machine) {
            let _ = waiter.done.send(answer);
        }
    }

    fn waiters(&self) -> MutexGuard<'_, BTreeMap<String, Waiter>> {
        self.waiters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
