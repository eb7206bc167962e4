//! A pool's settings for AWS.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Launch EC2 instances.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ec2Spec {
    pub region: String,
    pub instance_types: Vec<String>,
    pub subnets: Vec<String>,
}

/// Drive an Auto Scaling group, which keeps its own launch template and bootstrap.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoScalingGroupSpec {
    pub name: String,
    /// Default: `AWS_REGION`.
    pub region: Option<String>,
}
