//! CapacityBuffers: how many pods of which shape each keeps room for, and its status.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::new_nodes::{DemandQuote, Shortage};
use super::templates::Templates;
use crate::model::DemandCondition::{LimitedByQuotas, Provisioning, ReadyForProvisioning};
use crate::model::{
    ACTIVE_CAPACITY, CapacityBuffer, Controller, Demand, DemandReport, DemandSource, DemandStatus,
    MOST_PLACEHOLDERS, Pod, PodTemplate, Reason, ReasonCode, ResourceQuota, Shape, Snapshot, Time, counted,
};
use crate::pass::Pass;
use crate::provisioning::offerings::Offerings;
use crate::provisioning::resource_quotas::charge_quotas;
use crate::scheduling::SimulatedCluster;

/// A shape, and how many such pods.
type ShapeAndCount = (Arc<Shape>, u32);

pub(super) fn demands<'a>(pass: &mut Pass<'a>, templates: &Templates<'a>) -> Vec<Demand> {
    let (snapshot, now, settings) = (pass.snapshot, pass.now, pass.snapshot.settings.demand);
    if snapshot.capacity_buffers.is_empty() {
        return Vec::new();
    }
    let mut translator = Translator::new(snapshot, templates, now);
    let mut demands = Vec::new();
    for buffer in &snapshot.capacity_buffers {
        let mut status = buffer.status.clone();
        let pod_set = if settings.buffer_controller && &*buffer.strategy == ACTIVE_CAPACITY {
            translator.translate(buffer, &mut status)
        } else if settings.buffer_injection && status.strategy.as_deref() == Some(ACTIVE_CAPACITY) {
            as_another_controller_says(buffer, templates)
        } else {
            continue;
        };
        let is_broken = pod_set.is_err();
        let reason = match pod_set {
            Err(reason) => Reason::of(ReasonCode::NotReadyForProvisioning, reason.message),
            Ok((_, 0)) => Reason::of(ReasonCode::BufferIsEmpty, "it comes to no pods"),
            Ok(pod_set) if settings.buffer_injection => {
                demands.push(Demand::of(DemandSource::Buffer(buffer.clone(), status), [pod_set]));
                continue;
            }
            Ok(_) => Reason::of(
                ReasonCode::AttributesSetSuccessfully,
                "no room is kept without --capacity-buffer-pod-injection-enabled",
            ),
        };
        if settings.buffer_injection {
            status.set(&buffer.object, Provisioning, false, reason.clone(), now);
        }
        let report = DemandReport::new(&buffer.object, &buffer.status, status, reason);
        pass.output.demands.push(DemandReport { is_refused: is_broken, ..report });
    }
    demands
}

fn as_another_controller_says<'a>(
    buffer: &'a CapacityBuffer,
    templates: &Templates<'a>,
) -> Result<ShapeAndCount, Reason> {
    let status = &buffer.status;
    let said = status.pod_template.as_ref().zip(status.replicas).filter(|_| status.is(ReadyForProvisioning));
    let (name, replicas) =
        said.ok_or_else(|| invalid("its controller has not marked it ReadyForProvisioning"))?;
    Ok((templates.find(&buffer.object.key.namespace, PodTemplate::KIND, name)?.shape.clone(), replicas))
}

/// Works out buffers' statuses from their specs.
struct Translator<'t, 'a> {
    templates: &'t Templates<'a>,
    /// By the namespace, kind and name of each workload that a buffer refers to.
    newest_pods: FxHashMap<(&'a str, &'a str, &'a str), Option<&'a Pod>>,
    /// What earlier buffers have left of them.
    quotas: Vec<ResourceQuota>,
    now: Time,
}

impl<'t, 'a> Translator<'t, 'a> {
    fn new(snapshot: &'a Snapshot, templates: &'t Templates<'a>, now: Time) -> Self {
        let referred = snapshot.capacity_buffers.iter().filter_map(|buffer| {
            let (kind, name) = buffer.template.as_ref().filter(|(kind, _)| &**kind != PodTemplate::KIND)?;
            Some(((&*buffer.object.key.namespace, &**kind, &**name), None))
        });
        let mut newest_pods: FxHashMap<_, Option<&Pod>> = referred.collect();
        let pods = if newest_pods.is_empty() { &[] } else { &snapshot.pods[..] };
        for pod in pods.iter().filter(|pod| pod.terminating.is_none() && !pod.shape.stays_with_node()) {
            for (kind, name) in pod.shape.controller.iter().flat_map(workloads_of) {
                if let Some(newest) = newest_pods.get_mut(&(&*pod.key.namespace, kind, name)) {
                    *newest = newest.filter(|newest| newest.created > pod.created).or(Some(pod));
                }
            }
        }
        let quotas = snapshot.resource_quotas.iter().filter(|quota| !quota.has_scopes);
        Self {
            templates,
            newest_pods,
            quotas: quotas.map(|quota| ResourceQuota::clone(quota)).collect(),
            now,
        }
    }

