//! The clouds that a scaler uses, each made when a pool or a Machine first names it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use prometheus_client::registry::Registry;
use slipway_planner::Name;

use super::Cloud;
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
        (Some(ec2), _) => format!("ec2/{}", ec2.region).into(),
        (_, Some(group)) => format!("asg/{}", group.region.as_deref().unwrap_or_default()).into(),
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
    hetzner_metrics: hetzner::Metrics,
    made: Mutex<HashMap<Name, Arc<dyn Cloud>>>,
}

impl Clouds {
    pub fn new(
        args: &CloudArgs,
        identity: Identity,
        _kube: Option<kube::Client>,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let hetzner_metrics = hetzner::Metrics::register(registry);
        Arc::new(Self { args: args.clone(), identity, hetzner_metrics, made: Mutex::default() })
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
        match key {
            hetzner::KEY => {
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
