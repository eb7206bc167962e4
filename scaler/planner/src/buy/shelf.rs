//! Offers and pods in the plain numbers that [`super::layout`] works with.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::layout::{self, Bin, DIMENSIONS, Item, Limits, Pattern, Problem, Size};
use super::market::Market;
use super::scheduler::place_in_queue;
use crate::trial::{NodeId, Trial, TrialPod};
use crate::{Name, Resources};

/// Some offers, cheapest first, each with the room that its daemons leave.
pub(super) struct Shelf<'a> {
    pub offers: Vec<usize>,
    pub bins: Vec<Bin>,
    /// The resources after the usual four. Any more than fit in a [`Size`] are left to the trial to check.
    extras: Vec<&'a Name>,
}

/// Pods sorted into lots that pack alike.
pub(super) struct Lots<'a> {
    problem: Problem,
    pods: Vec<VecDeque<TrialPod<'a>>>,
    demand: Vec<u32>,
}

impl<'a> Shelf<'a> {
    pub fn new(
        market: &Market<'a>,
        trial: &mut Trial<'a>,
        offers: Vec<usize>,
        pods: &[TrialPod<'a>],
    ) -> Self {
        let extras: BTreeSet<_> = pods.iter().flat_map(|pod| pod.requests.other.keys()).collect();
        let mut shelf = Self { offers, bins: Vec::new(), extras: extras.into_iter().collect() };
        for offer in shelf.offers.iter().map(|&offer| &market.offers[offer]) {
            let free = trial.probe(offer.pool, offer.offering, |trial, node| trial.node(node).free());
            shelf.bins.push(Bin { room: shelf.measure(&free), cost: offer.cost });
        }
        shelf
    }

    pub fn measure(&self, resources: &Resources) -> Size {
        let usual = [resources.cpu_millis, resources.memory_bytes, resources.storage_bytes, resources.pods];
        let mut amounts = usual.into_iter().chain(self.extras.iter().map(|name| resources.amount(name)));
        std::array::from_fn(|_| amounts.next().unwrap_or(0).max(0) as f64)
    }

    pub fn size(&self, pod: TrialPod) -> Size {
        const POD_COUNT: usize = 3;
        let mut size = self.measure(pod.requests);
        size[POD_COUNT] = 1.0;
        size
    }

    pub fn total<'p>(&self, pods: impl IntoIterator<Item = &'p TrialPod<'a>>) -> Size
    where
        'a: 'p,
    {
        let mut total = [0.0; DIMENSIONS];
        pods.into_iter().for_each(|&pod| layout::add(&mut total, &self.size(pod), 1.0));
        total
    }

    /// The bins, by what it would cost to hold all these pods in that kind alone if they could be cut up.
    pub fn by_value_for<'p>(&self, pods: impl IntoIterator<Item = &'p TrialPod<'a>>) -> Vec<usize>
    where
        'a: 'p,
    {
        let total = self.total(pods);
        let cost = |bin: usize| self.bins[bin].cost * layout::share(&total, &self.bins[bin].room).max(1.0);
        let mut bins: Vec<usize> = (0..self.bins.len()).collect();
        bins.sort_by(|&one, &other| cost(one).total_cmp(&cost(other)));
        bins
    }

    /// The bins, by how few of that kind would hold all these pods.
    pub fn by_room_for(&self, pods: &[TrialPod<'a>]) -> Vec<usize> {
        let total = self.total(pods);
        let needed = |bin: usize| layout::share(&total, &self.bins[bin].room);
        let mut bins: Vec<usize> = (0..self.bins.len()).collect();
        bins.sort_by(|&one, &other| needed(one).total_cmp(&needed(other)));
        bins
    }

    /// Pods must come largest first, with replicas together.
    pub fn sort(&self, market: &Market<'a>, trial: &mut Trial<'a>, pods: Vec<TrialPod<'a>>) -> Lots<'a> {
        let replicas: Vec<_> = pods.chunk_by(|one, other| one.shape_id == other.shape_id).collect();
        let mut allowed = vec![Vec::with_capacity(self.offers.len()); replicas.len()];
        for offer in self.offers.iter().map(|&offer| &market.offers[offer]) {
            trial.probe(offer.pool, offer.offering, |trial, node| {
                for (bins, pods) in allowed.iter_mut().zip(&replicas) {
                    bins.push(trial.fits_node(pods[0], node).is_ok() && offer.objection(pods[0]).is_none());
                }
            });
        }
        let problem = Problem { items: Vec::new(), bins: self.bins.clone() };
        let mut lots = Lots { problem, pods: Vec::new(), demand: Vec::new() };
        let mut ids = FxHashMap::default();
        for (bins, pods) in allowed.into_iter().zip(replicas) {
            let lot = *ids.entry((pods[0].requests, bins.clone())).or_insert(lots.pods.len());
            if lot == lots.pods.len() {
                lots.problem.items.push(Item { size: self.size(pods[0]), bins });
                lots.pods.push(VecDeque::new());
                lots.demand.push(0);
            }
            lots.pods[lot].extend(pods);
            lots.demand[lot] += pods.len() as u32;
        }
        lots
    }
}

impl<'a> Lots<'a> {
    pub fn fill_gap(&mut self, trial: &mut Trial<'a>, node: NodeId, bin: usize, room: Size) {
        if let Some(pattern) = layout::fill_gap(&self.problem, &mut self.demand, bin, room) {
            self.place(trial, node, &pattern);
        }
    }

    /// The cheapest layout, in the bins that are on sale, for the lots that fit any of them.
    pub fn solve(&mut self, on_sale: impl Fn(usize) -> bool) -> Vec<Pattern> {
        let Problem { items, bins } = &mut self.problem;
        for bin in 0..bins.len() {
            let outdoes = |other: usize| {
                layout::fits(&bins[bin].room, &bins[other].room)
                    && items.iter().all(|item| item.bins[other] || !item.bins[bin])
            };
            if !on_sale(bin) || (0..bin).any(outdoes) {
                items.iter_mut().for_each(|item| item.bins[bin] = false);
            }
        }
        for (item, demand) in items.iter().zip(&mut self.demand) {
            if !item.bins.contains(&true) {
                *demand = 0;
            }
        }
        let pods = self.pods.iter().zip(&self.demand).enumerate().filter(|(_, (_, demand))| **demand > 0);
        let pods = pods
            .flat_map(|(lot, (pods, &demand))| pods.iter().take(demand as usize).map(move |pod| (lot, pod)));
        let queue: Option<Vec<_>> = pods.map(|(lot, pod)| Some((place_in_queue(pod.pod?)?, lot))).collect();
        let Some(mut queue) = queue else { return self.problem.solve(&self.demand) };
        queue.sort_unstable();
        self.problem.solve_for_scheduler(&queue.into_iter().map(|(_, lot)| lot).collect::<Vec<_>>())
    }

    /// After [`Self::solve`]: the bins that some lot may use.
    pub fn bins_in_use(&self) -> impl Iterator<Item = usize> {
        let is_used = |bin: usize| {
            self.problem.items.iter().zip(&self.demand).any(|(item, &count)| count > 0 && item.bins[bin])
        };
        (0..self.problem.bins.len()).filter(move |&bin| is_used(bin))
    }

    /// After [`Self::solve`]: the best layout within the limits for the lots that can use no other bins than these.
    pub fn solve_within(&self, bins: &[usize], limits: Limits) -> Option<Vec<Pattern>> {
        let is_confined =
            |item: &Item| (0..).zip(&item.bins).all(|(bin, &allowed)| !allowed || bins.contains(&bin));
        let lots = self.problem.items.iter().zip(&self.demand);
        let demand: Vec<_> = lots.map(|(item, &count)| if is_confined(item) { count } else { 0 }).collect();
        self.problem.solve_within(&demand, limits).filter(|layout| !layout.is_empty())
    }

    /// Returns whether any pod was placed.
    pub fn place(&mut self, trial: &mut Trial<'a>, node: NodeId, pattern: &Pattern) -> bool {
        let before = trial.node(node).pods.len();
        for &(lot, count) in &pattern.counts {
            for _ in 0..count {
                if let Some(pod) = self.pods[lot].pop_front_if(|pod| trial.fits_node(*pod, node).is_ok()) {
                    trial.place(pod, node);
                }
            }
        }
        trial.node(node).pods.len() > before
    }

    pub fn into_left(self) -> Vec<TrialPod<'a>> {
        self.pods.into_iter().flatten().collect()
    }
}
