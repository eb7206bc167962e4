//! The replicas that a workload has yet to create, as copies of its newest unschedulable pod.
//!
//! Controllers create about 20 pods a second. Buying for them as they come would be late, and would pack each batch
//! apart. The controller manager also works on only five ReplicaSets at a time, so those that wait for their turn are
//! planned for by their template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::missed_replicas;
use super::resource_quotas::charge_quotas;
use crate::model::{
    ControllerId, Name, Placement, Pod, PodKey, Pool, ReplicaTarget, ResourceQuota, Shape, Snapshot, Time,
    Workload, Workloads,
};
use crate::pass::Pass;
use crate::scheduling::{SimulatedCluster, SimulatedPod};

/// A controller that has created no pod for this long is not going to. One that is merely waiting for its turn in the
/// controller manager takes less.
const STALLED_AFTER: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct BuyAhead {
    /// The controllers that have been bought ahead for, until they have those replicas.
    awaited: BTreeMap<(Name, PodKey), Awaited>,
}

#[derive(Debug, Clone, PartialEq)]
struct Awaited {
    workload: Workload,
    /// How many pods it has been planned with, those that exist included.
    replicas: u32,
    /// How many its controller wants, and since when that number has not risen.
    desired: u32,
    since: Time,
    stalls_at: Time,
}

/// What exists of one controller's replicas.
#[derive(Default)]
struct ExistingReplicas<'a> {
    count: u32,
    /// Those that the scheduler has tried. The others are planned for as upcoming.
    tried: u32,
    untried: Vec<&'a Name>,
    last_created: Time,
    is_gated: bool,
    newest: Option<&'a Pod>,
    newest_unschedulable: Option<&'a Pod>,
    oldest_unschedulable: Option<&'a Pod>,
}

impl BuyAhead {
    pub fn upcoming_pods(&mut self, pass: &mut Pass) -> Vec<Pod> {
        let snapshot = pass.snapshot;
        let pending = snapshot.pods.iter().filter(|pod| is_unschedulable(pod)).count();
        let has_nothing_to_do = pending == 0 && self.awaited.is_empty();
        if has_nothing_to_do || !snapshot.pools.iter().any(|pool| pool.buys_ahead) {
            return Vec::new();
        }
        let (mut earlier, mut workloads) = (std::mem::take(&mut self.awaited), Workloads::default());
        let distrusted = missed_replicas::workloads(pass);
        let mut existing = count_replicas(snapshot);
        let queue = ControllerQueue::of(snapshot, &existing, &earlier);
        let mut quotas: Vec<_> =
            snapshot.resource_quotas.iter().map(|quota| ResourceQuota::clone(quota)).collect();
        let mut upcoming = Vec::new();
        for target in &snapshot.replica_targets {
            let replicas = existing.remove(&target.id()).unwrap_or_default();
            let owed = target.replicas.saturating_sub(replicas.tried);
            if owed == 0 || replicas.is_gated {
                continue;
            }
            let id = (target.kind.clone(), target.key.clone());
            let last_progress =
                if target.template.is_some() { queue.last_created } else { replicas.last_created };
            let stalls_at = last_progress + STALLED_AFTER;
            let was_awaited = earlier.contains_key(&id);
            let unraised = earlier.get(&id).filter(|awaited| target.replicas <= awaited.desired);
            let since = unraised.map_or(pass.now, |awaited| awaited.since);
            let wanted = |awaited: &Awaited| awaited.replicas.min(target.replicas);
            if let Some(mut awaited) = earlier.remove(&id).filter(|it| replicas.count < wanted(it)) {
                // Its newest pod may have finished since.
                awaited.stalls_at = awaited.stalls_at.max(stalls_at);
                pass.wake_at(awaited.stalls_at);
                match pass.now < awaited.stalls_at {
                    true => _ = self.awaited.insert(id.clone(), awaited),
                    false => missed_replicas::record(pass, awaited.workload, awaited.replicas),
                }
            }
            let is_expected = was_awaited || queue.is_predictable(target);
            let is_creating = pass.now < stalls_at && !target.is_refused;
            let Some(shape) = replicas.shape(target, is_expected, snapshot).filter(|_| is_creating) else {
                continue;
            };
            let model = replicas.model(shape, since);
            let workload = workloads.of(&model.shape);
            if distrusted.contains(workload) {
                continue;
            }
            let room = snapshot.settings.max_pending_pods.saturating_sub(pending + upcoming.len());
            let wanted = owed.min(room.try_into().unwrap_or(u32::MAX));
            // The quotas count those that exist already.
            let untried = wanted.min(replicas.count - replicas.tried);
            let count = untried + charge_quotas(&mut quotas, &model.shape, wanted - untried);
            if count > 0 {
                let (workload, replicas) = (workload.clone(), replicas.tried + count);
                let desired = target.replicas;
                self.awaited.insert(id, Awaited { workload, replicas, desired, since, stalls_at });
                pass.wake_at(stalls_at);
            }
            let named = replicas.untried.iter().map(|name| PodKey::upcoming(&target.kind, &target.key, name));
            let numbered =
                (replicas.count..).map(|ordinal| PodKey::upcoming(&target.kind, &target.key, ordinal));
            let keys = named.chain(numbered).take(count as usize);
            upcoming.extend(keys.map(|key| Pod { key, ..model.clone() }));
        }
        upcoming
    }
}

fn is_unschedulable(pod: &Pod) -> bool {
    matches!(pod.placement, Placement::Unschedulable { .. })
}

