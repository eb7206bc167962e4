//! Turns pods that fit nowhere into new nodes of the trial cluster.

use super::approach::Approach;
use super::caps::{Balance, Caps, Charge};
use super::layout::Pattern;
use super::market::{Market, Order};
use super::shelf::{Lots, Shelf};
use super::{largest_first, layout};
use crate::trial::{NodeState, Trial, TrialPod};

#[derive(Clone)]
pub(super) struct Packer<'m, 'a> {
    pub market: &'m Market<'a>,
    pub offers: Vec<usize>,
    /// A new node can unblock a pod's spread or affinity, and so let it on to a node that is already there.
    uses_old_nodes: bool,
    pub balance: Balance,
    pub orders: Vec<Order<'a>>,
}

/// Only chains of pod affinity or a row of caps need more than two.
const MOST_ROUNDS: usize = 16;

impl<'m, 'a> Packer<'m, 'a> {
    pub fn new(market: &'m Market<'a>, offers: Vec<usize>, uses_old_nodes: bool) -> Self {
        Self { market, offers, uses_old_nodes, balance: market.caps.balance.clone(), orders: Vec::new() }
    }

    /// A round that places no pod can still free room under a cap, by trimming or merging nodes.
    pub fn until_settled(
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

    pub fn charge(&self, offer: usize) -> Option<&'m Charge> {
        self.market.offers[offer].terms.as_ref().ok().map(|terms| &terms.charge)
    }

    pub fn can_afford(&self, offer: usize) -> bool {
        self.charge(offer).is_some_and(|charge| self.balance.allows(charge))
    }

    /// Nodes that are already opened may have gaps to fill, even if no more can be had.
    pub fn may_use(&self, offer: usize) -> bool {
        self.can_afford(offer) || self.orders.iter().any(|order| order.offer == offer)
    }

    pub fn keep(&mut self, order: Order<'a>) {
        self.charge(order.offer).into_iter().for_each(|charge| self.balance.pay(charge));
        self.orders.push(order);
    }

    pub fn round(
        &mut self,
        approach: Approach,
        trial: &mut Trial<'a>,
        tier: &[usize],
        pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        let offers = tier.iter().copied().filter(|&offer| self.may_use(offer)).collect();
        let shelf = Shelf::new(self.market, trial, offers, &pods);
        let (particular, plain): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|&pod| is_particular(trial, pod));
        let bins = if approach.largest_nodes {
            shelf.by_room_for(&particular)
        } else {
            shelf.by_value_for(particular.iter().chain(&plain))
        };
        let mut left = self.place_one_by_one(trial, &shelf, &bins, particular);
        self.even_out(trial);
        if !approach.roomy {
            self.trim(trial, &shelf);
        }
        left.extend(self.place_by_layout(trial, &shelf, plain));
        if approach.large_nodes.is_none() {
            self.trim(trial, &shelf);
            self.merge(trial, &shelf);
        }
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

    pub fn seat(&self, trial: &mut Trial<'a>, pod: TrialPod<'a>) -> bool {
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
        let layout = lots.solve(|bin| self.can_afford(shelf.offers[bin]));
        for pattern in self.within_caps(shelf, &lots, &layout).unwrap_or(layout) {
            let offer = shelf.offers[pattern.bin];
            let mark = trial.mark();
            match self.can_afford(offer).then(|| self.market.open(trial, offer)).flatten() {
                Some(order) if lots.place(trial, order.node, &pattern) => self.keep(order),
                _ => trial.undo(mark),
            }
        }
        lots.into_left()
    }

    /// If the layout passes a cap, the best that does not for the pods that cannot get round that cap.
    fn within_caps(&self, shelf: &Shelf, lots: &Lots, layout: &[Pattern]) -> Option<Vec<Pattern>> {
        let charge = |bin: usize| self.charge(shelf.offers[bin]);
        let cap = Caps::first_passed(&self.balance, layout.iter().filter_map(|node| charge(node.bin)))?;
        let capped = lots
            .bins_in_use()
            .filter_map(|bin| Some((bin, charge(bin).filter(|it| it.counts_against(cap))?)));
        let (bins, charges): (Vec<_>, Vec<_>) = capped.unzip();
        lots.solve_within(&bins, self.market.caps.common_to(&self.balance, &charges))
    }
}

/// Whether more than its size and the kind of node decides where it fits.
pub(super) fn is_particular<'a>(trial: &Trial<'a>, pod: TrialPod<'a>) -> bool {
    trial.rules().minds_neighbours(pod) || !pod.shape.host_ports.is_empty() || !pod.shape.claims.is_empty()
}
