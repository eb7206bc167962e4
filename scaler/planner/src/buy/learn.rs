//! What real nodes teach about the offerings that they came from.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::life::Member;
use crate::pass::Pass;
use crate::rules::{Misfit, taints};
use crate::trial::{NodeId, Trial, TrialPod};
use crate::{
    Memory, Name, NodeTemplate, OfferingId, Phase, Placement, Reason, Resources, Shape, Subject, Time,
};

/// A node speaks for its offering only while it is this new. Later, people and faults have had a hand in it.
const AS_DELIVERED: Duration = Duration::from_mins(10);

/// A missing label or device, or a stray taint, can be mended outside the pool, so that lesson is tested again.
const DOUBT_AFTER: Duration = Duration::from_hours(24);

/// Bounds the NodePool's status.
const MOST_MISMATCHES: usize = 64;

/// The least that any node of one server type has turned out to offer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LearnedSize {
    /// The lesson holds for as long as this is the prediction, and `pool_hash` the pool's.
    pub predicted: Resources,
    pub pool_hash: Name,
    pub allocatable: Resources,
}

/// A kind of pod that a new node could not hold even when empty, against the prediction.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mismatch {
    /// A digest of what the pod asks of a node.
    pub shape: String,
    /// Absent if the fault is the whole pool's.
    pub server_type: Option<Name>,
    pub pool_hash: Name,
    pub why: String,
    pub until: Option<Time>,
    /// The node that showed it, and so the one that can disprove it. Others may be of an older make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
}

impl Mismatch {
    pub(super) fn concerns(&self, offering: &OfferingId) -> bool {
        self.server_type.as_ref().is_none_or(|server_type| *server_type == offering.server_type)
    }

    pub(super) fn is_about(&self, pod: TrialPod) -> bool {
        pod.headroom_of.is_none() && self.shape == digest(pod.shape)
    }

    pub(super) fn reason(&self) -> Reason {
        let node = self.server_type.as_deref().unwrap_or("node");
        Reason::new(
            "NodeDiffers",
            format!("a new {node} could not hold such a pod even when empty: {}", self.why),
        )
    }
}

fn digest(shape: &Shape) -> String {
    let asks = (&shape.requests, &shape.node_affinity, &shape.tolerations, &shape.host_ports, &shape.claims);
    format!("{:016x}", FxBuildHasher.hash_one(asks))
}

/// Learned sizes by pool and server type.
pub(crate) struct Sizes(BTreeMap<Name, BTreeMap<Name, LearnedSize>>);

impl Sizes {
    pub fn new(memory: &Memory) -> Self {
        Self(memory.records.iter().map(|(pool, record)| (pool.clone(), record.sizes.clone())).collect())
    }

    pub fn allocatable<'s>(
        &'s self,
        pool: &str,
        offering: &OfferingId,
        template: &'s NodeTemplate,
    ) -> &'s Resources {
        match self.0.get(pool).and_then(|sizes| sizes.get(&offering.server_type)) {
            Some(size) if size.predicted == template.allocatable => &size.allocatable,
            _ => &template.allocatable,
        }
    }
}

pub(super) fn forget_what_is_stale(pass: &mut Pass) {
    for pool in &pass.snapshot.pools {
        if let Some(record) = pass.plan.memory.records.get_mut(&pool.name).filter(|_| pool.fault.is_none()) {
            record.sizes.retain(|_, size| size.pool_hash == pool.hash);
            let is_current = |until: Option<Time>| until.is_none_or(|until| pass.now < until);
            let is_disproved = |mismatch: &Mismatch| {
                let mut pods = mismatch.node.iter().flat_map(|node| pass.fleet.pods_on(node));
                pods.any(|pod| {
                    matches!(pod.placement, Placement::Bound(_)) && digest(&pod.shape) == mismatch.shape
                })
            };
            record
                .mismatches
                .retain(|it| it.pool_hash == pool.hash && is_current(it.until) && !is_disproved(it));
        }
    }
}

