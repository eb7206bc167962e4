//! Packs the same pods by one approach after another, and keeps the best.

use super::bin_set::BinSet;
use super::packer::Packer;
use super::strategy::{Strategy, unserved_priorities};
use crate::binpack;
use crate::scheduling::{Checkpoint, SimulatedCluster, SimulatedPod};

pub(crate) struct Search<'s, 'm, 'a> {
    start: &'s Packer<'m, 'a>,
    pub cluster: &'s mut SimulatedCluster<'a>,
    checkpoint: Checkpoint,
    tier: &'s [usize],
    pods: &'s [SimulatedPod<'a>],
    pub best: Packing<'m, 'a>,
    cluster_holds_best: bool,
}

pub(crate) struct Packing<'m, 'a> {
    strategy: Strategy,
    pub packer: Packer<'m, 'a>,
    pub left: Vec<SimulatedPod<'a>>,
    pub skewed: usize,
}

impl<'m, 'a> Packing<'m, 'a> {
    fn of(
        strategy: Strategy,
        mut packer: Packer<'m, 'a>,
        cluster: &mut SimulatedCluster<'a>,
        tier: &[usize],
        pods: &[SimulatedPod<'a>],
    ) -> Self {
        let left = packer.pack_by_strategy(strategy, cluster, tier, pods.to_vec());
        Self { strategy, skewed: packer.count_skewed(cluster), packer, left }
    }

    fn rank(&self) -> (Vec<i32>, usize, f64) {
        (unserved_priorities(&self.left), self.skewed, self.packer.cost())
    }
}

impl<'s, 'm, 'a> Search<'s, 'm, 'a> {
    pub fn new(
        start: &'s Packer<'m, 'a>,
        cluster: &'s mut SimulatedCluster<'a>,
        tier: &'s [usize],
        pods: &'s [SimulatedPod<'a>],
    ) -> Self {
        let checkpoint = cluster.checkpoint();
        let best = Packing::of(Strategy::default(), start.clone(), cluster, tier, pods);
        Self { start, cluster, checkpoint, tier, pods, best, cluster_holds_best: true }
    }

    /// Returns the priorities of the pods that it leaves out.
    pub fn attempt(&mut self, strategy: Strategy) -> Vec<i32> {
        self.cluster.roll_back(self.checkpoint);
        let packing = Packing::of(strategy, self.start.clone(), self.cluster, self.tier, self.pods);
        let rank = packing.rank();
        self.cluster_holds_best = rank < self.best.rank();
        if self.cluster_holds_best {
            self.best = packing;
        }
        rank.0
    }

    /// Looks for the fewest large nodes with which cheap ones serve as many pods as large ones alone would.
    pub fn under_cap(&mut self) {
        let by_priority = self.pods.iter().any(|pod| pod.shape.priority != self.pods[0].shape.priority);
        let capped = Strategy { roomy: true, by_priority, ..Strategy::default() };
        if by_priority {
            self.attempt(capped);
        }
        for (offer, most, small_pods) in self.large_offers() {
            let with = |count| Strategy { large_nodes: Some((offer, count)), small_pods, ..capped };
            let fewest_left = self.attempt(with(most));
            let (mut too_few, mut enough) = (0, most);
            // Where all the room is needed, one try shows it.
            let mut count = most - 1;
            while too_few < count && count < enough {
                *(if self.attempt(with(count)) <= fewest_left { &mut enough } else { &mut too_few }) = count;
                count = too_few.midpoint(enough);
            }
        }
    }

    /// The offer that gives the most room within the caps, and the cheapest that gives enough. Each comes with how
    /// many of it can be had, and with the size at which the pods, smallest first, outgrow that many.
    fn large_offers(&mut self) -> Vec<(usize, usize, Option<i64>)> {
        self.cluster.roll_back(self.checkpoint);
        self.cluster_holds_best = false;
        let affordable = self.tier.iter().copied().filter(|&offer| self.start.can_afford(offer)).collect();
        let bin_set = BinSet::new(self.start.offerings, self.cluster, affordable, self.pods);
        let total = bin_set.total(self.pods);
        let most = |bin: usize| {
            let charge = self.start.charge(bin_set.offers[bin]);
            charge.map_or(0, |charge| self.start.balance.count(charge)).min(self.pods.len())
        };
        let fullness = |bin: usize| binpack::share(&total, &bin_set.bins[bin].room) / most(bin) as f64;
        let mut bins = bin_set.by_value_for(self.pods);
        bins.retain(|&bin| {
            let offer = &self.start.offerings[bin_set.offers[bin]];
            let left = &self.best.left;
            self.cluster.with_new_node(offer.pool, offer.offering, |cluster, id| {
                left.iter().any(|&pod| cluster.fits_node(pod, id).is_ok())
            })
        });
        let roomiest = bins.iter().copied().min_by(|&one, &other| fullness(one).total_cmp(&fullness(other)));
        let sufficient = bins.iter().copied().filter(|&bin| fullness(bin) <= 1.0 && Some(bin) != roomiest);
        let mut pods = self.pods.to_vec();
        pods.sort_by_key(|&pod| pod.size());
        let outgrown_at = |bin: usize| {
            let mut taken = [0.0; binpack::DIMENSIONS];
            let first_out = pods.iter().find(|&&pod| {
                binpack::add(&mut taken, &bin_set.size(pod), 1.0 / most(bin) as f64);
                !binpack::fits(&taken, &bin_set.bins[bin].room)
            });
            first_out.map(|&pod| pod.size())
        };
        roomiest
            .into_iter()
            .chain(sufficient.take(2))
            .map(|bin| (bin_set.offers[bin], most(bin), outgrown_at(bin)))
            .collect()
    }

    pub fn finish(self) -> Packing<'m, 'a> {
        if self.cluster_holds_best {
            return self.best;
        }
        self.cluster.roll_back(self.checkpoint);
        Packing::of(self.best.strategy, self.start.clone(), self.cluster, self.tier, self.pods)
    }
}
