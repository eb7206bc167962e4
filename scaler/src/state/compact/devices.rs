//! Device classes, claims, their templates, and ResourceSlices.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSelector, PodSpec};
use k8s_openapi::api::resource::v1 as api;
use kube::api::ObjectMeta;
use slipway_planner::{
    ClaimSource, Device, DeviceAttribute, DeviceClass, DeviceId, DeviceRequest, DeviceSelector,
    ResourceClaim, ResourceSlice,
};

use super::device_selector::CelSelector;
use super::interner::Interner;
use super::metadata::{annotation, key, list};

pub(super) fn claim_sources(spec: &PodSpec, names: &mut Interner) -> Vec<ClaimSource> {
    let sources = list(&spec.resource_claims).iter().filter_map(|claim| {
        let template = names.optional(claim.resource_claim_template_name.as_ref()).map(ClaimSource::Template);
        template.or_else(|| names.optional(claim.resource_claim_name.as_ref()).map(ClaimSource::Claim))
    });
    sources.collect()
}

pub fn device_class(class: &api::DeviceClass, names: &mut Interner) -> Option<DeviceClass> {
    let selectors = class.spec.as_ref().map(|spec| selectors(&spec.selectors, names)).unwrap_or_default();
    Some(DeviceClass { name: names.optional(class.metadata.name.as_ref())?, selectors })
}

pub(crate) fn resource_claim_template(
    template: &api::ResourceClaimTemplate,
    names: &mut Interner,
) -> Option<ResourceClaim> {
    unallocated(&template.metadata, template.spec.as_ref()?.spec.as_ref(), names)
}

pub(crate) fn resource_claim(claim: &api::ResourceClaim, names: &mut Interner) -> Option<ResourceClaim> {
    let mut compacted = unallocated(&claim.metadata, claim.spec.as_ref(), names)?;
    if annotation(&claim.metadata, "resource.kubernetes.io/pod-claim-name").is_some() {
        compacted.made_for =
            list(&claim.metadata.owner_references).first().map(|pod| pod.uid.as_str().into());
    }
    let Some((status, allocation)) = claim.status.as_ref().and_then(|it| Some((it, it.allocation.as_ref()?)))
    else {
        return Some(compacted);
    };
    let results = allocation.devices.iter().flat_map(|devices| list(&devices.results));
    for result in results.filter(|result| result.admin_access != Some(true)) {
        let [driver, pool, name] =
            [&result.driver, &result.pool, &result.device].map(|text| names.name(text));
        compacted.allocated.push(DeviceId { driver, pool, name });
    }
    let pods = list(&status.reserved_for).iter().filter(|consumer| consumer.resource == "pods");
    compacted.reserved_for = pods.map(|pod| pod.name.as_str().into()).collect();
    if !allocation.node_selector.as_ref().is_some_and(names_one_node) {
        compacted.unmodelled = Some("a device that is not local to a node");
    }
    Some(compacted)
}

fn names_one_node(selector: &NodeSelector) -> bool {
    selector.node_selector_terms.iter().all(|term| !list(&term.match_fields).is_empty())
}

fn unallocated(
    metadata: &ObjectMeta,
    spec: Option<&api::ResourceClaimSpec>,
    names: &mut Interner,
) -> Option<ResourceClaim> {
    let devices = spec.and_then(|spec| spec.devices.clone()).unwrap_or_default();
    let requests = list(&devices.requests);
    let alternatives: Vec<_> = requests.iter().map(alternatives).collect();
    let any = |test: fn(&api::DeviceSubRequest) -> bool| alternatives.iter().flatten().any(test);
    let is_admin =
        |request: &api::DeviceRequest| request.exactly.as_ref().and_then(|it| it.admin_access) == Some(true);
    let unmodelled = [
        (!list(&devices.constraints).is_empty(), "a device claim with constraints"),
        (requests.iter().any(is_admin), "a device claim with admin access"),
        (
            any(|it| it.allocation_mode.as_deref().is_some_and(|mode| mode != "ExactCount")),
            "a claim for all devices",
        ),
        (any(|it| it.capacity.is_some()), "a claim for a share of a device"),
        (any(|it| it.derived_attributes.is_some()), "a device claim with derived attributes"),
        (alternatives.iter().any(Vec::is_empty), "a device request of an unknown form"),
    ];
    let key = key(metadata, names)?;
    let mut request = |it: &api::DeviceSubRequest| DeviceRequest {
        class: names.name(&it.device_class_name),
        selectors: selectors(&it.selectors, names),
        count: it.count.and_then(|count| count.try_into().ok()).unwrap_or(1).max(1),
    };
    Some(ResourceClaim {
        key,
        requests: alternatives
            .iter()
            .map(|alternatives| alternatives.iter().map(&mut request).collect())
            .collect(),
        unmodelled: unmodelled.into_iter().find(|(applies, _)| *applies).map(|(_, need)| need),
        ..ResourceClaim::default()
    })
}

