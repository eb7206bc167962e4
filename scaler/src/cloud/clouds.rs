//! The clouds that a scaler uses, each made when a pool or a Machine first names it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use prometheus_client::registry::Registry;
use slipway_planner::Name;

use super::Cloud;
use super::aws::{self, Ec2, Groups};
use super::cache::lock;
use super::hetzner::{self, Hetzner, HetznerArgs};
use crate::api::{NodePoolSpec, Problem};
use crate::identity::Identity;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Clouds")]
pub struct CloudArgs {
    #[command(flatten)]
    hetzner: HetznerArgs,
}

/// Names the cloud that a pool buys from. Machines store it, so its form never changes.
pub fn key_of(pool: &NodePoolSpec) -> Name {
    match (&pool.ec2, &pool.auto_scaling_group) {
        (Some(ec2), _) => aws::key(aws::EC2, &ec2.region),
        (_, Some(group)) => aws::key(aws::GROUPS, &aws::region_of(group)),
        _ => hetzner::KEY.into(),
    }
}

/// Whether the cloud of this key knows of a server from the moment that it has made it.
pub fn is_consistent(key: &str) -> bool {
    key == hetzner::KEY
}

pub struct Clouds {
    args: CloudArgs,
    identity: Identity,
    kube: Option<kube::Client>,
    hetzner_metrics: hetzner::Metrics,
    made: Mutex<HashMap<Name, Arc<dyn Cloud>>>,
}

impl Clouds {
    pub fn new(
        args: &CloudArgs,
        identity: Identity,
        kube: Option<kube::Client>,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let hetzner_metrics = hetzner::Metrics::register(registry);
        Arc::new(Self { args: args.clone(), identity, kube, hetzner_metrics, made: Mutex::default() })
    }

    /// The cloud that [`key_of`] named.
    pub fn get(&self, key: &str) -> Result<Arc<dyn Cloud>, Problem> {
        let mut made = lock(&self.made);
        if let Some(cloud) = made.get(key) {
            return Ok(cloud.clone());
        }
        let cloud = self.make(key)?;
        made.insert(key.into(), cloud.clone());
        Ok(cloud)
    }

    fn make(&self, key: &str) -> Result<Arc<dyn Cloud>, Problem> {
        let identity = self.identity.clone();
        match key.split_once('/').unwrap_or((key, "")) {
            (aws::EC2, region) => Ok(Arc::new(Ec2::new(region, identity)?)),
            (aws::GROUPS, region) => Ok(Arc::new(Groups::new(region, self.kube.clone())?)),
            (hetzner::KEY, "") => {
                Ok(Arc::new(Hetzner::new(&self.args.hetzner, identity, self.hetzner_metrics.clone())?))
            }
            _ => Err(Problem::new(
                "UnknownCloud",
                "spec",
                format!("this release knows no cloud {key:?}; upgrade it"),
            )),
        }
    }
}
