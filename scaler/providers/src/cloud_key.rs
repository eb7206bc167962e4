//! The name under which pools and Machines refer to a cloud. Machines store it, so its form never changes.

use slipway_api::{CloudSpec, NodePoolSpec};
use slipway_planner::Name;

use crate::{aws, hetzner};

/// A stored key, parsed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CloudKey<'a> {
    Hetzner,
    Ec2 { region: &'a str },
    AutoScalingGroups { region: &'a str },
}

impl<'a> CloudKey<'a> {
    /// `None` for a cloud of a later release.
    pub fn parse(key: &'a str) -> Option<Self> {
        match key.split_once('/').unwrap_or((key, "")) {
            (hetzner::KEY, "") => Some(Self::Hetzner),
            (aws::EC2, region) => Some(Self::Ec2 { region }),
            (aws::GROUPS, region) => Some(Self::AutoScalingGroups { region }),
            _ => None,
        }
    }
}

/// The key of the cloud that a pool buys from.
pub fn key_of(pool: &NodePoolSpec) -> Name {
    match pool.cloud() {
        Ok(CloudSpec::Hetzner(_)) => hetzner::KEY.into(),
        Ok(CloudSpec::Ec2(ec2)) => aws::key(aws::EC2, &ec2.region),
        Ok(CloudSpec::AutoScalingGroup(group)) => aws::key(aws::GROUPS, &aws::region_of(group)),
        // Such a pool is invalid and buys nothing, but the planner wants a key for every pool.
        Err(_) => hetzner::KEY.into(),
    }
}

/// Whether the cloud of this key knows of a server from the moment that it has made it.
pub fn is_consistent(key: &str) -> bool {
    match CloudKey::parse(key) {
        Some(CloudKey::Hetzner) => true,
        Some(CloudKey::Ec2 { .. } | CloudKey::AutoScalingGroups { .. }) | None => false,
    }
}
