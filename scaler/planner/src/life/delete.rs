//! Deleting: the server first, then its Node and token, and the Machine only when no doubt is left.

use std::time::Duration;

use super::ready::VISIBILITY;
use super::step::{Turn, is_tainted, whole};
use super::track::{Chore, Track};
use crate::{Effect, Name, Node, Phase, Reason, Wave};

/// After this, a deletion is reported as stuck. It is never given up.
const DELETE_TIMEOUT: Duration = Duration::from_mins(10);
/// A server that is deleted in mid-join may still register a Node.
const LAST_WORDS: Duration = Duration::from_secs(10);

/// Drops the Machine and leaves its server as it is.
pub(super) fn release(node: Option<&Node>) -> Vec<Effect> {
    let tainted = node.filter(|node| is_tainted(node) || !Wave::First.is_marked_on(node));
    let untaint = tainted.map(|node| Effect::UntaintNode { node: node.name.clone() });
    untaint.into_iter().chain([Effect::Release]).collect()
}

impl<'a> Turn<'a> {
    pub fn fail(&mut self, reason: Reason) {
        self.announce(&reason, true);
        self.start_deleting(Some(reason));
    }

    pub fn leave(&mut self, reason: Reason) {
        self.announce(&reason, false);
        match self.node() {
            Some(_) => self.start_drain(reason, None),
            None => self.start_deleting(Some(reason)),
        }
    }

    pub fn let_go(&mut self, why: &str) {
        self.announce(&Reason::new("ServerLeftRunning", format!("the server is left running: {why}")), true);
        self.attempt(Chore::Release, release(self.node()));
    }

    pub fn start_deleting(&mut self, reason: Option<Reason>) {
        self.enter(Phase::Deleting, Some(self.facts.now + DELETE_TIMEOUT), reason);
    }

    /// Why nothing may be removed now. A person may still delete a Machine whose Node is dead.
    pub fn held(&self, node_is_ready: bool) -> Option<&'a Reason> {
        self.facts.held.filter(|_| node_is_ready || self.dismissal().is_none())
    }

    pub fn deleting(&mut self) {
        match self.next.status.provider_id.clone() {
            Some(provider_id) => self.delete_server(provider_id),
            None => self.rule_out_server(),
        }
        if !self.next.gone && self.past_deadline() {
            let cause = self.track.error.as_ref().map(ToString::to_string);
            let cause = cause.or(self.facts.held.map(|reason| reason.message.clone()));
            let cause = cause.unwrap_or_else(|| "the cloud has not confirmed it".to_owned());
            self.warn(Reason::new(
                "DeleteFailed",
                format!("the server is not yet known to be gone: {cause}"),
            ));
        }
    }

    /// A create call that timed out may be carried out much later.
    fn rule_out_server(&mut self) {
        if let Some(doubted_at) = self.track.doubted_at {
            let settled_at = doubted_at + VISIBILITY;
            if self.track.not_found_at() < Some(settled_at) {
                if self.reached(settled_at) {
                    self.attempt(Chore::Find, [Effect::Find]);
                }
                return;
            }
        }
        self.clean_up();
    }

    fn delete_server(&mut self, provider_id: Name) {
        if self.track.was_deleted() {
            return self.clean_up();
        }
        let ready = self.node().is_some_and(|node| node.ready);
        if self.node().is_some_and(|node| node.control_plane) {
            return self.let_go("its Node is part of the control plane");
        }
        if self.held(ready).is_some() {
            return;
        }
        if self.is_absent() {
            // One that is ending by itself is still deleted once, or its group would launch another.
            let untried = self.server().is_some() && self.track.retry_at(Chore::Delete).is_none();
            // A Ready Node says that the server lives, and that the credentials may be another project's.
            if !ready && !untried {
                return self.clean_up();
            }
        } else if let Some(ambiguity) = &self.facts.found.ambiguity {
            return self.warn(ambiguity.reason.clone());
        } else if self.may_have_joined_unseen() {
            self.attempt(Chore::Find, [Effect::Find]);
            return;
        } else if self.is_owed_a_drain() {
            return self.start_drain(self.next.status.reason.clone().unwrap_or_default(), None);
        }
        self.attempt(Chore::Delete, [Effect::DeleteServer { provider_id }]);
    }

    /// Some Nodes can be told only by their server's address.
    fn may_have_joined_unseen(&self) -> bool {
        self.next.status.node.is_none() && self.server().is_none() && self.track.looked_at().is_none()
    }

    /// Its Node has joined, or come back to life, after all.
    fn is_owed_a_drain(&self) -> bool {
        let hosts_pods = || self.tenants().any(|pod| pod.terminating.is_none());
        self.node().is_some_and(|node| node.ready && (!is_tainted(node) || hosts_pods()))
    }

    /// An order that timed out can arrive after the server of its retry has gone, and make another.
    fn may_get_second_server(&mut self) -> bool {
        if let Some(server) = self.facts.found.second {
            self.next.status.provider_id = Some(server.provider_id.clone());
            self.next.status.launched_at = Some(whole(server.created));
            (self.next.status.node, self.next.gone) = (None, false);
            *self.track = Track::default();
            return true;
        }
        let status = &self.next.status;
        let doubted_at =
            self.track.doubted_at.filter(|_| status.provider_id.is_some() && status.node.is_none());
        doubted_at.is_some_and(|at| self.facts.found.listed_at < Some(at + VISIBILITY))
    }

    fn clean_up(&mut self) {
        self.next.gone = true;
        if self.may_get_second_server() {
            return;
        }
        let may_register =
            self.track.was_deleted() && self.node().is_none() && self.next.status.node.is_none();
        if may_register && self.track.looked_at().is_some_and(|deleted| !self.reached(deleted + LAST_WORDS)) {
            return;
        }
        // Kubernetes would take another minute to notice that these are dead, and start them elsewhere.
        let dead = self.tenants().filter(|pod| pod.terminating.is_none()).map(|pod| pod.key.clone());
        let evict =
            Some(dead.collect::<Vec<_>>()).filter(|pods| !pods.is_empty()).map(|pods| Effect::Evict { pods });
        let node = self.node().map(|node| Effect::DeleteNode { node: node.name.clone() });
        let token = self.next.status.provider_id.is_some().then_some(Effect::RevokeToken);
        self.attempt(Chore::Release, [evict, node, token, Some(Effect::Release)].into_iter().flatten());
    }
}
