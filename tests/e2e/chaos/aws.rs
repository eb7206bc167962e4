//! The fault test's EC2 pool and Auto Scaling group pool, each with a Deployment of its name.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;
use slipway_lab::aws::{Aws, Form, GROUP_TAG, Instance, ZONES};
use slipway_lab::http::Call;
use slipway_lab::lab::merge;
use slipway_lab::{Lab, Object};

pub const POOLS: [&str; 2] = [EC2, GROUP];
pub const MOST_PODS: usize = 2;
const EC2: &str = "ec2";
const GROUP: &str = "group";
const MAX_NODES: usize = 4;
const FEWEST_LAUNCHES: usize = 2;
const MACHINE_TAG: &str = "slipway.dev/machine";

pub struct AwsPools {
    pub aws: Aws,
    /// Another cluster's instance from a pool of the same name, and that of a group which no pool names.
    neighbours: Vec<String>,
}

pub fn is_write(call: &Call) -> bool {
    let form = Form::of(call);
    ["Run", "Set", "Terminate"].iter().any(|verb| form.get("Action").starts_with(verb))
}

impl AwsPools {
    pub async fn start(lab: &Lab) -> Result<Self> {
        let aws = Aws::start(lab).await?;
        aws.add_group("another", 1, "", &[]).await?;
        aws.add_instance(&[
            ("slipway.dev/cluster", "another"),
            ("slipway.dev/pool", EC2),
            (MACHINE_TAG, "ec2-other"),
        ])
        .await?;
        let neighbours = aws.instances().await.into_iter().map(|instance| instance.id).collect();
        aws.add_group(GROUP, 0, &lab.own_user_data("site=aws").await?, &[]).await?;

        let ec2 = aws.ec2_pool(json!({"capacityTypes": ["spot", "on-demand"]}));
        let group = json!({"hetzner": null, "boot": null, "autoScalingGroup": {"name": GROUP}});
        for (name, cloud) in POOLS.into_iter().zip([ec2, group]) {
            lab.apply_pool(name, merge(cloud, super::rules(MAX_NODES))).await?;
            super::deploy(lab, name).await?;
        }
        Ok(Self { aws, neighbours })
    }

    pub async fn has_launched_enough(&self) -> bool {
        let launched = self.aws.launched().await;
        POOLS.iter().all(|pool| self.of_pool(pool, &launched).count() >= FEWEST_LAUNCHES)
    }

    pub async fn start_outages(&self, rng: &mut StdRng) -> Result<()> {
        let zone = [ZONES[0], ZONES[1], "*"][rng.random_range(0..3)];
        let [group_fails, hides, reclaims] = [0.3; 3].map(|odds| rng.random_bool(odds));
        let configured = self.aws.configure(|settings| {
            settings.sold_out = vec![("*", zone)];
            settings.group_launch_failure = group_fails.then_some("There is no sufficient capacity.");
            settings.hide_new_instances = hides;
        });
        configured.await;
        match self.of_pool(EC2, &self.aws.instances().await).find(|instance| reclaims && instance.spot) {
            Some(instance) => self.aws.terminate(&instance.id).await,
            None => Ok(()),
        }
    }

    pub async fn end_outages(&self) {
        self.aws.configure(|settings| *settings = Default::default()).await;
        self.aws.reveal_instances().await;
    }

    /// What each of the pool's instances calls its Node.
    pub async fn node_names(&self, pool: &str) -> BTreeSet<String> {
        let name = |it: &Instance| it.tags.get(MACHINE_TAG).cloned().unwrap_or_else(|| it.hostname());
        self.of_pool(pool, &self.aws.instances().await).map(name).collect()
    }

    pub async fn check_limits(&self, lab: &Lab) -> Result<()> {
        let before = self.aws.instances().await;
        let machines = lab.api.list("Machine").await?;
        let mut lasting = self.aws.instances().await;
        lasting.retain(|instance| before.iter().any(|earlier| earlier.id == instance.id));
        for pool in POOLS {
            let own: Vec<&Object> = machines.iter().filter(|it| it["spec"]["pool"] == pool).collect();
            let instances: Vec<_> = self.of_pool(pool, &lasting).collect();
            // A group's instance does not say which Machine it came for, so those can only be counted.
            ensure!(instances.len() <= own.len().min(MAX_NODES), "{pool} has {instances:?} for {own:?}");
            for name in instances.iter().filter_map(|instance| instance.tags.get(MACHINE_TAG)) {
                ensure!(own.iter().any(|machine| machine.name() == name), "{name} has no Machine");
            }
        }
        Ok(())
    }

    pub async fn check_capacity(&self, instances: usize) -> Result<()> {
        let desired = self.aws.desired_capacity(GROUP).await?;
        ensure!(desired == instances, "the group wants {desired} instances");
        Ok(())
    }

    pub async fn check_history(&self) -> Result<()> {
        let (launched, mut machines) = (self.aws.launched().await, BTreeSet::new());
        for name in launched.iter().filter_map(|instance| instance.tags.get(MACHINE_TAG)) {
            ensure!(machines.insert(name), "two instances were launched for the Machine {name}");
        }
        ensure!(self.aws.victims().await == 0, "the group was left to choose an instance to terminate");
        let left: Vec<_> = self.aws.instances().await.into_iter().map(|instance| instance.id).collect();
        ensure!(left == self.neighbours, "{left:?} are left, and not {:?}", self.neighbours);
        Ok(())
    }

    fn of_pool<'a>(&self, pool: &str, instances: &'a [Instance]) -> impl Iterator<Item = &'a Instance> {
        instances.iter().filter(move |instance| {
            !self.neighbours.contains(&instance.id)
                && instance.tags.contains_key(GROUP_TAG) == (pool == GROUP)
        })
    }
}
