//! All that one scaler has in a cluster and on its control planes, however it was installed.

use anyhow::{Result, bail};
use serde_json::Value;
use slipway_api::{Identity, POOL_LABEL, SCALER_LABEL};

use super::autoscaler::Autoscaler;
use super::chart::{NAME_LABEL, OWN_TOKEN_SECRET, RELEASE_LABEL};
use super::discovery::Discovery;
use super::host::Host;
use super::installed::{Installed, MACHINES, POOLS};
use super::marks::{OWN_PREFIX, marked_pods, unmarking};
use super::objects::{self, label, mentions, name, reference, title};
use super::service;
use crate::cli::import::IMPORTED_LABEL;
use crate::join_server::NODE_SECRET_LABEL;

/// The kinds that the chart can put into the scaler's namespace, apart from the Deployment and the roles.
const CHART_KINDS: [&str; 7] = [
    "Service",
    "policy/v1/PodDisruptionBudget",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "monitoring.coreos.com/v1/ServiceMonitor",
    "monitoring.coreos.com/v1/PrometheusRule",
];

pub struct Leftovers<'a> {
    pub(super) installed: &'a Installed,
    /// No other scaler shares the cluster.
    pub(super) is_last: bool,
    pub(super) hosts: Vec<Host>,
    /// In the order of deletion. Roles come late, as a second attempt finds the others by them.
    pub(super) objects: Vec<Value>,
    pub(super) machines: Vec<Value>,
    pub(super) pools: Vec<Value>,
    pub(super) marked_nodes: Vec<Value>,
    pub(super) marked_pods: usize,
    /// Empty while another scaler needs them.
    pub(super) crds: Vec<Value>,
    /// The cluster-autoscaler that `init` has replaced.
    pub(super) replaced: Option<&'a Autoscaler>,
    pub(super) notes: Vec<String>,
}

impl<'a> Leftovers<'a> {
    /// `cluster` is awaited only if there is a service to look for.
    pub async fn find(
        installed: &'a Installed,
        ssh: &[String],
        cluster: impl Future<Output = Result<Discovery>>,
    ) -> Result<Self> {
        if let Some(swapped) = installed.autoscaler().filter(|it| it.runs_slipway() && !it.is_stopped()) {
            bail!(
                "the {} runs Slipway; give it its old image, or delete it, first",
                title(&swapped.deployment)
            );
        }
        let mut found = Self {
            installed,
            is_last: false,
            hosts: Vec::new(),
            objects: Vec::new(),
            machines: installed.machines().await?,
            pools: installed.pools().await?,
            marked_nodes: Vec::new(),
            marked_pods: 0,
            crds: Vec::new(),
            replaced: installed.autoscaler().filter(|old| old.was_replaced()),
            notes: Vec::new(),
        };
        found.is_last = found.is_last_scaler().await?;
        if found.is_last {
            found.marked_pods = marked_pods(&installed.client).await?.len();
            let crds = "apiextensions.k8s.io/v1/CustomResourceDefinition";
            for name in ["machines.slipway.dev", "nodepools.slipway.dev"] {
                found.crds.extend(objects::get(&installed.client, &reference(crds, None, name)).await?);
            }
        } else {
            // Another scaler may be about to claim them.
            found
                .pools
                .retain(|pool| pool["status"]["scaler"].is_string() || pool["spec"]["scaler"].is_string());
            found.notes.push("the CRDs stay, because another scaler uses them".to_owned());
            let others = installed.other_scalers.iter();
            found.notes.extend(others.map(|other| format!("to uninstall another scaler, pass {other}")));
        }
        found.find_service(ssh, cluster).await?;
        found.find_release().await?;
        found.find_own_records().await?;
        found.find_node_secrets().await?;
        found.find_access().await?;
        found.marked_nodes = found.find_marked_nodes().await?;
        if let Some(old) = installed.autoscaler().filter(|old| old.is_stopped() && !old.can_restart()) {
            found.notes.push(format!(
                "the {} stays stopped; to go back to it, see that it has its old image, and scale it up",
                title(&old.deployment)
            ));
        }
        Ok(found)
    }

    async fn is_last_scaler(&self) -> Result<bool> {
        let Installed { client, identity, .. } = self.installed;
        // Not by their number, which grows whenever this scaler buys a server.
        let of_others = format!("{SCALER_LABEL}!={}", identity.scaler);
        Ok(self.installed.other_scalers.is_empty()
            && objects::list(client, POOLS, None, "").await?.len() <= self.pools.len()
            && objects::list(client, MACHINES, None, &of_others).await?.is_empty())
    }

    async fn add(
        &mut self,
        kind: &str,
        namespace: Option<&str>,
        selector: &str,
        is_own: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        for object in objects::list(&self.installed.client, kind, namespace, selector).await? {
            if is_own(&object) && self.objects.iter().all(|known| title(known) != title(&object)) {
                self.objects.push(object);
            }
        }
        Ok(())
    }

    async fn add_named(&mut self, kind: &str, name: &str) -> Result<()> {
        let Installed { client, identity, .. } = self.installed;
        let object = reference(kind, Some(&identity.namespace), name);
        if self.objects.iter().all(|known| title(known) != title(&object)) {
            self.objects.extend(objects::get(client, &object).await?);
        }
        Ok(())
    }