    fn translate(
        &mut self,
        buffer: &'a CapacityBuffer,
        status: &mut DemandStatus,
    ) -> Result<ShapeAndCount, Reason> {
        let (object, conditions) = (&buffer.object, std::mem::take(&mut status.conditions));
        *status =
            DemandStatus { conditions, strategy: Some(buffer.strategy.clone()), ..DemandStatus::default() };
        let (template, shape, wanted) = (self.read(buffer)).inspect_err(|reason| {
            status.set(object, ReadyForProvisioning, false, reason.clone(), self.now)
        })?;
        let replicas = charge_quotas(&mut self.quotas, &shape, wanted);
        status.replicas = Some(replicas);
        status.pod_template = (&*template.kind == PodTemplate::KIND).then(|| template.key.name.clone());
        status.pod_template_generation = template.generation;
        status.set(
            object,
            ReadyForProvisioning,
            true,
            Reason::of(ReasonCode::AttributesSetSuccessfully, "ready"),
            self.now,
        );
        let message =
            format!("the namespace's ResourceQuotas admit {replicas} of its {}", counted(wanted, "pod"));
        let reason = Reason::of(ReasonCode::ResourceQuotasAllocated, message);
        status.set(object, LimitedByQuotas, replicas < wanted, reason, self.now);
        Ok((shape, replicas))
    }

    fn read(&self, buffer: &'a CapacityBuffer) -> Result<(&'a PodTemplate, Arc<Shape>, u32), Reason> {
        let namespace = &*buffer.object.key.namespace;
        let (kind, name) =
            buffer.template.as_ref().ok_or_else(|| invalid("set one of podTemplateRef and scalableRef"))?;
        let template = self.templates.find(namespace, kind, name)?;
        let newest = self.newest_pods.get(&(namespace, &**kind, &**name)).copied().flatten();
        let shape = newest.map_or_else(|| template.shape.clone(), shape_of_next_replica);
        let wanted = count(buffer, template.replicas, &shape)?;
        Ok((template, shape, wanted))
    }
}

/// A pod's controller, and the Deployment that a ReplicaSet is named after.
fn workloads_of(Controller { kind, name, .. }: &Controller) -> impl Iterator<Item = (&str, &str)> {
    let deployment = name.rsplit_once('-').filter(|_| &**kind == "ReplicaSet");
    [(&**kind, &**name)].into_iter().chain(deployment.map(|(name, _)| ("Deployment", name)))
}

/// A real pod shows what admission adds to the template. The claims that are named after it are its alone.
fn shape_of_next_replica(pod: &Pod) -> Arc<Shape> {
    let mut shape = Shape::clone(&pod.shape);
    shape.claims.retain(|claim| !claim.contains(&*pod.key.name));
    Arc::new(shape)
}

/// The larger of `replicas` and `percentage`, within `limits`. Those alone ask for as many as they allow.
fn count(buffer: &CapacityBuffer, workload_replicas: Option<u32>, shape: &Shape) -> Result<u32, Reason> {
    let share = buffer
        .percentage
        .zip(workload_replicas)
        .map(|(percent, of)| (u64::from(percent) * u64::from(of)).div_ceil(100));
    let asked = buffer.replicas.map(u64::from).max(share);
    let allowed = buffer.limits.as_ref().map(|limits| {
        let counts = limits.iter().filter_map(|(name, limit)| limit.checked_div(shape.requests.amount(name)));
        counts
            .min()
            .map(|count| count.max(0).unsigned_abs())
            .ok_or_else(|| invalid("its pods request none of the resources in limits"))
    });
    let count = asked.into_iter().chain(allowed.transpose()?).min();
    let count = count.ok_or_else(|| invalid("set replicas or limits, or percentage with a scalableRef"))?;
    let too_many = || {
        Reason::of(
            ReasonCode::TooManyPods,
            format!("it comes to {count} pods, and may have at most {MOST_PLACEHOLDERS}"),
        )
    };
    u32::try_from(count).ok().filter(|count| *count <= MOST_PLACEHOLDERS).ok_or_else(too_many)
}

fn invalid(message: &str) -> Reason {
    Reason::of(ReasonCode::InvalidBuffer, message)
}

/// Says how much room each buffer has, now that the quote's nodes are bought.
pub(crate) fn report<'a>(
    pass: &mut Pass,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &Offerings<'a>,
    quote: &DemandQuote<'a>,
) {
    let demands: Vec<_> = cluster.placeholders().iter().map(|placeholders| placeholders.demand).collect();
    for demand in demands {
        let DemandSource::Buffer(buffer, status) = &demand.source else { continue };
        let left: Vec<_> = quote.left.iter().copied().filter(|pod| pod.stands_for(demand)).collect();
        let Shortage { pods, why, pools } = Shortage::of(cluster, offerings, &quote.balance, &left);
        let (wanted, mut status) = (demand.count(), status.clone());
        let kept = format!("room is kept for {} of its {}", wanted - pods, counted(wanted, "pod"));
        let message = if pods == 0 { kept } else { format!("{kept}; {why}") };
        let reason = Reason::of(ReasonCode::FakePodsInjected, message);
        status.set(&buffer.object, Provisioning, true, reason.clone(), pass.now);
        let report = DemandReport::new(&buffer.object, &buffer.status, status, reason);
        pass.output.demands.push(if pods == 0 { report } else { report.refused(pools) });
    }
}
