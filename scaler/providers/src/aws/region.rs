//! One AWS region, as EC2 pools and Auto Scaling groups both use it.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::{
    CLUSTER_LABEL, MACHINE_LABEL, POOL_LABEL, Problem, REGION_LABEL, SCALER_LABEL, ZONE_LABEL,
};
use slipway_planner::{CloudError, CloudErrorKind, Name, OfferingId, Server, ServerOwner, Time};

use super::client::Client;
use super::instance_types::InstanceTypes;
use super::instances::{GROUP_TAG, Instance, Instances, instance_id};
use super::prices::Prices;
use crate::catalogue::{INSTANCE_TYPE_LABEL, Offer};
use crate::cloud::Launch;
use crate::syncs::Syncs;

pub const EC2: &str = "ec2";
pub const GROUPS: &str = "asg";

pub(super) const MAX_USER_DATA: usize = 16 * 1024;
/// On Nodes: `spot` or `on-demand`.
pub(super) const CAPACITY_TYPE_LABEL: &str = "slipway.dev/capacity-type";
/// Most instance types share 28 attachments among volumes and network interfaces.
const VOLUMES_PER_INSTANCE: u32 = 25;

pub fn key(kind: &str, region: &str) -> Name {
    format!("{kind}/{}", region.trim().to_lowercase()).into()
}

/// What both kinds of pool need of one region.
pub(super) struct Region {
    pub(super) key: Name,
    pub(super) client: Arc<Client>,
    pub(super) syncs: Syncs,
    pub(super) instances: Instances,
    pub(super) types: InstanceTypes,
    pub(super) prices: Prices,
}

impl Region {
    pub(super) fn new(kind: &str, name: &str, field: &str) -> Result<Self, Problem> {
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
    pub(super) async fn already_launched(&self, provider_id: &str) -> Result<Launch, CloudError> {
        let unseen =
            || CloudError::new(CloudErrorKind::Transient, format!("AWS does not show {provider_id}"));
        self.server_by_id(provider_id).await?.map(Launch::complete).ok_or_else(unseen)
    }

    /// The parts of an offer that follow from what and where it is.
    pub(super) fn offer(&self, instance_type: &str, zone: &str, spot: bool) -> Offer {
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

    pub fn server(&self, instance: Instance) -> Server {
        let tag = |key| instance.tag_set.get(key).map(Name::from);
        let owner = ServerOwner {
            cluster: tag(CLUSTER_LABEL),
            scaler: tag(SCALER_LABEL),
            pool: tag(POOL_LABEL),
            machine: tag(MACHINE_LABEL),
            group: tag(GROUP_TAG),
        };
        let (state, zone) = (instance.state(), instance.placement.availability_zone);
        let spot = instance.instance_lifecycle.as_deref() == Some("spot");
        // A group's instances share one Name tag; their host names differ.
        let host = instance.private_dns_name.as_deref().and_then(|name| name.split('.').next());
        let host = host.filter(|name| !name.is_empty()).unwrap_or(&instance.instance_id);
        Server {
            provider_id: format!("aws:///{zone}/{}", instance.instance_id).into(),
            name: owner.machine.clone().unwrap_or_else(|| host.into()),
            image: instance.image_id,
            price: None,
            offering: OfferingId {
                cloud: self.key.clone(),
                server_type: instance.instance_type,
                location: zone,
                spot,
            },
            state,
            created: Time(instance.launch_time.as_millisecond()),
            private_ips: instance.private_ip_address.into_iter().filter(|ip| !ip.is_empty()).collect(),
            // EC2 tells of it only by refusing.
            delete_protected: false,
            owner,
        }
    }

    pub async fn server_by_id(&self, provider_id: &str) -> Result<Option<Server>, CloudError> {
        Ok(self.instances.get(instance_id(provider_id)?).await?.map(|instance| self.server(instance)))
    }

    pub async fn listing(&self, filter: (&str, &str)) -> Result<Vec<Server>, CloudError> {
        self.syncs.begin_next();
        let instances = self.instances.matching(&[filter]).await?;
        Ok(instances.into_iter().map(|instance| self.server(instance)).collect())
    }
}
