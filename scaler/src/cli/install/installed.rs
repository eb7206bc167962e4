//! What the cluster has of this scaler already, however it was installed.

use std::fmt;

use anyhow::Result;
use kube::Client;
use serde_json::Value;
use slipway_api::{Identity, MIRROR_LABEL, SCALER_LABEL};

use super::account::Account;
use super::autoscaler::Autoscaler;
use super::chart::{self, NAME_LABEL, RELEASE, RELEASE_LABEL};
use super::objects::{self, label, name, text};
use crate::report::status::Status;

pub(super) const POOLS: &str = "slipway.dev/v1/NodePool";
pub(super) const MACHINES: &str = "slipway.dev/v1/Machine";

pub struct Installed {
    pub client: Client,
    pub identity: Identity,
    /// The chart's.
    pub(super) deployment: Option<Value>,
    /// The chart's Deployments of other scalers in the namespace.
    pub(super) other_deployments: Vec<Value>,
    pub(super) release: String,
    /// The Secrets in which Helm keeps that release.
    pub(super) helm_records: Vec<Value>,
    /// The account that has the scaler's roles.
    account: String,
    /// False if nothing has installed this scaler yet.
    pub(super) has_roles: bool,
    pub(super) other_scalers: Vec<OtherScaler>,
    pub(super) autoscalers: Vec<Autoscaler>,
    pub(super) status: Option<Status>,
}

/// A Slipway with another Lease, as its ClusterRoleBinding shows it.
pub(super) struct OtherScaler {
    namespace: String,
    lease: String,
    account: String,
}

impl OtherScaler {
    fn of(binding: &Value) -> Option<Self> {
        let ["slipway", namespace, lease] = name(binding).split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { namespace: namespace.to_owned(), lease: lease.to_owned(), account: account_of(binding) })
    }
}

/// The flags that choose it.
impl fmt::Display for OtherScaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--namespace={} --leader-elect-resource-name={}", self.namespace, self.lease)
    }
}

fn account_of(binding: &Value) -> String {
    binding["subjects"][0]["name"].as_str().unwrap_or(RELEASE).to_owned()
}

impl Installed {
    pub async fn find(program: &clap::Command, client: Client, identity: Identity) -> Result<Self> {
        let Identity { namespace, lease, .. } = &identity;
        let of_chart = format!("{NAME_LABEL}=slipway");
        let deployments = objects::list(&client, "apps/v1/Deployment", Some(namespace), &of_chart).await?;
        let lease_flag = format!("--leader-elect-resource-name={lease}");
        let (mut own, other_deployments): (Vec<_>, Vec<_>) =
            deployments.into_iter().partition(|each| chart::arguments(each).any(|flag| flag == lease_flag));
        let deployment = own.pop();

        let bindings = "rbac.authorization.k8s.io/v1/ClusterRoleBinding";
        let mut bindings = objects::list(&client, bindings, None, &of_chart).await?;
        let own_name = format!("slipway:{namespace}:{lease}");
        let binding = bindings.extract_if(.., |each| name(each) == own_name).next().unwrap_or_default();
        let release =
            label(deployment.as_ref().unwrap_or(&binding), RELEASE_LABEL).unwrap_or(RELEASE).to_owned();
        let records = format!("owner=helm,name={release}");
        Ok(Self {
            helm_records: objects::list(&client, "Secret", Some(namespace), &records).await?,
            account: account_of(&binding),
            has_roles: !binding.is_null(),
            other_scalers: bindings.iter().filter_map(OtherScaler::of).collect(),
            autoscalers: Autoscaler::all(program, &client).await?,
            status: Status::read(&client, &identity).await?,
            deployment,
            other_deployments,
            release,
            client,
            identity,
        })
    }

    pub(super) fn account(&self) -> Account<'_> {
        Account { namespace: &self.identity.namespace, name: &self.account }
    }

    /// The one that this scaler replaces, or runs in place of.
    pub(super) fn autoscaler(&self) -> Option<&Autoscaler> {
        self.autoscalers.iter().find(|autoscaler| autoscaler.shares_lease_with(&self.identity))
    }

    /// Whether Helm, or a tool that renders the chart under another name, looks after the Deployment.
    pub(super) fn is_left_to_helm(&self) -> bool {
        self.deployment.is_some() && (!self.helm_records.is_empty() || self.release != RELEASE)
    }

    pub(super) fn another_scaler_runs_as(&self, account: &str) -> bool {
        let namespace = &self.identity.namespace;
        self.other_scalers.iter().any(|other| other.namespace == *namespace && other.account == account)
    }

    /// Whether another scaler's objects carry the same release name.
    pub(super) fn release_is_taken(&self) -> bool {
        self.other_deployments.iter().any(|other| label(other, RELEASE_LABEL) == Some(&self.release))
            || (self.release == RELEASE && self.another_scaler_runs_as(RELEASE))
    }

    /// This scaler's, and those that no scaler has claimed yet.
    pub(super) async fn pools(&self) -> Result<Vec<Value>> {
        let Identity { scaler, lease, .. } = &self.identity;
        let is_own = |pool: &Value| match (text(&pool["status"]["scaler"]), text(&pool["spec"]["scaler"])) {
            ("", named) => ["", scaler, lease].contains(&named),
            (claimant, _) => claimant == scaler,
        };
        Ok(objects::list(&self.client, POOLS, None, "").await?.into_iter().filter(is_own).collect())
    }

    /// Asks anew, as a question to the user may have stood for any time.
    pub(super) async fn is_running(&self) -> Result<bool> {
        Ok(Status::read(&self.client, &self.identity).await?.is_some_and(|status| status.is_current()))
    }

    pub(super) async fn machines(&self) -> Result<Vec<Value>> {
        objects::list(&self.client, MACHINES, None, &format!("{SCALER_LABEL}={}", self.identity.scaler)).await
    }
}

pub(super) fn is_from_flags(pool: &Value) -> bool {
    label(pool, MIRROR_LABEL).is_some()
}
