//! The order in which tiers of offerings, and priorities of pods, are packed.

use std::cmp::Reverse;

use super::packer::{Packer, is_constrained};
use super::search::{Packing, Search};
use super::strategy::{Strategy, unserved_priorities};
use crate::scheduling::{SimulatedCluster, SimulatedPod, sort_largest_first};

impl<'a> Packer<'_, 'a> {
    /// Returns the pods that got no node.
    pub fn pack(
        &mut self,
        cluster: &mut SimulatedCluster<'a>,
        pods: Vec<SimulatedPod<'a>>,
    ) -> Vec<SimulatedPod<'a>> {
        let (checkpoint, start) = (cluster.checkpoint(), self.clone());
        let left = self.pack_tiers(cluster, pods.clone());
        let hit_cap = self.count_affordable(&self.offers) < start.count_affordable(&self.offers);
        if !(hit_cap && self.tiers().len() > 1 && is_out_of_turn(&pods, &left)) {
            return left;
        }
        // An early tier may have used up a cap on pods that matter less than those of a later one.
        cluster.roll_back(checkpoint);
        *self = start.clone();
        let left_by_priority = self.pack_by_priority(cluster, pods.clone());
        if unserved_priorities(&left_by_priority) < unserved_priorities(&left) {
            return left_by_priority;
        }
        cluster.roll_back(checkpoint);
        *self = start;
        self.pack_tiers(cluster, pods)
    }

    fn tiers(&self) -> Vec<Vec<usize>> {
        let tier = |offer: usize| self.offerings[offer].tier();
        self.offers.chunk_by(|&one, &other| tier(one) == tier(other)).map(<[usize]>::to_vec).collect()
    }

    fn pack_tiers(
        &mut self,
        cluster: &mut SimulatedCluster<'a>,
        pods: Vec<SimulatedPod<'a>>,
    ) -> Vec<SimulatedPod<'a>> {
        let tiers = self.tiers();
        self.until_settled(pods, |packer, mut pods| {
            for tier in &tiers {
                if !pods.is_empty() && tier.iter().any(|&offer| packer.may_use(offer)) {
                    sort_largest_first(&mut pods);
                    pods = packer.pack_tier(cluster, tier, pods);
                }
            }
            pods
        })
    }

    fn pack_by_priority(
        &mut self,
        cluster: &mut SimulatedCluster<'a>,
        pods: Vec<SimulatedPod<'a>>,
    ) -> Vec<SimulatedPod<'a>> {
        self.until_settled(pods, |packer, mut pods| {
            pods.sort_by_key(|pod| Reverse(pod.shape.priority));
            let levels = pods.chunk_by(|one, other| one.shape.priority == other.shape.priority);
            levels.flat_map(|level| packer.pack_tiers(cluster, level.to_vec())).collect()
        })
    }

    fn pack_tier(
        &mut self,
        cluster: &mut SimulatedCluster<'a>,
        tier: &[usize],
        pods: Vec<SimulatedPod<'a>>,
    ) -> Vec<SimulatedPod<'a>> {
        let mut search = Search::new(self, cluster, tier, &pods);
        let (first, usual) = (&search.best, Strategy::default());
        let hit_cap =
            !first.left.is_empty() && first.packer.count_affordable(tier) < self.count_affordable(tier);
        let constrained = pods.iter().filter(|&&pod| is_constrained(search.cluster, pod)).count();
        let others = [
            (!hit_cap && constrained > 0 && constrained < pods.len(), Strategy { roomy: true, ..usual }),
            (
                first.left.iter().any(|pod| !pod.shape.affinity.is_empty()),
                Strategy { largest_nodes: true, ..usual },
            ),
            (
                first.skewed > 0 && pods.iter().any(|pod| pod.shape.spread.is_empty()),
                Strategy { spread_last: true, ..usual },
            ),
        ];
        if hit_cap {
            search.under_cap();
        }
        others
            .into_iter()
            .filter(|(may_help, _)| *may_help)
            .for_each(|(_, strategy)| _ = search.attempt(strategy));
        let Packing { packer, left, .. } = search.finish();
        *self = packer;
        left
    }

    fn count_affordable(&self, offers: &[usize]) -> usize {
        offers.iter().filter(|&&offer| self.can_afford(offer)).count()
    }
}

/// Whether a pod got a node although one of higher priority is left.
fn is_out_of_turn(all: &[SimulatedPod], left: &[SimulatedPod]) -> bool {
    let highest = left.iter().map(|pod| pod.shape.priority).max();
    let count_lower =
        |pods: &[SimulatedPod]| pods.iter().filter(|pod| Some(pod.shape.priority) < highest).count();
    count_lower(left) < count_lower(all)
}
