//! Node groups as NodePools.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::ResourceExt;
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use slipway_api::{
    AutoScalingGroupSpec, GroupOptions, HetznerImage, HetznerSpec, Limits, MAX_POOL_NAME_LENGTH, NodePool,
    NodePoolSpec, Taint, UserDataSpec, parse_duration,
};
use slipway_providers::NODE_GROUP_LABEL;

use super::flags::{AutoscalerArgs, CloudProviderFlag};
use super::variables::{Environment, NodeConfig, Variables};
use crate::state::pools::OWN_FIREWALL_ANNOTATION;

/// Tags that an Auto Scaling group must all have, with any value if none is given.
pub type TagFilter = Vec<(String, Option<String>)>;

/// What upstream's flags and variables come to.
#[derive(Debug, Default)]
pub struct NodeGroups {
    pub pools: Vec<NodePool>,
    /// By node group. It holds tokens, so pools only refer to it.
    pub user_data: BTreeMap<String, SecretString>,
    pub discovery: Vec<TagFilter>,
    pub warnings: Vec<String>,
}

impl AutoscalerArgs {
    pub fn groups(&self, environment: &Environment) -> Result<NodeGroups> {
        let mut groups = NodeGroups { warnings: self.warnings(), ..NodeGroups::default() };
        let mut variables = None;
        for flag in &self.nodes {
            let pool = self
                .pool(flag, environment, &mut variables, &mut groups)
                .with_context(|| format!("--nodes={flag}"))?;
            match groups.pools.iter().find(|earlier| earlier.metadata.name == pool.metadata.name) {
                Some(earlier) => {
                    ensure!(*earlier == pool, "--nodes={flag}: another --nodes has this name; keep one")
                }
                None => groups.pools.push(pool),
            }
        }
        for flag in &self.node_group_auto_discovery {
            let filter =
                self.tag_filter(flag).with_context(|| format!("--node-group-auto-discovery={flag}"))?;
            groups.discovery.push(filter);
        }
        Ok(groups)
    }

    fn pool(
        &self,
        flag: &str,
        environment: &Environment,
        variables: &mut Option<Variables>,
        groups: &mut NodeGroups,
    ) -> Result<NodePool> {
        let fields: Vec<_> = flag.split(':').map(str::trim).collect();
        ensure!(!fields.contains(&""), "one of its fields is empty");
        match (self.cloud_provider, fields.as_slice()) {
            (None | Some(CloudProviderFlag::Aws), &[min, max, name]) => {
                let mut pool = self.auto_scaling_group(name, &BTreeMap::new())?;
                pool.spec.limits = self.limits(min, max)?;
                Ok(pool)
            }
            (None | Some(CloudProviderFlag::Hetzner), &[min, max, server_type, location, name]) => {
                let limits = self.limits(min, max)?;
                let variables = match variables {
                    Some(variables) => variables,
                    None => variables.insert(Variables::read(environment, &mut groups.warnings)?),
                };
                let config = variables.group(name)?;
                let mut spec = NodePoolSpec { limits, ..self.hetzner_node(name, &config, variables)? };
                groups.user_data.insert(name.to_owned(), config.cloud_init.as_str().into());
                let is_first = |own| variables.firewall.as_ref().is_none_or(|shared| shared == own);
                let owns_first_firewall = config.firewalls.iter().flatten().any(is_first);
                spec.hetzner = Some(HetznerSpec {
                    server_types: vec![server_type.to_lowercase()],
                    locations: vec![location.to_lowercase()],
                    ..hetzner_server(name, config, variables, &mut groups.warnings)
                });
                let mut pool = NodePool::new(&pool_name(name), spec);
                if owns_first_firewall {
                    pool.annotations_mut().insert(OWN_FIREWALL_ANNOTATION.to_owned(), "true".to_owned());
                }
                Ok(pool)
            }
            (Some(CloudProviderFlag::Aws), _) => bail!("write it as MIN:MAX:NAME"),
            _ => bail!("write it as MIN:MAX:TYPE:LOCATION:NAME, such as 0:5:cx33:fsn1:workers"),
        }
    }

    fn limits(&self, min: &str, max: &str) -> Result<Limits> {
        let count =
            |text: &str| text.parse::<u32>().map_err(|_| anyhow!("{text:?} is not a number of nodes"));
        let (min, max) = (count(min)?, count(max)?);
        ensure!(min <= max, "its minimum is above its maximum");
        Ok(Limits { min_nodes: Some(min), max_nodes: Some(max), ..self.common().limits })
    }

    fn common(&self) -> NodePoolSpec {
        let mut spec = NodePoolSpec { disruption: self.scale_down.disruption(), ..NodePoolSpec::default() };
        spec.limits.enforce_min_nodes = Some(self.enforce_node_group_min_size);
        spec.buy_ahead = self.enable_proactive_scaleup.then_some(true);
        spec.boot.join_timeout = Some(self.max_node_provision_time.clone());
        let no_schedule =
            |key: &String| Taint { key: key.clone(), value: None, effect: "NoSchedule".to_owned() };
        spec.node.startup_taints = self.startup_taint.iter().map(no_schedule).collect();
        spec
    }

