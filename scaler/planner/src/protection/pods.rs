//! Which pods may not be evicted, and which must be gone before their server is.

use std::sync::Arc;
use std::time::Duration;

use super::nodes::DO_NOT_DISRUPT;
use crate::model::{
    Disruption, LEAVING_TAINT, Owner, Pod, PodBudget, Reason, ReasonCode, TaintEffect, Time, tolerates,
};

const SYSTEM_NAMESPACE: &str = "kube-system";
/// As in cluster-autoscaler, a system pod without a budget keeps its node only while it is younger than this.
const SYSTEM_POD_GRACE: Duration = Duration::from_hours(1);
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// One pool's rules, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct PodRules<'a> {
    pub disruption: &'a Disruption,
    pub priority_cutoff: i32,
    pub budgets: &'a [Arc<PodBudget>],
    pub now: Time,
}

impl PodRules<'_> {
    /// Why a pod may not be evicted by Slipway's choice, whatever its PodDisruptionBudget allows at the moment.
    pub fn blocker(&self, pod: &Pod) -> Option<Reason> {
        if pod.terminating.is_some() || self.disruption.ignores(&pod.shape) {
            return None;
        }
        self.annotated(pod).or_else(|| self.unsafe_to_evict(pod))
    }

    /// A dead node's pods are not running, so only one that expressly forbids it keeps the node. Kubernetes never
    /// evicts a DaemonSet's pod from it, so that one would keep it for ever.
    pub fn blocker_on_dead_node(&self, pod: &Pod) -> Option<Reason> {
        let counts = pod.terminating.is_none() && !self.disruption.ignores(&pod.shape);
        self.annotated(pod).filter(|_| counts && !pod.shape.stays_with_node())
    }

    /// When time alone may lift the pod's `blocker`. Nothing else starts a pass then.
    pub fn blocks_until(&self, pod: &Pod) -> Option<Time> {
        let annotated = pod.shape.eviction.do_not_disrupt_until.filter(|until| *until > self.now);
        let young = self.is_young_system_pod(pod).then(|| pod.created + SYSTEM_POD_GRACE);
        annotated.or(young).filter(|until| *until != Time::NEVER)
    }

    /// Why the node should wait for this pod to finish.
    pub fn running_job(&self, pod: &Pod) -> Option<Reason> {
        let traits = &pod.shape.eviction;
        let is_awaited = traits.job
            && traits.safe_to_evict != Some(true)
            && !self.disruption.job_timeout.is_zero()
            && pod.terminating.is_none()
            && !self.disruption.ignores(&pod.shape)
            && !self.is_expendable(pod);
        is_awaited.then(|| {
            Reason::of(ReasonCode::JobRunning, format!("pod {} belongs to a Job that is running", pod.key))
        })
    }

    /// Whether the server must wait for this pod to be evicted, in a drain that began at `drain_start`.
    ///
    /// A node's helper, or a pod that tolerates the taint, may come straight back. Those end with the server,
    /// unless a PodDisruptionBudget could not spare them and the others among `neighbours`.
    pub fn must_be_evicted(&self, pod: &Pod, neighbours: &[&Pod], drain_start: Time) -> bool {
        let shape = &*pod.shape;
        if matches!(shape.owner, Owner::DaemonSet | Owner::Mirror) || self.disruption.ignores(shape) {
            return false;
        }
        let came_back = pod.created >= drain_start
            && tolerates(&shape.tolerations, LEAVING_TAINT, "", TaintEffect::NoSchedule);
        !(came_back || shape.eviction.node_helper) || self.is_needed_by_budget(pod, neighbours)
    }

    fn is_needed_by_budget(&self, pod: &Pod, neighbours: &[&Pod]) -> bool {
        self.budgets.iter().any(|budget| {
            let counts = |pod: &Pod| budget.covers(&pod.shape) && !budget.exempts(pod);
            let lost = || neighbours.iter().filter(|other| counts(other)).count();
            counts(pod) && lost() > budget.disruptions_allowed as usize
        })
    }

    fn annotated(&self, pod: &Pod) -> Option<Reason> {
        let traits = &pod.shape.eviction;
        if traits.do_not_disrupt_until > Some(self.now) {
            Some(Reason::of(
                ReasonCode::DoNotDisrupt,
                format!("pod {} is annotated {DO_NOT_DISRUPT}", pod.key),
            ))
        } else if traits.safe_to_evict == Some(false) && (traits.node_helper || !self.is_expendable(pod)) {
            Some(unless_annotated(ReasonCode::NotSafeToEvict, pod, "is annotated as not safe to evict"))
        } else {
            None
        }
    }

    fn unsafe_to_evict(&self, pod: &Pod) -> Option<Reason> {
        let (shape, rules) = (&*pod.shape, self.disruption);
        let (code, fact) = match shape.owner {
            _ if self.is_expendable(pod) => return None,
            _ if rules.only_when_empty => {
                let message = format!("pod {} runs on it, and its pool lets only empty nodes go", pod.key);
                return Some(Reason::of(ReasonCode::NotEmpty, message));
            }
            _ if shape.eviction.safe_to_evict == Some(true) => return None,
            Owner::Nobody => (ReasonCode::PodWithoutController, "has no controller to start it again"),
            Owner::Custom if rules.kept_by_custom_controllers => {
                (ReasonCode::UnknownController, "has a controller of an unknown kind")
            }
            _ if shape.eviction.local_storage && rules.kept_by_local_storage => {
                (ReasonCode::LocalStorage, "keeps data on the node, in a hostPath or an emptyDir")
            }
            _ if self.is_young_system_pod(pod) && !self.budgets.iter().any(|budget| budget.covers(shape)) => {
                (ReasonCode::SystemPod, "has no PodDisruptionBudget and is less than an hour old")
            }
            _ => return None,
        };
        Some(unless_annotated(code, pod, fact))
    }

    fn is_expendable(&self, pod: &Pod) -> bool {
        pod.shape.priority < self.priority_cutoff || pod.shape.stays_with_node()
    }

    fn is_young_system_pod(&self, pod: &Pod) -> bool {
        self.disruption.kept_by_system_pods
            && &*pod.shape.namespace == SYSTEM_NAMESPACE
            && self.now < pod.created + SYSTEM_POD_GRACE
    }
}

fn unless_annotated(code: ReasonCode, pod: &Pod, fact: &str) -> Reason {
    Reason::of(code, format!("pod {} {fact}; annotate it {SAFE_TO_EVICT}=true to let the node go", pod.key))
}
