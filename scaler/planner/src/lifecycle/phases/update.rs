//! Ready: giving a node that runs its pool's new labels and taints, and its server the new labels.
//!
//! Only what has changed in the pool is written, so what others set or lift on a node stays that way.

use std::sync::Arc;

use crate::lifecycle::machine_state::RetryKey;
use crate::lifecycle::reconciler::Reconciler;
use crate::model::{
    Effect, LabelChanges, Labels, Name, Node, NodeChanges, Reason, ReasonCode, Revision, Subject, Taint,
    TaintEffect,
};

impl Reconciler<'_> {
    /// Whether nothing is left to apply. If something is, asks for it.
    pub fn ensure_revision(&mut self, node: &Node) -> bool {
        let (machine, pool) = (self.inputs.machine, self.inputs.pool);
        let Some(wanted) = &pool.revision else { return true };
        let may_write =
            pool.paused_by_user.is_none() && self.inputs.deletions_stopped.is_none() && !node.control_plane;
        let update = match &machine.revision {
            // An earlier release made it, and from the pool as it still is.
            None if machine.spec.pool_hash == pool.hash => {
                self.attempt(RetryKey::Update, [Effect::RecordRevision(wanted.clone())]);
                return false;
            }
            Some(own) if may_write => {
                self.node_update(node, own, wanted).or_else(|| server_update(own, wanted))
            }
            _ => None,
        };
        let Some((effect, revision)) = update else { return true };
        if self.attempt(RetryKey::Update, [effect, Effect::RecordRevision(Arc::new(revision))]) {
            let message = "it is given its pool's changed labels, taints or server labels";
            self.notify(
                Subject::Node(node.name.clone()),
                Reason::of(ReasonCode::UpdatedInPlace, message),
                false,
            );
        }
        false
    }

    /// What to do, and the revision that the node then has.
    fn node_update(&self, node: &Node, own: &Revision, wanted: &Revision) -> Option<(Effect, Revision)> {
        let evicts_nothing =
            |taint: &&Taint| taint.effect != TaintEffect::NoExecute || own.taints.contains(taint);
        let taints = || wanted.taints.iter().filter(evicts_nothing);
        let outdated_labels = self.outdated_labels(own, wanted);
        let mut present = own.labels.clone();
        let shown = outdated_labels.iter().filter(|&(key, value)| node.labels.get(key) == Some(value));
        present.extend(shown.map(|(key, value)| (key.clone(), value.clone())));
        if present == wanted.labels && own.taints.iter().eq(taints()) {
            return None;
        }
        let taints: Vec<_> = taints().cloned().collect();
        let mut labels = LabelChanges::between(&present, &wanted.labels);
        labels.remove.retain(|key| !self.is_given_to_new_nodes(key));
        let changes = NodeChanges {
            labels,
            add_taints: taints.iter().filter(|taint| !own.taints.contains(taint)).cloned().collect(),
            remove_taints: own.taints.iter().filter(|taint| !taints.contains(taint)).cloned().collect(),
        };
        let revision = Revision { labels: wanted.labels.clone(), taints, outdated_labels, ..own.clone() };
        Some((Effect::UpdateNode { node: node.name.clone(), changes }, revision))
    }

    fn outdated_labels(&self, own: &Revision, wanted: &Revision) -> Labels {
        let booted_with = &self.inputs.machine.spec.node.labels;
        let is_outdated = |&(key, value): &(&Name, &Name)| match wanted.labels.get(key) {
            _ if booted_with.get(key) != Some(value) => false,
            Some(wanted) => wanted != value,
            None => !self.is_given_to_new_nodes(key),
        };
        let outdated = own.outdated_labels.iter().chain(&own.labels).filter(is_outdated);
        outdated.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// The pool may have repeated a label that its nodes get anyway, such as their architecture.
    fn is_given_to_new_nodes(&self, key: &Name) -> bool {
        self.inputs.pool.offerings.iter().any(|offering| offering.node.labels.contains_key(key))
    }
}

fn server_update(own: &Revision, wanted: &Revision) -> Option<(Effect, Revision)> {
    (own.server_labels != wanted.server_labels).then(|| {
        let changes = LabelChanges::between(&own.server_labels, &wanted.server_labels);
        (
            Effect::LabelServer(changes),
            Revision { server_labels: wanted.server_labels.clone(), ..own.clone() },
        )
    })
}
