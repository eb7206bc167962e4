//! The Auto Scaling calls.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use slipway_controller::group::{self, GroupApi, GroupState};
use slipway_planner::{CloudError, CloudErrorKind};

use crate::aws::client::{Api, Client};
use crate::aws::error::failure_after_launch;
use crate::aws::params::Params;
use crate::aws::wire::{Done, Set, Tag};

const RECENT_ACTIVITIES: u32 = 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Group {
    #[serde(rename = "AutoScalingGroupName")]
    pub name: String,
    pub min_size: u32,
    pub max_size: u32,
    pub desired_capacity: u32,
    pub desired_capacity_type: Option<String>,
    #[serde(default)]
    pub availability_zones: Set<String>,
    #[serde(default)]
    pub instances: Set<Member>,
    #[serde(default)]
    pub tags: Set<Tag>,
    #[serde(default)]
    suspended_processes: Set<Process>,
    pub launch_configuration_name: Option<String>,
    pub launch_template: Option<TemplateName>,
    pub mixed_instances_policy: Option<MixedInstancesPolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Member {
    pub instance_id: String,
    lifecycle_state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    process_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TemplateName {
    pub launch_template_id: Option<String>,
    pub launch_template_name: Option<String>,
    pub version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct MixedInstancesPolicy {
    pub launch_template: MixedTemplate,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct MixedTemplate {
    pub launch_template_specification: Option<TemplateName>,
    #[serde(default)]
    pub overrides: Set<Override>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Override {
    pub instance_type: Option<String>,
    pub instance_requirements: Option<Requirements>,
    pub weighted_capacity: Option<String>,
}

/// A choice of types by their attributes. Launch templates spell it in lower case.
#[derive(Clone, Deserialize)]
pub struct Requirements {
    #[serde(rename = "VCpuCount", alias = "vCpuCount")]
    pub cpus: Range,
    #[serde(rename = "MemoryMiB", alias = "memoryMiB")]
    pub memory_mib: Range,
}

#[derive(Clone, Deserialize)]
pub struct Range {
    #[serde(alias = "Min")]
    pub min: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Activity {
    start_time: Timestamp,
    status_code: String,
    #[serde(default)]
    status_message: String,
    #[serde(default)]
    description: String,
}

impl Group {
    pub fn has_suspended(&self, process: &str) -> bool {
        self.suspended_processes.items.iter().any(|suspended| suspended.process_name == process)
    }
}

impl Client {
    pub async fn groups(&self) -> Result<Vec<Group>, CloudError> {
        self.all(Api::AutoScaling, &Params::new("DescribeAutoScalingGroups").set("MaxRecords", 100)).await
    }

    pub async fn group(&self, name: &str) -> Result<Option<Group>, CloudError> {
        let params = Params::new("DescribeAutoScalingGroups").list("AutoScalingGroupNames.member", [name]);
        Ok(self.all(Api::AutoScaling, &params).await?.pop())
    }
}

pub struct GroupClient {
    pub client: Arc<Client>,
    pub group: String,
}

#[async_trait]
impl GroupApi for GroupClient {
    async fn describe(&self) -> Result<GroupState, CloudError> {
        let group = self.client.group(&self.group).await?.ok_or_else(|| {
            let message = format!("the Auto Scaling group {:?} no longer exists", self.group);
            CloudError::new(CloudErrorKind::Misconfigured, message)
        })?;
        let members = group.instances.items.into_iter().map(|Member { instance_id, lifecycle_state }| {
            group::GroupMember {
                instance: instance_id,
                is_live: lifecycle_state == "InService" || lifecycle_state.starts_with("Pending"),
                is_leaving: lifecycle_state.starts_with("Terminat"),
            }
        });
        Ok(GroupState {
            min: group.min_size,
            max: group.max_size,
            desired: group.desired_capacity,
            members: members.collect(),
        })
    }

    async fn recent_activities(&self) -> Result<Vec<group::Activity>, CloudError> {
        let params = Params::new("DescribeScalingActivities")
            .set("AutoScalingGroupName", &self.group)
            .set("MaxRecords", RECENT_ACTIVITIES);
        let activities = self.client.page::<Activity>(Api::AutoScaling, &params).await?.set.items;
        let activities = activities.into_iter().map(|activity| group::Activity {
            started: activity.start_time,
            is_launch: activity.description.starts_with("Launching"),
            failure: matches!(activity.status_code.as_str(), "Failed" | "Cancelled")
                .then(|| failure_after_launch(&activity.status_message)),
        });
        Ok(activities.collect())
    }

    async fn set_desired_capacity(&self, capacity: u32) -> Result<(), CloudError> {
        let params = Params::new("SetDesiredCapacity")
            .set("AutoScalingGroupName", &self.group)
            .set("DesiredCapacity", capacity)
            .set("HonorCooldown", false);
        Ok(self.client.call(Api::AutoScaling, &params).await.map(|Done {}| ())?)
    }

    async fn terminate(&self, instance: &str, lower_capacity: bool) -> Result<(), CloudError> {
        let params = Params::new("TerminateInstanceInAutoScalingGroup")
            .set("InstanceId", instance)
            .set("ShouldDecrementDesiredCapacity", lower_capacity);
        Ok(self.client.call(Api::AutoScaling, &params).await.map(|Done {}| ())?)
    }
}