    async fn find_service(
        &mut self,
        ssh: &[String],
        cluster: impl Future<Output = Result<Discovery>>,
    ) -> Result<()> {
        let (installed, account) = (self.installed, self.installed.account());
        let is_shared = installed.autoscalers.iter().any(|autoscaler| autoscaler.account() == account.name)
            || installed.another_scaler_runs_as(account.name);
        let credentials = if is_shared { None } else { account.credentials(&installed.client).await? };
        let proof = match credentials {
            Some(credentials) => {
                self.add_named("Secret", &account.secret_name()).await?;
                self.add_named("ServiceAccount", account.name).await?;
                credentials.token
            }
            None if ssh.is_empty() => return Ok(()),
            // A service outlives its token if that was revoked, or if an earlier attempt did not reach its host.
            None => account.authority(&installed.client).await?,
        };

        let mut hosts: Vec<_> = ssh.iter().cloned().map(Host::Ssh).collect();
        if hosts.is_empty() {
            match cluster.await {
                Ok(cluster) => {
                    hosts.extend(cluster.control_planes.iter().filter_map(|each| Host::of(&each.server)))
                }
                Err(error) => self.notes.push(format!("the control planes were not searched: {error:#}")),
            }
            if service::is_on_this_machine() && !hosts.contains(&Host::Local) {
                hosts.push(Host::Local);
            }
        }
        for host in hosts {
            match service::runs_on(&host, &installed.identity, &proof).await {
                Ok(runs) => self.hosts.extend(runs.then_some(host)),
                Err(error) => self.notes.push(format!("{host} was not searched: {error:#}")),
            }
        }
        if self.hosts.is_empty() {
            self.notes.push(
                "no service was found; one that runs elsewhere keeps its copy of the Hetzner token until you \
                run this with --ssh and its host"
                    .to_owned(),
            );
        }
        Ok(())
    }

    async fn find_release(&mut self) -> Result<()> {
        let installed = self.installed;
        if installed.release_is_taken() {
            return Ok(());
        }
        let selector = format!("{NAME_LABEL}=slipway,{RELEASE_LABEL}={}", installed.release);
        for kind in CHART_KINDS {
            self.add(kind, Some(&installed.identity.namespace), &selector, |_| true).await?;
        }
        // Under another name, the release may be a larger chart that holds this one.
        if installed.release.contains("slipway") {
            self.objects.extend(installed.helm_records.iter().cloned());
        } else if !installed.helm_records.is_empty() {
            self.notes.push(format!(
                "Helm still knows the release {}, and an upgrade of it would install the scaler again",
                installed.release
            ));
        }
        Ok(())
    }

    /// What the scaler and its commands have written, as opposed to the chart.
    async fn find_own_records(&mut self) -> Result<()> {
        let installed = self.installed;
        let Identity { namespace, lease, scaler, .. } = &installed.identity;
        let names_scaler = |map: &Value| {
            let mut labels = map["metadata"]["labels"].as_object().into_iter().flatten();
            labels.any(|(key, value)| key.starts_with(OWN_PREFIX) && value == scaler)
        };
        self.add("ConfigMap", Some(namespace), "", names_scaler).await?;
        self.add_named("Secret", &format!("{lease}-join")).await?;
        if installed.other_deployments.is_empty() {
            self.add_named("Secret", OWN_TOKEN_SECRET).await?;
        }
        if installed.autoscaler().is_none() {
            self.add_named("coordination.k8s.io/v1/Lease", lease).await?;
        }
        Ok(())
    }

    /// Those of an import go, and the user's own stay.
    async fn find_node_secrets(&mut self) -> Result<()> {
        let Installed { client, identity, .. } = self.installed;
        let selector = format!("{NODE_SECRET_LABEL}=true");
        for secret in objects::list(client, "Secret", Some(&identity.namespace), &selector).await? {
            if !self.is_last && !self.pools.iter().any(|pool| mentions(&pool["spec"], name(&secret))) {
                continue;
            }
            match label(&secret, IMPORTED_LABEL) {
                Some(_) => self.objects.push(secret),
                None => self.notes.push(format!("your {} stays, with any token in it", title(&secret))),
            }
        }
        Ok(())
    }

    async fn find_access(&mut self) -> Result<()> {
        let installed = self.installed;
        let of_chart = format!("{NAME_LABEL}=slipway");
        for kind in ["RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole"] {
            let kind = format!("rbac.authorization.k8s.io/v1/{kind}");
            self.add(&kind, None, &of_chart, |role| is_role_of(role, &installed.identity)).await?;
        }
        // The policies go last, so that the scaler never has its rights without their limits.
        for kind in ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"] {
            let kind = format!("admissionregistration.k8s.io/v1/{kind}");
            self.add(&kind, None, &of_chart, |policy| is_policy_of(policy, installed)).await?;
        }
        Ok(())
    }

    pub(super) async fn find_marked_nodes(&self) -> Result<Vec<Value>> {
        let is_own = |node: &Value| {
            self.is_last || self.pools.iter().any(|pool| label(node, POOL_LABEL) == Some(name(pool)))
        };
        let nodes = objects::list(&self.installed.client, "Node", None, "").await?;
        Ok(nodes.into_iter().filter(|node| is_own(node) && unmarking(node).is_some()).collect())
    }
}

fn is_role_of(role: &Value, Identity { namespace, lease, .. }: &Identity) -> bool {
    name(role).split(':').take(3).eq(["slipway", namespace, lease])
}

/// Its name is `PREFIX.NAMESPACE.LEASE`, or that and `.PURPOSE`, which could also be another scaler's Lease.
fn is_policy_of(policy: &Value, installed: &Installed) -> bool {
    let scaler = format!("{}.{}", installed.identity.namespace, installed.identity.lease);
    match name(policy).split_once('.').and_then(|(_, rest)| rest.strip_prefix(&scaler)) {
        Some("") => true,
        Some(purpose) => purpose.starts_with('.') && label(policy, RELEASE_LABEL) == Some(&installed.release),
        None => false,
    }
}