fn count_replicas(snapshot: &Snapshot) -> FxHashMap<ControllerId<'_>, ExistingReplicas<'_>> {
    let mut by_controller: FxHashMap<_, ExistingReplicas> = FxHashMap::default();
    for pod in snapshot.pods.iter().filter(|pod| pod.terminating.is_none()) {
        let Some(controller) = pod.shape.controller_id() else { continue };
        let replicas = by_controller.entry(controller).or_default();
        replicas.count += 1;
        match pod.placement {
            Placement::Undecided => replicas.untried.push(&pod.key.name),
            _ => replicas.tried += 1,
        }
        replicas.last_created = replicas.last_created.max(pod.created);
        replicas.newest = replicas.newest.into_iter().chain([&**pod]).max_by_key(|pod| pod.created);
        replicas.is_gated |= pod.shape.gated;
        if is_unschedulable(pod) {
            let seen = [Some(&**pod), replicas.newest_unschedulable, replicas.oldest_unschedulable];
            replicas.newest_unschedulable = seen.into_iter().flatten().max_by_key(|pod| pod.created);
            replicas.oldest_unschedulable = seen.into_iter().flatten().min_by_key(|pod| pod.created);
        }
    }
    by_controller
}

impl ExistingReplicas<'_> {
    /// What to copy. Without an unschedulable pod, there is something only if the pods are expected and yet to come.
    fn shape(&self, target: &ReplicaTarget, is_expected: bool, snapshot: &Snapshot) -> Option<Arc<Shape>> {
        let is_to_come = is_expected && (target.template.is_some() || self.tried == 0);
        let pod = self.newest_unschedulable.or(self.newest.filter(|_| is_to_come));
        // A StatefulSet's claims and ephemeral ones are named after their pod. Copies would wrongly share them.
        let has_own_claim =
            pod.is_some_and(|pod| pod.shape.claims.iter().any(|it| it.contains(&*pod.key.name)));
        let shape = pod.map(|pod| &pod.shape).or(target.template.as_ref().filter(|_| is_to_come))?;
        let buys_nothing = shape.priority < snapshot.settings.priority_cutoff || shape.gated;
        (!has_own_claim && !buys_nothing).then(|| shape.clone())
    }

    /// Pending since the replicas were last raised, so that a run of small steps is batched as its pods would be. It is
    /// as old as the workload's pending pods, so that a scale-up delay ends for all of them at once.
    fn model(&self, shape: Arc<Shape>, since: Time) -> Pod {
        let created = self.oldest_unschedulable.map_or(since, |pod| pod.created.min(since));
        Pod { shape, created, placement: Placement::Unschedulable { since }, ..Pod::default() }
    }
}

/// What the ReplicaSets that the controller manager is working on tell of those that wait for their turn.
#[derive(Default)]
struct ControllerQueue<'a> {
    last_created: Time,
    /// Where one of them has an unschedulable pod, which admission has left as its template was.
    predictable_namespaces: BTreeSet<&'a Name>,
}

impl<'a> ControllerQueue<'a> {
    fn of(
        snapshot: &'a Snapshot,
        existing: &FxHashMap<ControllerId<'a>, ExistingReplicas>,
        awaited: &BTreeMap<(Name, PodKey), Awaited>,
    ) -> Self {
        let mut queue = Self::default();
        for target in &snapshot.replica_targets {
            let Some(replicas) = existing.get(&target.id()) else { continue };
            if target.template.is_some() || awaited.contains_key(&(target.kind.clone(), target.key.clone())) {
                queue.last_created = queue.last_created.max(replicas.last_created);
            }
            let both = target.template.as_ref().zip(replicas.newest_unschedulable);
            if both.is_some_and(|(template, pod)| was_admitted_as_it_is(template, &pod.shape)) {
                queue.predictable_namespaces.insert(&target.key.namespace);
            }
        }
        queue
    }

    fn is_predictable(&self, target: &ReplicaTarget) -> bool {
        target.template.is_some() && self.predictable_namespaces.contains(&target.key.namespace)
    }
}

/// Kubernetes adds tolerations for a node's conditions to every pod, so those do not count.
fn was_admitted_as_it_is(template: &Shape, pod: &Shape) -> bool {
    let mut added = pod.tolerations.iter().filter(|it| !template.tolerations.contains(it));
    (&template.requests, &template.node_affinity, template.priority)
        == (&pod.requests, &pod.node_affinity, pod.priority)
        && added.all(|it| it.key.as_ref().is_some_and(|key| key.starts_with("node.kubernetes.io/")))
}

/// Drops the upcoming pods that a pool which does not buy ahead could take. Otherwise they would all go to another
/// pool, however much worse a choice that is.
pub(crate) fn keep_allowed<'a>(
    pass: &Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    pods: &mut Vec<SimulatedPod<'a>>,
) {
    let mut is_allowed = BTreeMap::new();
    pods.retain(|&pod| {
        let mut fits_pool = |pool: &'a Pool| {
            let fits = |cluster: &mut SimulatedCluster<'a>, id| cluster.fits_node(pod, id).is_ok();
            pool.offerings.iter().any(|offering| cluster.with_new_node(pool, offering, fits))
        };
        let opts_out = |pool: &Pool| {
            !pool.buys_ahead
                && !pool.deleting
                && pool.paused_by_user.is_none()
                && pool.max_nodes > 0
                && !pool.disruption.ignores(pod.shape)
        };
        let no_such_pool_fits = || !pass.snapshot.pools.iter().any(|pool| opts_out(pool) && fits_pool(pool));
        !pod.is_upcoming() || *is_allowed.entry(pod.shape_id).or_insert_with(no_such_pool_fits)
    });
}
