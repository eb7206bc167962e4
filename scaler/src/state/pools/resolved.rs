//! A pool with its offerings and their predicted Nodes, in the planner's terms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use slipway_api::{
    CloudController, ImageStatus, KubeletSettings, NodePool, Problem, ValidSpec, time, validate,
};
use slipway_planner::{self as planner, Name, OfferingId, Reason, ReasonCode};
use slipway_providers::{Catalogue, Offer};

use super::examine::PoolFacts;
use super::predict::{self, DeclaredNode};
use super::{cloud_controller, hash, images, optional_resources, pause, revision};

const DEFAULT_MAX_NODES: u32 = 10;

#[derive(Debug)]
pub struct ResolvedPool {
    /// As its servers are launched: with the cluster's IP families, and without what is passed over.
    pub object: Arc<NodePool>,
    pub planned: Arc<planner::Pool>,
    pub findings: Arc<PoolFacts>,
    /// What narrows the pool without stopping it.
    pub warnings: Vec<Problem>,
    /// The best image of each architecture.
    pub images: BTreeSet<ImageStatus>,
    /// Its nodes wait for Hetzner's cloud controller.
    pub external_cloud_controller: bool,
}

impl ResolvedPool {
    /// A pool with a fault still comes out, so that its Machines are looked after.
    pub fn new(
        mut object: Arc<NodePool>,
        findings: Result<Arc<PoolFacts>, Reason>,
        controller_runs: bool,
    ) -> Self {
        let valid =
            with_group_options(&object, findings.as_deref().ok()).map_err(|problem| reason_of(&problem));
        let (spec, findings, fault) = match (valid, findings) {
            (Ok(spec), Ok(findings)) => (spec, findings, None),
            (Ok(spec), Err(fault)) => (spec, Arc::default(), Some(fault)),
            (Err(fault), _) => (ValidSpec::without_disruption(), Arc::default(), Some(fault)),
        };
        let external_cloud_controller = object.spec.hetzner.as_ref().is_some_and(|hetzner| {
            match hetzner.cloud_controller.unwrap_or_default() {
                CloudController::Auto => controller_runs,
                stated => stated == CloudController::External,
            }
        });
        let mut warnings = findings.catalogue.warnings.clone();
        warnings.extend(cloud_controller::objection(&object.spec).filter(|_| external_cloud_controller));
        let declared = DeclaredNode { pool: &object, spec: &spec, external_cloud_controller };
        let (mut offerings, mut best_images) = (Vec::new(), BTreeSet::new());
        for offer in &findings.catalogue.offers {
            let usable = images::usable(offer, &object, findings.agent.as_ref(), &mut warnings);
            let Some(best) = usable.first() else { continue };
            best_images.extend((!best.id.is_empty()).then(|| ImageStatus {
                architecture: offer.architecture.clone(),
                id: best.id.to_string(),
                created: time::to_kube(best.created),
            }));
            offerings.push(planner::Offering {
                id: offer.id.clone(),
                price: offer.price.clone(),
                images: usable.iter().map(|image| image.id.clone()).collect(),
                node: declared.node(offer),
                capacity: declared.capacity(offer),
                in_stock: offer.in_stock,
            });
        }
        let fault = fault.or_else(|| offerings.is_empty().then(|| nothing_to_buy(&warnings)));
        let revision = fault.is_none().then(|| Arc::new(revision::of(&object.spec, &findings.catalogue)));
        let planned =
            planner::Pool { offerings, fault, revision, ..for_planner(&object, spec, &findings.catalogue) };
        // After the hash, which is of what the user wrote.
        let launched = Arc::make_mut(&mut object);
        findings.agent.iter().for_each(|agent| agent.fill_in(launched));
        optional_resources::leave_out(launched, &warnings);
        Self {
            object,
            planned: Arc::new(planned),
            findings,
            warnings,
            images: best_images,
            external_cloud_controller,
        }
    }

    pub(crate) fn why_not_ready(&self) -> Option<Reason> {
        let deleting =
            || Reason::of(ReasonCode::PoolDeleting, "it is being deleted, and goes with its last Machine");
        self.planned.deleting.then(deleting).or_else(|| self.planned.fault.clone())
    }

    /// Says so if `minNodes` has raised the default of `maxNodes`.
    pub(crate) fn raised_maximum(&self) -> Option<String> {
        let is_stated = self.object.spec.limits.max_nodes.or(self.findings.catalogue.max_nodes).is_some();
        let least = self.planned.min_nodes;
        (!is_stated && least > DEFAULT_MAX_NODES).then(|| {
            format!(
                "minNodes is {least}, above the default maxNodes of {DEFAULT_MAX_NODES}, so the pool has {least} \
                 nodes and cannot grow; set spec.limits.maxNodes"
            )
        })
    }

