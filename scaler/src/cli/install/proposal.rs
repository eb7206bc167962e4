//! A first pool, like the cluster's workers.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use slipway_api::{CloudController, HetznerImage, HetznerSpec, NodePool, NodePoolSpec, Scalar};
use slipway_join::Distribution;
use slipway_planner::Money;
use slipway_providers::{ServerSize, SurveyedOffer, SurveyedServer};

use super::discovery::{Discovery, Member, SNAPSHOT_SELECTOR, address_of};
use crate::cli::import::from_node_args;

const POOL_NAME: &str = "workers";
const MAX_NODES: u32 = 10;
/// The cap in money pays for this many of the cheapest servers.
const SERVERS_UNDER_CAP: i64 = 3;
const CAP_STEP: Money = Money(10_000_000);
/// Hetzner's, which a server learns by DHCP only on its public interface.
const NAMESERVERS: [&str; 2] = ["185.12.64.1", "185.12.64.2"];
/// system-upgrade-controller passes over a node that has this label for a plan. kube-hetzner and hetzner-k3s
/// both call theirs `k3s-agent`, and write it anew at each upgrade.
const UPGRADE_PLAN_LABEL: &str = "plan.upgrade.cattle.io/k3s-agent";

pub(super) struct Proposal {
    pub pool: NodePool,
    pub notes: Vec<String>,
}

impl Discovery {
    /// Workers that any pod may use, or else any workers, or else the control planes. The first is the model.
    fn models(&self) -> Vec<&Member> {
        let is_open = |member: &&Member| {
            let specs = member.node.iter().flat_map(|node| &node.spec);
            specs
                .flat_map(|spec| spec.taints.iter().flatten())
                .all(|taint| taint.effect == "PreferNoSchedule")
        };
        let choices: [Vec<_>; 3] = [
            self.workers.iter().filter(is_open).collect(),
            self.workers.iter().collect(),
            self.control_planes.iter().collect(),
        ];
        let mut models = choices.into_iter().find(|models| !models.is_empty()).unwrap_or_default();
        let network = models.first().copied().and_then(|model| self.network_of(&model.server));
        models.retain(|model| self.network_of(&model.server) == network);
        models
    }

