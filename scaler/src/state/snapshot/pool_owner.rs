//! Which scaler runs a pool, where several share a cluster.

use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use slipway_api::{FINALIZER, Identity, NodePool};

use crate::state::cluster::ClusterCache;
use crate::state::context::Context;

fn claimant(pool: &NodePool) -> Option<&str> {
    pool.status.as_ref()?.scaler.as_deref()
}

pub(super) fn is_ours(pool: &NodePool, identity: &Identity) -> bool {
    let claimed_by_us = claimant(pool).is_none_or(|scaler| scaler == identity.scaler);
    match &pool.spec.scaler {
        None => claimed_by_us,
        Some(named) if *named == identity.scaler => true,
        // Scalers in two namespaces may have Leases of one name: the first keeps the pool.
        Some(named) if *named == identity.lease => {
            claimed_by_us || claimant(pool).is_some_and(|scaler| !scaler.ends_with(&format!(".{named}")))
        }
        Some(_) => false,
    }
}

/// Puts this scaler's name and finalizer on the pool. Each write is conditional, so of two scalers one wins.
pub(super) async fn claim(name: &str, context: &Context, cluster: &ClusterCache) -> kube::Result<()> {
    match &context.candidate {
        Some(candidate) => candidate.leader_guard.guard(write(name, context, cluster)).await,
        None => write(name, context, cluster).await,
    }
}

async fn write(name: &str, context: &Context, cluster: &ClusterCache) -> kube::Result<()> {
    let ours = || cluster.lock().pools.get(name).filter(|pool| is_ours(pool, &context.identity)).cloned();
    let (pools, params) = (Api::<NodePool>::all(context.client.clone()), PatchParams::default());
    if let Some(pool) = ours().filter(|pool| claimant(pool) != Some(&context.identity.scaler)) {
        let patch = json!({
            "metadata": { "resourceVersion": pool.resource_version() },
            "status": { "scaler": context.identity.scaler },
        });
        cluster.wrote(pools.patch_status(name, &params, &Patch::Merge(patch)).await?);
    }
    if let Some(pool) = ours().filter(|pool| lacks_finalizer(pool)) {
        let finalizers = [pool.finalizers(), &[FINALIZER.to_owned()]].concat();
        let patch =
            json!({ "metadata": { "resourceVersion": pool.resource_version(), "finalizers": finalizers } });
        cluster.wrote(pools.patch(name, &params, &Patch::Merge(patch)).await?);
    }
    Ok(())
}

/// A pool made from flags gets none: when its flag goes, its servers stay.
fn lacks_finalizer(pool: &NodePool) -> bool {
    !pool.is_from_flags()
        && pool.metadata.deletion_timestamp.is_none()
        && !pool.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

#[cfg(test)]
mod tests {
    use super::*;
    use slipway_api::{NodePoolSpec, NodePoolStatus};

    fn runs(named: Option<&str>, claimed: Option<&str>) -> bool {
        let mut pool =
            NodePool::new("workers", NodePoolSpec { scaler: named.map(Into::into), ..Default::default() });
        pool.status = Some(NodePoolStatus { scaler: claimed.map(Into::into), ..Default::default() });
        is_ours(&pool, &Identity::new(String::new(), "infra", "blue"))
    }

    #[test]
    fn a_pool_that_names_no_scaler_stays_with_the_first_to_claim_it() {
        assert!(runs(None, None));
        assert!(runs(None, Some("infra.blue")));
        assert!(!runs(None, Some("infra.green")));
    }

    #[test]
    fn naming_a_scaler_moves_the_pool_but_never_to_two_at_once() {
        assert!(runs(Some("blue"), Some("infra.green")));
        assert!(!runs(Some("green"), Some("infra.blue")));
        assert!(!runs(Some("blue"), Some("other.blue")));
        assert!(runs(Some("infra.blue"), Some("other.blue")));
    }
}
