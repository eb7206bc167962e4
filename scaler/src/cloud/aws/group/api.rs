//! The Auto Scaling calls.

use jiff::Timestamp;
use serde::Deserialize;
use slipway_planner::{CloudError, CloudErrorKind};

use crate::cloud::aws::client::{Api, Client};
use crate::cloud::aws::params::Params;
use crate::cloud::aws::wire::{Done, Set, Tag};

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
pub struct Activity {
    pub start_time: Timestamp,
    status_code: String,
    #[serde(default)]
    pub status_message: String,
    #[serde(default)]
    description: String,
}

impl Group {
    pub fn has_suspended(&self, process: &str) -> bool {
        self.suspended_processes.items.iter().any(|suspended| suspended.process_name == process)
    }
}

impl Member {
    pub fn is_leaving(&self) -> bool {
        self.lifecycle_state.starts_with("Terminat")
    }

    /// Whether it counts towards the desired capacity.
    pub fn is_live(&self) -> bool {
        self.lifecycle_state == "InService" || self.lifecycle_state.starts_with("Pending")
    }
}

impl Activity {
    pub fn is_launch(&self) -> bool {
        self.description.starts_with("Launching")
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status_code.as_str(), "Failed" | "Cancelled")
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

    pub async fn existing_group(&self, name: &str) -> Result<Group, CloudError> {
        self.group(name).await?.ok_or_else(|| {
            CloudError::new(
                CloudErrorKind::Misconfigured,
                format!("the Auto Scaling group {name:?} no longer exists"),
            )
        })
    }

    pub async fn recent_activities(&self, group: &str) -> Result<Vec<Activity>, CloudError> {
        let params = Params::new("DescribeScalingActivities")
            .set("AutoScalingGroupName", group)
            .set("MaxRecords", RECENT_ACTIVITIES);
        Ok(self.page(Api::AutoScaling, &params).await?.set.items)
    }

    /// Sent once: after any failure, the group is read again before a number is chosen.
    pub async fn set_desired_capacity(&self, group: &str, capacity: u32) -> Result<(), CloudError> {
        let params = Params::new("SetDesiredCapacity")
            .set("AutoScalingGroupName", group)
            .set("DesiredCapacity", capacity)
            .set("HonorCooldown", false);
        Ok(self.call(Api::AutoScaling, &params).await.map(|Done {}| ())?)
    }

    /// Sent once: a repeat could lower the capacity again, and AWS would then choose a victim.
    pub async fn terminate_in_group(&self, instance: &str, lower_capacity: bool) -> Result<(), CloudError> {
        let params = Params::new("TerminateInstanceInAutoScalingGroup")
            .set("InstanceId", instance)
            .set("ShouldDecrementDesiredCapacity", lower_capacity);
        Ok(self.call(Api::AutoScaling, &params).await.map(|Done {}| ())?)
    }
}
