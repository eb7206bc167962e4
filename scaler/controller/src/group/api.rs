//! What a resizer asks of its group and of the Machines.

use std::collections::BTreeSet;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use slipway_planner::CloudError;

/// The calls to one group.
#[async_trait]
pub trait GroupApi: Send + Sync {
    async fn describe(&self) -> Result<GroupState, CloudError>;
    async fn recent_activities(&self) -> Result<Vec<Activity>, CloudError>;
    /// Sent once: after any failure, the group is read again before a number is chosen.
    async fn set_desired_capacity(&self, capacity: u32) -> Result<(), CloudError>;
    /// Sent once: a repeat could lower the capacity again, and AWS would then choose a victim.
    async fn terminate(&self, instance: &str, lower_capacity: bool) -> Result<(), CloudError>;
}

pub struct GroupState {
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    pub members: Vec<GroupMember>,
}

pub struct GroupMember {
    pub instance: String,
    /// It counts towards the desired capacity.
    pub is_live: bool,
    pub is_leaving: bool,
}

#[derive(Debug, Clone)]
pub struct Activity {
    pub started: Timestamp,
    pub is_launch: bool,
    pub failure: Option<CloudError>,
}

/// A group's orders, kept on the Machines so that they outlive the scaler.
#[async_trait]
pub trait OrderStore: Send + Sync {
    /// Straight from the API server, and of every pool: an instance is never given to two Machines.
    async fn machines(&self) -> Result<Vec<OrderingMachine>, CloudError>;
    async fn read(&self, machine: &str) -> Result<Option<GroupOrder>, CloudError>;
    async fn write(&self, machine: &str, order: Option<&GroupOrder>) -> Result<(), CloudError>;
}

pub struct OrderingMachine {
    pub name: String,
    pub order: Option<GroupOrder>,
    /// The instance that its status or its adoption names.
    pub recorded_instance: Option<String>,
    pub is_deleting: bool,
}

impl OrderingMachine {
    pub(super) fn instance(&self) -> Option<String> {
        self.recorded_instance.clone().or_else(|| self.order.as_ref()?.instance.clone())
    }

    pub(super) fn awaits_instance_from(&self, group: &str) -> bool {
        !self.is_deleting
            && self.instance().is_none()
            && self.order.as_ref().is_some_and(|order| order.group == group)
    }
}

/// Written before the group is asked for anything. No field relies on two clocks agreeing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupOrder {
    pub group: String,
    /// The desired capacity that covers this Machine.
    pub target: u32,
    /// Instances that were there before, and so do not fill this order. One whose Machine goes may be dead, and still listed.
    pub earlier_instances: BTreeSet<String>,
    /// When the group's latest activity began. Only later failures concern this order.
    pub earlier_activity: Option<Timestamp>,
    /// The instance that filled it.
    pub instance: Option<String>,
}
