//! The one cloud that a pool buys from.

use serde::Serialize;

use super::aws::{AutoScalingGroupSpec, Ec2Spec};
use super::hetzner::HetznerSpec;

/// Match on it without a wildcard, so that the compiler lists what a new cloud must decide.
///
/// It serialises as it stands in a spec: `{"hetzner": {...}}`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CloudSpec<'a> {
    Hetzner(&'a HetznerSpec),
    Ec2(&'a Ec2Spec),
    AutoScalingGroup(&'a AutoScalingGroupSpec),
}

impl CloudSpec<'_> {
    /// Its path in a NodePool, for messages.
    pub fn field(self) -> &'static str {
        match self {
            Self::Hetzner(_) => "spec.hetzner",
            Self::Ec2(_) => "spec.ec2",
            Self::AutoScalingGroup(_) => "spec.autoScalingGroup",
        }
    }

    /// Whether its servers have an address in a private network.
    pub fn has_private_network(self) -> bool {
        match self {
            Self::Hetzner(hetzner) => hetzner.network.is_some(),
            Self::Ec2(_) | Self::AutoScalingGroup(_) => true,
        }
    }

    /// Whether the cloud decides how servers boot, so that they cannot be given a ticket.
    pub(super) fn brings_user_data(self) -> bool {
        match self {
            Self::Hetzner(_) | Self::Ec2(_) => false,
            Self::AutoScalingGroup(_) => true,
        }
    }
}
