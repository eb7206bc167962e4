//! The channels through which the leader reports.

use std::sync::Arc;

use tokio::sync::{broadcast, watch};

use super::metrics::Metrics;
use super::status_events::StatusEvent;
use crate::state::overview::Overview;

/// Where a controller tells what it sees and does.
#[derive(Clone)]
pub struct Outputs {
    pub metrics: Arc<Metrics>,
    /// `None` until the first pass, and while this replica does not lead.
    pub overview: watch::Sender<Option<Arc<Overview>>>,
    /// Nobody listens unless the status ConfigMap is written.
    pub status_events: broadcast::Sender<StatusEvent>,
}
