//! Looking at instances, whoever launched them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use slipway_planner::{CloudError, CloudErrorKind, Name, OfferingId, Server, ServerOwner, ServerState, Time};
use tokio::time::Instant;

use super::Region;
use super::client::{Api, Client};
use super::params::Params;
use super::wire::{Set, Tag};
use crate::api::{CLUSTER_LABEL, MACHINE_LABEL, POOL_LABEL, SCALER_LABEL};
use crate::cloud::cache::lock;

pub const GROUP_TAG: &str = "aws:autoscaling:groupName";

/// EC2 may deny for this long that a new instance exists.
const VISIBILITY: Duration = Duration::from_secs(180);
const PAGE_SIZE: u32 = 500;

#[derive(Deserialize)]
pub struct Reservation {
    #[serde(rename = "instancesSet")]
    pub instances: Set<Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub instance_id: String,
    instance_type: Name,
    image_id: Option<Name>,
    instance_state: State,
    pub state_reason: Option<StateReason>,
    launch_time: Timestamp,
    placement: Placement,
    private_ip_address: Option<Name>,
    private_dns_name: Option<Name>,
    instance_lifecycle: Option<String>,
    #[serde(default)]
    pub tag_set: Set<Tag>,
}

#[derive(Deserialize)]
struct State {
    name: String,
}

#[derive(Deserialize)]
pub struct StateReason {
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    availability_zone: Name,
}

impl Instance {
    pub fn state(&self) -> ServerState {
        match self.instance_state.name.as_str() {
            "pending" => ServerState::Starting,
            "stopping" | "stopped" => ServerState::Stopped,
            "shutting-down" | "terminated" => ServerState::Ending,
            _ => ServerState::Running,
        }
    }
}

pub struct Instances {
    client: Arc<Client>,
    denied_since: Mutex<HashMap<String, Instant>>,
}

impl Instances {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, denied_since: Mutex::default() }
    }

    pub async fn matching(&self, filters: &[(&str, &str)]) -> Result<Vec<Instance>, CloudError> {
        let params = Params::new("DescribeInstances").set("MaxResults", PAGE_SIZE);
        let params = filters.iter().fold(params, |params, (name, value)| params.filter(name, [value]));
        let reservations: Vec<Reservation> = self.client.all(Api::Ec2, &params).await?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.instances.items).collect())
    }

    pub async fn get(&self, id: &str) -> Result<Option<Instance>, CloudError> {
        Ok(self.matching(&[("instance-id", id)]).await?.pop())
    }

    /// An instance that EC2 does not know is long gone or brand new, and only waiting tells which.
    pub fn confirm_gone(&self, id: &str) -> Result<(), CloudError> {
        let mut denied = lock(&self.denied_since);
        denied.retain(|_, since| since.elapsed() < VISIBILITY * 10);
        if denied.entry(id.to_owned()).or_insert_with(Instant::now).elapsed() >= VISIBILITY {
            return Err(CloudError::new(CloudErrorKind::Gone, format!("AWS does not know {id}")));
        }
        Err(CloudError::new(
            CloudErrorKind::Transient,
            format!("AWS does not know {id}, which may only be too new"),
        ))
    }
}

impl Region {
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

pub fn instance_id(provider_id: &str) -> Result<&str, CloudError> {
    let id = provider_id.strip_prefix("aws://").and_then(|rest| rest.rsplit('/').next());
    let well_formed = |id: &&str| {
        id.strip_prefix("i-").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    };
    id.filter(well_formed).ok_or_else(|| {
        CloudError::new(CloudErrorKind::Misconfigured, format!("{provider_id:?} is not an EC2 instance"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::aws::wire::Page;

    #[tokio::test(start_paused = true)]
    async fn an_unknown_instance_counts_as_gone_only_once_it_cannot_be_too_new() {
        crate::install_tls_provider();
        let instances = Instances::new(Client::new("eu-central-1", "spec").unwrap().into());
        assert_eq!(instances.confirm_gone("i-1").unwrap_err().kind, CloudErrorKind::Transient);
        tokio::time::advance(VISIBILITY).await;
        assert_eq!(instances.confirm_gone("i-1").unwrap_err().kind, CloudErrorKind::Gone);
        assert_eq!(instances.confirm_gone("i-2").unwrap_err().kind, CloudErrorKind::Transient);
    }

    #[test]
    fn a_reply_without_the_list_is_not_an_empty_listing() {
        let read = |xml| quick_xml::de::from_str::<Page<Reservation>>(xml).map(|page| page.set.items.len());
        assert_eq!(
            read("<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>").unwrap(),
            0
        );
        assert!(read("<html><body>Sign in to the proxy</body></html>").is_err());
    }

    #[test]
    fn only_an_instance_s_provider_id_names_one() {
        assert_eq!(instance_id("aws:///eu-central-1a/i-0abc"), Ok("i-0abc"));
        for foreign in ["rke2://i-0abc", "aws:///eu-central-1a/fargate-1", "aws:///z/i-*", ""] {
            assert!(instance_id(foreign).is_err(), "{foreign}");
        }
    }
}
