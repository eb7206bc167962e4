//! Books room for one request after another, each in full or not at all.

use std::collections::BTreeMap;
use std::time::Duration;

use super::new_nodes::{self, DemandQuote, Shortage};
use crate::model::{DemandCondition, PodKey, ProvisioningClass, ProvisioningRequest, Time};
use crate::pass::Pass;
use crate::provisioning::caps::Caps;
use crate::provisioning::nominations::place_on_allowed;
use crate::provisioning::offerings::Offerings;
use crate::provisioning::packing::Packer;
use crate::scheduling::{Checkpoint, NodeState, SimulatedCluster, SimulatedNode, SimulatedPod};

/// Each purchase places the earlier bookings again. The Machines that it makes start the next pass.
const MOST_PURCHASES_PER_PASS: usize = 20;
/// How soon nodes are looked for again for a request that was refused...
const RECHECK: Duration = Duration::from_secs(5);
/// ...and how much later each other such request makes that.
const RECHECK_PER_REQUEST: Duration = Duration::from_millis(200);

/// Why each request was last refused, and until when that answer stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RefusedRequests(BTreeMap<PodKey, (Shortage, Time)>);

pub(super) enum BookingResult {
    /// All its pods have room, on nodes that may still be on their way.
    Booked,
    /// A later pass decides.
    Postponed,
    Refused(Shortage),
}

struct Booking<'a> {
    pods: Vec<SimulatedPod<'a>>,
    may_wait_for_nodes: bool,
    /// When the oldest Machine that has no Node yet was made.
    awaiting_nodes_since: Option<Time>,
    /// How many of its pods are known to have no room. Only a request that is provisioned already keeps the rest.
    short: usize,
}

impl<'a> Booking<'a> {
    /// Working nodes come first, so that it waits for no node that it can do without.
    fn place(&self, cluster: &mut SimulatedCluster<'a>) -> Vec<SimulatedPod<'a>> {
        let mut left = place_on_allowed(cluster, self.pods.clone(), |node| {
            node.state == NodeState::Ready && self.counts_on(node)
        });
        if self.may_wait_for_nodes {
            left = place_on_allowed(cluster, left, |node| self.counts_on(node));
        }
        left.truncate(left.len().saturating_sub(self.short));
        left
    }

    /// A new server that has no Machine may be the very one that a Machine awaits, as in an Auto Scaling group that
    /// cannot be read just now. Counted twice, it would have a request bought for that cannot be met.
    fn counts_on(&self, node: &SimulatedNode) -> bool {
        let may_be_awaited = |since: Time| node.node.is_none_or(|node| node.created >= since);
        node.machine.is_some()
            || node.state == NodeState::Planned
            || !self.awaiting_nodes_since.is_some_and(may_be_awaited)
    }
}

pub(super) struct Bookings<'s, 'a> {
    pass: &'s mut Pass<'a>,
    cluster: &'s mut SimulatedCluster<'a>,
    offerings: &'s mut Offerings<'a>,
    booked: Vec<Booking<'a>>,
    /// The simulated cluster with the nodes that have been bought, and without any booking.
    checkpoint: Checkpoint,
    purchases_left: usize,
    earlier_refusals: RefusedRequests,
    refusals: &'s mut RefusedRequests,
}

impl<'s, 'a> Bookings<'s, 'a> {
    pub fn new(
        pass: &'s mut Pass<'a>,
        cluster: &'s mut SimulatedCluster<'a>,
        offerings: &'s mut Offerings<'a>,
        refusals: &'s mut RefusedRequests,
        may_buy: bool,
    ) -> Self {
        let (checkpoint, earlier_refusals) = (cluster.checkpoint(), std::mem::take(refusals));
        let purchases_left = if may_buy { MOST_PURCHASES_PER_PASS } else { 0 };
        Self {
            pass,
            cluster,
            offerings,
            booked: Vec::new(),
            checkpoint,
            purchases_left,
            earlier_refusals,
            refusals,
        }
    }

