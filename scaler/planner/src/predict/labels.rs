//! How the labels of real nodes differ from the declared ones, and what that says of a new node's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::witness::Witness;
use super::{Likeness, Prediction};
use crate::Name;
use crate::rules::HOSTNAME;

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Seen {
    Is(Name),
    /// It has the value of this declared label.
    SameAs(Name),
    /// Each node has a value of its own.
    PerNode,
    /// Some nodes have it, and nothing tells which or with what value.
    Varies,
    /// It is declared, and no node has it.
    Missing,
}

pub(super) type Differences = BTreeMap<Name, Seen>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Label<'a> {
    Is(&'a Name),
    PerNode,
    Absent,
    /// The node may get it, with any value.
    Unknown,
}

/// What these nodes of one offering have in common that is not declared so.
pub(super) fn shared_by(witnesses: &[&Witness]) -> Differences {
    let mut shared = Differences::new();
    for witness in witnesses {
        let declared = &witness.offering.node.labels;
        let keys = witness.node.labels.keys().chain(declared.keys());
        for key in keys.filter(|key| &***key != HOSTNAME && !key.starts_with("slipway.dev/")) {
            let Some(seen) = difference(witness, key).filter(|_| !shared.contains_key(key)) else { continue };
            if witnesses.iter().all(|other| difference(other, key).as_ref() == Some(&seen)) {
                shared.insert(key.clone(), seen);
            } else if !declared.contains_key(key) {
                shared.insert(key.clone(), Seen::Varies);
            }
        }
    }
    shared
}

pub(super) fn difference(witness: &Witness, key: &Name) -> Option<Seen> {
    let declared = &witness.offering.node.labels;
    let repeated = |value| REPEATED.into_iter().find(|other| declared.get(*other) == Some(value));
    match (witness.node.labels.get(key), declared.get(key)) {
        (value, declared) if value == declared => None,
        (None, _) => Some(Seen::Missing),
        (Some(value), Some(_)) => Some(Seen::Is(value.clone())),
        (Some(value), None) if value.contains(&*witness.node.name) => Some(Seen::PerNode),
        (Some(value), None) => {
            Some(repeated(value).map_or(Seen::Is(value.clone()), |other| Seen::SameAs(other.into())))
        }
    }
}

/// Feature discovery can set hundreds, so those go first.
pub(super) fn bound(labels: &mut Differences) {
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
            (Some(_), Some(Some(Seen::Missing))) => Label::Absent,
            (Some(_), Some(Some(Seen::Is(value)))) if self.likeness == Likeness::SameOffering => {
                Label::Is(value)
            }
            (Some(declared), _) => Label::Is(declared),
            _ if self.likeness == Likeness::SamePool && is_hardware(key) => Label::Unknown,
            (None, Some(Some(Seen::Is(value)))) => Label::Is(value),
            (None, Some(Some(Seen::SameAs(other)))) => {
                self.declared.labels.get(other).map_or(Label::Unknown, Label::Is)
            }
            (None, Some(Some(Seen::PerNode))) => Label::PerNode,
            (None, Some(None)) if self.samples().any(|sample| sample.settled) => Label::Absent,
            (None, _) => Label::Unknown,
        }
    }

    /// Whether it is a hardware label that the pool's other types have. No pod can count on it, but room is kept for
    /// the DaemonSets that select it.
    pub fn is_likely(self, key: &str) -> bool {
        self.likeness == Likeness::SamePool
            && is_hardware(key)
            && self.samples().next().is_some()
            && self.samples().all(|sample| sample.labels.contains_key(key))
    }
}
