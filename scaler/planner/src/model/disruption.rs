use std::time::Duration;

use crate::{Name, PodKey, Selector};

/// When and how fast a pool's nodes may go.
#[derive(Debug, Clone, PartialEq)]
pub struct Disruption {
    /// How many nodes may be leaving at once.
    pub budget: Budget,
    /// If there are any, nodes leave by choice only within one.
    pub windows: Vec<Window>,
    /// Remove nodes whose pods fit elsewhere.
    pub shrink: bool,
    /// How long a node must have been unneeded.
    pub idle_after: Duration,
    /// A node that is fuller than this, in CPU or memory, stays.
    pub max_utilization_percent: u32,
    /// No node goes for this long after the pool has grown.
    pub delay_after_add: Duration,
    /// No node goes for this long after a drain has failed.
    pub delay_after_failure: Duration,
    pub hold_paid_hour: bool,
    /// Replace nodes by a cheaper one.
    pub replace: bool,
    pub min_saving_percent: u32,
    /// Replace nodes that differ from the pool or its newest image.
    pub roll: bool,
    pub max_node_age: Option<Duration>,
    /// Replace a node that has been NotReady for this long.
    pub repair_after: Option<Duration>,
    /// A drain that takes longer, grace periods aside, is undone.
    pub drain_timeout: Duration,
    /// Pods that neither buy nor keep a node.
    pub ignored_pods: Vec<PodMatch>,
    pub kept_by_system_pods: bool,
    pub kept_by_local_storage: bool,
    pub kept_by_custom_controllers: bool,
}

impl Default for Disruption {
    fn default() -> Self {
        Self {
            budget: Budget::Percent(10),
            windows: Vec::new(),
            shrink: true,
            idle_after: Duration::from_mins(5),
            max_utilization_percent: 100,
            delay_after_add: Duration::ZERO,
            delay_after_failure: Duration::from_mins(3),
            hold_paid_hour: true,
            replace: true,
            min_saving_percent: 15,
            roll: true,
            max_node_age: None,
            repair_after: Some(Duration::from_mins(10)),
            drain_timeout: Duration::from_mins(10),
            ignored_pods: Vec::new(),
            kept_by_system_pods: true,
            kept_by_local_storage: true,
            kept_by_custom_controllers: true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    Nodes(u32),
    /// Of the pool's nodes, rounded up.
    Percent(u32),
}

/// A span of each week, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    /// From Monday 00:00.
    pub start: Duration,
    pub length: Duration,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodMatch {
    pub namespace: Option<Name>,
    pub selector: Selector,
}

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodBudget {
    pub key: PodKey,
    pub selector: Selector,
    pub disruptions_allowed: u32,
}
