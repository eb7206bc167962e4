//! How the labels of real nodes differ from the declared ones, and what that says of a new node's.

use super::observed_nodes::ObservedNode;
use super::predicted_node::{Prediction, Similarity};
use crate::model::{Differences, HOSTNAME, Name, ObservedLabel};

/// Controllers and drivers repeat these under keys of their own, such as the beta ones.
const REPEATED: [&str; 4] = [
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
    "node.kubernetes.io/instance-type",
    "kubernetes.io/arch",
];

/// Labels that describe the hardware, and so say nothing of another server type.
const HARDWARE: [&str; 5] =
    ["feature.node.kubernetes.io/", "nvidia.com/", "amd.com/", "intel.com/", "k8s.amazonaws.com/accelerator"];

/// Bounds the NodePool's status.
const MOST_LABELS: usize = 150;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Label<'a> {
    Is(&'a Name),
    PerNode,
    Absent,
    /// The node may get it, with any value.
    Unknown,
}

/// What these nodes of one offering have in common that is not declared so.
pub(crate) fn shared_by(observed_nodes: &[&ObservedNode]) -> Differences {
    let mut shared = Differences::new();
    for observed in observed_nodes {
        let declared = &observed.offering.node.labels;
        let keys = observed.node.labels.keys().chain(declared.keys());
        for key in keys.filter(|key| &***key != HOSTNAME && !key.starts_with("slipway.dev/")) {
            let Some(seen) = difference(observed, key).filter(|_| !shared.contains_key(key)) else {
                continue;
            };
            if observed_nodes.iter().all(|other| difference(other, key).as_ref() == Some(&seen)) {
                shared.insert(key.clone(), seen);
            } else if !declared.contains_key(key) {
                shared.insert(key.clone(), ObservedLabel::Varies);
            }
        }
    }
    shared
}

pub(crate) fn difference(observed: &ObservedNode, key: &Name) -> Option<ObservedLabel> {
    let declared = &observed.offering.node.labels;
    let repeated = |value| REPEATED.into_iter().find(|other| declared.get(*other) == Some(value));
    match (observed.node.labels.get(key), declared.get(key)) {
        (value, declared) if value == declared => None,
        (None, _) => Some(ObservedLabel::Missing),
        (Some(value), Some(_)) => Some(ObservedLabel::Is(value.clone())),
        (Some(value), None) if value.contains(&*observed.node.name) => Some(ObservedLabel::PerNode),
        (Some(value), None) => Some(
            repeated(value)
                .map_or(ObservedLabel::Is(value.clone()), |other| ObservedLabel::SameAs(other.into())),
        ),
    }
}

/// Feature discovery can set hundreds, so those go first.
pub(crate) fn bound(labels: &mut Differences) {
    let mut keys: Vec<_> = labels.keys().cloned().collect();
    keys.sort_by_key(|key| is_hardware(key));
    keys.iter().skip(MOST_LABELS).for_each(|key| drop(labels.remove(key)));
}

fn is_hardware(key: &str) -> bool {
    HARDWARE.iter().any(|domain| key.contains(domain))
}

impl<'a> Prediction<'a> {
    pub fn label(self, key: &str) -> Label<'a> {
        let mut seen = self.samples().map(|sample| sample.labels.get(key));
        let first = seen.next().flatten();
        let agreed = seen.all(|other| other == first).then_some(first);
        match (self.declared.labels.get(key), agreed) {
            _ if key == HOSTNAME => Label::PerNode,
            (Some(_), Some(Some(ObservedLabel::Missing))) => Label::Absent,
            (Some(_), Some(Some(ObservedLabel::Is(value))))
                if self.similarity == Similarity::SameOffering =>
            {
                Label::Is(value)
            }
            (Some(declared), _) => Label::Is(declared),
            _ if self.similarity == Similarity::OtherType && is_hardware(key) => Label::Unknown,
            (None, Some(Some(ObservedLabel::Is(value)))) => Label::Is(value),
            (None, Some(Some(ObservedLabel::SameAs(other)))) => {
                self.declared.labels.get(other).map_or(Label::Unknown, Label::Is)
            }
            (None, Some(Some(ObservedLabel::PerNode))) => Label::PerNode,
            (None, Some(None)) if self.samples().any(|sample| sample.settled) => Label::Absent,
            (None, _) => Label::Unknown,
        }
    }

    /// Whether it is a hardware label that the pool's other types have. No pod can count on it, but room is kept for
    /// the DaemonSets that select it.
    pub fn is_likely(self, key: &str) -> bool {
        self.similarity == Similarity::OtherType
            && is_hardware(key)
            && self.samples().next().is_some()
            && self.samples().all(|sample| sample.labels.contains_key(key))
    }
}
