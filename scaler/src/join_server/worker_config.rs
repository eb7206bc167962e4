//! A pool's agent settings, checked and completed from the cluster and its Secrets.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;
use serde_json::Value;
use slipway_api::{AgentSpec, NodePool, PredictedNode, Problem, ResourceList};
use slipway_join::token::{self, Target};
use slipway_join::{
    Addresses, BootFile, Distribution, Installation, IpFamily, MAX_REPLY_BYTES, Secret, Taint, Version,
    Worker, labels,
};
use slipway_planner::ReasonCode;

use super::agent_spec::{AGENT, agent_of, field, invalid};
use super::control_plane::ControlPlane;
use super::node_secret::Secrets;
use super::{boot_file, ip_families};

/// Flags that change what a node can hold, with the field that the planner reads instead.
const PLANNED_FLAGS: [(&str, &str); 6] = [
    ("max-pods", "spec.node.maxPods"),
    ("pods-per-core", "spec.node.maxPods"),
    ("kube-reserved", "spec.node.kubeReserved"),
    ("eviction-hard", "spec.node.systemReserved"),
    ("system-reserved", "spec.node.systemReserved"),
    ("reserved-cpus", "spec.node.systemReserved"),
];

pub struct WorkerConfig {
    /// The control plane's, as it spells it.
    pub release: String,
    pub version: Version,
    /// The part of the boot file that the pool alone decides.
    pub boot: BootFile,
    /// All that the pool's nodes share. It has no token.
    pub worker: Worker,
    cluster_ca: String,
}

impl WorkerConfig {
    pub async fn resolve(
        secrets: Secrets<'_>,
        control_plane: &ControlPlane,
        pool: &NodePool,
    ) -> Result<Self, Problem> {
        let agent = agent_of(pool);
        let release = match &agent.version {
            Some(release) => release.clone(),
            None => control_plane.version().await?,
        };
        let not_a_release = || {
            Problem::invalid(field("version"), format!("{release:?} is not a release, such as v1.34.3+k3s1"))
        };
        let version = Version::find(&release).ok_or_else(not_a_release)?;
        let distribution = distribution(&agent, &release, control_plane).await?;
        let server = match &agent.server {
            Some(server) => server.clone(),
            None => control_plane.server(distribution).await?,
        };
        let mut worker = Worker::new(distribution, server, Secret::masked());
        worker.kubelet_args = kubelet_args(&agent)?;
        worker.settings = settings(&agent)?;
        worker.pre_pull_images = agent.pre_pull_images.clone();
        worker.ip_families = families(control_plane, pool).await?;
        ip_families::require_addresses(pool, &worker.ip_families)?;
        worker.external_ip = external_ip(pool, &agent)?;
        secrets.fill_in(&mut worker, &agent).await?;
        let boot = boot_file::template(pool)?;
        let config = Self { release, version, boot, worker, cluster_ca: control_plane.ca().await? };
        config.validate()?;
        Ok(config)
    }

    /// Does what an agent will, so that a mistake shows when the pool is applied.
    fn validate(&self) -> Result<(), Problem> {
        self.with_token(self.worker.clone(), &Secret::masked())?;
        let any_address = Addresses { public: Some(Ipv4Addr::UNSPECIFIED.into()), ..Addresses::default() };
        self.installation(&self.worker, &any_address, Some(Ipv6Addr::UNSPECIFIED))?;
        let (size, limit) =
            (serde_json::to_vec(&self.worker).map_or(0, |json| json.len()), MAX_REPLY_BYTES / 2);
        if size > limit {
            let message = format!(
                "files and settings come to {size} bytes, over {limit}; put large files in the image"
            );
            return Err(Problem::invalid(field("files"), message));
        }
        Ok(())
    }

    pub fn installation(
        &self,
        worker: &Worker,
        addresses: &Addresses,
        ipv6: Option<Ipv6Addr>,
    ) -> Result<Installation, Problem> {
        worker.installation_with_ipv6(self.version, addresses, ipv6).map_err(invalid)
    }

