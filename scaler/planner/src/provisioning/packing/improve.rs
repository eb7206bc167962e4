//! Makes a packing cheaper after the fact: a smaller node where one would do, and one node for two.

use std::cmp::Reverse;

use super::bin_set::BinSet;
use super::packer::Packer;
use crate::binpack;
use crate::provisioning::offerings::PlannedNode;
use crate::scheduling::{SimulatedCluster, SimulatedPod, node_affinity};

/// Only the emptiest nodes are worth pairing up.
const MERGE_AMONG: usize = 12;

impl<'a> Packer<'_, 'a> {
    /// Swaps each node for the cheapest that holds its pods. Among equals, the pods' preferences decide.
    pub(super) fn trim(&mut self, cluster: &mut SimulatedCluster<'a>, bin_set: &BinSet<'a>) {
        for planned in self.on(bin_set) {
            self.replace_by_one(cluster, bin_set, &[planned]);
        }
    }

    pub(super) fn drop_empty(&mut self, cluster: &mut SimulatedCluster<'a>) {
        let is_empty =
            |planned: &mut PlannedNode| cluster.node(planned.node).pods.iter().all(SimulatedPod::is_daemon);
        for planned in self.planned_nodes.extract_if(.., is_empty).collect::<Vec<_>>() {
            cluster.remove_node(planned.node);
            self.charge(planned.offer).into_iter().for_each(|charge| self.balance.refund(charge));
        }
    }

    pub(super) fn merge(&mut self, cluster: &mut SimulatedCluster<'a>, bin_set: &BinSet<'a>) {
        for _ in 0..MERGE_AMONG {
            let mut planned_nodes = self.on(bin_set);
            planned_nodes.sort_by_cached_key(|planned| {
                let node = cluster.node(planned.node);
                (binpack::share(&bin_set.measure(&node.used), &bin_set.measure(&node.allocatable)) * 1e6)
                    as u64
            });
            planned_nodes.truncate(MERGE_AMONG);
            let mut pairs = (0..planned_nodes.len()).flat_map(|one| (0..one).map(move |other| [one, other]));
            if !pairs.any(|pair| {
                self.replace_by_one(cluster, bin_set, &pair.map(|index| planned_nodes[index].clone()))
            }) {
                return;
            }
        }
    }

    fn on(&self, bin_set: &BinSet) -> Vec<PlannedNode<'a>> {
        self.planned_nodes.iter().filter(|planned| bin_set.offers.contains(&planned.offer)).cloned().collect()
    }

    /// Replaces these nodes by one, if that is better.
    fn replace_by_one(
        &mut self,
        cluster: &mut SimulatedCluster<'a>,
        bin_set: &BinSet<'a>,
        old: &[PlannedNode<'a>],
    ) -> bool {
        let pods = old.iter().flat_map(|planned| &cluster.node(planned.node).pods);
        let pods: Vec<_> = pods.copied().filter(|pod| !pod.is_daemon()).collect();
        let mut balance = self.balance.clone();
        for terms in old.iter().filter_map(|planned| self.offerings[planned.offer].terms.as_ref().ok()) {
            balance.refund(&terms.charge);
        }
        for offer in self.better_offers(cluster, bin_set, old, &pods) {
            if !self.offerings[offer].terms.as_ref().is_ok_and(|terms| balance.allows(&terms.charge)) {
                continue;
            }
            let checkpoint = cluster.checkpoint();
            if let Some(new) = self.swap(cluster, old, offer, &pods) {
                self.planned_nodes.retain(|planned| old.iter().all(|old| old.node != planned.node));
                self.balance = balance;
                self.keep(new);
                return true;
            }
            cluster.roll_back(checkpoint);
        }
        false
    }

    /// The offers that are large enough and beat the old nodes, best first.
    fn better_offers(
        &self,
        cluster: &mut SimulatedCluster<'a>,
        bin_set: &BinSet<'a>,
        old: &[PlannedNode<'a>],
        pods: &[SimulatedPod<'a>],
    ) -> Vec<usize> {
        let offers = self.offerings;
        let has_preference = pods.iter().any(|pod| !pod.shape.node_affinity.preferred.is_empty());
        let mut preference = |offer: usize| -> i64 {
            let score = |cluster: &mut SimulatedCluster<'a>, node| {
                pods.iter()
                    .map(|pod| node_affinity::preference(&pod.shape.node_affinity, cluster.node(node)))
                    .sum()
            };
            if has_preference {
                cluster.with_new_node(offers[offer].pool, offers[offer].offering, score)
            } else {
                0
            }
        };
        let micros = |cost: f64| (cost * 1e6).round() as i64;
        let old_cost = micros(old.iter().map(|planned| offers[planned.offer].cost).sum());
        let to_beat = (old_cost, old.len(), Reverse(preference(old[0].offer)));
        let total = bin_set.total(pods);
        let large_enough =
            bin_set.offers.iter().zip(&bin_set.bins).filter(|(_, bin)| binpack::fits(&total, &bin.room));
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
        cluster: &mut SimulatedCluster<'a>,
        old: &[PlannedNode<'a>],
        offer: usize,
        pods: &[SimulatedPod<'a>],
    ) -> Option<PlannedNode<'a>> {
        let new = self.offerings.open(cluster, offer)?;
        for planned in old {
            // Pods elsewhere may have been placed on the strength of these being where they are.
            let nodes = [planned.node, new.node].map(|id| cluster.node(id));
            let is_tied = nodes
                .iter()
                .flat_map(|it| &it.pods)
                .any(|&pod| cluster.filters().has_topology_constraints(pod));
            if is_tied && !cluster.filters().in_same_domains(nodes[0], nodes[1]) {
                return None;
            }
            cluster.remove_node(planned.node);
        }
        for &pod in pods {
            // Pods that only change their node's type keep the neighbours that they were checked against.
            let fit =
                if old.len() == 1 { cluster.fits_node(pod, new.node) } else { cluster.fits(pod, new.node) };
            if fit.is_err() || self.offerings[offer].objection(pod).is_some() {
                return None;
            }
            cluster.place(pod, new.node);
        }
        Some(new)
    }
}
