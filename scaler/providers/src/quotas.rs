//! Which of an account's quotas a server counts against.

use slipway_planner::{Name, OfferingId};

use crate::cloud_key::CloudKey;

/// Hetzner limits shared and dedicated cores apart. EC2 has one quota for the standard families, and one for each
/// kind of accelerated or special one.
pub fn quota_of(offering: &OfferingId) -> Name {
    let family =
        offering.server_type.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default();
    Name::from(match CloudKey::parse(&offering.cloud) {
        Some(CloudKey::Hetzner) if family == "ccx" => "dedicated",
        Some(CloudKey::Hetzner) => "shared",
        Some(CloudKey::Ec2 { .. } | CloudKey::AutoScalingGroups { .. }) => match family {
            "vt" | "gr" => "g",
            "dl" | "f" | "g" | "hpc" | "inf" | "mac" | "p" | "trn" | "u" | "x" => family,
            _ => "standard",
        },
        None => "standard",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_that_share_a_quota_are_told_from_those_that_do_not() {
        for (cloud, types, quota) in [
            ("hetzner", &["cx23", "cax11", "cpx42"][..], "shared"),
            ("hetzner", &["ccx13"], "dedicated"),
            (
                "ec2/eu-west-1",
                &["m7i.large", "t4g.nano", "im4gn.large", "d3.xlarge", "h1.2xlarge"],
                "standard",
            ),
            ("ec2/eu-west-1", &["g4dn.xlarge", "gr6.4xlarge", "vt1.3xlarge"], "g"),
            ("ec2/eu-west-1", &["inf2.xlarge"], "inf"),
            ("ec2/eu-west-1", &["u-6tb1.metal", "u7i-12tb.224xlarge"], "u"),
        ] {
            for &server_type in types {
                let offering = OfferingId {
                    cloud: cloud.into(),
                    server_type: server_type.into(),
                    ..OfferingId::default()
                };
                assert_eq!(&*quota_of(&offering), quota, "{server_type}");
            }
        }
    }
}
