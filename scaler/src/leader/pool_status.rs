//! Shows each pool's state on its NodePool.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use slipway_api::{NodePool, NodePoolStatus, time};
use slipway_planner::{ConditionType, Reason, ReasonCode, Time};
use tokio::sync::watch;

use crate::state::cluster::ClusterCache;
use crate::state::overview::{Overview, PoolOverview};

/// A burst changes the counts on every pass; people need them a few times a second at most.
const WRITE_EVERY: Duration = Duration::from_millis(300);

pub(super) async fn keep(
    client: Client,
    cluster: Arc<ClusterCache>,
    mut overviews: watch::Receiver<Option<Arc<Overview>>>,
) {
    let pools = Api::<NodePool>::all(client);
    while overviews.changed().await.is_ok() {
        let Some(overview) = overviews.borrow_and_update().clone() else { continue };
        for pool in &overview.pools {
            if let Err(error) = write(&pools, &cluster, pool, overview.at).await {
                tracing::debug!(pool = &*pool.pool.planned.name, "cannot write the status: {error}");
                overviews.mark_changed();
            }
        }
        tokio::time::sleep(WRITE_EVERY).await;
    }
}

async fn write(
    pools: &Api<NodePool>,
    cluster: &ClusterCache,
    overview: &PoolOverview,
    now: Time,
) -> kube::Result<()> {
    let name = &overview.pool.planned.name;
    let Some(stored) = cluster.lock().pools.get(name).and_then(|pool| pool.status.clone()) else {
        return Ok(());
    };
    let status = status(overview, &stored, now);
    if status == stored {
        return Ok(());
    }
    // Naming each field clears those that are now unset, and leaves the record and the claim alone.
    let patch = json!({ "status": {
        "observedGeneration": status.observed_generation,
        "nodes": status.nodes,
        "booting": status.booting,
        "monthlyCost": status.monthly_cost,
        "offerings": status.offerings,
        "images": status.images,
        "cloudController": status.cloud_controller,
        "distribution": status.distribution,
        "conditions": status.conditions,
    }});
    cluster.wrote(pools.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await?);
    Ok(())
}

fn status(overview: &PoolOverview, stored: &NodePoolStatus, now: Time) -> NodePoolStatus {
    let pool = &overview.pool;
    let generation = pool.object.metadata.generation;
    let condition = |(kind, holds, reason): (&str, bool, Reason)| {
        let status = if holds { "True" } else { "False" };
        let unchanged =
            stored.conditions.iter().find(|earlier| earlier.type_ == kind && earlier.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.code.to_string(),
            message: reason.message,
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or_else(|| time::to_kube(now), |earlier| earlier.last_transition_time.clone()),
        }
    };
    let controller = if pool.external_cloud_controller { "external" } else { "none" };
    NodePoolStatus {
        observed_generation: generation,
        nodes: Some(overview.joined()),
        booting: Some(overview.booting()),
        monthly_cost: Some(monthly_cost(overview)),
        offerings: pool.planned.offerings.len().try_into().ok(),
        images: pool.images.iter().cloned().collect(),
        cloud_controller: Some(controller.to_owned()),
        distribution: pool
            .findings
            .agent
            .as_ref()
            .map(|agent| format!("{} {}", agent.distribution.name(), agent.version)),
        conditions: conditions(overview).into_iter().map(condition).collect(),
        ..stored.clone()
    }
}

fn conditions(overview: &PoolOverview) -> Vec<(&'static str, bool, Reason)> {
    let pool = &overview.pool;
    let mut conditions = vec![match pool.why_not_ready() {
        Some(why) => ("Ready", false, why),
        None => ("Ready", true, Reason::of(ReasonCode::Valid, "")),
    }];
    let warnings = pool
        .warnings
        .iter()
        .map(|problem| (ConditionType::Degraded.as_str(), crate::state::pools::reason_of(problem)));
    for (kind, reason) in
        warnings.chain(overview.conditions.iter().map(|condition| (condition.kind, condition.reason.clone())))
    {
        // A type stands once, so its reasons share a message.
        match conditions.iter_mut().find(|(earlier, ..)| *earlier == kind) {
            Some((.., first)) => first.message += &format!("; {}", reason.message),
            None => conditions.push((kind, true, reason)),
        }
    }
    conditions
}

fn monthly_cost(overview: &PoolOverview) -> String {
    let mut parts: Vec<_> =
        overview.monthly_cost.iter().map(|(currency, cost)| format!("{cost:.2} {currency}")).collect();
    if overview.unpriced > 0 {
        parts.push(format!("{} unpriced", overview.unpriced));
    }
    if parts.is_empty() { "0".to_owned() } else { parts.join(" + ") }
}
