//! Keeps each of this scaler's pools examined and resolved.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use slipway_api::{NodePool, Problem};
use slipway_planner::{CloudErrorKind, Reason, ReasonCode};
use slipway_providers::CatalogueError;
use tokio::time::Instant;

use super::pool_owner;
use super::refresh::Refreshed;
use crate::state::cluster::ClusterCache;
use crate::state::context::Context;
use crate::state::pools::{self, ExpiringCertificates, PoolFacts, ResolvedPool, ResolvedPools};

#[derive(Default)]
pub(super) struct TrackedPools {
    entries: BTreeMap<String, TrackedPool>,
    controller_runs: bool,
}

/// One generation of one pool.
struct TrackedPool {
    object: Arc<NodePool>,
    findings: Refreshed<(Arc<PoolFacts>, ExpiringCertificates), CatalogueError>,
    resolved: Option<Arc<ResolvedPool>>,
    /// The fault and the warnings that were last logged.
    logged: Vec<String>,
}

impl TrackedPools {
    /// Starts examining pools that are new or changed, and forgets those that are gone.
    pub fn follow(
        &mut self,
        objects: Vec<Arc<NodePool>>,
        context: &Arc<Context>,
        cluster: &Arc<ClusterCache>,
    ) {
        let mut earlier = std::mem::take(&mut self.entries);
        for object in objects.into_iter().filter(|pool| pool_owner::is_ours(pool, &context.identity)) {
            let name = object.name_any();
            let unchanged = earlier
                .remove(&name)
                .filter(|entry| generation(&entry.object) == generation(&object) || object.seal_is_broken());
            self.entries
                .insert(name, unchanged.unwrap_or_else(|| TrackedPool::start(object, context, cluster)));
        }
    }

    pub fn awaited_until(&self) -> Option<Instant> {
        self.entries.values().filter_map(|entry| entry.findings.awaited_until()).max()
    }

    pub fn objects(&self) -> impl Iterator<Item = &NodePool> {
        self.entries.values().map(|entry| &*entry.object)
    }

    pub fn resolve(&mut self, controller_runs: bool) -> ResolvedPools {
        let controller_changed =
            std::mem::replace(&mut self.controller_runs, controller_runs) != controller_runs;
        let resolve = |entry: &mut TrackedPool| {
            let current =
                entry.resolved.take().filter(|_| !controller_changed && !entry.findings.has_changed());
            let resolved = current.unwrap_or_else(|| Arc::new(entry.resolve(controller_runs)));
            entry.resolved = Some(resolved.clone());
            (resolved.planned.name.clone(), resolved)
        };
        self.entries.values_mut().map(resolve).collect()
    }
}

/// Deleting an object raises its generation too.
fn generation(pool: &NodePool) -> (&Option<String>, Option<i64>) {
    (&pool.metadata.uid, pool.metadata.generation)
}

impl TrackedPool {
    fn start(object: Arc<NodePool>, context: &Arc<Context>, cluster: &Arc<ClusterCache>) -> Self {
        let inputs = (object.clone(), context.clone(), cluster.clone());
        let started = Instant::now();
        let findings = Refreshed::start(context.sync_interval, cluster.clone(), move || {
            let (object, context, cluster) = inputs.clone();
            async move {
                if !context.read_only {
                    pool_owner::claim(&object.name_any(), &context, &cluster).await.map_err(|error| {
                        Problem::of(
                            ReasonCode::NotClaimed,
                            "status.scaler",
                            format!("cannot be written yet: {error}"),
                        )
                    })?;
                }
                let mut findings = pools::examine(&object, &context).await?;
                let tables = cluster.lock();
                if object.spec.hetzner.is_some() {
                    pools::follow_nodes(&mut findings.catalogue.offers, tables.nodes.records());
                }
                let machines = tables.machines.records().map(|machine| &machine.object);
                let expiring = ExpiringCertificates::among(
                    machines,
                    &object.name_any(),
                    started.elapsed(),
                    Timestamp::now(),
                );
                Ok((Arc::new(findings), expiring))
            }
        });
        Self { object, findings, resolved: None, logged: Vec::new() }
    }

    fn resolve(&mut self, controller_runs: bool) -> ResolvedPool {
        let latest = self.findings.read();
        let findings = match (latest.value.as_ref().map(|(findings, _)| findings), &latest.error) {
            (Some(findings), Some(CatalogueError::Invalid(problem))) if problem.is_transient() => {
                Ok(findings.clone())
            }
            (_, Some(CatalogueError::Invalid(problem))) => Err(pools::reason_of(problem)),
            // An outage changes no price or image, so the last findings stand.
            (Some(findings), None) => Ok(findings.clone()),
            (Some(findings), Some(CatalogueError::Unavailable(error)))
                if error.kind != CloudErrorKind::Misconfigured =>
            {
                Ok(findings.clone())
            }
            (_, Some(CatalogueError::Unavailable(error))) => {
                Err(Reason::of(ReasonCode::CloudUnavailable, error.to_string()))
            }
            (None, None) => Err(Reason::of(ReasonCode::Checking, "its cloud has not answered yet")),
        };
        let mut resolved = ResolvedPool::new(self.object.clone(), findings, controller_runs);
        latest.value.iter().for_each(|(_, expiring)| expiring.apply_to(&mut resolved));
        let has_answer = latest.value.is_some() || latest.error.is_some();
        drop(latest);
        if has_answer {
            self.log_news(&resolved);
        }
        resolved
    }

    /// A dry run writes no status, and few people look at that of a pool from flags.
    fn log_news(&mut self, pool: &ResolvedPool) {
        let fault = pool.planned.fault.iter().map(|fault| format!("cannot buy: {}", fault.message));
        let lines: Vec<_> = fault.chain(pool.warnings.iter().map(Problem::to_string)).collect();
        for line in lines.iter().filter(|line| !self.logged.contains(line)) {
            tracing::warn!(pool = &*pool.planned.name, "{line}");
        }
        self.logged = lines;
    }
}
