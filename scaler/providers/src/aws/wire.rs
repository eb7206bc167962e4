//! The shapes that all of AWS's XML replies share.

use std::collections::BTreeMap;

use serde::Deserialize;

/// A list. EC2 calls its entries `item`, and Auto Scaling `member`.
#[derive(Clone, Deserialize)]
pub struct Set<T> {
    #[serde(rename = "item", alias = "member", default = "Vec::new")]
    pub items: Vec<T>,
}

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self { items: Vec::new() }
    }
}

/// The list must be there, so that a reply from something else is never taken for an empty one.
#[derive(Deserialize)]
pub struct Page<T> {
    #[serde(
        rename = "reservationSet",
        alias = "imagesSet",
        alias = "subnetSet",
        alias = "securityGroupInfo"
    )]
    #[serde(alias = "instanceTypeSet", alias = "instanceTypeOfferingSet", alias = "spotPriceHistorySet")]
    #[serde(alias = "launchTemplateVersionSet", alias = "keySet", alias = "AutoScalingGroups")]
    #[serde(alias = "Activities", alias = "LaunchConfigurations")]
    pub set: Set<T>,
    #[serde(rename = "nextToken", alias = "NextToken")]
    pub next_token: Option<String>,
}

/// Auto Scaling puts its page one level down.
#[derive(Deserialize)]
pub struct Wrapped<T> {
    #[serde(rename = "DescribeAutoScalingGroupsResult")]
    #[serde(alias = "DescribeScalingActivitiesResult", alias = "DescribeLaunchConfigurationsResult")]
    pub page: Page<T>,
}

/// A reply that says nothing but that the call worked.
#[derive(Deserialize)]
pub struct Done {}

#[derive(Clone, Deserialize)]
pub struct Tag {
    #[serde(alias = "Key")]
    key: String,
    #[serde(alias = "Value", default)]
    value: String,
}

impl Set<Tag> {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.items.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.items.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect()
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockDevice {
    #[serde(alias = "DeviceName")]
    pub device_name: String,
    #[serde(alias = "Ebs")]
    ebs: Option<Ebs>,
}

#[derive(Clone, Deserialize)]
struct Ebs {
    #[serde(rename = "volumeSize", alias = "VolumeSize")]
    size: Option<u32>,
}

impl BlockDevice {
    pub fn size_gib(&self) -> Option<u32> {
        self.ebs.as_ref()?.size
    }
}

/// As Kubernetes spells it. Macs are `x86_64_mac` and `arm64_mac`, and so are left out.
pub fn architecture(awss: &str) -> Option<&'static str> {
    match awss {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}
