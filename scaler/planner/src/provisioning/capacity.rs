//! How much CPU, memory and GPUs each server counts for under a limit.
//!
//! A server counts as its type is advertised, before and after it has joined. By its Node's smaller figure, a
//! purchase that was over a limit a moment ago would be allowed.

use rustc_hash::FxHashMap;

use crate::model::{
    ConditionType, GPU_TYPE_LABELS, LimitedResource, Machine, Name, Node, Offering, OfferingId, Pool, Reason,
    ReasonCode, Snapshot, gpu_type, gpus,
};
use crate::pass::Pass;

/// What is known of a server, or of a foreign Node.
#[derive(Clone, Copy, Default)]
pub(crate) struct KnownServer<'a> {
    pub pool: Option<&'a Pool>,
    pub offering: Option<&'a OfferingId>,
    pub machine: Option<&'a Machine>,
    pub node: Option<&'a Node>,
}

/// The types on offer, by pool and name. It is empty if nothing is limited.
#[derive(Default)]
pub(crate) struct Capacities<'a>(FxHashMap<(&'a Name, &'a Name), &'a Offering>);

impl<'a> Capacities<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let is_limited =
            |pool: &Pool| !(pool.max_resources.is_empty() && snapshot.settings.resource_limits.is_empty());
        let types = snapshot.pools.iter().filter(|pool| is_limited(pool)).flat_map(|pool| {
            pool.offerings.iter().map(|offering| ((&pool.name, &offering.id.server_type), offering))
        });
        Self(types.collect())
    }

    pub fn amount(&self, resource: &LimitedResource, server: KnownServer<'a>) -> i64 {
        let id = server.pool.zip(server.offering).map(|(pool, id)| (&pool.name, &id.server_type));
        let advertised = id.and_then(|id| self.0.get(&id)).map(|offering| of_offering(resource, offering));
        let reported = server.node.map(|node| resource.amount(&node.capacity, &node.labels));
        // Its pool no longer offers the type, and it has yet to join.
        let assumed = || {
            let predicted = server.machine.map(|machine| &machine.spec.node);
            let predicted = predicted.map(|node| resource.amount(&node.allocatable, &node.labels));
            let offerings = server.pool.iter().flat_map(|pool| &pool.offerings);
            offerings.map(|offering| of_offering(resource, offering)).max().max(predicted)
        };
        advertised.max(reported).or_else(assumed).unwrap_or(0)
    }
}

pub(crate) fn of_offering(resource: &LimitedResource, offering: &Offering) -> i64 {
    resource.amount(&offering.capacity, &offering.node.labels)
}

/// `--gpu-total` would otherwise hold nothing back, in silence: in a pool that does not name the type of its GPUs or
/// has them as devices for claims, or if the flag is misspelt.
pub(crate) fn report_uncounted_gpus(pass: &mut Pass) {
    let snapshot = pass.snapshot;
    let limits = snapshot.settings.resource_limits.iter().filter_map(|limit| match &limit.resource {
        LimitedResource::Gpu(kind) => Some((kind, &limit.resource)),
        _ => None,
    });
    if limits.clone().next().is_none() {
        return;
    }
    let offerings = || snapshot.pools.iter().flat_map(|pool| &pool.offerings);
    let unused = limits.clone().find(|(_, limit)| offerings().all(|it| of_offering(limit, it) == 0));
    let is_uncounted = |offering: &&Offering| {
        gpus(&offering.capacity) > 0 && limits.clone().all(|(_, limit)| of_offering(limit, offering) == 0)
    };
    for pool in &snapshot.pools {
        let types = pool.offerings.iter().filter(is_uncounted).map(|it| gpu_type(&it.node.labels));
        // An offering with no label sorts first.
        let message = match (types.min(), unused) {
            (Some(None), _) => format!(
                "--gpu-total does not count this pool's GPUs; name their type in the node label {}, or limit a \
                 resource, as in --gpu-total=nvidia.com/gpu:0:8",
                GPU_TYPE_LABELS[0],
            ),
            (Some(Some(own)), Some((kind, _))) => {
                format!("--gpu-total limits {kind}, which no pool has; this pool's GPUs are of type {own}")
            }
            (None, Some(_)) if !pool.devices.is_empty() => {
                "--gpu-total does not count devices for claims; limit this pool with limits.maxNodes"
                    .to_owned()
            }
            _ => continue,
        };
        pass.warn_with_condition(
            &pool.name,
            ConditionType::Uncapped,
            &Reason::of(ReasonCode::GpuTypeUnknown, message),
        );
    }
}
