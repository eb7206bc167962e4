//! Draining: emptying a node through the Eviction API, or giving up and saying why.

use std::time::Duration;

use super::DRAIN_FAILED;
use super::step::{Turn, is_tainted};
use super::track::{Chore, Sign, Track};
use crate::rules::{node_affinity, taints};
use crate::trial::TrialNode;
use crate::{
    Effect, LEAVING_TAINT, Node, Owner, Phase, Placement, Pod, Reason, Subject, TaintEffect, Time, shrink,
};

/// The scheduler may still bind a pod that it placed just before it saw the taint.
const TAINT_SETTLE: Duration = Duration::from_secs(2);
/// A pod that outlives its grace period by this much is stuck, and only the node's end will free it.
const STUCK: Duration = Duration::from_mins(1);
/// A volume that is still attached this long after the last pod left belongs to a DaemonSet.
const DETACH: Duration = Duration::from_mins(2);

impl<'a> Turn<'a> {
    pub fn start_drain(&mut self, reason: Reason, by: Option<Time>) {
        let grace = self.tenants().map(|pod| pod.shape.eviction.grace_period).max().unwrap_or_default();
        let detach =
            if self.node().is_some_and(|node| node.attached_volumes > 0) { DETACH } else { TAINT_SETTLE };
        let deadline = self.facts.now + self.facts.pool.disruption.drain_timeout + grace + detach;
        if let Some(node) = self.node() {
            let told = Reason::new("ScaleDown", reason.message.clone());
            self.notify(Subject::Node(node.name.clone()), told, false);
        }
        self.enter(Phase::Draining, Some(by.map_or(deadline, |by| by.min(deadline))), Some(reason));
        *self.track = Track::default();
    }

    pub fn draining(&mut self) {
        let Some(node) = self.node() else {
            return match &self.facts.found.ambiguity {
                Some(ambiguity) => self.enter(Phase::Ready, None, Some(ambiguity.reason.clone())),
                None => self.start_deleting(self.next.status.reason.clone()),
            };
        };
        if node.control_plane {
            return match self.dismissal() {
                Some(_) => self.let_go("its Node is part of the control plane"),
                None => self.cannot_finish(node, "it is part of the control plane".to_owned()),
            };
        }
        if self.has_vanished() {
            return self.vanished();
        }
        if !is_tainted(node) {
            self.track.unsee(Sign::Tainted);
            if !self.past_deadline() || self.dismissal().is_some() {
                self.attempt(Chore::Taint, [Effect::TaintNode { node: node.name.clone() }]);
            } else {
                self.cannot_finish(node, "its Node could not be tainted".to_owned());
            }
        } else if let Some(obstacle) = self.obstacle() {
            self.cannot_finish(node, obstacle);
        } else {
            match self.empty(node) {
                None => self.start_deleting(self.next.status.reason.clone()),
                Some(delay) if self.past_deadline() => self.cannot_finish(node, delay),
                Some(_) => {}
            }
        }
    }

    /// A pod that may not be evicted can arrive before the taint does. A person's deletion overrules it.
    fn obstacle(&self) -> Option<String> {
        let facts = &self.facts;
        let blocker = |pod| shrink::blocker(facts.snapshot, &facts.pool.disruption, pod, facts.now);
        self.tenants().find_map(blocker).filter(|_| self.dismissal().is_none()).map(|reason| reason.message)
    }

    /// Whether this may be Slipway's own pod, and would stay pending with nobody left to buy it a node.
    fn would_strand_scaler(&self, pod: &Pod, node: &Node) -> bool {
        let snapshot = self.facts.snapshot;
        let takes_it = |other: &Node| {
            let mut free = other.allocatable.clone();
            let placement = Placement::Bound(other.name.clone());
            let neighbours = snapshot.pods.iter().filter(|neighbour| neighbour.placement == placement);
            neighbours.for_each(|neighbour| free -= &neighbour.shape.requests);
            pod.shape.requests.fits_in(&free)
        };
        let admits_it = |other: &Node| {
            let (name, taints) = (other.name.clone(), other.taints.iter().collect());
            let trial = TrialNode {
                name,
                node: Some(other),
                taints,
                cordoned: other.cordoned,
                ..TrialNode::default()
            };
            other.ready
                && !is_tainted(other)
                && taints::check(&pod.shape.tolerations, &trial).is_ok()
                && node_affinity::check(&pod.shape.node_affinity, &trial).is_ok()
        };
        snapshot.settings.own_node.as_ref() == Some(&node.name)
            && snapshot.settings.own_pod.as_ref().is_none_or(|own| *own == pod.key.name)
            && !snapshot.nodes.iter().any(|other| admits_it(other) && takes_it(other))
    }

    /// Takes the next step towards an empty node, and tells what is still being waited for.
    fn empty(&mut self, node: &Node) -> Option<String> {
        let settled = self.has_lasted(Sign::Tainted, TAINT_SETTLE);
        if let Some(reason) = self.held(node.ready) {
            return Some(format!("deletions are stopped: {}", reason.message));
        }
        if let Some(delay) = self.evict_tenants(node) {
            self.track.unsee(Sign::Emptied);
            return Some(delay);
        }
        if !settled {
            return Some("its taint had only just been set".to_owned());
        }
        if node.ready && node.attached_volumes > 0 && !self.has_lasted(Sign::Emptied, DETACH) {
            return Some("volumes are still attached".to_owned());
        }
        self.evict_daemons(node)
    }

