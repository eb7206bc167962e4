//! The clients and caches that all EC2 pools of a region share.

use std::sync::Arc;

use kube::ResourceExt;
use slipway_api::{CLUSTER_LABEL, Identity, MACHINE_LABEL, Machine, Problem};
use slipway_planner::CloudError;

use super::images::AmiCache;
use super::setup::Vpc;
use super::spec::FIELD;
use crate::aws::instances::Instance;
use crate::aws::region::{EC2, Region};

pub struct Ec2 {
    pub(super) identity: Identity,
    pub(super) region: Arc<Region>,
    pub(super) vpc: Vpc,
    pub(super) images: AmiCache,
}

impl Ec2 {
    pub fn new(region: &str, identity: Identity) -> Result<Self, Problem> {
        let region = Arc::new(Region::new(EC2, region, FIELD)?);
        Ok(Self { identity, vpc: Vpc::new(region.clone()), images: AmiCache::new(region.clone()), region })
    }

    pub(super) async fn instance_of(&self, machine: &Machine) -> Result<Option<Instance>, CloudError> {
        let (cluster, name) = (format!("tag:{CLUSTER_LABEL}"), format!("tag:{MACHINE_LABEL}"));
        let filters = [(cluster.as_str(), self.identity.cluster.as_str()), (&name, &machine.name_any())];
        Ok(self.region.instances.matching(&filters).await?.pop())
    }
}