/// An exact request is one with a single alternative.
fn alternatives(request: &api::DeviceRequest) -> Vec<api::DeviceSubRequest> {
    let Some(exact) = request.exactly.clone() else { return list(&request.first_available).to_vec() };
    vec![api::DeviceSubRequest {
        allocation_mode: exact.allocation_mode,
        capacity: exact.capacity,
        count: exact.count,
        derived_attributes: exact.derived_attributes,
        device_class_name: exact.device_class_name,
        selectors: exact.selectors,
        ..api::DeviceSubRequest::default()
    }]
}

fn selectors(
    selectors: &Option<Vec<api::DeviceSelector>>,
    names: &mut Interner,
) -> Vec<Arc<dyn DeviceSelector>> {
    // One that is not CEL becomes an empty expression, which cannot be evaluated.
    let expressions = list(selectors).iter().map(|it| it.cel.as_ref().map_or("", |cel| &cel.expression));
    expressions.map(|expression| Arc::new(CelSelector::new(names.name(expression))) as _).collect()
}

/// `None` unless its devices are local to one node.
pub(crate) fn resource_slice(slice: &api::ResourceSlice, names: &mut Interner) -> Option<ResourceSlice> {
    let spec = &slice.spec;
    let node = names.optional(spec.node_name.as_ref())?;
    let (driver, pool) = (names.name(&spec.driver), names.name(&spec.pool.name));
    let devices = list(&spec.devices).iter().filter(|device| is_whole_and_usable(device)).map(|device| {
        let id = DeviceId { driver: driver.clone(), pool: pool.clone(), name: names.name(&device.name) };
        let attributes = device.attributes.iter().flatten();
        let attributes =
            attributes.filter_map(|(name, it)| Some((names.name(name), attribute(it, names)?))).collect();
        let capacity = device.capacity.iter().flatten();
        let capacity = capacity.map(|(name, it)| (names.name(name), names.name(&it.value.0))).collect();
        (id, Device { driver: driver.clone(), attributes, capacity })
    });
    let devices = devices.collect();
    let slices_in_pool = spec.pool.resource_slice_count.try_into().ok()?;
    let name = slice.metadata.name.as_deref()?.into();
    Some(ResourceSlice {
        name,
        node,
        driver,
        pool,
        generation: spec.pool.generation,
        slices_in_pool,
        devices,
    })
}

/// Partitions overlap and shares are not counted, so taking such a device for free could evict a pod for nothing.
fn is_whole_and_usable(device: &api::Device) -> bool {
    list(&device.consumes_counters).is_empty()
        && device.allow_multiple_allocations != Some(true)
        && !list(&device.taints)
            .iter()
            .any(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"))
}

fn attribute(attribute: &api::DeviceAttribute, names: &mut Interner) -> Option<DeviceAttribute> {
    (attribute.bool.map(DeviceAttribute::Bool))
        .or(attribute.int.map(DeviceAttribute::Int))
        .or_else(|| attribute.string.as_ref().map(|text| DeviceAttribute::String(names.name(text))))
        .or_else(|| attribute.version.as_ref().map(|text| DeviceAttribute::Version(names.name(text))))
}