    /// The pods that must be gone before the server is.
    pub fn tenants(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let disruption = &self.facts.pool.disruption;
        // A pod that tolerates the taint is evicted, but its successor may come straight back.
        let status = &self.next.status;
        let returns_from = match status.phase {
            Phase::Draining => status.phase_since,
            Phase::Deleting => Some(Time::default()),
            _ => None,
        };
        let came_back = move |pod: &Pod| {
            returns_from.is_some_and(|time| pod.created >= time)
                && taints::tolerates(&pod.shape.tolerations, LEAVING_TAINT, "", TaintEffect::NoSchedule)
        };
        self.guests().filter(move |pod| !disruption.ignores(&pod.shape) && !came_back(pod))
    }

    fn guests(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.facts.pods.iter().copied().filter(|pod| !pod.shape.stays_with_node())
    }

    fn evict_tenants(&mut self, node: &Node) -> Option<String> {
        let asked_up_to = self.track.wave;
        let is_unasked = |pod: &Pod| Some(pod.shape.eviction_wave()) > asked_up_to;
        // Pods that keep no node are asked once; a refusal holds nothing up.
        let asked_again = self.tenants().filter(|pod| !is_unasked(pod));
        let (spared, mut due): (Vec<&Pod>, Vec<&Pod>) = asked_again
            .chain(self.guests().filter(|pod| is_unasked(pod)))
            .filter(|pod| pod.terminating.is_none())
            .partition(|pod| self.would_strand_scaler(pod, node));
        let next_wave = due.iter().filter(|pod| is_unasked(pod)).map(|pod| pod.shape.eviction_wave()).min();
        due.retain(|pod| Some(pod.shape.eviction_wave()) <= next_wave.or(asked_up_to));
        let Some(first) = due.first() else {
            return match spared.first() {
                Some(pod) => Some(format!("Slipway runs on it, and no other node has room for {}", pod.key)),
                None => self.await_termination(node, self.guests()),
            };
        };
        let evict = Effect::Evict { pods: due.iter().map(|pod| pod.key.clone()).collect() };
        let may_evict = !self.past_deadline() || self.dismissal().is_some();
        if may_evict && self.attempt(Chore::Evict, [evict]) && next_wave.is_some() {
            // A new wave is no retry, so the one after it follows as soon.
            self.track.forget(Chore::Evict);
            self.track.tried(Chore::Evict, self.facts.now);
            self.track.wave = next_wave;
            let told = Reason::new("ScaleDown", format!("evicted, as node {} is being removed", node.name));
            for pod in due.iter().filter(|pod| is_unasked(pod)) {
                self.notify(Subject::Pod(pod.key.clone()), told.clone(), false);
            }
        }
        Some(match &self.track.eviction_refusal {
            Some(refusal) => format!("eviction was refused for {refusal}"),
            None => format!("{} has not been evicted", first.key),
        })
    }

    /// Last of all, as other pods need them for networking and volumes. They come straight back, so only once.
    fn evict_daemons(&mut self, node: &Node) -> Option<String> {
        let pods = self.facts.pods.iter().copied();
        let asking = pods.filter(|pod| {
            pod.shape.owner == Owner::DaemonSet && pod.shape.eviction.evict_daemon == Some(true)
        });
        let keys: Vec<_> = asking.clone().map(|pod| pod.key.clone()).collect();
        if !keys.is_empty() && self.track.retry_at(Chore::EvictDaemons).is_none() {
            self.attempt(Chore::EvictDaemons, [Effect::Evict { pods: keys }]);
        }
        // The watch needs a moment to show that they are terminating.
        match self.track.retry_at(Chore::EvictDaemons) {
            Some(shown) if !self.reached(shown) => Some("DaemonSet pods are being evicted".to_owned()),
            _ => self.await_termination(node, asking),
        }
    }

    fn await_termination(&mut self, node: &Node, pods: impl Iterator<Item = &'a Pod>) -> Option<String> {
        let patience = if node.ready { STUCK } else { Duration::ZERO };
        let (end, last) = pods.filter_map(|pod| Some((pod.terminating?, &pod.key))).max()?;
        (!self.reached(end + patience)).then(|| format!("{last} is still shutting down"))
    }

    /// Undoes the drain, unless a person asked for it: a deletion cannot be taken back.
    fn cannot_finish(&mut self, node: &Node, why: String) {
        if self.dismissal().is_some() {
            return self.warn(Reason::new("DrainBlocked", format!("still draining: {why}")));
        }
        let reason = Reason::new(DRAIN_FAILED, format!("the drain was undone: {why}"));
        self.announce(&reason, true);
        self.notify(Subject::Node(node.name.clone()), reason.clone(), true);
        self.enter(Phase::Ready, None, Some(reason));
        self.next.effects = vec![Effect::UntaintNode { node: node.name.clone() }];
        *self.track = Track::default();
        self.track.tried(Chore::Untaint, self.facts.now);
    }
}