    /// Of several, the one that it shares with a control plane.
    fn network_of<'a>(&self, server: &'a SurveyedServer) -> Option<&'a str> {
        let shared: Vec<_> = self.control_planes.iter().flat_map(|each| &each.server.networks).collect();
        let names = server.networks.iter().map(|(name, _)| name.as_str());
        names.min_by_key(|name| shared.iter().all(|(other, _)| other != name))
    }

    pub(super) fn network(&self) -> Option<&str> {
        self.network_of(&self.models().first().copied()?.server)
    }

    /// The URL that workers join: as they do today, or else the advertised one, over the private network.
    pub(super) fn server(&self) -> Option<String> {
        let in_use = self.models().into_iter().find_map(|model| {
            let mut spec = NodePoolSpec::default();
            from_node_args(model.node.as_ref()?, &mut spec);
            spec.boot.agent?.server
        });
        let advertised = self.advertised_server.as_deref();
        in_use.or_else(|| self.on_private_network(advertised?)).or(advertised.map(str::to_owned))
    }

    fn on_private_network(&self, url: &str) -> Option<String> {
        let (address, network) = (address_of(url)?, self.network()?);
        let holder =
            self.control_planes.iter().find(|each| each.server.addresses().any(|own| own == address))?;
        let (_, private) = holder.server.networks.iter().find(|(name, _)| name == network)?;
        Some(format!("https://{private}:{}", Url::parse(url).ok()?.port_or_known_default()?))
    }

    pub(super) fn propose(&self, server: &str) -> Result<Proposal> {
        let models = self.models();
        let model = models.first().context("the cluster has no server in this Hetzner project")?;
        let offers = self.offers_like(&models);
        ensure!(
            !offers.is_empty(),
            "Hetzner no longer sells a server like {}; write a NodePool by hand",
            model.server.name
        );

        let mut notes = Vec::new();
        let mut spec = NodePoolSpec {
            hetzner: Some(self.servers_like(&model.server, &offers)),
            ..NodePoolSpec::default()
        };
        (spec.disruption.surge, spec.disruption.steer_scale_in) = (Some(true), Some(true));
        spec.limits.max_nodes = Some(MAX_NODES);
        spec.limits.max_monthly_cost = Some(Scalar(format!("{:.0}", cap(&offers))));
        let lost = from_node_args(&model.node.clone().unwrap_or_default(), &mut spec);
        notes.extend(lost.into_iter().map(|note| format!("{}: {note}", model.server.name)));
        // They may mark that one node for storage, ingress or a single workload.
        let labels = std::mem::take(&mut spec.node.labels).into_keys();
        let marks: Vec<_> = labels.chain(spec.node.taints.drain(..).map(|taint| taint.key)).collect();
        if !marks.is_empty() {
            notes.push(format!(
                "the pool leaves out these labels and taints of {}: {}",
                model.server.name,
                marks.join(", ")
            ));
        }
        self.keep_upgrade_plans_away(&mut spec);

        let agent = spec.boot.agent.get_or_insert_default();
        agent.server = Some(server.to_owned());
        agent.private_interface = private_interface(&model.server, agent.private_interface.take());
        if model.server.public_ipv4.is_none() {
            agent.nameservers = NAMESERVERS.map(str::to_owned).into();
        }
        if spec.hetzner.as_ref().is_some_and(|hetzner| hetzner.ssh_keys.is_empty()) {
            notes.push(
                "no SSH key of the project is clearly this cluster's; add yours to spec.hetzner.sshKeys"
                    .to_owned(),
            );
        }
        if self.network().is_none() {
            notes.push("with no private network, new servers reach the scaler at a public address; let them through your firewall".to_owned());
        }
        Ok(Proposal { pool: NodePool::new(POOL_NAME, spec), notes })
    }

    /// An upgrade plan would cordon each new node. Nodes with the agent are upgraded by a new snapshot.
    pub(super) fn keep_upgrade_plans_away(&self, spec: &mut NodePoolSpec) {
        if self.has_upgrade_controller && self.distribution == Distribution::K3s {
            spec.node.labels.insert(UPGRADE_PLAN_LABEL.to_owned(), "disabled".to_owned());
        }
    }

    /// Every type of each model's size, since any one may sell out; or, if that size is retired, of the next.
    fn offers_like(&self, models: &[&Member]) -> Vec<&SurveyedOffer> {
        let is_near =
            |offer: &&SurveyedOffer| models.iter().any(|model| model.server.location == offer.location);
        let near: Vec<_> = self.project.offers.iter().filter(is_near).collect();
        let next_size = |least: ServerSize| {
            let enough = near.iter().map(|offer| offer.size).filter(|size| {
                size.architecture == least.architecture
                    && size.cores >= least.cores
                    && size.memory_gb >= least.memory_gb
            });
            enough
                .min_by(|one, other| (one.cores * one.memory_gb).total_cmp(&(other.cores * other.memory_gb)))
        };
        let sizes: Vec<_> = models.iter().filter_map(|model| next_size(model.server.size)).collect();
        near.into_iter().filter(|offer| sizes.contains(&offer.size)).collect()
    }

    fn servers_like(&self, model: &SurveyedServer, offers: &[&SurveyedOffer]) -> HetznerSpec {
        let each_once = |names: BTreeSet<String>| names.into_iter().collect();
        HetznerSpec {
            server_types: each_once(offers.iter().map(|offer| offer.server_type.to_string()).collect()),
            locations: each_once(offers.iter().map(|offer| offer.location.to_string()).collect()),
            image: HetznerImage { selector: Some(SNAPSHOT_SELECTOR.to_owned()), ..HetznerImage::default() },
            network: self.network().map(Scalar::from),
            firewalls: model.firewalls.iter().cloned().map(Scalar).collect(),
            ssh_keys: self.ssh_keys_of(model),
            public_ipv4: model.public_ipv4.is_none().then_some(false),
            public_ipv6: model.public_ipv6.is_none().then_some(false),
            cloud_controller: self.has_cloud_controller.then_some(CloudController::External),
            ..HetznerSpec::default()
        }
    }

    /// Hetzner does not say which keys a server was made with, and a wrong one would let a stranger in.
    /// Installers name or label theirs after the cluster.
    fn ssh_keys_of(&self, model: &SurveyedServer) -> Vec<Scalar> {
        let names: Vec<_> =
            model.labels.get("cluster").map(String::as_str).into_iter().chain(self.network()).collect();
        let keys = &self.project.ssh_keys;
        let own = keys.iter().filter(|key| {
            keys.len() == 1
                || key
                    .labels
                    .get("cluster")
                    .into_iter()
                    .chain([&key.name])
                    .any(|name| names.contains(&name.as_str()))
        });
        own.map(|key| Scalar(key.name.clone())).collect()
    }

    /// The command that builds what the pool lacks, if it lacks a snapshot.
    pub(super) fn snapshot_command(&self, pools: &[NodePool]) -> Option<String> {
        let with_agent = pools.iter().filter(|pool| pool.spec.agent().is_some());
        let specs = with_agent.flat_map(|pool| &pool.spec.hetzner);
        let with_snapshot = specs.filter(|spec| spec.image.selector.as_deref() == Some(SNAPSHOT_SELECTOR));
        let types: Vec<_> = with_snapshot.flat_map(|spec| &spec.server_types).collect();
        let offers =
            self.project.offers.iter().filter(|offer| types.iter().any(|name| **name == *offer.server_type));
        let mut lacking: BTreeSet<_> = offers.map(|offer| offer.size.architecture).collect();
        lacking.retain(|architecture| !self.project.snapshot_architectures.contains(architecture));
        let architectures = Vec::from_iter(lacking).join(" ");
        (!architectures.is_empty())
            .then(|| format!("make images VERSION={} ARCHES='{architectures}'", self.release))
    }
}