pub(super) fn measure_nodes(pass: &mut Pass) {
    for member in pass.fleet.members.iter().filter(|member| member.status.phase == Phase::Ready) {
        let (Some(pool), Some(node), spec) = (member.pool, member.node, &member.machine.spec) else {
            continue;
        };
        let (predicted, server_type) = (&spec.node.allocatable, &spec.offering.server_type);
        let known = pass.plan.memory.records.get(&pool.name).and_then(|record| record.sizes.get(server_type));
        let known = known.filter(|size| size.predicted == *predicted);
        let is_on_offer = || {
            let mut offerings = pool.offerings.iter();
            offerings.any(|it| it.id.server_type == *server_type && it.node.allocatable == *predicted)
        };
        let is_current =
            if spec.adopted.is_some() { !pool.boots_by_agent } else { spec.pool_hash == pool.hash };
        if !is_current || known.is_some() && !is_as_delivered(member, pass.now) || !is_on_offer() {
            continue;
        }
        // None of something is never learned: a device plugin may just be slow to start.
        let mut allocatable = known.map_or(predicted, |size| &size.allocatable).clone();
        allocatable.merge(&node.allocatable, |before, real| match real {
            ..=0 => before,
            _ if known.is_some() && before > 0 => before.min(real),
            _ => real,
        });
        let size = LearnedSize { predicted: predicted.clone(), pool_hash: pool.hash.clone(), allocatable };
        pass.plan
            .memory
            .records
            .entry(pool.name.clone())
            .or_default()
            .sizes
            .insert(server_type.clone(), size);
    }
}

fn is_as_delivered(member: &Member, now: Time) -> bool {
    member.status.ready_at.is_none_or(|ready_at| now < ready_at + AS_DELIVERED)
}

fn fits_as_predicted<'a>(trial: &mut Trial<'a>, pod: TrialPod<'a>, member: &Member<'a>) -> bool {
    let Some(pool) = member.pool else { return false };
    let offering = pool.offerings.iter().find(|offering| offering.id == member.machine.spec.offering);
    offering.is_some_and(|offering| trial.probe(pool, offering, |trial, id| trial.fits_node(pod, id).is_ok()))
}

/// Looks into why a pod does not fit the node that it waited for. Returns whether the node is to blame.
pub(super) fn from_misfit<'a>(
    pass: &mut Pass<'a>,
    trial: &mut Trial<'a>,
    pod: TrialPod<'a>,
    id: NodeId,
) -> bool {
    let Some(member) = pass.fleet.member_of(&trial.node(id).name).map(|index| &pass.fleet.members[index])
    else {
        return false;
    };
    let mark = trial.mark();
    for other in trial.node(id).pods.clone().into_iter().filter(|other| !other.is_resident()) {
        trial.unplace(other, id);
    }
    let fit = trial.rules().obstacle(pod).ok().and_then(|()| trial.fits_node(pod, id).err());
    trial.undo(mark);
    let Some(misfit) = fit else { return false };
    let spec = &member.machine.spec;
    let is_about_size = matches!(misfit, Misfit::Insufficient(_) | Misfit::VolumeLimit(_));
    let is_passing = matches!(misfit, Misfit::Closed | Misfit::Cordoned)
        || matches!(misfit, Misfit::Taint(taint) if taints::shows_condition(taint));
    // Since the purchase a claim may have been tied elsewhere, or a DaemonSet added: no fault of this node.
    let may_be_as_predicted = match misfit {
        Misfit::Claim(..) | Misfit::HostPort(_) => true,
        Misfit::Insufficient(name) => {
            trial.node(id).allocatable.amount(name) >= spec.node.allocatable.amount(name)
        }
        _ => false,
    };
    let was_foreseeable = may_be_as_predicted && !fits_as_predicted(trial, pod, member);
    if is_passing || was_foreseeable || !is_as_delivered(member, pass.now) {
        return true;
    }
    let node = trial.node(id);
    let lacks_device = matches!(misfit, Misfit::Insufficient(name) if node.allocatable.amount(name) <= 0);
    let mismatch = Mismatch {
        shape: digest(pod.shape),
        server_type: is_about_size.then(|| spec.offering.server_type.clone()),
        pool_hash: spec.pool_hash.clone(),
        why: misfit.to_string(),
        until: (!is_about_size || lacks_device).then(|| pass.now + DOUBT_AFTER),
        node: Some(node.name.clone()),
    };
    let known = &mut pass.plan.memory.records.entry(spec.pool.clone()).or_default().mismatches;
    if !known.iter().any(|known| known.shape == mismatch.shape && known.concerns(&spec.offering)) {
        known.drain(..(known.len() + 1).saturating_sub(MOST_MISMATCHES));
        known.push(mismatch.clone());
        pass.warn(Subject::Pool(spec.pool.clone()), mismatch.reason());
    }
    true
}
