//! A pool's subnets, security groups, key and tags, checked against the account.

use std::sync::Arc;

use serde::Deserialize;
use slipway_api::spelling::suggest;
use slipway_api::{Ec2Spec, Problem};
use slipway_planner::ReasonCode;

use super::spec::field;
use crate::aws::client::Api;
use crate::aws::params::Params;
use crate::aws::region::Region;
use crate::aws::wire::Set;
use crate::catalogue::CatalogueError;
use crate::ownership::OWNERSHIP_LABELS;
use crate::syncs::SyncCache;

/// EC2 allows 50, and Slipway sets five.
const MAX_TAGS: usize = 45;
const VOLUME_TYPES: [&str; 3] = ["gp3", "gp2", "standard"];

pub struct ResolvedVpc {
    pub subnets: Vec<VpcResource>,
    pub security_groups: Vec<String>,
    pub public_key: Option<String>,
}

/// A subnet, security group or key pair, with the fields of each that matter.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VpcResource {
    #[serde(rename = "subnetId", alias = "groupId", alias = "keyName")]
    pub id: String,
    group_name: Option<String>,
    #[serde(default)]
    vpc_id: String,
    #[serde(default, rename = "availabilityZone")]
    pub zone: String,
    #[serde(default, rename = "ipv6CidrBlockAssociationSet")]
    ipv6_ranges: Set<Ipv6Range>,
    public_key: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Ipv6Range {
    #[serde(rename = "ipv6CidrBlockState")]
    association: Association,
}

#[derive(Clone, Deserialize)]
struct Association {
    state: String,
}

impl ResolvedVpc {
    pub fn require_ipv6(&self) -> Result<(), Problem> {
        let is_gone = |range: &Ipv6Range| {
            ["disassociat", "fail"].iter().any(|it| range.association.state.starts_with(it))
        };
        let has_range = |subnet: &VpcResource| !subnet.ipv6_ranges.items.iter().all(is_gone);
        let Some(index) = self.subnets.iter().position(|subnet| !has_range(subnet)) else { return Ok(()) };
        let message = format!(
            "the cluster's pods use IPv6, and {} has no IPv6 range; add one, or use another subnet",
            self.subnets[index].id
        );
        Err(Problem::of(ReasonCode::NoIPv6, field(&format!("subnets[{index}]")), message))
    }
}

impl VpcResource {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.group_name.as_deref().into_iter().chain([self.id.as_str()])
    }
}

struct ResourceKind {
    noun: &'static str,
    reason: ReasonCode,
}

const SUBNET: ResourceKind = ResourceKind { noun: "subnet", reason: ReasonCode::UnknownSubnet };
const SECURITY_GROUP: ResourceKind =
    ResourceKind { noun: "security group of the subnets' VPC", reason: ReasonCode::UnknownSecurityGroup };
const KEY_PAIR: ResourceKind = ResourceKind { noun: "key pair", reason: ReasonCode::UnknownSSHKey };

pub struct Vpc {
    region: Arc<Region>,
    resources: SyncCache<Vec<VpcResource>>,
}

impl Vpc {
    pub fn new(region: Arc<Region>) -> Self {
        Self { region, resources: SyncCache::default() }
    }

    pub async fn resolve(&self, spec: &Ec2Spec, lifetime: u64) -> Result<ResolvedVpc, CatalogueError> {
        check_alone(spec)?;
        let mut subnets: Vec<VpcResource> = Vec::new();
        for (index, id) in spec.subnets.iter().enumerate() {
            let field = field(&format!("subnets[{index}]"));
            let subnet = self.find(&SUBNET, Params::new("DescribeSubnets"), id, &field, lifetime).await?;
            if let Some(first) = subnets.first().filter(|first| first.vpc_id != subnet.vpc_id) {
                let message = format!("{id} is not in {} like the first; give each VPC a pool", first.vpc_id);
                return Err(Problem::invalid(field, message).into());
            }
            subnets.push(subnet);
        }
        let vpc = subnets.first().map(|subnet| &subnet.vpc_id);
        let mut security_groups = Vec::new();
        for (index, name) in spec.security_groups.iter().enumerate() {
            let params = Params::new("DescribeSecurityGroups").filter("vpc-id", vpc);
            let field = field(&format!("securityGroups[{index}]"));
            security_groups.push(self.find(&SECURITY_GROUP, params, name, &field, lifetime).await?.id);
        }
        let mut public_key = None;
        if let Some(name) = &spec.key_name {
            let params = Params::new("DescribeKeyPairs").set("IncludePublicKey", true);
            public_key = self.find(&KEY_PAIR, params, name, &field("keyName"), lifetime).await?.public_key;
        }
        Ok(ResolvedVpc { subnets, security_groups, public_key })
    }

    async fn find(
        &self,
        kind: &ResourceKind,
        params: Params,
        wanted: &str,
        field: &str,
        lifetime: u64,
    ) -> Result<VpcResource, CatalogueError> {
        let is_wanted = |resource: &VpcResource| resource.names().any(|name| name == wanted.trim());
        let (freshness, ask) =
            (self.region.syncs.within(lifetime), self.region.client.all(Api::Ec2, &params));
        let all =
            self.resources.get_with(&params.key(), freshness, |all| all.iter().any(is_wanted), ask).await?;
        all.iter().find(|resource| is_wanted(resource)).cloned().ok_or_else(|| {
            let fix = suggest(wanted, all.iter().flat_map(VpcResource::names));
            let message = format!("{wanted:?} is no {} in {}; {fix}", kind.noun, self.region.client.region());
            Problem::of(kind.reason, field, message).into()
        })
    }
}

/// What needs no call to check.
fn check_alone(spec: &Ec2Spec) -> Result<(), Problem> {
    let invalid = |key: &str, message: &str| Err(Problem::invalid(field(key), message));
    if spec.instance_types.is_empty() {
        return invalid("instanceTypes", "name at least one instance type, or a pattern such as m7g.*");
    }
    if spec.subnets.is_empty() {
        return invalid("subnets", "name at least one subnet by its ID");
    }
    if !VOLUME_TYPES.contains(&spec.volume_type()) {
        return invalid("rootVolume.type", &suggest(spec.volume_type(), VOLUME_TYPES));
    }
    if spec.tags.len() > MAX_TAGS {
        return invalid(
            "tags",
            &format!("there is room for {MAX_TAGS} tags beside Slipway's own; remove some"),
        );
    }
    for (key, value) in &spec.tags {
        let place = format!("tags[{key:?}]");
        if OWNERSHIP_LABELS.contains(&key.as_str()) || key.to_lowercase().starts_with("aws:") {
            return invalid(&place, "this key is reserved; choose another");
        }
        if !(1..=127).contains(&key.chars().count()) || value.chars().count() > 256 {
            return invalid(&place, "use 1 to 127 characters in the key and up to 256 in the value");
        }
    }
    Ok(())
}
