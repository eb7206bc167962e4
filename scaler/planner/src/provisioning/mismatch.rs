//! Pods that a new node could not hold, although the prediction said that it would.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use crate::model::{
    Fleet, MachineSpec, Member, Mismatch, OfferingId, Placement, Pod, Reason, ReasonCode, Shape, Snapshot,
    Subject, Time, digest, record_of,
};
use crate::pass::Pass;
use crate::scheduling::{FilterFailure, NodeId, ShapeId, SimulatedCluster, SimulatedPod};

/// A missing label or device, or an extra taint, can be fixed outside the pool, so such a mismatch is tested again.
const RETEST_AFTER: Duration = Duration::from_hours(24);

/// Bounds the NodePool's status.
const MOST_MISMATCHES: usize = 64;

impl Mismatch {
    pub(super) fn concerns(&self, offering: &OfferingId) -> bool {
        self.server_type.as_ref().is_none_or(|server_type| *server_type == offering.server_type)
    }

    pub(super) fn is_about(&self, pod: SimulatedPod, digests: &Digests) -> bool {
        let mut digests = digests.0.borrow_mut();
        pod.headroom_of().is_none()
            && self.shape == *digests.entry(pod.shape_id).or_insert_with(|| digest(pod.shape))
    }

    pub(super) fn reason(&self) -> Reason {
        let node = self.server_type.as_deref().unwrap_or("node");
        Reason::of(
            ReasonCode::NodeDiffers,
            format!("a new {node} could not hold such a pod even when empty: {}", self.why),
        )
    }
}

/// Each shape's digest, worked out when it is first asked for.
#[derive(Default)]
pub(crate) struct Digests(RefCell<FxHashMap<ShapeId, String>>);

fn asks(shape: &Shape) -> impl Serialize + std::hash::Hash {
    (&shape.requests, &shape.node_affinity, &shape.tolerations, &shape.host_ports, &shape.claims)
}

fn digest(shape: &Shape) -> String {
    match shape.device_claims.as_slice() {
        // As it was stored before device claims counted.
        [] => digest::of(asks(shape)),
        claims => digest::of((asks(shape), &shape.namespace, claims)),
    }
}

/// The first release stored a hash with no version. It can only be rewritten when such a pod is seen.
fn migrate(mismatches: &mut [Mismatch], snapshot: &Snapshot) {
    let mut old: FxHashMap<u64, Vec<&mut Mismatch>> = FxHashMap::default();
    for mismatch in mismatches.iter_mut().filter(|it| !digest::is_current(&it.shape)) {
        old.entry(u64::from_str_radix(&mismatch.shape, 16).unwrap_or_default()).or_default().push(mismatch);
    }
    for pod in &snapshot.pods {
        if old.is_empty() {
            return;
        }
        for mismatch in old.remove(&FxBuildHasher.hash_one(asks(&pod.shape))).unwrap_or_default() {
            mismatch.shape = digest(&pod.shape);
        }
    }
}

/// Whether a pod whose shape has this digest is bound to the node.
fn holds(fleet: &Fleet, node: &str, shape: &str) -> bool {
    let is_bound = |pod: &&&Pod| matches!(pod.placement, Placement::Bound(_));
    fleet.pods_on(node).iter().filter(is_bound).any(|pod| digest(&pod.shape) == shape)
}

/// Whether a node of the same type and settings, Ready since `earliest` or later, holds such a pod.
fn sibling_holds(fleet: &Fleet, spec: &MachineSpec, earliest: Time, shape: &str) -> bool {
    fleet.members.iter().any(|Member { machine, status, .. }| {
        let MachineSpec { pool, pool_hash, offering, .. } = &*machine.spec;
        (pool, pool_hash, &offering.server_type) == (&spec.pool, &spec.pool_hash, &spec.offering.server_type)
            && status.ready_at >= Some(earliest)
            && status.node.as_ref().is_some_and(|node| holds(fleet, node, shape))
    })
}

pub(crate) fn forget_stale_mismatches(pass: &mut Pass) {
    for pool in &pass.snapshot.pools {
        if let Some(record) = pass.records.get_mut(&pool.name).filter(|_| pool.fault.is_none()) {
            migrate(&mut record.mismatches, pass.snapshot);
            let is_current = |until: Option<Time>| until.is_none_or(|until| pass.now < until);
            let is_disproved =
                |it: &Mismatch| it.node.as_ref().is_some_and(|node| holds(&pass.fleet, node, &it.shape));
            record
                .mismatches
                .retain(|it| it.pool_hash == pool.hash && is_current(it.until) && !is_disproved(it));
        }
    }
}

