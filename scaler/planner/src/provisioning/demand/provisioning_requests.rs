//! A ProvisioningRequest's life: accepted, provisioned, and booked until its pods have come.
//!
//! Its conditions hold all of its state, so a new leader goes on where the last one stopped.

use std::sync::Arc;
use std::time::Duration;

use super::bookings::{BookingResult, Bookings, RefusedRequests};
use super::consumers::{self, Consumers};
use super::new_nodes::Shortage;
use super::templates::Templates;
use crate::model::DemandCondition::{Accepted, BookingExpired, Failed, NodesRequested, Provisioned};
use crate::model::{
    Demand, DemandCondition, DemandReport, DemandSource, DemandStatus, MOST_PLACEHOLDERS, Name, Placement,
    PodTemplate, ProvisioningClass, ProvisioningRequest, Reason, ReasonCode, Time, counted,
};
use crate::pass::Pass;
use crate::provisioning::offerings::Offerings;
use crate::scheduling::{NodeState, SimulatedCluster, SimulatedNode, SimulatedPod, node_affinity, taints};

/// These two are cluster-autoscaler's.
const BOOKING: Duration = Duration::from_mins(10);
const LONGEST_WAIT: Duration = Duration::from_hours(7 * 24);
/// A cloud may deliver only some of the servers. They are not paid for longer while the rest are tried again.
const LONGEST_PROVISIONING: Duration = Duration::from_hours(1);

/// One request's status, as this pass changes it.
struct Update<'r> {
    request: &'r ProvisioningRequest,
    status: DemandStatus,
    now: Time,
}

impl<'r> Update<'r> {
    fn of(request: &'r ProvisioningRequest, now: Time) -> Self {
        let accepted = Reason::of(ReasonCode::Accepted, "Slipway has taken up the request");
        Self { request, status: request.status.clone(), now }.with(Accepted, true, accepted)
    }

    fn with(mut self, kind: DemandCondition, holds: bool, reason: Reason) -> Self {
        self.status.set(&self.request.object, kind, holds, reason, self.now);
        self
    }

    fn report(self, reason: Reason) -> DemandReport {
        DemandReport::new(&self.request.object, &self.request.status, self.status, reason)
    }

    fn conclude(self, kind: DemandCondition, reason: Reason) -> DemandReport {
        self.with(kind, true, reason.clone()).report(reason)
    }

    /// Kueue has admitted the workload of a request that was provisioned, so that is never taken back.
    fn wait(self, reason: Reason) -> DemandReport {
        match self.status.is(Provisioned) {
            true => self.report(reason),
            false => self.with(Provisioned, false, reason.clone()).report(reason),
        }
    }
}

/// The requests that want room, in the order in which they get it: bookings, those under way, and then the oldest.
pub(super) fn demands<'a>(pass: &mut Pass<'a>, templates: &Templates<'a>) -> Vec<Demand> {
    let snapshot = pass.snapshot;
    let is_on = snapshot.settings.demand.provisioning_requests;
    let mut requests: Vec<_> = snapshot.provisioning_requests.iter().filter(|_| is_on).collect();
    requests.sort_by_key(|it| (!it.status.is(Provisioned), !it.status.is(NodesRequested), it.created));
    let mut demands = Vec::new();
    for request in requests {
        match demand(pass, request, templates) {
            Ok(demand) => demands.push(demand),
            Err(report) => pass.output.demands.push(*report),
        }
    }
    demands
}

fn demand<'a>(
    pass: &mut Pass,
    request: &'a Arc<ProvisioningRequest>,
    templates: &Templates<'a>,
) -> Result<Demand, Box<DemandReport>> {
    let ProvisioningRequest { object, status, pod_sets, .. } = &**request;
    if let Some(end) = status.get(Failed).or(status.get(BookingExpired)) {
        return Err(DemandReport::new(object, status, status.clone(), end.reason.clone()).into());
    }
    let update = Update::of(request, pass.now);
    let (deadline, ending, reason) = deadline(request);
    if pass.now >= deadline {
        return Err(update.conclude(ending, reason).into());
    }
    pass.wake_at(deadline);
    if pod_sets.iter().map(|(_, count)| u64::from(*count)).sum::<u64>() > u64::from(MOST_PLACEHOLDERS) {
        let message = format!("a request may have at most {MOST_PLACEHOLDERS} pods; split the workload");
        return Err(update
            .conclude(Failed, Reason::of(ReasonCode::TooManyPods, message))
            .refused(Vec::new())
            .into());
    }
    let pod_set = |(name, count): &'a (Name, u32)| {
        templates
            .find(&object.key.namespace, PodTemplate::KIND, name)
            .map(|template| (template.shape.clone(), *count))
    };
    match pod_sets.iter().map(pod_set).collect::<Result<Vec<_>, _>>() {
        Ok(pod_sets) => Ok(Demand::of(DemandSource::Request(request.clone()), pod_sets)),
        // Some releases of Kueue create the templates after the request.
        Err(reason) => Err(update.wait(reason).refused(Vec::new()).into()),
    }
}

/// When the request ends, with which condition, and why.
fn deadline(request: &ProvisioningRequest) -> (Time, DemandCondition, Reason) {
    if let Some(provisioned) = request.status.get(Provisioned) {
        let reason =
            Reason::of(ReasonCode::CapacityReservationTimeExpired, "its room was kept for ten minutes");
        return (provisioned.since + BOOKING, BookingExpired, reason);
    }
    let (deadline, message) = match request.status.get(NodesRequested) {
        Some(requested) => {
            (requested.since + LONGEST_PROVISIONING, "not all of its nodes came within an hour")
        }
        None => {
            let patience = request.valid_for.map_or(LONGEST_WAIT, |valid_for| valid_for.min(LONGEST_WAIT));
            (request.created + patience, "no room was found in time")
        }
    };
    (deadline, Failed, Reason::of(ReasonCode::Expired, message))
}

