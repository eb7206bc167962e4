//! Tells a deleted Machine or pool from a deleted CRD, which takes all of them along.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, CustomResourceExt, ResourceExt};
use slipway_api::{INSTALL_HINT, Machine, NodePool};

use crate::state::snapshot::ClusterView;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct UninstallGuard {
    crds: Api<CustomResourceDefinition>,
    /// The deletions that were already there when both CRDs were last seen to stand.
    checked_deletions: BTreeSet<String>,
}

impl UninstallGuard {
    pub fn new(client: Client) -> Self {
        Self { crds: Api::all(client), checked_deletions: BTreeSet::new() }
    }

    /// Asks the API server itself, since a watch of the CRDs could lag behind the deletions that they cause.
    pub async fn is_under_way(&mut self, view: &ClusterView) -> anyhow::Result<bool> {
        let machines = view.snapshot.machines.iter().filter(|machine| machine.deletion_requested);
        let pools =
            view.pools.values().filter(|pool| pool.planned.deleting).filter_map(|pool| pool.object.uid());
        let deletions: BTreeSet<String> =
            machines.map(|machine| machine.name.to_string()).chain(pools).collect();
        if !deletions.is_subset(&self.checked_deletions) {
            for name in [Machine::crd_name(), NodePool::crd_name()] {
                if self
                    .is_going(name)
                    .await
                    .with_context(|| format!("cannot read the CRD {name}; {INSTALL_HINT}"))?
                {
                    self.checked_deletions.clear();
                    return Ok(true);
                }
            }
        }
        self.checked_deletions = deletions;
        Ok(false)
    }

    async fn is_going(&self, name: &str) -> anyhow::Result<bool> {
        let crd = tokio::time::timeout(TIMEOUT, self.crds.get_metadata_opt(name)).await??;
        Ok(crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()))
    }
}
