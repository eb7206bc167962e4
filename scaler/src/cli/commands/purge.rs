//! `slipway purge`: deletes a cluster's servers straight from the cloud.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, Client, ResourceExt};
use prometheus_client::registry::Registry;
use serde::Serialize;
use slipway_api::{Identity, Machine, NodePool};
use slipway_planner::{CloudError, CloudErrorKind, Server, ServerState};
use slipway_providers::{CloudArgs, Clouds, key_of};

use crate::cli::connection::Connection;
use crate::cli::output::{Output, confirm, table};

const CONCURRENT_DELETES: usize = 4;

#[derive(Debug, clap::Args)]
#[command(after_help = "Nothing is drained. Stop the scaler first, or it buys new servers.

Examples:
  slipway purge --dry-run                      list this cluster's servers
  slipway purge --orphans                      delete those with neither Machine nor Node
  slipway purge --cluster-id ID --pool large   when the cluster itself is gone")]
pub struct PurgeArgs {
    /// Only the orphans: servers that this scaler bought, with neither Machine nor Node
    #[arg(long, conflicts_with_all = ["cluster_id", "pool"])]
    orphans: bool,
    /// Without asking Kubernetes: the servers whose label slipway.dev/cluster has this value
    #[arg(long, value_name = "ID", value_parser = label_value)]
    cluster_id: Option<String>,
    /// Without asking Kubernetes: the servers that cluster-autoscaler made for this node group, in
    /// whichever cluster. Repeatable
    #[arg(long, value_name = "NAME")]
    pool: Vec<String>,
    /// Where to look: hetzner, ec2/REGION or asg/REGION. Repeatable [default: the pools' clouds, else hetzner]
    #[arg(long, value_name = "CLOUD")]
    cloud: Vec<String>,
    /// List, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    clouds: CloudArgs,
}

/// It goes into a label selector.
fn label_value(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && slipway_join::labels::is_value(text);
    is_plain.then(|| text.to_owned()).ok_or("give the UID of the cluster's kube-system namespace")
}

#[derive(Serialize)]
struct PurgeReport {
    servers: Vec<PurgeCandidate>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PurgeCandidate {
    name: String,
    #[serde(rename = "providerID")]
    provider_id: String,
    cloud: String,
    offering: String,
    /// Why it is taken for this cluster's.
    evidence: &'static str,
    deleted: bool,
    error: Option<String>,
}

impl PurgeArgs {
    pub async fn execute(self) -> Result<ExitCode> {
        let (client, identity) = self.cluster().await?;
        let keys = self.cloud_keys(client.as_ref()).await?;
        let clouds = Clouds::new(&self.clouds, identity.clone(), client.clone(), &mut Registry::default());
        let mut servers = Vec::new();
        for key in keys {
            servers.extend(
                clouds
                    .get(&key)?
                    .list()
                    .await
                    .with_context(|| format!("cannot list the servers of {key}"))?,
            );
        }

        // Read after the listing, the records hold every server that was bought while it ran.
        let choose = async || {
            anyhow::Ok(self.choose(&servers, &identity, &KnownServers::read(client.as_ref()).await?))
        };
        let mut report = PurgeReport { servers: choose().await? };
        if self.dry_run || report.servers.is_empty() {
            return self.output.show(&report, true);
        }
        if !self.yes {
            eprint!("{report}");
            confirm(&format!("Delete {} server(s), and all that is on their disks?", report.servers.len()))?;
            // An orphan's Node may have come back while the question stood.
            let still = choose().await?;
            report.servers.retain(|shown| still.iter().any(|server| server.provider_id == shown.provider_id));
        }
        stream::iter(&mut report.servers)
            .for_each_concurrent(CONCURRENT_DELETES, |server| server.delete(&clouds))
            .await;
        self.output.show(&report, report.servers.iter().all(|server| server.deleted))
    }

    async fn cluster(&self) -> Result<(Option<Client>, Identity)> {
        if self.cluster_id.is_none() && self.pool.is_empty() {
            let gone = "cannot ask Kubernetes which servers are its own; if the cluster is gone, pass --cluster-id or --pool";
            let (client, identity) = self.connection.connect().await.context(gone)?;
            return Ok((Some(client), identity));
        }
        if self.cluster_id.is_none() {
            eprintln!("Servers that Slipway bought itself are listed only with --cluster-id.");
        }
        let cluster = self.cluster_id.clone().unwrap_or_else(|| "unknown".to_owned());
        Ok((None, Identity::new(cluster, &self.connection.namespace, &self.connection.lease)))
    }

