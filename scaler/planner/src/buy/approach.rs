//! The order in which pods and offers are packed, and the choice among ways of packing them.

use std::cmp::Reverse;

use super::pack::{Packer, is_particular};
use super::search::{Outcome, Search};
use super::shelf::Shelf;
use super::{bulk, largest_first};
use crate::trial::{Trial, TrialPod};

/// No one way of packing is always the best, so where it can matter several are tried.
#[derive(Clone, Copy, Default)]
pub(super) struct Approach {
    /// Nodes opened for particular pods take in plain ones before they are trimmed, not after.
    pub roomy: bool,
    /// Under a cap: an offer, and how many nodes of it are filled before the cheapest are chosen for the rest.
    pub large_nodes: Option<(usize, usize)>,
    /// Under a cap that leaves pods out: pods under this bulk come first, since that serves the most.
    pub small_pods: Option<i64>,
    pub by_priority: bool,
    /// Particular pods open the largest nodes, so that those that must share a host have room to.
    pub largest_nodes: bool,
    /// Pods that spread come after the others, whose nodes may add to the domains that they spread over.
    pub spread_last: bool,
}

impl<'a> Packer<'_, 'a> {
    /// Returns the pods that got no node.
    pub fn pack(&mut self, trial: &mut Trial<'a>, pods: Vec<TrialPod<'a>>) -> Vec<TrialPod<'a>> {
        let (mark, start) = (trial.mark(), self.clone());
        let left = self.pack_tiers(trial, pods.clone());
        let hit_cap = self.count_affordable(&self.offers) < start.count_affordable(&self.offers);
        if !(hit_cap && self.tiers().len() > 1 && is_out_of_turn(&pods, &left)) {
            return left;
        }
        // An early tier may have used up a cap on pods that matter less than those of a later one.
        trial.undo(mark);
        *self = start.clone();
        let left_by_priority = self.pack_by_priority(trial, pods.clone());
        if shortfall(&left_by_priority) < shortfall(&left) {
            return left_by_priority;
        }
        trial.undo(mark);
        *self = start;
        self.pack_tiers(trial, pods)
    }

    fn tiers(&self) -> Vec<Vec<usize>> {
        let tier = |offer: usize| self.market.offers[offer].tier();
        self.offers.chunk_by(|&one, &other| tier(one) == tier(other)).map(<[usize]>::to_vec).collect()
    }

    fn pack_tiers(&mut self, trial: &mut Trial<'a>, pods: Vec<TrialPod<'a>>) -> Vec<TrialPod<'a>> {
        let tiers = self.tiers();
        self.until_settled(pods, |packer, mut pods| {
            for tier in &tiers {
                if !pods.is_empty() && tier.iter().any(|&offer| packer.may_use(offer)) {
                    largest_first(&mut pods);
                    pods = packer.pack_tier(trial, tier, pods);
                }
            }
            pods
        })
    }

    fn pack_by_priority(&mut self, trial: &mut Trial<'a>, pods: Vec<TrialPod<'a>>) -> Vec<TrialPod<'a>> {
        self.until_settled(pods, |packer, mut pods| {
            pods.sort_by_key(|pod| Reverse(pod.shape.priority));
            let levels = pods.chunk_by(|one, other| one.shape.priority == other.shape.priority);
            levels.flat_map(|level| packer.pack_tiers(trial, level.to_vec())).collect()
        })
    }

    fn pack_tier(
        &mut self,
        trial: &mut Trial<'a>,
        tier: &[usize],
        pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        let mut search = Search::new(self, trial, tier, &pods);
        let (first, usual) = (&search.best, Approach::default());
        let hit_cap =
            !first.left.is_empty() && first.packer.count_affordable(tier) < self.count_affordable(tier);
        let particular = pods.iter().filter(|&&pod| is_particular(search.trial, pod)).count();
        let others = [
            (!hit_cap && particular > 0 && particular < pods.len(), Approach { roomy: true, ..usual }),
            (
                first.left.iter().any(|pod| !pod.shape.affinity.is_empty()),
                Approach { largest_nodes: true, ..usual },
            ),
            (
                first.skewed > 0 && pods.iter().any(|pod| pod.shape.spread.is_empty()),
                Approach { spread_last: true, ..usual },
            ),
        ];
        if hit_cap {
            search.under_cap();
        }
        others
            .into_iter()
            .filter(|(may_help, _)| *may_help)
            .for_each(|(_, approach)| _ = search.attempt(approach));
        let Outcome { packer, left, .. } = search.finish();
        *self = packer;
        left
    }

    pub fn follow(
        &mut self,
        approach: Approach,
        trial: &mut Trial<'a>,
        tier: &[usize],
        mut pods: Vec<TrialPod<'a>>,
    ) -> Vec<TrialPod<'a>> {
        let rank = |pod: &TrialPod| {
            let priority = if approach.by_priority { pod.shape.priority } else { 0 };
            let size = approach.small_pods.map(|limit| bulk(*pod).cmp(&limit));
            (Reverse(priority), size, approach.spread_last && !pod.shape.spread.is_empty())
        };
        pods.sort_by_key(rank);
        for offer in
            approach.large_nodes.into_iter().flat_map(|(offer, count)| std::iter::repeat_n(offer, count))
        {
            self.market.open(trial, offer).into_iter().for_each(|order| self.keep(order));
        }
        let mut left = Vec::new();
        for level in pods.chunk_by(|one, other| rank(one) == rank(other)) {
            let round = |packer: &mut Self, pods| packer.round(approach, trial, tier, pods);
            left.extend(self.until_settled(level.to_vec(), round));
        }
        if approach.large_nodes.is_some() {
            self.drop_empty(trial);
            let shelf = Shelf::new(self.market, trial, tier.to_vec(), &pods);
            self.trim(trial, &shelf);
            self.merge(trial, &shelf);
        }
        left
    }

    fn count_affordable(&self, offers: &[usize]) -> usize {
        offers.iter().filter(|&&offer| self.can_afford(offer)).count()
    }

    pub fn cost(&self) -> f64 {
        self.orders.iter().map(|order| self.market.offers[order.offer].cost).sum()
    }
}

/// Whether a pod got a node although one of higher priority is left.
fn is_out_of_turn(all: &[TrialPod], left: &[TrialPod]) -> bool {
    let highest = left.iter().map(|pod| pod.shape.priority).max();
    let count_lower =
        |pods: &[TrialPod]| pods.iter().filter(|pod| Some(pod.shape.priority) < highest).count();
    count_lower(left) < count_lower(all)
}

/// Orders outcomes by the most important pods that they leave out.
pub(super) fn shortfall(left: &[TrialPod]) -> Vec<i32> {
    let mut priorities: Vec<_> = left.iter().map(|pod| pod.shape.priority).collect();
    priorities.sort_unstable_by_key(|&priority| Reverse(priority));
    priorities
}
