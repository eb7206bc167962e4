//! Ready: noticing that a server or its Node has gone.

use std::time::Duration;

use super::Wait;
use super::step::{Lesson, Turn};
use super::track::{Chore, Sign, Track};
use crate::{Effect, Reason, Server, ServerState, Time};

/// A cloud may deny for this long that a new server exists.
pub(super) const VISIBILITY: Duration = Duration::from_mins(3);
/// A kubelet that is restarted registers again; a running one never does.
const READMISSION: Duration = Duration::from_mins(1);

impl Turn<'_> {
    pub fn ready(&mut self) {
        if self.has_vanished() {
            return self.vanished();
        }
        if let Some(ambiguity) = &self.facts.found.ambiguity {
            return self.warn(ambiguity.reason.clone());
        }
        if !self.next.effects.is_empty() {
            return;
        }
        if let Some(reason) = self.dismissal() {
            return self.leave(reason);
        }
        let Some(node) = self.node() else {
            if self.facts.held.is_none()
                && self.drain_deleted_node()
                && self.has_lasted(Sign::NodeMissing, READMISSION)
            {
                self.fail(Reason::new("NodeDeleted", "its Node was deleted and has not registered again"));
            }
            return;
        };
        self.track.unsee(Sign::NodeMissing);

        if self.next.status.ready_at.is_none() {
            if !self.has_welcomed(node) {
                return;
            }
            self.become_ready();
        }
        if self
            .track
            .server()
            .is_some_and(|server| self.facts.found.found_by_id && self.is_unlabelled(server))
        {
            let message = "its server has lost the labels that tie it to this pool; Slipway goes on managing it \
                           by its ID, but would not find it again without this Machine, so put them back";
            self.warn(Reason::new("ServerUnlabelled", message));
        }
        let marks = Wait::of(&self.next.status).map(Wait::marks).unwrap_or_default();
        if self.ensure_marks(node, marks)
            && node.ready
            && self.facts.found.listed.is_some()
            && self.next.status == self.facts.machine.status
        {
            *self.track = Track::default();
        }
    }

    fn is_unlabelled(&self, server: &Server) -> bool {
        server.owner.cluster.is_none() && server.owner.group.is_none()
    }

    /// Whether the server is certainly gone. Asks the cloud if there is cause to wonder.
    pub fn has_vanished(&mut self) -> bool {
        if self.facts.held.is_some() || self.node().is_some_and(|node| node.ready) {
            return false;
        }
        if self.is_absent() {
            return true;
        }
        let visible_at = self.visible_at();
        let looked_at = self.track.looked_at();
        let unlisted = self.facts.found.listed.is_none()
            && self.facts.found.listed_at.is_some_and(|at| at >= visible_at && looked_at < Some(at));
        let fell_silent = self.next.status.ready_at.is_some()
            && !self.facts.widespread_trouble
            && match self.node() {
                Some(node) => looked_at < Some(node.ready_changed.min(self.facts.now)),
                None => looked_at < Some(self.track.first_seen(Sign::NodeMissing, self.facts.now)),
            };
        let is_ending = self.server().is_some_and(|server| server.state == ServerState::Ending);
        let unconfirmed = is_ending || self.track.not_found_at().is_some() && self.reached(visible_at);
        if unlisted || fell_silent || unconfirmed {
            self.attempt(Chore::Find, [Effect::Find]);
        }
        false
    }

    /// Whether the cloud has denied the server, at a time when it must have known of it.
    pub fn is_absent(&self) -> bool {
        let must_know = self.facts.found.listed.is_some() || self.track.refusal.is_some();
        match self.server() {
            // Hetzner can fail to delete a server that it shows as being deleted, and shows none that is gone.
            Some(server) => server.state == ServerState::Ending && !self.is_cloud_consistent(),
            None => self.track.not_found_at().is_some_and(|at| must_know || at >= self.visible_at()),
        }
    }

    pub fn is_cloud_consistent(&self) -> bool {
        self.facts
            .snapshot
            .clouds
            .get(&self.facts.machine.spec.offering.cloud)
            .is_some_and(|cloud| cloud.consistent)
    }

    fn visible_at(&self) -> Time {
        let delay = if self.is_cloud_consistent() { Duration::ZERO } else { VISIBILITY };
        self.next.status.launched_at.unwrap_or(self.facts.machine.created) + delay
    }

    pub fn vanished(&mut self) {
        let offering = &self.facts.machine.spec.offering;
        let reason = if offering.spot {
            let reason = Reason::new("ServerReclaimed", format!("the cloud took back a {offering}"));
            self.teach(Lesson::SoldOut(reason.clone()));
            reason
        } else {
            Reason::new("ServerGone", "the server no longer exists, and Slipway did not delete it")
        };
        self.fail(reason);
    }
}