    /// What the pool needs and an agent with these capabilities cannot be made to do.
    pub fn missing(&self, capabilities: &[impl AsRef<str>]) -> Result<Vec<&'static str>, Problem> {
        let worker = self.worker.for_agent(&self.boot, capabilities).map_err(invalid)?;
        let mut missing = [worker.needs(), self.boot.needs()].concat();
        missing.retain(|needed| capabilities.iter().all(|offered| offered.as_ref() != *needed));
        Ok(missing)
    }

    /// A worker that comes out as the planner predicted.
    pub fn worker_for(&self, node: &PredictedNode) -> Worker {
        let mut worker = self.worker.clone();
        for taint in node.taints.iter().chain(&node.startup_taints) {
            // The API server refuses a Node with two taints of one key and effect.
            if !worker.taints.iter().any(|other| (&other.key, &other.effect) == (&taint.key, &taint.effect)) {
                let value = taint.value.clone().unwrap_or_default();
                worker.taints.push(Taint { key: taint.key.clone(), value, effect: taint.effect.clone() });
            }
        }
        let Some(kubelet) = &node.kubelet else { return worker };
        worker.labels =
            kubelet.labels.clone().into_iter().filter(|(key, _)| labels::kubelet_may_set(key)).collect();
        worker.external_cloud_provider = kubelet.external_cloud_controller;
        let planned = [
            ("max-pods", kubelet.max_pods.to_string()),
            ("kube-reserved", flag_value(&kubelet.kube_reserved)),
            ("system-reserved", flag_value(&kubelet.system_reserved)),
            ("eviction-hard", kubelet.eviction_hard.clone()),
        ];
        let planned = planned.into_iter().filter(|(_, value)| !value.is_empty());
        worker.kubelet_args.extend(planned.map(|(flag, value)| (flag.to_owned(), value)));
        worker
    }

    pub fn with_token(&self, worker: Worker, bootstrap_token: &Secret) -> Result<Worker, Problem> {
        let target =
            Target { distribution: worker.distribution, server: &worker.server, ca: &self.cluster_ca };
        let token = token::encode(target, bootstrap_token, Timestamp::now().as_second());
        Ok(Worker {
            token: token
                .map_err(|error| Problem::of(ReasonCode::ClusterCAInvalid, AGENT, error.to_string()))?,
            ..worker
        })
    }
}

fn flag_value(resources: &ResourceList) -> String {
    resources.iter().map(|(name, amount)| format!("{name}={amount}")).collect::<Vec<_>>().join(",")
}

async fn distribution(
    agent: &AgentSpec,
    release: &str,
    control_plane: &ControlPlane,
) -> Result<Distribution, Problem> {
    if let Some(name) = &agent.distribution {
        return name.parse().map_err(invalid);
    }
    if let Some(distribution) = Distribution::detect(release) {
        return Ok(distribution);
    }
    let reported = control_plane.version().await?;
    Distribution::detect(&reported).ok_or_else(|| {
        let message = format!("the API server's version, {reported}, names none; set k3s, k0s or rke2");
        Problem::of(ReasonCode::DistributionUnknown, field("distribution"), message)
    })
}

/// Those that the node must be told of: none where IPv4 is alone, or where Tailscale supplies the addresses.
pub async fn families(control_plane: &ControlPlane, pool: &NodePool) -> Result<Vec<IpFamily>, Problem> {
    let families = match ip_families::stated(pool)? {
        _ if agent_of(pool).tailscale.is_some() => Vec::new(),
        Some(stated) => stated,
        None => control_plane.ip_families().await?,
    };
    Ok(if families.contains(&IpFamily::IPv6) { families } else { Vec::new() })
}

fn settings(agent: &AgentSpec) -> Result<BTreeMap<String, Value>, Problem> {
    let mut settings = agent.settings.clone();
    let Some(confined) = agent.selinux else { return Ok(settings) };
    match settings.insert("selinux".to_owned(), confined.into()) {
        Some(other) if other != confined => {
            Err(Problem::invalid(field("selinux"), "settings.selinux says otherwise; remove that one"))
        }
        _ => Ok(settings),
    }
}

fn kubelet_args(agent: &AgentSpec) -> Result<BTreeMap<String, String>, Problem> {
    let read = |(flag, value): (&String, &Value)| {
        let refuse = |message: String| Err(Problem::invalid(field("kubeletArgs"), message));
        match (PLANNED_FLAGS.iter().find(|(planned, _)| planned == flag), value) {
            (Some((_, instead)), _) => refuse(format!("{flag} changes what a node can hold; use {instead}")),
            (_, Value::String(text)) => Ok((flag.clone(), text.clone())),
            (_, Value::Bool(_) | Value::Number(_)) => Ok((flag.clone(), value.to_string())),
            _ => refuse(format!("the value of {flag:?} must be text, a number, true or false")),
        }
    };
    agent.kubelet_args.iter().map(read).collect()
}

fn external_ip(pool: &NodePool, agent: &AgentSpec) -> Result<bool, Problem> {
    let wanted = agent.external_ip.unwrap_or_default();
    if wanted && pool.spec.hetzner.as_ref().is_some_and(|hetzner| hetzner.public_ipv4 == Some(false)) {
        return Err(Problem::invalid(
            field("externalIP"),
            "needs spec.hetzner.publicIPv4; turn that on, or this off",
        ));
    }
    Ok(wanted)
}
