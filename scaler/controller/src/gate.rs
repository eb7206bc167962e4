//! The last look at the cluster before a server is deleted.
//!
//! The planner works from watches, which can lag or fall silent. The gate trusts none of that: it asks the API
//! server, and if it gets no answer, the server stays.

use std::time::Duration;

use futures::future::try_join4;
use slipway_planner::{Deletion, Name, Reason, ReasonCode};
use tokio::time::Instant;

use crate::backend::{ApiError, Backend, Storage};

/// Answers that took longer, as when the process was frozen meanwhile, may be out of date.
const FRESH_FOR: Duration = Duration::from_secs(5);

pub(crate) async fn check(backend: &impl Backend, deletion: &Deletion) -> Result<(), Reason> {
    if deletion.server_has_ended() {
        return lease_is_ours(backend.holds_lease().await.map_err(unreadable)?);
    }
    // These two can take long in a large cluster, so they come first.
    let name = node_name(backend, deletion).await?;
    let storage = match deletion.minds_volumes() {
        true => backend.read_storage().await.map_err(unreadable)?,
        false => Storage::default(),
    };

    let began = Instant::now();
    let reads = try_join4(
        backend.holds_lease(),
        backend.read_node(&name),
        backend.read_pods_on(&name),
        backend.read_pod_budgets(),
    );
    let (holds_lease, mut node, mut pods, budgets) = reads.await.map_err(unreadable)?;
    if node.is_some() && deletion.node_among(node.as_slice())?.is_none() {
        // Another server has taken the name.
        (node, pods) = (None, Vec::new());
    }
    let (node, pods, now) = (node.as_deref(), Vec::from_iter(pods.iter().map(|pod| &**pod)), backend.now());

    // 1. The Lease is ours.
    lease_is_ours(holds_lease)?;
    // 2. The Node is still marked, or still dead.
    node.map_or(Ok(()), |node| deletion.check_node(node, now))?;
    // 3. No pod is on it that the rules protect.
    deletion.check_pods(node, &pods, &budgets, now)?;
    // 4. No bound volume lives only there.
    deletion.check_volumes(node, &storage.claims, &storage.volumes)?;
    // 5. All of that was true just now.
    is_fresh(began.elapsed())
}

/// A server that seems to have no Node may have registered one unseen, and under a name of its own choosing.
async fn node_name(backend: &impl Backend, deletion: &Deletion) -> Result<Name, Reason> {
    let expected = backend.read_node(deletion.node_name()).await.map_err(unreadable)?;
    if let Some(name) = deletion.node_among(expected.as_slice())? {
        return Ok(name);
    }
    let all = backend.read_nodes().await.map_err(unreadable)?;
    Ok(deletion.node_among(&all)?.unwrap_or_else(|| deletion.node_name().clone()))
}

fn lease_is_ours(holds_lease: bool) -> Result<(), Reason> {
    holds_lease
        .then_some(())
        .ok_or_else(|| Reason::of(ReasonCode::NotLeader, "another replica holds the Lease"))
}

fn is_fresh(age: Duration) -> Result<(), Reason> {
    let stale =
        || Reason::of(ReasonCode::ApiServerSlow, format!("the API server took over {FRESH_FOR:?} to answer"));
    (age <= FRESH_FOR).then_some(()).ok_or_else(stale)
}

pub(crate) fn unreadable(error: ApiError) -> Reason {
    Reason::of(ReasonCode::ApiServerUnreadable, format!("the cluster cannot be read: {error}"))
}
