//! `slipway uninstall`'s work, in an order that deletes no server unless that was asked for.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use slipway_api::{FINALIZER, NodePool};

use super::installed::Installed;
use super::leftovers::Leftovers;
use super::marks::{is_paused, marked_pods, set_paused, unmarking};
use super::objects::{self, items, name, title};
use super::progress::Progress;
use super::{service, summary};
use crate::state::pools::pause;

/// A Node outlives its server by up to three minutes, while its volumes are detached.
const LONGEST_CLEAN_UP: Duration = Duration::from_mins(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Servers {
    /// They stay in the cluster, and are still billed
    Keep,
    /// The scaler drains and deletes them first
    Delete,
}

impl Leftovers<'_> {
    fn deleted(&self) -> impl Iterator<Item = &Value> {
        self.installed.deployment.iter().chain(&self.objects).chain(&self.pools).chain(&self.crds)
    }

    pub fn is_empty(&self) -> bool {
        self.deleted().next().is_none()
            && self.hosts.is_empty()
            && self.replaced.is_none()
            && self.machines.is_empty()
            && self.marked_nodes.is_empty()
            && self.marked_pods == 0
    }

    pub fn server_count(&self) -> usize {
        self.machines.len()
    }

    pub fn describe(&self) -> String {
        let mut steps: Vec<_> = self
            .hosts
            .iter()
            .map(|host| {
                format!(
                    "remove the systemd service slipway from {host}, with its program, user and /etc/slipway"
                )
            })
            .collect();
        steps.extend(summary::by_kind(&self.deleted().map(|object| ("delete", object)).collect::<Vec<_>>()));
        steps.extend(summary::by_kind(
            &self.marked_nodes.iter().map(|node| ("unlabel", node)).collect::<Vec<_>>(),
        ));
        steps.extend(self.replaced.filter(|old| old.can_restart()).map(|old| {
            format!("start the {} again, unless the servers are deleted", title(&old.deployment))
        }));
        steps.extend(
            (self.marked_pods > 0).then(|| format!("undo its changes to {} pod(s)", self.marked_pods)),
        );
        // An adopted server's Machine has another name than the one that the user knows.
        let server = |it: &Value| it["status"]["nodeName"].as_str().unwrap_or(name(it)).to_owned();
        let servers: Vec<_> = self.machines.iter().map(server).collect();
        summary::section("It will:", &steps)
            + &summary::section("The scaler's servers:", &servers)
            + &summary::section("Note:", &self.notes)
    }

    pub async fn remove(&self, servers: Servers, progress: Progress) -> Result<()> {
        let Installed { client, identity, .. } = self.installed;
        match servers {
            Servers::Delete => self.have_servers_deleted(progress).await?,
            Servers::Keep => self.let_boots_and_deletions_finish(progress).await?,
        }
        self.stop_scaler(progress).await?;
        for node in self.being_deleted().await? {
            Progress::say(&format!(
                "warning: the server of {node} was being deleted; if it is gone, run `kubectl delete node {node}`"
            ));
        }
        for server in self.booting().await? {
            Progress::say(&format!(
                "warning: the server {server} has not joined, and is billed until you delete it in the cloud's console"
            ));
        }
        Progress::say("Deleting its objects");
        for object in &self.objects {
            objects::delete(client, object).await?;
        }
        // Only now, with no scaler left that has the right to act on it, is a record deleted. Machines go
        // before pools, so that not even then would a pool's deletion find a server to take along.
        for record in self.installed.machines().await?.iter().chain(&self.pools) {
            self.forget(record).await?;
        }
        for node in self.find_marked_nodes().await? {
            objects::patch(client, &node, &unmarking(&node).unwrap_or_default()).await?;
        }
        // Otherwise a scaler that is installed later would begin paused.
        set_paused(client, &identity.scaler, false).await?;
        // A pod does not say which scaler has marked it.
        if self.is_last {
            for (pod, patches) in marked_pods(client).await? {
                for patch in &patches {
                    objects::patch(client, &pod, patch).await?;
                }
            }
        }
        for crd in &self.crds {
            objects::delete(client, crd).await?;
        }
        if let Some(old) = self.replaced {
            old.give_back(client, servers == Servers::Keep && old.can_restart()).await?;
        }
        if servers == Servers::Keep && !self.machines.is_empty() {
            Progress::say(&format!(
                "The servers keep running. `slipway purge --cluster-id {}` deletes those that Slipway bought.",
                identity.cluster
            ));
        }
        Ok(())
    }

    /// The scaler does that, by the same rules as ever: it drains each node, and respects budgets.
    async fn have_servers_deleted(&self, progress: Progress) -> Result<()> {
        let installed = self.installed;
        ensure!(
            self.machines.is_empty() || installed.is_running().await?,
            "no scaler runs that could drain the servers; delete them with `slipway purge`, then pass --servers=keep"
        );
        ensure!(
            self.machines.is_empty() || !is_paused(&installed.client, &installed.identity.scaler).await?,
            "the scaler is paused, and would delete no server; run `slipway resume --all` first"
        );
        for pool in self.pools.iter().filter_map(|pool| NodePool::deserialize(pool).ok()) {
            let name = pool.name_any();
            ensure!(
                !pause::is_paused(&pool) || self.machines.iter().all(|it| it["spec"]["pool"] != name),
                "the pool {name} is paused, and would delete no server; run `slipway resume {name}` first"
            );
        }
        // Pools go first, or they would buy replacements.
        for record in self.pools.iter().chain(&self.machines) {
            objects::delete(&installed.client, record).await?;
        }
        let left = async || {
            let count = installed.machines().await?.len();
            Ok((count > 0).then(|| format!("{count} are left; `kubectl describe machines` says why")))
        };
        progress.wait("the servers to be drained and deleted", left).await
    }

    /// A paused scaler buys and deletes no more servers, but still deletes the Nodes of those that are gone,
    /// and answers those that are booting, which cannot join without it.
    async fn let_boots_and_deletions_finish(&self, progress: Progress) -> Result<()> {
        let Installed { client, identity, .. } = self.installed;
        if !self.installed.is_running().await? {
            return Ok(());
        }
        Progress::say("Pausing the scaler; if you stop here, `slipway resume --all` undoes that");
        set_paused(client, &identity.scaler, true).await?;
        let left = async || {
            let names = [self.booting().await?, self.being_deleted().await?].concat();
            anyhow::Ok((!names.is_empty()).then(|| format!("these are left: {}", names.join(", "))))
        };
        if left().await?.is_some() {
            let progress = Progress { timeout: progress.timeout.min(LONGEST_CLEAN_UP) };
            // One that is stuck must not stop the rest. It is named afterwards.
            _ = progress.wait("the boots and deletions that are under way", left).await;
        }
        Ok(())
    }

    /// The servers that were bought and have no Node yet.
    async fn booting(&self) -> Result<Vec<String>> {
        let is_booting = |status: &Value| {
            status["providerID"].is_string() && status["nodeName"].is_null() && status["phase"] != "Deleting"
        };
        let machines = self.installed.machines().await?;
        Ok(machines.iter().filter(|it| is_booting(&it["status"])).map(|it| name(it).to_owned()).collect())
    }

    /// The Nodes whose servers may be gone already.
    async fn being_deleted(&self) -> Result<Vec<String>> {
        let machines = self.installed.machines().await?;
        let deleting = machines.iter().filter(|machine| machine["status"]["phase"] == "Deleting");
        Ok(deleting.filter_map(|machine| machine["status"]["nodeName"].as_str()).map(str::to_owned).collect())
    }

    async fn stop_scaler(&self, progress: Progress) -> Result<()> {
        for host in &self.hosts {
            Progress::say(&format!("Removing the service from {host}"));
            service::remove(host).await?;
        }
        let Installed { client, deployment: Some(deployment), .. } = self.installed else { return Ok(()) };
        objects::delete(client, deployment).await?;
        let remains =
            async || Ok(objects::get(client, deployment).await?.map(|_| "they have not ended".to_owned()));
        progress.wait("the scaler's pods to end", remains).await
    }

    async fn forget(&self, record: &Value) -> Result<()> {
        let others: Vec<_> =
            items(&record["metadata"]["finalizers"]).iter().filter(|each| *each != FINALIZER).collect();
        objects::patch(&self.installed.client, record, &json!({"metadata": {"finalizers": others}})).await?;
        objects::delete(&self.installed.client, record).await
    }
}
