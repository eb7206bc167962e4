//! Turns pods that fit nowhere into new nodes of the trial cluster.

use std::cmp::Reverse;

use super::caps::Balance;
use super::market::{Market, Order};
use super::shelf::Shelf;
use super::{largest_first, layout};
use crate::rules::Misfit;
use crate::trial::{NodeState, Trial, TrialPod};

#[derive(Clone)]
pub(super) struct Packer<'m, 'a> {
    pub market: &'m Market<'a>,
    offers: Vec<usize>,
    /// A new node can unblock a pod's spread or affinity, and so let it on to a node that is already there.
    uses_old_nodes: bool,
    pub balance: Balance,
    pub orders: Vec<Order<'a>>,
}

/// No one way of packing is always the best, so where it can matter several are tried.
#[derive(Clone, Copy, Default)]
struct Approach {
    /// Nodes opened for particular pods take in plain ones before they are trimmed, not after.
    roomy: bool,
    /// Added to the cost of every node, as a multiple of the dearest. It favours few large ones under a cap.
    surcharge: f64,
    by_priority: bool,
    /// Particular pods open the largest nodes, so that those that must share a host have room to.
    largest_nodes: bool,
    /// Pods that spread come after the others, whose nodes may add to the domains that they spread over.
    spread_last: bool,
}

/// Only chains of pod affinity or a row of caps need more than two.
const MOST_ROUNDS: usize = 16;

impl<'m, 'a> Packer<'m, 'a> {
    pub fn new(market: &'m Market<'a>, offers: Vec<usize>, uses_old_nodes: bool) -> Self {
        Self { market, offers, uses_old_nodes, balance: market.caps.balance.clone(), orders: Vec::new() }
    }

