//! The fill order of a burst's nodes, which flags, taints and Events call waves.

use super::name::Name;
use super::node::Node;

/// `PreferNoSchedule` taints. The scheduler prefers the node with the fewest, so each wave has one more.
pub const WAVE_TAINTS: [&str; 3] =
    ["slipway.dev/after-wave-1", "slipway.dev/after-wave-2", "slipway.dev/after-wave-3"];

/// Some of a burst's new nodes, which get only the pods that the waves before them have no room for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    /// Every node is in it, unless it was given another.
    #[default]
    First,
    Second,
    Third,
    Last,
}

impl Wave {
    /// The keys of the taints that its nodes have.
    pub fn taints(self) -> &'static [&'static str] {
        &WAVE_TAINTS[..self as usize]
    }

    /// Whether the node has these taints, and no other wave's.
    pub fn is_marked_on(self, node: &Node) -> bool {
        let has = |key: &&str| node.taints.iter().any(|taint| &*taint.key == *key);
        WAVE_TAINTS.iter().all(|key| has(key) == self.taints().contains(key))
    }
}

/// Give the Node the taints of this wave, and take those of any other away.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WaveChange {
    pub node: Name,
    pub wave: Wave,
}
