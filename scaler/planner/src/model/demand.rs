//! Room that is wanted for pods which do not exist yet.

use std::sync::Arc;

use super::demand_objects::{CapacityBuffer, ProvisioningRequest};
use super::demand_status::DemandStatus;
use super::pod::{Pod, Shape};
use super::pool::Pool;

/// Bounds the memory and time that one request, buffer or entry of a pool's headroom can take.
pub(crate) const MOST_PLACEHOLDERS: u32 = 10_000;

/// Room that is wanted for pods which do not exist. Placeholders take that room in the simulated cluster, so
/// provisioning buys it and disruption keeps it.
#[derive(Debug)]
pub(crate) struct Demand {
    pub source: DemandSource,
    /// Each made-up pod, and how many like it are wanted.
    pub placeholders: Vec<(Pod, u32)>,
}

#[derive(Debug)]
pub(crate) enum DemandSource {
    /// The replicas that workloads have yet to create. Each has a name, and is planned for as a pending pod.
    Upcoming,
    Headroom(Arc<Pool>),
    Request(Arc<ProvisioningRequest>),
    /// With the status that its spec comes to.
    Buffer(Arc<CapacityBuffer>, DemandStatus),
}

impl Demand {
    pub fn upcoming(pods: Vec<Pod>) -> Self {
        Self { source: DemandSource::Upcoming, placeholders: pods.into_iter().map(|pod| (pod, 1)).collect() }
    }

    pub fn of(source: DemandSource, pod_sets: impl IntoIterator<Item = (Arc<Shape>, u32)>) -> Self {
        let placeholder =
            |(shape, count): (_, u32)| (Pod { shape, ..Pod::default() }, count.min(MOST_PLACEHOLDERS));
        Self { source, placeholders: pod_sets.into_iter().map(placeholder).collect() }
    }

    pub fn count(&self) -> usize {
        self.placeholders.iter().map(|(_, count)| *count as usize).sum()
    }
}