    /// Returns the pods that got no node.
    pub fn pack(&mut self, trial: &mut Trial<'a>, pods: Vec<TrialPod<'a>>) -> Vec<TrialPod<'a>> {
        let (market, offers) = (self.market, self.offers.clone());
        self.until_settled(pods, |packer, mut pods| {
            for tier in
                offers.chunk_by(|&one, &other| market.offers[one].tier() == market.offers[other].tier())
            {
                if !pods.is_empty() && !packer.affordable(tier).is_empty() {
                    largest_first(&mut pods);
                    pods = packer.pack_tier(trial, tier, pods);
                }
            }
            pods
        })
    }

    /// A round that places no pod can still free room under a cap, by trimming or merging nodes.
    fn until_settled(
        &mut self,
        mut pods: Vec<TrialPod<'a>>,
        mut round: impl FnMut(&mut Self, Vec<TrialPod<'a>>) -> Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        for _ in 0..MOST_ROUNDS {
            let (waiting, balance) = (pods.len(), self.balance.clone());
            pods = round(self, pods);
            if pods.is_empty() || pods.len() == waiting && self.balance == balance {
                break;
            }
        }
        pods
    }

    pub fn can_afford(&self, offer: usize) -> bool {
        self.market.offers[offer].terms.as_ref().is_ok_and(|terms| self.balance.allows(&terms.charge))
    }

    fn affordable(&self, offers: &[usize]) -> Vec<usize> {
        offers.iter().copied().filter(|&offer| self.can_afford(offer)).collect()
    }

    pub fn keep(&mut self, order: Order<'a>) {
        if let Ok(terms) = &self.market.offers[order.offer].terms {
            self.balance.pay(&terms.charge);
        }
        self.orders.push(order);
    }

    fn cost(&self) -> f64 {
        self.orders.iter().map(|order| self.market.offers[order.offer].cost).sum()
    }

    /// How many pods on the new nodes break their spread, now that all those nodes are there.
    fn count_skewed(&self, trial: &mut Trial<'a>) -> usize {
        let mut skewed = 0;
        for node in self.orders.iter().map(|order| order.node) {
            let pods = trial.node(node).pods.iter().copied();
            let spreading: Vec<_> =
                pods.filter(|pod| !pod.is_resident() && !pod.shape.spread.is_empty()).collect();
            for pod in spreading {
                let mark = trial.mark();
                trial.unplace(pod, node);
                skewed +=
                    usize::from(matches!(trial.rules().check_neighbours(pod, node), Err(Misfit::Spread(_))));
                trial.undo(mark);
            }
        }
        skewed
    }

    fn pack_tier(
        &mut self,
        trial: &mut Trial<'a>,
        tier: &[usize],
        pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        let mark = trial.mark();
        let attempt = |trial: &mut Trial<'a>, approach| {
            trial.undo(mark);
            let mut packer = self.clone();
            let left = packer.follow(approach, trial, tier, pods.clone());
            let skewed = packer.count_skewed(trial);
            (packer, left, skewed)
        };
        let mut best = Approach::default();
        let (mut packer, mut left, mut skewed) = attempt(trial, best);
        let hit_cap = !left.is_empty() && packer.affordable(tier).len() < self.affordable(tier).len();
        let particular = pods.iter().filter(|&&pod| is_particular(trial, pod)).count();
        let mut others = Vec::new();
        if hit_cap {
            let by_priority = pods.iter().any(|pod| pod.shape.priority != pods[0].shape.priority);
            let surcharges = [0.0, 0.3, 100.0].into_iter().skip(usize::from(!by_priority));
            others.extend(surcharges.map(|surcharge| Approach {
                roomy: true,
                surcharge,
                by_priority,
                ..best
            }));
        } else if particular > 0 && particular < pods.len() {
            others.push(Approach { roomy: true, ..best });
        }
        if left.iter().any(|pod| !pod.shape.affinity.is_empty()) {
            others.push(Approach { largest_nodes: true, ..best });
        }
        if skewed > 0 && pods.iter().any(|pod| pod.shape.spread.is_empty()) {
            others.push(Approach { spread_last: true, ..best });
        }
        let mut trial_holds_best = true;
        for approach in others {
            let (other, other_left, other_skewed) = attempt(trial, approach);
            trial_holds_best = (shortfall(&other_left), other_skewed, other.cost())
                < (shortfall(&left), skewed, packer.cost());
            if trial_holds_best {
                (best, packer, left, skewed) = (approach, other, other_left, other_skewed);
            }
        }
        if !trial_holds_best {
            (packer, left, _) = attempt(trial, best);
        }
        *self = packer;
        left
    }

    fn follow(
        &mut self,
        approach: Approach,
        trial: &mut Trial<'a>,
        tier: &[usize],
        mut pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        let rank = |pod: &TrialPod| {
            let priority = if approach.by_priority { pod.shape.priority } else { 0 };
            (Reverse(priority), approach.spread_last && !pod.shape.spread.is_empty())
        };
        pods.sort_by_key(rank);
        let mut left = Vec::new();
        for level in pods.chunk_by(|one, other| rank(one) == rank(other)) {
            let round = |packer: &mut Self, pods| packer.round(approach, trial, tier, pods);
            left.extend(self.until_settled(level.to_vec(), round));
        }
        left
    }

    fn round(
        &mut self,
        approach: Approach,
        trial: &mut Trial<'a>,
        tier: &[usize],
        pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        let in_use = |offer: usize| self.orders.iter().any(|order| order.offer == offer);
        let offers = tier.iter().copied().filter(|&offer| self.can_afford(offer) || in_use(offer)).collect();
        let shelf = Shelf::new(self.market, trial, offers, &pods, approach.surcharge);
        let (particular, plain): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|&pod| is_particular(trial, pod));
        let bins = if approach.largest_nodes {
            shelf.by_room_for(&particular)
        } else {
            shelf.by_value_for(particular.iter().chain(&plain))
        };
        let mut left = self.place_one_by_one(trial, &shelf, &bins, particular);
        if !approach.roomy {
            self.trim(trial, &shelf);
        }
        left.extend(self.place_by_layout(trial, &shelf, plain));
        self.trim(trial, &shelf);
        self.merge(trial, &shelf);
        largest_first(&mut left);
        left
    }

    /// Opens the first of the bins that will do. Nodes that stay half empty are trimmed later.
    fn place_one_by_one(
        &mut self,
        trial: &mut Trial<'a>,
        shelf: &Shelf<'a>,
        bins: &[usize],
        mut pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        for _ in 0..MOST_ROUNDS {
            let before = pods.len();
            let mut left: Vec<TrialPod> = Vec::new();
            for pod in pods {
                let is_hopeless = left.last().is_some_and(|last| last.shape_id == pod.shape_id);
                if is_hopeless || !(self.seat(trial, pod) || self.open_for(trial, shelf, bins, pod)) {
                    left.push(pod);
                }
            }
            pods = left;
            if pods.len() == before || !pods.iter().any(|&pod| trial.rules().may_wait_for_neighbours(pod)) {
                break;
            }
        }
        pods
    }

    fn seat(&self, trial: &mut Trial<'a>, pod: TrialPod<'a>) -> bool {
        let first_own = self.orders.iter().map(|order| order.node).min();
        let may_use_old = self.uses_old_nodes && trial.rules().may_wait_for_neighbours(pod);
        let seat = trial.seat(pod, |id, node| {
            if node.state != NodeState::Planned || first_own.is_none_or(|first| id < first) {
                return may_use_old;
            }
            let order = self.orders.iter().rfind(|order| order.node == id);
            order.is_some_and(|order| self.market.offers[order.offer].objection(pod).is_none())
        });
        seat.is_some()
    }

    fn open_for(
        &mut self,
        trial: &mut Trial<'a>,
        shelf: &Shelf<'a>,
        bins: &[usize],
        pod: TrialPod<'a>,
    ) -> bool {
        let size = shelf.size(pod);
        for &bin in bins {
            if !self.can_afford(shelf.offers[bin]) || !layout::fits(&size, &shelf.bins[bin].room) {
                continue;
            }
            let mark = trial.mark();
            match self.market.open(trial, shelf.offers[bin]) {
                Some(order) if self.market.house(trial, &order, &[pod]) => {
                    self.keep(order);
                    return true;
                }
                _ => trial.undo(mark),
            }
        }
        false
    }

    /// Fills the gaps on the nodes opened so far, then opens the cheapest layout for the rest.
    fn place_by_layout(
        &mut self,
        trial: &mut Trial<'a>,
        shelf: &Shelf<'a>,
        pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        if pods.is_empty() {
            return pods;
        }
        let mut lots = shelf.sort(self.market, trial, pods);
        for order in &self.orders {
            if let Some(bin) = shelf.offers.iter().position(|&offer| offer == order.offer) {
                lots.fill_gap(trial, order.node, bin, shelf.measure(&trial.node(order.node).free()));
            }
        }
        for pattern in lots.solve(|bin| self.can_afford(shelf.offers[bin])) {
            let offer = shelf.offers[pattern.bin];
            let mark = trial.mark();
            match self.can_afford(offer).then(|| self.market.open(trial, offer)).flatten() {
                Some(order) if lots.place(trial, order.node, &pattern) => self.keep(order),
                _ => trial.undo(mark),
            }
        }
        lots.into_left()
    }
}

/// Whether more than its size and the kind of node decides where it fits.
fn is_particular<'a>(trial: &Trial<'a>, pod: TrialPod<'a>) -> bool {
    trial.rules().minds_neighbours(pod) || !pod.shape.host_ports.is_empty() || !pod.shape.claims.is_empty()
}

/// Orders outcomes by the most important pods that they leave out.
fn shortfall(left: &[TrialPod]) -> Vec<i32> {
    let mut priorities: Vec<_> = left.iter().map(|pod| pod.shape.priority).collect();
    priorities.sort_unstable_by_key(|&priority| Reverse(priority));
    priorities
}