pub(crate) fn fits_as_predicted<'a>(
    cluster: &mut SimulatedCluster<'a>,
    pod: SimulatedPod<'a>,
    member: &Member<'a>,
) -> bool {
    let Some(pool) = member.pool else { return false };
    let offering = pool.offerings.iter().find(|offering| offering.id == member.machine.spec.offering);
    offering.is_some_and(|offering| {
        cluster.with_new_node(pool, offering, |cluster, id| cluster.fits_node(pod, id).is_ok())
    })
}

/// Looks into why a pod does not fit the node that it waited for. Returns whether the node is the cause.
pub(crate) fn record_if_node_differs<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    pod: SimulatedPod<'a>,
    id: NodeId,
) -> bool {
    let Some(member) = pass.fleet.member_of(&cluster.node(id).name).map(|index| &pass.fleet.members[index])
    else {
        return false;
    };
    let checkpoint = cluster.checkpoint();
    for other in cluster.node(id).pods.clone().into_iter().filter(|other| !other.is_daemon()) {
        cluster.unplace(other, id);
    }
    let fit = cluster.filters().pre_filter(pod).ok().and_then(|()| cluster.fits_node(pod, id).err());
    cluster.roll_back(checkpoint);
    let Some(failure) = fit else { return false };
    let spec = &member.machine.spec;
    let lacks_claimed_device = matches!(failure, FilterFailure::TooFewDevices(_));
    let is_about_size = lacks_claimed_device
        || matches!(failure, FilterFailure::Insufficient(_) | FilterFailure::VolumeLimit(_));
    let is_passing = matches!(failure, FilterFailure::Closed | FilterFailure::Cordoned)
        || matches!(failure, FilterFailure::Taint(taint) if taint.is_node_condition());
    // A claim may have been tied elsewhere since the purchase, or the prediction may have caught up.
    let may_be_as_predicted = match failure {
        FilterFailure::Claim(..) | FilterFailure::HostPort(_) | FilterFailure::Taint(_) => true,
        FilterFailure::Insufficient(name) => {
            cluster.node(id).allocatable.amount(name) >= spec.node.allocatable.amount(name)
        }
        _ => lacks_claimed_device,
    };
    let was_foreseeable = may_be_as_predicted && !fits_as_predicted(cluster, pod, member);
    let node = cluster.node(id);
    let lacks_device = lacks_claimed_device
        || matches!(failure, FilterFailure::Insufficient(name) if node.allocatable.amount(name) <= 0);
    let learned = &record_of(&pass.records, &spec.pool).learned;
    let ready_at = member.status.ready_at.unwrap_or(pass.now);
    let speaks_for = if lacks_device { RETEST_AFTER } else { learned.as_delivered_for() };
    if is_passing || was_foreseeable || pass.now >= ready_at + speaks_for {
        return true;
    }
    let shape = digest(pod.shape);
    // One server's devices may be broken. An older sibling proves nothing, as the driver may have broken since.
    if lacks_device && sibling_holds(&pass.fleet, spec, ready_at - learned.device_settling_time(), &shape) {
        return true;
    }
    let mismatch = Mismatch {
        shape,
        server_type: is_about_size.then(|| spec.offering.server_type.clone()),
        pool_hash: spec.pool_hash.clone(),
        why: failure.to_string(),
        until: (!is_about_size || lacks_device).then(|| ready_at + RETEST_AFTER),
        node: Some(node.name.clone()),
    };
    let known = &mut pass.records.entry(spec.pool.clone()).or_default().mismatches;
    if !known.iter().any(|known| known.shape == mismatch.shape && known.concerns(&spec.offering)) {
        known.drain(..(known.len() + 1).saturating_sub(MOST_MISMATCHES));
        known.push(mismatch.clone());
        pass.warn(Subject::Pool(spec.pool.clone()), mismatch.reason());
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{HostPort, Labels, Pod, Resources, Selector, Toleration};

    #[test]
    fn a_digest_of_the_first_release_is_rewritten_to_one_that_never_changes() {
        let mut shape = Shape {
            requests: Resources { cpu_millis: 1500, pods: 1, ..Resources::default() },
            tolerations: vec![Toleration::default()],
            host_ports: vec![HostPort { port: 80, protocol: "TCP".into(), address: None }],
            claims: vec!["data".into()],
            ..Shape::default()
        };
        shape.node_affinity.selector = Selector::of(&Labels::from([("tier".into(), "web".into())]));
        let pods = vec![Arc::new(Pod { shape: Arc::new(shape), ..Pod::default() })];
        let mut stored = ["bd3e53d0a8055f1e", "0123456789abcdef"]
            .map(|shape| Mismatch { shape: shape.to_owned(), ..Mismatch::default() });
        migrate(&mut stored, &Snapshot { pods, ..Snapshot::default() });
        assert_eq!(stored.map(|it| it.shape), ["v2:523fed12e1ca5a25", "0123456789abcdef"]);
    }
}