/// Small, and yet enough for one server of any type that the pool lists.
fn cap(offers: &[&SurveyedOffer]) -> Money {
    let prices = || offers.iter().map(|offer| offer.price.monthly.0);
    let needed =
        prices().max().max(prices().min().map(|cheapest| cheapest * SERVERS_UNDER_CAP)).unwrap_or_default();
    Money((needed + CAP_STEP.0 - 1) / CAP_STEP.0 * CAP_STEP.0)
}

/// The name to give the private network's interface, where the cluster depends on one.
fn private_interface(model: &SurveyedServer, flannels: Option<String>) -> Option<String> {
    let is_kube_hetzner = ["provisioner", "engine"].iter().all(|key| model.labels.contains_key(*key));
    let name = flannels.or(is_kube_hetzner.then(|| "eth1".to_owned()))?;
    // The kernel's own name differs between server types, and the agent finds it.
    (name.starts_with("eth") && !model.networks.is_empty()).then_some(name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use slipway_providers::{Labelled, Survey};

    use super::*;

    fn size(cores: f64) -> ServerSize {
        ServerSize { architecture: "amd64", cores, memory_gb: 2.0 * cores }
    }

    fn member(name: &str, cores: f64, node: Option<Value>) -> Member {
        let server = SurveyedServer {
            name: name.to_owned(),
            size: size(cores),
            location: "fsn1".into(),
            public_ipv4: Some([192, 0, 2, name.len() as u8].into()),
            networks: vec![("prod".to_owned(), [10, 0, 0, name.len() as u8].into())],
            ..SurveyedServer::default()
        };
        Member { server, node: node.map(|node| from_value(node).unwrap()) }
    }

    fn started_with(words: &str) -> Option<Value> {
        let words = json!(words.split(' ').collect::<Vec<_>>()).to_string();
        let variables = json!({"K3S_URL": "https://10.0.0.9:6443", "K3S_TOKEN": "********"}).to_string();
        Some(json!({"metadata": {"annotations": {"k3s.io/node-args": words, "k3s.io/node-env": variables}}}))
    }

    fn cluster(control_plane: Member, workers: Vec<Member>, keys: &[&str]) -> Discovery {
        let offer = |(name, cores, monthly): (&str, f64, &str)| SurveyedOffer {
            server_type: name.into(),
            size: size(cores),
            location: "fsn1".into(),
            price: from_value(
                json!({"currency": "EUR", "hourly": "1", "monthly": monthly, "billedByTheHour": true}),
            )
            .unwrap(),
        };
        let key = |name: &&str| Labelled { id: 1, name: (*name).to_owned(), labels: [].into() };
        let offers =
            [("cx23", 2.0, "5.99"), ("cx33", 4.0, "8.99"), ("cpx32", 4.0, "35.99"), ("cx43", 8.0, "16.49")];
        Discovery {
            distribution: Distribution::K3s,
            release: "v1.34.3+k3s1".to_owned(),
            advertised_server: Some("https://192.0.2.2:6443".to_owned()),
            ip_families: Vec::new(),
            has_cloud_controller: false,
            has_upgrade_controller: false,
            control_planes: vec![control_plane],
            workers,
            project: Survey {
                token: "".into(),
                servers: Vec::new(),
                ssh_keys: keys.iter().map(key).collect(),
                snapshot_architectures: Vec::new(),
                offers: offers.map(offer).into(),
            },
        }
    }

    fn proposed(cluster: &Discovery) -> Value {
        json!(cluster.propose(&cluster.server().unwrap()).unwrap().pool.spec)
    }

    #[test]
    fn a_dedicated_worker_is_no_model_and_a_retired_size_gives_way_to_the_next() {
        let tainted = json!({"spec": {"taints": [{"key": "database", "effect": "NoSchedule"}]}});
        let flags = "agent --node-label disk=fast --flannel-iface enp7s0 --node-external-ip 192.0.2.3 --kubelet-arg max-pods=200";
        let workers = vec![member("a-database", 8.0, Some(tainted)), member("old", 3.0, started_with(flags))];
        let spec = proposed(&cluster(member("cp", 2.0, None), workers, &["someone", "prod"]));
        assert_eq!(spec["hetzner"]["serverTypes"], json!(["cpx32", "cx33"]));
        assert_eq!(spec["hetzner"]["sshKeys"], json!(["prod"]));
        assert_eq!(spec["limits"]["maxMonthlyCost"], "40");
        assert_eq!(spec["node"], json!({"maxPods": 200}));
        assert_eq!(
            spec["boot"]["agent"],
            json!({"server": "https://10.0.0.9:6443", "externalIP": true, "selinux": false})
        );
    }

    #[test]
    fn upgrade_plans_are_kept_away_from_new_nodes() {
        let worker = member("worker", 2.0, started_with("agent --node-label k3s_upgrade=true"));
        let cluster =
            Discovery { has_upgrade_controller: true, ..cluster(member("cp", 2.0, None), vec![worker], &[]) };
        assert_eq!(
            proposed(&cluster)["node"]["labels"],
            json!({"plan.upgrade.cattle.io/k3s-agent": "disabled"})
        );
    }

    #[test]
    fn with_no_workers_it_takes_a_control_plane_s_size_but_not_its_flags() {
        let flags = "server --cluster-init --disable traefik --selinux --node-taint CriticalAddonsOnly=true:NoExecute";
        let cluster = cluster(member("cp", 2.0, started_with(flags)), Vec::new(), &["one", "other"]);
        let spec = proposed(&cluster);
        assert_eq!(spec["boot"]["agent"], json!({"server": "https://10.0.0.2:6443", "selinux": true}));
        assert_eq!((spec.get("node"), spec["hetzner"].get("sshKeys")), (None, None));
        let command = cluster.snapshot_command(&[NodePool::new("a", from_value(spec).unwrap())]);
        assert_eq!(command.unwrap(), "make images VERSION=v1.34.3+k3s1 ARCHES='amd64'");
    }

    #[test]
    fn workers_without_public_addresses_get_a_pool_without_them_and_a_way_out() {
        let mut worker = member("worker", 2.0, started_with("agent"));
        worker.server.public_ipv4 = None;
        let spec = proposed(&cluster(member("cp", 2.0, None), vec![worker], &[]));
        assert_eq!([&spec["hetzner"]["publicIPv4"], &spec["hetzner"]["publicIPv6"]], [false, false]);
        assert_eq!(spec["boot"]["agent"]["defaultRoute"], "gateway");
        assert_eq!(spec["boot"]["agent"]["nameservers"], json!(NAMESERVERS));
    }
}