    fn hetzner_node(&self, group: &str, config: &NodeConfig, variables: &Variables) -> Result<NodePoolSpec> {
        let mut spec = self.common();
        spec.boot.user_data =
            Some(UserDataSpec { node_group: Some(group.to_owned()), ..UserDataSpec::default() });
        // Slipway has one deadline where upstream has two; a server gets the later.
        let provision_time = parse_duration(&self.max_node_provision_time).unwrap_or_default();
        if let Some(timeout) = variables.creation_timeout.filter(|timeout| *timeout > provision_time) {
            spec.boot.join_timeout = Some(format!("{}m", timeout.as_secs() / 60));
        }
        spec.node.labels = config.labels.clone();
        for (index, taint) in config.taints.iter().enumerate() {
            let taint = with_canonical_effect(taint)
                .with_context(|| format!("nodeConfigs.{group}.taints[{index}]"))?;
            if taint.is_for_startup() || self.startup_taint.contains(&taint.key) {
                spec.node.startup_taints.retain(|listed| listed.key != taint.key);
                spec.node.startup_taints.push(taint);
            } else if !taint.is_for_status() && !self.status_taint.contains(&taint.key) {
                spec.node.taints.push(taint);
            }
        }
        Ok(spec)
    }

    /// A group's `autoscaling-options` tags override the flags.
    pub fn auto_scaling_group(&self, name: &str, tags: &BTreeMap<String, String>) -> Result<NodePool> {
        let mut spec = self.common();
        spec.auto_scaling_group =
            Some(AutoScalingGroupSpec { name: name.to_owned(), ..AutoScalingGroupSpec::default() });
        spec.disruption = GroupOptions::read(name, tags).map_err(anyhow::Error::msg)?.over(spec.disruption);
        Ok(NodePool::new(&pool_name(name), spec))
    }

    fn tag_filter(&self, flag: &str) -> Result<TagFilter> {
        ensure!(
            self.cloud_provider != Some(CloudProviderFlag::Hetzner),
            "only --cloud-provider=aws has groups to discover"
        );
        let tags = flag.strip_prefix("asg:tag=").unwrap_or_default().split(',').map(str::trim);
        let filter: TagFilter = tags
            .filter(|tag| !tag.is_empty())
            .map(|tag| tag.split_once('=').unwrap_or((tag, "")))
            .map(|(key, value)| (key.to_owned(), (!value.is_empty()).then(|| value.to_owned())))
            .collect();
        ensure!(!filter.is_empty(), "write it as asg:tag=KEY,KEY=VALUE");
        Ok(filter)
    }
}

fn hetzner_server(
    group: &str,
    mut config: NodeConfig,
    variables: &Variables,
    warnings: &mut Vec<String>,
) -> HetznerSpec {
    if config.server_labels.remove(NODE_GROUP_LABEL).is_some_and(|value| value != group) {
        warnings.push(format!(
            "serverLabels of {group}: {NODE_GROUP_LABEL} is ignored: it is always the group's name"
        ));
    }
    if config.cloud_init.trim().is_empty() {
        warnings.push(format!("{group} has no cloudInit: its servers join only if their image sees to it"));
    }
    if variables.network.is_none() && config.subnet.take().is_some() {
        warnings.push(format!("the subnet of {group} is ignored: HCLOUD_NETWORK is not set"));
    }
    let mut firewalls = Vec::from_iter(variables.firewall.clone());
    firewalls.extend(
        config.firewalls.into_iter().flatten().filter(|name| Some(name) != variables.firewall.as_ref()),
    );
    let images = config.images_for_arch.unwrap_or_default();
    HetznerSpec {
        image: HetznerImage { amd64: images.amd64, arm64: images.arm64, ..HetznerImage::default() },
        network: variables.network.clone(),
        subnet: config.subnet,
        firewalls,
        ssh_keys: Vec::from_iter(variables.ssh_key.clone()),
        placement_group: config.placement_group,
        server_labels: config.server_labels,
        public_ipv4: variables.public_ipv4,
        public_ipv6: variables.public_ipv6,
        node_group: Some(group.to_owned()),
        ..HetznerSpec::default()
    }
}

/// With its effect in Kubernetes's letter case.
pub fn with_canonical_effect(taint: &Taint) -> Result<Taint> {
    let effects = slipway_join::Taint::EFFECTS;
    let effect = effects.into_iter().find(|effect| effect.eq_ignore_ascii_case(taint.effect.trim()));
    let effect = effect
        .with_context(|| format!("{:?} is not an effect; use one of {}", taint.effect, effects.join(", ")))?;
    Ok(Taint { effect: effect.to_owned(), ..taint.clone() })
}

/// The group's own name if it can start a hostname, else a likeness that no other group's has.
/// Machines store it, so its form never changes.
fn pool_name(group: &str) -> String {
    let likeness = group.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let likeness = likeness.trim_matches('-');
    if likeness == group && group.len() <= MAX_POOL_NAME_LENGTH {
        return group.to_owned();
    }
    let digest = hex::encode(&Sha256::digest(group)[..2]);
    let kept = &likeness[..likeness.len().min(MAX_POOL_NAME_LENGTH - 1 - digest.len())];
    format!("{}-{digest}", kept.trim_end_matches('-')).trim_start_matches('-').to_owned()
}
