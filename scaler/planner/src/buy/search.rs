//! Packs the same pods by one approach after another, and keeps the best.

use super::approach::{Approach, shortfall};
use super::pack::Packer;
use super::shelf::Shelf;
use super::{bulk, layout};
use crate::trial::{Mark, Trial, TrialPod};

pub(super) struct Search<'s, 'm, 'a> {
    start: &'s Packer<'m, 'a>,
    pub trial: &'s mut Trial<'a>,
    mark: Mark,
    tier: &'s [usize],
    pods: &'s [TrialPod<'a>],
    pub best: Outcome<'m, 'a>,
    trial_holds_best: bool,
}

pub(super) struct Outcome<'m, 'a> {
    approach: Approach,
    pub packer: Packer<'m, 'a>,
    pub left: Vec<TrialPod<'a>>,
    pub skewed: usize,
}

impl<'m, 'a> Outcome<'m, 'a> {
    fn of(
        approach: Approach,
        mut packer: Packer<'m, 'a>,
        trial: &mut Trial<'a>,
        tier: &[usize],
        pods: &[TrialPod<'a>],
    ) -> Self {
        let left = packer.follow(approach, trial, tier, pods.to_vec());
        Self { approach, skewed: packer.count_skewed(trial), packer, left }
    }

    fn rank(&self) -> (Vec<i32>, usize, f64) {
        (shortfall(&self.left), self.skewed, self.packer.cost())
    }
}

impl<'s, 'm, 'a> Search<'s, 'm, 'a> {
    pub fn new(
        start: &'s Packer<'m, 'a>,
        trial: &'s mut Trial<'a>,
        tier: &'s [usize],
        pods: &'s [TrialPod<'a>],
    ) -> Self {
        let mark = trial.mark();
        let best = Outcome::of(Approach::default(), start.clone(), trial, tier, pods);
        Self { start, trial, mark, tier, pods, best, trial_holds_best: true }
    }

    /// Returns the priorities of the pods that it leaves out.
    pub fn attempt(&mut self, approach: Approach) -> Vec<i32> {
        self.trial.undo(self.mark);
        let outcome = Outcome::of(approach, self.start.clone(), self.trial, self.tier, self.pods);
        let rank = outcome.rank();
        self.trial_holds_best = rank < self.best.rank();
        if self.trial_holds_best {
            self.best = outcome;
        }
        rank.0
    }

    /// Looks for the fewest large nodes with which cheap ones serve as many pods as large ones alone would.
    pub fn under_cap(&mut self) {
        let by_priority = self.pods.iter().any(|pod| pod.shape.priority != self.pods[0].shape.priority);
        let capped = Approach { roomy: true, by_priority, ..Approach::default() };
        if by_priority {
            self.attempt(capped);
        }
        for (offer, most, small_pods) in self.large_offers() {
            let with = |count| Approach { large_nodes: Some((offer, count)), small_pods, ..capped };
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
    /// many of it can be had, and with the bulk at which the pods, smallest first, outgrow that many.
    fn large_offers(&mut self) -> Vec<(usize, usize, Option<i64>)> {
        self.trial.undo(self.mark);
        self.trial_holds_best = false;
        let affordable = self.tier.iter().copied().filter(|&offer| self.start.can_afford(offer)).collect();
        let shelf = Shelf::new(self.start.market, self.trial, affordable, self.pods);
        let total = shelf.total(self.pods);
        let most = |bin: usize| {
            let charge = self.start.charge(shelf.offers[bin]);
            charge.map_or(0, |charge| self.start.balance.count(charge)).min(self.pods.len())
        };
        let fullness = |bin: usize| layout::share(&total, &shelf.bins[bin].room) / most(bin) as f64;
        let mut bins = shelf.by_value_for(self.pods);
        bins.retain(|&bin| {
            let offer = &self.start.market.offers[shelf.offers[bin]];
            let left = &self.best.left;
            self.trial.probe(offer.pool, offer.offering, |trial, id| {
                left.iter().any(|&pod| trial.fits_node(pod, id).is_ok())
            })
        });
        let roomiest = bins.iter().copied().min_by(|&one, &other| fullness(one).total_cmp(&fullness(other)));
        let sufficient = bins.iter().copied().filter(|&bin| fullness(bin) <= 1.0 && Some(bin) != roomiest);
        let mut pods = self.pods.to_vec();
        pods.sort_by_key(|&pod| bulk(pod));
        let outgrown_at = |bin: usize| {
            let mut taken = [0.0; layout::DIMENSIONS];
            let first_out = pods.iter().find(|&&pod| {
                layout::add(&mut taken, &shelf.size(pod), 1.0 / most(bin) as f64);
                !layout::fits(&taken, &shelf.bins[bin].room)
            });
            first_out.map(|&pod| bulk(pod))
        };
        roomiest
            .into_iter()
            .chain(sufficient.take(2))
            .map(|bin| (shelf.offers[bin], most(bin), outgrown_at(bin)))
            .collect()
    }

    pub fn finish(self) -> Outcome<'m, 'a> {
        if self.trial_holds_best {
            return self.best;
        }
        self.trial.undo(self.mark);
        Outcome::of(self.best.approach, self.start.clone(), self.trial, self.tier, self.pods)
    }
}