    /// `None` unless the pool joins through the agent.
    pub fn kubelet_settings(&self, offering: &OfferingId) -> Option<KubeletSettings> {
        self.object.spec.agent()?;
        Some(predict::kubelet_settings(
            &self.object,
            self.own_labels(offering),
            self.external_cloud_controller,
        ))
    }

    /// The labels that Slipway itself puts on a Node of this offering.
    pub fn own_labels(&self, offering: &OfferingId) -> BTreeMap<String, String> {
        let offer: Option<&Offer> = self.findings.catalogue.offers.iter().find(|offer| offer.id == *offering);
        predict::own_labels(&self.object, offer, self.external_cloud_controller)
    }
}

/// A group's tags may hold some of its pool's rules, so nothing is removed until they have been read.
pub(super) fn with_group_options(
    pool: &NodePool,
    findings: Option<&PoolFacts>,
) -> Result<ValidSpec, Problem> {
    let spec = validate(pool)?;
    if pool.spec.auto_scaling_group.is_none() || pool.is_from_flags() {
        return Ok(spec);
    }
    let Some(findings) = findings else {
        let disruption = planner::Disruption { budget: planner::Budget::Nodes(0), ..spec.disruption.clone() };
        return Ok(ValidSpec { disruption, ..spec });
    };
    let mut pool = pool.clone();
    pool.spec.disruption =
        findings.catalogue.group_options.clone().unwrap_or_default().under(pool.spec.disruption);
    validate(&pool)
}

pub fn reason_of(problem: &Problem) -> Reason {
    Reason::new(&problem.reason, problem.to_string())
}

fn nothing_to_buy(warnings: &[Problem]) -> Reason {
    let unexplained =
        || Reason::of(ReasonCode::NoOfferings, "none of its server types is sold in any of its locations");
    warnings.last().map_or_else(unexplained, reason_of)
}

fn for_planner(object: &NodePool, spec: ValidSpec, catalogue: &Catalogue) -> planner::Pool {
    let limits = &object.spec.limits;
    let min_nodes = limits.min_nodes.unwrap_or(0).max(catalogue.min_nodes.unwrap_or(0));
    let max_nodes = limits.max_nodes.into_iter().chain(catalogue.max_nodes).min();
    planner::Pool {
        name: object.name_any().into(),
        cloud: slipway_providers::key_of(&object.spec),
        group: object.spec.node_group().map(Name::from),
        weight: object.spec.weight.unwrap_or(0),
        min_nodes,
        enforce_min: limits.enforce_min_nodes.unwrap_or(true),
        max_nodes: max_nodes.unwrap_or(DEFAULT_MAX_NODES.max(min_nodes)),
        max_monthly_cost: spec.max_monthly_cost,
        max_monthly_bill: spec.max_monthly_bill,
        max_resources: spec.max_resources,
        shared_cap: catalogue.shared_cap.clone(),
        addresses: catalogue.addresses.clone(),
        devices: super::devices::declared(&object.spec, catalogue),
        headroom: spec.headroom,
        schedules: spec.schedules.into_iter().map(|schedule| within_group(schedule, catalogue)).collect(),
        paused_by_user: pause::by_spec(object),
        buys_ahead: object.buys_ahead(),
        hash: hash::of(&object.spec).into(),
        boots_by_agent: object.spec.agent().is_some(),
        assumed_overhead: predict::assumed_overhead(&object.spec),
        quotas: catalogue
            .offers
            .iter()
            .map(|offer| (offer.id.server_type.clone(), slipway_providers::quota_of(&offer.id)))
            .collect(),
        join_timeout: spec.join_timeout,
        disruption: spec.disruption,
        deleting: object.metadata.deletion_timestamp.is_some(),
        ..planner::Pool::default()
    }
}

/// An Auto Scaling group refuses to leave its own limits.
fn within_group(schedule: planner::Schedule, catalogue: &Catalogue) -> planner::Schedule {
    let bound =
        |nodes: u32| nodes.min(catalogue.max_nodes.unwrap_or(u32::MAX)).max(catalogue.min_nodes.unwrap_or(0));
    let (min_nodes, max_nodes) = (schedule.min_nodes.map(bound), schedule.max_nodes.map(bound));
    planner::Schedule { min_nodes, max_nodes, ..schedule }
}

pub type ResolvedPools = BTreeMap<Name, Arc<ResolvedPool>>;
