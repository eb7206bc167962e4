//! What a pod takes of a node, added up as the scheduler does it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, PodSpec, PodStatus, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use slipway_api::quantity;
use slipway_planner::Resources;

use super::interner::Interner;
use super::metadata::list;

type Amounts = BTreeMap<String, Quantity>;

/// `None` if an amount is not a quantity.
pub(super) fn of_pod(spec: &PodSpec, status: Option<&PodStatus>, names: &mut Interner) -> Option<Resources> {
    let mut total = Resources::default();
    let mut peak_at_start = Resources::default();
    for container in list(&spec.init_containers) {
        let mut requests = of_container(container, status, names)?;
        if is_sidecar(container) {
            total += &requests;
        } else {
            requests += &total;
            peak_at_start.merge(&requests, i64::max);
        }
    }
    for container in &spec.containers {
        total += &of_container(container, status, names)?;
    }
    total.merge(&peak_at_start, i64::max);
    if let Some(own) = &spec.resources {
        // A limit for the whole pod stands in for a request only where no container makes one.
        total.merge(&read(own.limits.as_ref(), names)?, |sum, limit| if sum > 0 { sum } else { limit });
        for (name, amount) in own.requests.iter().flatten() {
            set(&mut total, name, amount, names)?;
        }
        let in_effect = status.and_then(|status| status.resources.as_ref()?.requests.as_ref());
        total.merge(&read(in_effect, names)?, i64::max);
    }
    total += &read(spec.overhead.as_ref(), names)?;
    Some(Resources { pods: 1, ..total })
}

/// As a ResourceQuota counts them.
pub(super) fn limits_of_pod(spec: &PodSpec, names: &mut Interner) -> Resources {
    let mut of = |resources: &Option<ResourceRequirements>| {
        read(resources.as_ref().and_then(|it| it.limits.as_ref()), names).unwrap_or_default()
    };
    let (sidecars, others): (Vec<_>, Vec<_>) =
        list(&spec.init_containers).iter().partition(|it| is_sidecar(it));
    let mut total = Resources::default();
    spec.containers.iter().chain(sidecars).for_each(|container| total += &of(&container.resources));
    others.into_iter().for_each(|container| total.merge(&of(&container.resources), i64::max));
    total.merge(&of(&spec.resources), i64::max);
    total
}

pub(super) fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// In the middle of a resize, a container holds the larger of what it has and what it asks for.
fn of_container(
    container: &Container,
    status: Option<&PodStatus>,
    names: &mut Interner,
) -> Option<Resources> {
    let mut requests = declared(container.resources.as_ref(), names)?;
    let Some(status) = status else { return Some(requests) };
    let mut statuses = list(&status.container_statuses).iter().chain(list(&status.init_container_statuses));
    if let Some(ContainerStatus { resources: Some(in_effect), allocated_resources, .. }) =
        statuses.find(|status| status.name == container.name)
    {
        let mut conditions = list(&status.conditions).iter();
        if conditions.any(|it| it.type_ == "PodResizePending" && it.reason.as_deref() == Some("Infeasible")) {
            requests = Resources::default();
        }
        requests.merge(&read(in_effect.requests.as_ref(), names)?, i64::max);
        requests.merge(&read(allocated_resources.as_ref(), names)?, i64::max);
    }
    Some(requests)
}

/// The API server copies limits to missing requests in pods, but not in the templates that they come from.
fn declared(resources: Option<&ResourceRequirements>, names: &mut Interner) -> Option<Resources> {
    let both = resources.iter().flat_map(|resources| [&resources.limits, &resources.requests]);
    collect(both.flatten().flatten(), names)
}

pub(super) fn read(amounts: Option<&Amounts>, names: &mut Interner) -> Option<Resources> {
    collect(amounts.into_iter().flatten(), names)
}

fn collect<'a>(
    amounts: impl Iterator<Item = (&'a String, &'a Quantity)>,
    names: &mut Interner,
) -> Option<Resources> {
    let mut resources = Resources::default();
    for (name, amount) in amounts {
        set(&mut resources, name, amount, names)?;
    }
    Some(resources)
}

fn set(resources: &mut Resources, name: &str, amount: &Quantity, names: &mut Interner) -> Option<()> {
    let amount = quantity(&amount.0).filter(|amount| amount.millis() >= 0)?;
    match name {
        "cpu" => resources.cpu_millis = amount.millis(),
        "memory" => resources.memory_bytes = amount.units(),
        "ephemeral-storage" => resources.storage_bytes = amount.units(),
        "pods" => resources.pods = amount.units(),
        _ if amount.units() == 0 => _ = resources.other.remove(name),
        _ => _ = resources.other.insert(names.name(name), amount.units()),
    }
    Some(())
}