    async fn cloud_keys(&self, client: Option<&Client>) -> Result<BTreeSet<String>> {
        let mut keys: BTreeSet<_> = self.cloud.iter().cloned().collect();
        if keys.is_empty() {
            keys.extend(
                list::<DeserializeGuard<NodePool>>(client)
                    .await?
                    .iter()
                    .flat_map(|pool| &pool.0)
                    .map(|pool| key_of(&pool.spec).to_string()),
            );
            keys.extend(
                list::<Machine>(client).await?.into_iter().map(|machine| machine.spec.offering.cloud),
            );
        }
        Ok(if keys.is_empty() { ["hetzner".to_owned()].into() } else { keys })
    }

    fn choose(&self, servers: &[Server], identity: &Identity, records: &KnownServers) -> Vec<PurgeCandidate> {
        let evidence = |server: &Server| {
            let owner = &server.owner;
            let is_labelled = owner.cluster.as_deref() == Some(&identity.cluster);
            let is_in = |known: &HashSet<String>| {
                [&server.provider_id, &server.name]
                    .into_iter()
                    .chain(&server.private_ips)
                    .any(|id| known.contains(&**id))
            };
            if self.orphans {
                let is_own =
                    is_labelled && owner.scaler.as_deref().is_none_or(|scaler| scaler == identity.scaler);
                (is_own && !is_in(&records.machines) && !is_in(&records.nodes))
                    .then_some("cluster ID, but no Machine or Node")
            } else if is_labelled {
                Some("cluster ID")
            } else if records.machines.contains(&*server.provider_id) {
                Some("recorded by a Machine")
            } else {
                let is_named = self.pool.iter().any(|pool| owner.group.as_deref() == Some(pool));
                (is_named && owner.cluster.is_none()).then_some("pool name alone: may be another cluster's")
            }
        };
        let alive = servers.iter().filter(|server| server.state != ServerState::Ending);
        alive.filter_map(|server| Some(PurgeCandidate::new(server, evidence(server)?))).collect()
    }
}

/// The names, provider IDs and addresses that Kubernetes knows.
struct KnownServers {
    machines: HashSet<String>,
    nodes: HashSet<String>,
}

impl KnownServers {
    async fn read(client: Option<&Client>) -> Result<Self> {
        let machines = list::<Machine>(client).await?.into_iter().flat_map(|machine| {
            [
                Some(machine.name_any()),
                machine.spec.adopted,
                machine.status.and_then(|status| status.provider_id),
            ]
        });
        let nodes = list::<Node>(client).await?.into_iter();
        let nodes = nodes.flat_map(|node| {
            let names = [Some(node.name_any()), node.spec.and_then(|spec| spec.provider_id)];
            let addresses = node.status.and_then(|status| status.addresses).unwrap_or_default();
            names.into_iter().chain(addresses.into_iter().map(|each| Some(each.address)))
        });
        Ok(Self { machines: machines.flatten().collect(), nodes: nodes.flatten().collect() })
    }
}

/// Nothing, if there is no cluster or its CRDs have been removed.
async fn list<K>(client: Option<&Client>) -> Result<Vec<K>>
where
    K: kube::Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + fmt::Debug,
{
    let Some(client) = client else { return Ok(Vec::new()) };
    match Api::<K>::all(client.clone()).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        listed => Ok(listed.with_context(|| format!("cannot list {}", K::plural(&())))?.items),
    }
}

impl PurgeCandidate {
    fn new(server: &Server, evidence: &'static str) -> Self {
        Self {
            name: server.name.to_string(),
            provider_id: server.provider_id.to_string(),
            cloud: server.offering.cloud.to_string(),
            offering: server.offering.to_string(),
            evidence,
            deleted: false,
            error: None,
        }
    }

    async fn delete(&mut self, clouds: &Clouds) {
        self.error = match clouds.get(&self.cloud) {
            Ok(cloud) => {
                let is_transient = |error: &CloudError| {
                    matches!(error.kind, CloudErrorKind::Throttled | CloudErrorKind::Transient)
                };
                let attempts =
                    (|| cloud.delete(&self.provider_id)).retry(ExponentialBuilder::new()).when(is_transient);
                let error = attempts.await.err();
                error.filter(|error| error.kind != CloudErrorKind::Gone).map(|error| error.message)
            }
            Err(problem) => Some(problem.message),
        };
        self.deleted = self.error.is_none();
    }
}

impl fmt::Display for PurgeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.servers.is_empty() {
            return writeln!(f, "There is no such server.");
        }
        let rows = self.servers.iter().map(|server| {
            let state = server.error.as_deref().unwrap_or(if server.deleted { "deleted" } else { "billed" });
            [&server.name, &server.provider_id, &server.offering, server.evidence, state].map(str::to_owned)
        });
        f.write_str(&table(["SERVER", "ID", "TYPE", "EVIDENCE", "STATE"], rows))
    }
}
