//! Makes a packing cheaper after the fact: a smaller node where one would do, and one node for two.

use std::cmp::Reverse;

use super::layout;
use super::market::Order;
use super::pack::Packer;
use super::shelf::Shelf;
use crate::rules::node_affinity;
use crate::trial::{Trial, TrialPod};

/// Only the emptiest nodes are worth pairing up.
const MERGE_AMONG: usize = 12;

impl<'a> Packer<'_, 'a> {
    /// Swaps each node for the cheapest that holds its pods. Among equals, the pods' preferences decide.
    pub(super) fn trim(&mut self, trial: &mut Trial<'a>, shelf: &Shelf<'a>) {
        for order in self.on(shelf) {
            self.rehouse(trial, shelf, &[order]);
        }
    }

    pub(super) fn drop_empty(&mut self, trial: &mut Trial<'a>) {
        let is_empty = |order: &mut Order| trial.node(order.node).pods.iter().all(TrialPod::is_resident);
        for order in self.orders.extract_if(.., is_empty).collect::<Vec<_>>() {
            trial.remove_node(order.node);
            self.charge(order.offer).into_iter().for_each(|charge| self.balance.refund(charge));
        }
    }

    pub(super) fn merge(&mut self, trial: &mut Trial<'a>, shelf: &Shelf<'a>) {
        for _ in 0..MERGE_AMONG {
            let mut orders = self.on(shelf);
            orders.sort_by_cached_key(|order| {
                let node = trial.node(order.node);
                (layout::share(&shelf.measure(&node.used), &shelf.measure(&node.allocatable)) * 1e6) as u64
            });
            orders.truncate(MERGE_AMONG);
            let mut pairs = (0..orders.len()).flat_map(|one| (0..one).map(move |other| [one, other]));
            if !pairs.any(|pair| self.rehouse(trial, shelf, &pair.map(|index| orders[index].clone()))) {
                return;
            }
        }
    }

    fn on(&self, shelf: &Shelf) -> Vec<Order<'a>> {
        self.orders.iter().filter(|order| shelf.offers.contains(&order.offer)).cloned().collect()
    }

    /// Replaces these nodes by one, if that is better.
    fn rehouse(&mut self, trial: &mut Trial<'a>, shelf: &Shelf<'a>, old: &[Order<'a>]) -> bool {
        let pods = old.iter().flat_map(|order| &trial.node(order.node).pods);
        let pods: Vec<_> = pods.copied().filter(|pod| !pod.is_resident()).collect();
        let mut balance = self.balance.clone();
        for terms in old.iter().filter_map(|order| self.market.offers[order.offer].terms.as_ref().ok()) {
            balance.refund(&terms.charge);
        }
        for offer in self.better_offers(trial, shelf, old, &pods) {
            if !self.market.offers[offer].terms.as_ref().is_ok_and(|terms| balance.allows(&terms.charge)) {
                continue;
            }
            let mark = trial.mark();
            if let Some(new) = self.swap(trial, old, offer, &pods) {
                self.orders.retain(|order| old.iter().all(|old| old.node != order.node));
                self.balance = balance;
                self.keep(new);
                return true;
            }
            trial.undo(mark);
        }
        false
    }

    /// The offers that are large enough and beat the old nodes, best first.
    fn better_offers(
        &self,
        trial: &mut Trial<'a>,
        shelf: &Shelf<'a>,
        old: &[Order<'a>],
        pods: &[TrialPod<'a>],
    ) -> Vec<usize> {
        let offers = &self.market.offers;
        let has_preference = pods.iter().any(|pod| !pod.shape.node_affinity.preferred.is_empty());
        let mut preference = |offer: usize| -> i64 {
            let score = |trial: &mut Trial<'a>, node| {
                pods.iter()
                    .map(|pod| node_affinity::preference(&pod.shape.node_affinity, trial.node(node)))
                    .sum()
            };
            if has_preference { trial.probe(offers[offer].pool, offers[offer].offering, score) } else { 0 }
        };
        let micros = |cost: f64| (cost * 1e6).round() as i64;
        let old_cost = micros(old.iter().map(|order| offers[order.offer].cost).sum());
        let to_beat = (old_cost, old.len(), Reverse(preference(old[0].offer)));
        let total = shelf.total(pods);
        let large_enough =
            shelf.offers.iter().zip(&shelf.bins).filter(|(_, bin)| layout::fits(&total, &bin.room));
        let mut better: Vec<_> = large_enough
            .filter(|&(&offer, _)| micros(offers[offer].cost) <= old_cost)
            .map(|(&offer, _)| ((micros(offers[offer].cost), 1, Reverse(preference(offer))), offer))
            .filter(|(rank, _)| *rank < to_beat)
            .collect();
        better.sort_unstable();
        better.into_iter().map(|(_, offer)| offer).collect()
    }

    fn swap(
        &self,
        trial: &mut Trial<'a>,
        old: &[Order<'a>],
        offer: usize,
        pods: &[TrialPod<'a>],
    ) -> Option<Order<'a>> {
        let new = self.market.open(trial, offer)?;
        for order in old {
            // Pods elsewhere may have been placed on the strength of these being where they are.
            let nodes = [order.node, new.node].map(|id| trial.node(id));
            let is_tied =
                nodes.iter().flat_map(|it| &it.pods).any(|&pod| trial.rules().minds_neighbours(pod));
            if is_tied && !trial.rules().same_neighbourhood(nodes[0], nodes[1]) {
                return None;
            }
            trial.remove_node(order.node);
        }
        for &pod in pods {
            // Pods that only change their node's type keep the neighbours that they were checked against.
            let fit = if old.len() == 1 { trial.fits_node(pod, new.node) } else { trial.fits(pod, new.node) };
            if fit.is_err() || self.market.offers[offer].objection(pod).is_some() {
                return None;
            }
            trial.place(pod, new.node);
        }
        Some(new)
    }
}
