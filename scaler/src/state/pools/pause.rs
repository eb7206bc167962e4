//! Whether a person has paused a pool, or its whole scaler.

use std::sync::Arc;

use kube::ResourceExt;
use slipway_api::{NodePool, PAUSED_ANNOTATION, PAUSED_NAMESPACE, paused_label};
use slipway_planner::{Pool, Reason, ReasonCode, Snapshot};

pub(super) fn by_spec(pool: &NodePool) -> Option<Reason> {
    let message = "the pool is paused, and buys and removes nothing until spec.paused is taken out";
    (pool.spec.paused == Some(true)).then(|| Reason::of(ReasonCode::PoolPaused, message))
}

/// Any value but `false` counts, so that a slip leaves the pool paused.
pub(crate) fn is_set(value: &str) -> bool {
    !value.eq_ignore_ascii_case("false")
}

pub(crate) fn is_annotated(pool: &NodePool) -> bool {
    pool.annotations().get(PAUSED_ANNOTATION).is_some_and(|value| is_set(value))
}

/// By itself, whether or not its scaler is.
pub(crate) fn is_paused(pool: &NodePool) -> bool {
    is_annotated(pool) || by_spec(pool).is_some()
}

/// Adds what `slipway pause` has asked for. That changes no pool's generation, so it is read afresh in each pass.
pub(crate) fn apply_marks(snapshot: &mut Snapshot, annotated_pools: &[String]) {
    let label = paused_label(&snapshot.settings.scaler_id);
    let namespace = snapshot.namespaces.iter().find(|namespace| &*namespace.name == PAUSED_NAMESPACE);
    let is_scaler_paused = namespace.and_then(|it| it.labels.get(&*label)).is_some_and(|value| is_set(value));
    let why = |pool: &Pool| {
        if is_scaler_paused {
            let message = "the scaler is paused, and buys and removes nothing until `slipway resume --all`";
            return Some(Reason::of(ReasonCode::ScalerPaused, message));
        }
        let name = annotated_pools.iter().find(|name| **name == *pool.name)?;
        let message =
            format!("the pool is paused, and buys and removes nothing until `slipway resume {name}`");
        Some(Reason::of(ReasonCode::PoolPaused, message))
    };
    for pool in &mut snapshot.pools {
        if let Some(reason) = why(pool) {
            Arc::make_mut(pool).paused_by_user = Some(reason);
        }
    }
}