    /// Unless it is booked, or was provisioned earlier, the request takes no room from those after it.
    pub fn book(&mut self, request: &ProvisioningRequest, pods: Vec<SimulatedPod<'a>>) -> BookingResult {
        let (buys, is_provisioned) = (
            request.class == ProvisioningClass::AtomicScaleUp,
            request.status.is(DemandCondition::Provisioned),
        );
        let awaiting =
            self.pass.fleet.members.iter().filter(|member| member.is_booting() && member.node.is_none());
        let awaiting_nodes_since = awaiting.map(|member| member.machine.created).min();
        let mut booking =
            Booking { pods, awaiting_nodes_since, may_wait_for_nodes: buys || is_provisioned, short: 0 };
        let before = self.cluster.checkpoint();
        let left = booking.place(self.cluster);
        let outcome = match (left.len(), buys) {
            (0, _) => {
                self.booked.push(booking);
                return BookingResult::Booked;
            }
            (pods, false) => BookingResult::Refused(Shortage { pods, ..Shortage::default() }),
            (_, true) => match self.objection(&request.object.key, &left) {
                Some(outcome) => outcome,
                None => return self.buy(request, booking),
            },
        };
        self.cluster.roll_back(before);
        if is_provisioned {
            booking.short = booking.place(self.cluster).len();
            self.booked.push(booking);
        }
        outcome
    }

    /// Why nothing is bought for these pods now, if so.
    fn objection(&mut self, request: &PodKey, left: &[SimulatedPod<'a>]) -> Option<BookingResult> {
        let earlier = self.earlier_refusals.0.get(request).cloned();
        if let Some((shortage, until)) = earlier.filter(|(_, until)| self.pass.now < *until) {
            self.pass.wake_at(until);
            self.refusals.0.insert(request.clone(), (shortage.clone(), until));
            return Some(BookingResult::Refused(shortage));
        }
        if self.purchases_left == 0 {
            return Some(BookingResult::Postponed);
        }
        new_nodes::note_mismatches(self.pass, self.cluster, self.offerings, left);
        let checkpoint = self.cluster.checkpoint();
        let mut packer = Packer::new(self.offerings, self.offerings.select(|_, _| true), false);
        let unserved = packer.pack(self.cluster, left.to_vec());
        let shortage = Shortage::of(self.cluster, self.offerings, &packer.balance, &unserved);
        self.cluster.roll_back(checkpoint);
        if unserved.is_empty() {
            return None;
        }
        self.probe(left);
        Some(self.refuse(request, shortage))
    }

    /// Buys only if all of its pods, and those of every earlier booking, then have room.
    fn buy(&mut self, request: &ProvisioningRequest, mut booking: Booking<'a>) -> BookingResult {
        self.purchases_left -= 1;
        self.cluster.roll_back(self.checkpoint);
        let quote = DemandQuote::new(self.cluster, self.offerings, |cluster| {
            self.booked.iter().chain([&booking]).flat_map(|it| it.place(cluster)).collect()
        });
        if quote.left.is_empty() {
            quote.buy(self.pass, self.cluster, self.offerings);
            self.checkpoint = quote.checkpoint;
            self.booked.push(booking);
            return BookingResult::Booked;
        }
        let shortage = Shortage::of(self.cluster, self.offerings, &quote.balance, &quote.left);
        self.cluster.roll_back(self.checkpoint);
        self.booked.iter().for_each(|earlier| _ = earlier.place(self.cluster));
        if request.status.is(DemandCondition::Provisioned) {
            booking.short = booking.place(self.cluster).len();
            self.booked.push(booking);
        }
        self.refuse(&request.object.key, shortage)
    }

    /// A pool that is backing off buys one server at a time until one works. If that is all that is in the way, the
    /// request buys that server, or it would wait for ever.
    fn probe(&mut self, left: &[SimulatedPod<'a>]) {
        let Some(balance) = self.offerings.caps.balance_after_probes() else { return };
        let mut packer = Packer::new(self.offerings, self.offerings.select(|_, _| true), false);
        packer.balance = balance;
        if !packer.pack(self.cluster, left.to_vec()).is_empty() {
            return;
        }
        let charged = || packer.planned_nodes.iter().filter_map(|it| Some((it, packer.charge(it.offer)?)));
        let in_the_way =
            Caps::first_exceeded(&self.offerings.caps.balance, charged().map(|(_, charge)| charge));
        let probe = in_the_way.and_then(|cap| charged().find(|(_, charge)| charge.counts_against(cap)));
        if let Some(planned) = probe.map(|(planned, _)| planned.clone()) {
            let reason = new_nodes::why_bought(self.cluster, planned.node);
            self.offerings.commit(self.pass, self.cluster, planned, reason, Vec::new());
        }
    }

    fn refuse(&mut self, request: &PodKey, shortage: Shortage) -> BookingResult {
        let until = self.pass.now + RECHECK + RECHECK_PER_REQUEST * self.refusals.0.len() as u32;
        self.refusals.0.insert(request.clone(), (shortage.clone(), until));
        BookingResult::Refused(shortage)
    }
}
