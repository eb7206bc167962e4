//! A pool's settings for AWS.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::values::{Scalar, is_default};

/// Launch EC2 instances.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ec2Spec {
    /// Such as `eu-central-1`.
    pub region: String,
    /// Names, or patterns such as `m7g.*`. Architectures may mix; the cheapest that fits and is in stock wins.
    pub instance_types: Vec<String>,
    /// Subnet IDs, all in one VPC. Their zones are the pool's locations.
    pub subnets: Vec<String>,
    pub image: Ec2Image,
    /// IDs or names. Default: the VPC's default group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub security_groups: Vec<String>,
    /// Name or ARN.
    pub instance_profile: Option<String>,
    /// The name of an EC2 key pair.
    pub key_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_volume: RootVolume,
    /// Default `[on-demand]`. With both, spot is cheaper and so is tried first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capacity_types: Vec<CapacityType>,
    /// Default: as the subnet says.
    #[serde(rename = "publicIPv4")]
    pub public_ipv4: Option<bool>,
    /// Tags for instances and their volumes, beside Slipway's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// What an on-demand hour costs by instance type, volume included. Default: AWS's list prices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hourly_prices: BTreeMap<String, Scalar>,
}

/// The AMI to boot: the newest that matches, for each instance type's architecture.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.id) != (has(self.name) || has(self.tags))")
    .message("set either id, or one or both of name and tags"))]
pub struct Ec2Image {
    pub id: Option<String>,
    /// May hold `*` and `?`.
    pub name: Option<String>,
    /// Such as `{slipway.dev/image: node}`. All must match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// Account IDs, `self` or `amazon`. Default `[self]`: anyone can publish an AMI under any name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owners: Vec<Scalar>,
}

/// Deleted with its instance.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RootVolume {
    /// Default 40, or the AMI's size if that is larger.
    #[serde(rename = "sizeGiB")]
    pub size_gib: Option<u32>,
    /// Default `gp3`.
    pub r#type: Option<String>,
    /// Default true.
    pub encrypted: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    OnDemand,
    Spot,
}

/// Drive an Auto Scaling group, which keeps its own launch template and bootstrap.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoScalingGroupSpec {
    pub name: String,
    /// Default: `AWS_REGION`.
    pub region: Option<String>,
    /// What an hour of one instance costs. Default: AWS's on-demand list price.
    pub hourly_price: Option<Scalar>,
}

impl Ec2Spec {
    /// `rootVolume.type`, or its default.
    pub fn volume_type(&self) -> &str {
        self.root_volume.r#type.as_deref().unwrap_or("gp3")
    }
}