/// Places each request's pods, buys for those that may, and reports on all. Pending pods must have been placed.
pub(crate) fn book<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    refusals: &mut RefusedRequests,
    may_buy: bool,
) {
    let requests =
        cluster.placeholders().iter().filter_map(|placeholders| match &placeholders.demand.source {
            DemandSource::Request(request) => Some((&**request, placeholders.clone())),
            _ => None,
        });
    let requests: Vec<_> = requests.collect();
    if requests.is_empty() {
        *refusals = RefusedRequests::default();
        return;
    }
    let consumers = Consumers::placed(cluster);
    let mut bookings = Bookings::new(pass, cluster, offerings, refusals, may_buy);
    let mut outcomes = Vec::new();
    for (request, placeholders) in requests {
        let demand = placeholders.demand;
        let pods = consumers::still_wanted(placeholders, consumers.of(request));
        outcomes.push((request, demand, bookings.book(request, pods)));
    }

    let waiting = waiting_for_their_node(cluster);
    let waiting_consumers = Consumers::on(waiting.iter());
    for (request, demand, outcome) in outcomes {
        let update = Update::of(request, pass.now);
        let report = if request.status.is(Provisioned) {
            let bound = consumers.of(request).iter().filter(|pod| is_bound(pod)).count();
            report_booking(update, outcome, bound, demand.count())
        } else {
            match outcome {
                BookingResult::Booked => {
                    let waits = waiting.iter().any(|pod| pod.stands_for(demand))
                        || !waiting_consumers.of(request).is_empty();
                    report_room(update, waits)
                }
                BookingResult::Postponed => {
                    update.report(Reason::of(ReasonCode::Accepted, "other purchases come first"))
                }
                BookingResult::Refused(shortage) => report_shortage(update, shortage, demand.count()),
            }
        };
        pass.output.demands.push(report);
    }
}

/// The pods whose node is not Ready, or suits them only as it is predicted to become.
fn waiting_for_their_node<'a>(cluster: &SimulatedCluster<'a>) -> Vec<SimulatedPod<'a>> {
    let mut waiting = Vec::new();
    for node in cluster.nodes().map(|id| cluster.node(id)) {
        waiting.extend(node.pods.iter().filter(|pod| !is_bound(pod) && !admits_already(node, pod)));
    }
    waiting
}

fn admits_already(node: &SimulatedNode, pod: &SimulatedPod) -> bool {
    let Some(real) = node.node.filter(|_| node.state == NodeState::Ready) else { return false };
    let (name, taints) = (node.name.clone(), real.taints.iter().collect());
    let as_it_is = SimulatedNode { name, node: node.node, taints, ..SimulatedNode::default() };
    node_affinity::check(&pod.shape.node_affinity, &as_it_is).is_ok()
        && taints::check(&pod.shape.tolerations, &as_it_is).is_ok()
        && pod.requests.other.keys().all(|name| real.allocatable.amount(name) > 0)
        && (pod.shape.device_claims.is_empty() || node.expected_devices.is_empty())
}

fn is_bound(pod: &SimulatedPod) -> bool {
    pod.pod.is_some_and(|pod| matches!(pod.placement, Placement::Bound(_)))
}

fn report_booking(update: Update, outcome: BookingResult, bound: usize, wanted: usize) -> DemandReport {
    if bound >= wanted {
        return update.conclude(
            BookingExpired,
            Reason::of(ReasonCode::CapacityBookingConsumed, "all of its pods are scheduled"),
        );
    }
    if let BookingResult::Refused(Shortage { pods, why, pools }) = outcome {
        let why = if why.is_empty() { "its class buys nothing" } else { &why };
        let message = format!("the room for {pods} of its {} is lost; {why}", counted(wanted, "pod"));
        return update.report(Reason::of(ReasonCode::CapacityIsNotFound, message)).refused(pools);
    }
    let message = format!("its room is booked, with {bound} of its {} scheduled", counted(wanted, "pod"));
    update.report(Reason::of(ReasonCode::CapacityIsProvisioned, message))
}

/// A cloud can still fail an order that it has taken, so only Ready nodes make a request provisioned.
fn report_room(update: Update, waits_for_nodes: bool) -> DemandReport {
    if waits_for_nodes {
        let reason = Reason::of(
            ReasonCode::NodesBooting,
            "all of its pods will have room once new nodes are Ready and set up for them",
        );
        let requested = Reason::of(ReasonCode::NodesBooting, "new nodes were requested for its pods");
        return update.with(NodesRequested, true, requested).wait(reason);
    }
    let code = if update.status.is(NodesRequested) {
        ReasonCode::CapacityIsProvisioned
    } else {
        ReasonCode::CapacityIsFound
    };
    update.conclude(Provisioned, Reason::of(code, "all of its pods have room"))
}

fn report_shortage(update: Update, Shortage { pods, why, pools }: Shortage, wanted: usize) -> DemandReport {
    let (class, served) = (update.request.class, wanted.saturating_sub(pods));
    let all = counted(wanted, "pod");
    let message = match class {
        ProvisioningClass::AtomicScaleUp => {
            format!("nothing is bought, as only {served} of its {all} would get a node; {why}")
        }
        ProvisioningClass::CheckCapacity { .. } => {
            format!("the Ready nodes have room for {served} of its {all}, and its class buys nothing")
        }
    };
    let reason = Reason::of(ReasonCode::CapacityIsNotFound, message);
    match class {
        ProvisioningClass::CheckCapacity { retries: false } => update.conclude(Failed, reason).refused(pools),
        _ => update.wait(reason).refused(pools),
    }
}
