//! A hash of everything that the cached answers about nodes depend on.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use crate::pass::Pass;
use crate::scheduling::SimulatedCluster;

/// Changes with the cluster, and so tells whether an earlier answer still stands.
pub(crate) struct Fingerprint {
    pub hash: u64,
    pub nodes: u32,
}

impl Fingerprint {
    pub fn new(pass: &Pass, cluster: &SimulatedCluster) -> Self {
        let state = &mut FxHasher::default();
        for node in cluster.nodes().map(|id| cluster.node(id)) {
            (node.state as u8, &node.allocatable, &node.used, node.pods.len()).hash(state);
            node.node.map(|node| (&node.labels, &node.taints, node.cordoned)).hash(state);
        }
        for pool in &pass.snapshot.pools {
            (&pool.hash, pool.weight, pool.min_nodes, pool.max_nodes, pool.max_monthly_cost).hash(state);
            (&pool.disruption, &pool.fault, &pool.paused_by_user, &pool.addresses, &pool.devices).hash(state);
            pool.revision.hash(state);
            pool.max_resources.hash(state);
            for offering in &pool.offerings {
                (&offering.id, &offering.price, &offering.images, offering.in_stock).hash(state);
                pass.fleet.why_unavailable(&pool.name, &offering.id).is_some().hash(state);
            }
        }
        if let Some(devices) = &pass.snapshot.devices {
            (devices.classes.len(), devices.claims.len(), devices.templates.len()).hash(state);
            devices.slices.iter().for_each(|slice| (slice.generation, slice.devices.len()).hash(state));
        }
        let fleet = &pass.fleet;
        fleet.members.iter().for_each(|member| (member.status.phase, member.gone).hash(state));
        for (name, allowance) in fleet.pool_allowances.iter().chain(&fleet.cloud_allowances) {
            (name, allowance.at_most).hash(state);
        }
        Self { hash: state.finish(), nodes: pass.snapshot.nodes.len() as u32 }
    }
}
