//! Which pods a drain may evict only once their replacement is Ready.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    Deployment, HOSTNAME, LEAVING_TAINT, Machine, MachineStatus, Node, Phase, Placement, Pod, Pool, Right,
    Shape, Snapshot, TaintEffect, Time, tolerates,
};

/// A drain whose new pod only lacks room is called off sooner than this.
const KEPT_OUT_AFTER: Duration = Duration::from_secs(30);

/// A namespace and a name.
type NamespacedName<'a> = (&'a str, &'a str);

pub(crate) struct Surge<'a> {
    snapshot: &'a Snapshot,
    deployments: FxHashMap<NamespacedName<'a>, DeploymentPods<'a>>,
    shared_claims: FxHashSet<NamespacedName<'a>>,
    /// When pending pods will count as kept out.
    pub patience_ends: Vec<Time>,
}

/// The pods of all of a Deployment's ReplicaSets, so that a rollout under way changes nothing.
pub(crate) struct DeploymentPods<'a> {
    pub deployment: &'a Deployment,
    /// Those that are released included.
    pub ready: u32,
    /// The Ready pods that are released, in the snapshot's order.
    pub released: Vec<&'a Pod>,
    /// Pending pods whose spread or anti-affinity may keep them out for as long as the old pod or its node is there.
    kept_out: Vec<&'a Pod>,
}

impl<'a> DeploymentPods<'a> {
    /// The released pods that can go together, and leave the Deployment as many Ready pods as it had before, or
    /// as it wants now if that is fewer. Waiting for a pod that is kept out is futile, so then one must do.
    pub fn replaced(&self) -> impl Iterator<Item = &'a Pod> {
        let mut left = self.ready;
        self.released.iter().copied().filter(move |pod| {
            let had = pod.released.map_or(u32::MAX, |released| released.ready_replicas);
            let is_in_the_way = self.kept_out.iter().any(|new| new.shape.controller == pod.shape.controller);
            let is_spare = left > if is_in_the_way { 1 } else { had.min(self.deployment.replicas) };
            left -= u32::from(is_spare);
            is_spare
        })
    }
}

impl<'a> Surge<'a> {
    pub fn new(snapshot: &'a Snapshot, now: Time) -> Self {
        let mut surge = Self {
            snapshot,
            deployments: FxHashMap::default(),
            shared_claims: FxHashSet::default(),
            patience_ends: Vec::new(),
        };
        if !snapshot.pools.iter().any(|pool| pool.disruption.surge) {
            return surge;
        }
        let shared = snapshot.claims.iter().filter(|claim| claim.many_nodes);
        surge.shared_claims.extend(shared.map(|claim| (&*claim.key.namespace, &*claim.key.name)));
        for deployment in snapshot.deployments.iter().flatten() {
            let replicas =
                DeploymentPods { deployment, ready: 0, released: Vec::new(), kept_out: Vec::new() };
            surge.deployments.insert((&deployment.key.namespace, &deployment.key.name), replicas);
        }
        for pod in snapshot.pods.iter().map(|pod| &**pod) {
            let Some(replicas) = deployment_of(pod).and_then(|id| surge.deployments.get_mut(&id)) else {
                continue;
            };
            match pod.placement {
                Placement::Unschedulable { since } if keeps_apart(&pod.shape) => match since + KEPT_OUT_AFTER
                {
                    end if now < end => surge.patience_ends.push(end),
                    _ => replicas.kept_out.push(pod),
                },
                _ if is_serving(pod) => {
                    replicas.ready += 1;
                    replicas.released.extend(pod.released.map(|_| pod));
                }
                _ => {}
            }
        }
        surge
    }

    /// Whether the pool's drains start new pods first. Until the API server has said no, they are taken to.
    pub fn is_on(&self, pool: &Pool) -> bool {
        pool.disruption.surge && self.snapshot.patch_pods != Right::Missing
    }

    /// A new leader has yet to learn its rights and the Deployments. Until then, it neither evicts nor restores.
    pub fn is_known(&self) -> bool {
        self.snapshot.patch_pods == Right::Granted && self.snapshot.deployments.is_some()
    }

    /// Whether this is a drain that starts new pods first. One that a person asked for cannot be undone, so at its
    /// deadline it goes on without.
    pub fn is_under_way(
        &self,
        pool: &Pool,
        machine: &Machine,
        status: &MachineStatus,
        node: &Node,
        now: Time,
    ) -> bool {
        let is_requested = machine.deletion_requested || pool.deleting;
        let has_given_up = is_requested && status.deadline.is_some_and(|deadline| deadline <= now);
        let is_draining = status.phase == Phase::Draining && pool.paused_by_user.is_none();
        self.is_on(pool) && is_draining && node.ready && !has_given_up && !status.is_drain_without_room()
    }

    /// The pod's Deployment, if a drain in this pool starts its replacement first.
    pub fn replicas_of(&self, pool: &Pool, pod: &'a Pod) -> Option<&DeploymentPods<'a>> {
        self.deployments.get(&deployment_of(pod)?).filter(|_| self.could_run_twice(pool, pod))
    }

    /// Whether a drain that is under way must not evict the pod yet.
    pub fn holds(&self, pool: &Pool, pod: &'a Pod) -> bool {
        if !self.is_known() {
            return deployment_of(pod).is_some() && self.could_run_twice(pool, pod);
        }
        self.replicas_of(pool, pod).is_some_and(|replicas| !replicas.replaced().any(|it| it.key == pod.key))
    }

    fn could_run_twice(&self, pool: &Pool, pod: &'a Pod) -> bool {
        let shape = &*pod.shape;
        // An ephemeral volume's claim is named after its pod, and the replacement gets one of its own.
        let is_own =
            |claim: &str| claim.strip_prefix(&*pod.key.name).is_some_and(|rest| rest.starts_with('-'));
        let is_shared = |claim: &'a str| self.shared_claims.contains(&(&*shape.namespace, claim));
        // Its replacement could land on the very node that is leaving.
        let ignores_taint = tolerates(&shape.tolerations, LEAVING_TAINT, "", TaintEffect::NoSchedule);
        self.is_on(pool)
            && is_serving(pod)
            && shape.claims.iter().all(|claim| is_own(claim) || is_shared(claim))
            && shape.device_claims.is_empty()
            && shape.unmodelled.is_none()
            && !ignores_taint
            && !shape.stays_with_node()
            // No room is kept for these, so a replacement may never start.
            && !pool.overlooks(shape, &self.snapshot.settings)
    }
}

fn is_serving(pod: &Pod) -> bool {
    pod.ready && pod.terminating.is_none()
}

/// Anti-affinity by node does not count, as the new pod must go to another node anyway.
fn keeps_apart(shape: &Shape) -> bool {
    !shape.spread.is_empty() || shape.anti_affinity.iter().any(|term| &*term.topology_key != HOSTNAME)
}

fn deployment_of(pod: &Pod) -> Option<NamespacedName<'_>> {
    Some((&pod.shape.namespace, pod.shape.eviction.deployment.as_ref()?))
}
