//! AWS: EC2 instances that Slipway launches itself, and Auto Scaling groups that it resizes.

mod client;
mod credentials;
mod ec2;
mod error;
mod group;
mod instance_types;
mod instances;
mod params;
mod prices;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_planner::{CloudError, CloudErrorKind, Name, OfferingId};

use self::client::Client;
pub use self::ec2::Ec2;
pub use self::group::{Groups, discover_groups};
use self::instance_types::InstanceTypes;
use self::instances::Instances;
use self::prices::Prices;
use super::cache::Syncs;
use super::{INSTANCE_TYPE_LABEL, Launch, Offer};
use crate::api::{AutoScalingGroupSpec, Problem, REGION_LABEL, ZONE_LABEL};

pub const EC2: &str = "ec2";
pub const GROUPS: &str = "asg";

const MAX_USER_DATA: usize = 16 * 1024;
/// On Nodes: `spot` or `on-demand`.
const CAPACITY_TYPE_LABEL: &str = "slipway.dev/capacity-type";
/// Most instance types share 28 attachments among volumes and network interfaces.
const VOLUMES_PER_INSTANCE: u32 = 25;

/// How many syncs an answer is good for.
mod lifetime {
    pub const IMAGES: u64 = 1;
    pub const SPOT_PRICES: u64 = 3;
    pub const NETWORK: u64 = 12;
    pub const CATALOGUE: u64 = 96;
    /// A purchase does not wait for a refresh.
    pub const ANY: u64 = u64::MAX;
}

pub fn key(kind: &str, region: &str) -> Name {
    format!("{kind}/{}", region.trim().to_lowercase()).into()
}

/// Empty if neither the pool nor the environment names one.
pub fn region_of(group: &AutoScalingGroupSpec) -> String {
    group.region.clone().unwrap_or_else(default_region)
}

fn default_region() -> String {
    variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or_default()
}

/// Trimmed, and unset if empty, as values from Secrets and charts need.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// What both kinds of pool need of one region.
struct Region {
    key: Name,
    client: Arc<Client>,
    syncs: Syncs,
    instances: Instances,
    types: InstanceTypes,
    prices: Prices,
}

impl Region {
    fn new(kind: &str, name: &str, field: &str) -> Result<Self, Problem> {
        let client = Arc::new(Client::new(name, field)?);
        Ok(Self {
            key: key(kind, name),
            syncs: Syncs::default(),
            instances: Instances::new(client.clone()),
            types: InstanceTypes::new(client.clone()),
            prices: Prices::new(client.clone()),
            client,
        })
    }

    /// Unlike a Hetzner server, an instance that exists has nothing left to be done to it.
    async fn already_launched(&self, provider_id: &str) -> Result<Launch, CloudError> {
        let unseen =
            || CloudError::new(CloudErrorKind::Transient, format!("AWS does not show {provider_id}"));
        self.server_by_id(provider_id).await?.map(Launch::complete).ok_or_else(unseen)
    }

    /// The parts of an offer that follow from what and where it is.
    fn offer(&self, instance_type: &str, zone: &str, spot: bool) -> Offer {
        let topology = [
            (INSTANCE_TYPE_LABEL, instance_type),
            (REGION_LABEL, self.client.region()),
            (ZONE_LABEL, zone),
            (CAPACITY_TYPE_LABEL, if spot { "spot" } else { "on-demand" }),
        ];
        Offer {
            id: OfferingId {
                cloud: self.key.clone(),
                server_type: instance_type.into(),
                location: zone.into(),
                spot,
            },
            in_stock: true,
            topology_labels: topology.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            expected_labels: BTreeMap::from([("topology.ebs.csi.aws.com/zone".to_owned(), zone.to_owned())]),
            volume_limits: [("ebs.csi.aws.com".into(), VOLUMES_PER_INSTANCE)].into(),
            ..Offer::default()
        }
    }
}
