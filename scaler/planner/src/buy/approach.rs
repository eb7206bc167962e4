//! The order in which pods and offers are packed, and the choice among ways of packing them.

use std::cmp::Reverse;

use super::largest_first;
use super::pack::{Packer, is_particular};
use crate::trial::{Trial, TrialPod};

/// No one way of packing is always the best, so where it can matter several are tried.
#[derive(Clone, Copy, Default)]
pub(super) struct Approach {
    /// Nodes opened for particular pods take in plain ones before they are trimmed, not after.
    pub roomy: bool,
    /// Added to the cost of every node, as a multiple of the dearest. It favours few large ones under a cap.
    pub surcharge: f64,
    by_priority: bool,
    /// Particular pods open the largest nodes, so that those that must share a host have room to.
    pub largest_nodes: bool,
    /// Pods that spread come after the others, whose nodes may add to the domains that they spread over.
    spread_last: bool,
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
        let hit_cap = !left.is_empty() && packer.count_affordable(tier) < self.count_affordable(tier);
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

    fn count_affordable(&self, offers: &[usize]) -> usize {
        offers.iter().filter(|&&offer| self.can_afford(offer)).count()
    }

    fn cost(&self) -> f64 {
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
fn shortfall(left: &[TrialPod]) -> Vec<i32> {
    let mut priorities: Vec<_> = left.iter().map(|pod| pod.shape.priority).collect();
    priorities.sort_unstable_by_key(|&priority| Reverse(priority));
    priorities
}
