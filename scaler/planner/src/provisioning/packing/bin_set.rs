//! Offers and pods in the plain numbers that [`crate::binpack`] works with.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use crate::binpack;
use crate::binpack::{Bin, DIMENSIONS, Item, Limits, PackingProblem, Pattern, Size};
use crate::model::{Name, Resources};
use crate::provisioning::offerings::Offerings;
use crate::scheduling::{NodeId, SimulatedCluster, SimulatedPod, place_in_queue};

/// Some offers, cheapest first, each with the room that its daemons leave.
pub(crate) struct BinSet<'a> {
    pub offers: Vec<usize>,
    pub bins: Vec<Bin>,
    /// The resources after the usual four. Any more than fit in a [`Size`] are left to the simulated cluster to check.
    extras: Vec<&'a Name>,
}

/// Pods sorted into groups that pack alike.
pub(crate) struct EquivalenceGroups<'a> {
    problem: PackingProblem,
    pods: Vec<VecDeque<SimulatedPod<'a>>>,
    demand: Vec<u32>,
}

impl<'a> BinSet<'a> {
    pub fn new(
        offerings: &Offerings<'a>,
        cluster: &mut SimulatedCluster<'a>,
        offers: Vec<usize>,
        pods: &[SimulatedPod<'a>],
    ) -> Self {
        let extras: BTreeSet<_> = pods.iter().flat_map(|pod| pod.requests.other.keys()).collect();
        let mut bin_set = Self { offers, bins: Vec::new(), extras: extras.into_iter().collect() };
        for offer in bin_set.offers.iter().map(|&offer| &offerings[offer]) {
            let free =
                cluster.with_new_node(offer.pool, offer.offering, |cluster, node| cluster.node(node).free());
            bin_set.bins.push(Bin { room: bin_set.measure(&free), cost: offer.cost });
        }
        bin_set
    }

    pub fn measure(&self, resources: &Resources) -> Size {
        let usual = [resources.cpu_millis, resources.memory_bytes, resources.storage_bytes, resources.pods];
        let mut amounts = usual.into_iter().chain(self.extras.iter().map(|name| resources.amount(name)));
        std::array::from_fn(|_| amounts.next().unwrap_or(0).max(0) as f64)
    }

    pub fn size(&self, pod: SimulatedPod) -> Size {
        const POD_COUNT: usize = 3;
        let mut size = self.measure(pod.requests);
        size[POD_COUNT] = 1.0;
        size
    }

    pub fn total<'p>(&self, pods: impl IntoIterator<Item = &'p SimulatedPod<'a>>) -> Size
    where
        'a: 'p,
    {
        let mut total = [0.0; DIMENSIONS];
        pods.into_iter().for_each(|&pod| binpack::add(&mut total, &self.size(pod), 1.0));
        total
    }

    /// The bins, by what it would cost to hold all these pods in that kind alone if they could be cut up.
    pub fn by_value_for<'p>(&self, pods: impl IntoIterator<Item = &'p SimulatedPod<'a>>) -> Vec<usize>
    where
        'a: 'p,
    {
        let total = self.total(pods);
        let cost = |bin: usize| self.bins[bin].cost * binpack::share(&total, &self.bins[bin].room).max(1.0);
        let mut bins: Vec<usize> = (0..self.bins.len()).collect();
        bins.sort_by(|&one, &other| cost(one).total_cmp(&cost(other)));
        bins
    }

    /// The bins, by how few of that kind would hold all these pods.
    pub fn by_room_for(&self, pods: &[SimulatedPod<'a>]) -> Vec<usize> {
        let total = self.total(pods);
        let needed = |bin: usize| binpack::share(&total, &self.bins[bin].room);
        let mut bins: Vec<usize> = (0..self.bins.len()).collect();
        bins.sort_by(|&one, &other| needed(one).total_cmp(&needed(other)));
        bins
    }

    /// Pods must come largest first, with replicas together.
    pub fn sort(
        &self,
        offerings: &Offerings<'a>,
        cluster: &mut SimulatedCluster<'a>,
        pods: Vec<SimulatedPod<'a>>,
    ) -> EquivalenceGroups<'a> {
        let replicas: Vec<_> = pods.chunk_by(|one, other| one.shape_id == other.shape_id).collect();
        let mut allowed = vec![Vec::with_capacity(self.offers.len()); replicas.len()];
        for offer in self.offers.iter().map(|&offer| &offerings[offer]) {
            cluster.with_new_node(offer.pool, offer.offering, |cluster, node| {
                for (bins, pods) in allowed.iter_mut().zip(&replicas) {
                    bins.push(cluster.fits_node(pods[0], node).is_ok() && offer.objection(pods[0]).is_none());
                }
            });
        }
        let problem = PackingProblem { items: Vec::new(), bins: self.bins.clone() };
        let mut groups = EquivalenceGroups { problem, pods: Vec::new(), demand: Vec::new() };
        let mut ids = FxHashMap::default();
        for (bins, pods) in allowed.into_iter().zip(replicas) {
            let group = *ids.entry((pods[0].requests, bins.clone())).or_insert(groups.pods.len());
            if group == groups.pods.len() {
                groups.problem.items.push(Item { size: self.size(pods[0]), bins });
                groups.pods.push(VecDeque::new());
                groups.demand.push(0);
            }
            groups.pods[group].extend(pods);
            groups.demand[group] += pods.len() as u32;
        }
        groups
    }
}

impl<'a> EquivalenceGroups<'a> {
    pub fn fill_gap(&mut self, cluster: &mut SimulatedCluster<'a>, node: NodeId, bin: usize, room: Size) {
        if let Some(pattern) = binpack::fill_gap(&self.problem, &mut self.demand, bin, room) {
            self.place(cluster, node, &pattern);
        }
    }

    /// The cheapest layout, in the bins that are on sale, for the groups that fit any of them. Unless the pods are
    /// steered, it allows for the scheduler placing them its own way.
    pub fn solve(&mut self, on_sale: impl Fn(usize) -> bool, is_steered: bool) -> Vec<Pattern> {
        let PackingProblem { items, bins } = &mut self.problem;
        for bin in 0..bins.len() {
            let outdoes = |other: usize| {
                binpack::fits(&bins[bin].room, &bins[other].room)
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
        let pods = pods.flat_map(|(group, (pods, &demand))| {
            pods.iter().take(demand as usize).map(move |pod| (group, pod))
        });
        let queue: Option<Vec<_>> =
            pods.map(|(group, pod)| Some((place_in_queue(pod.pod?)?, group))).collect();
        let Some(mut queue) = queue.filter(|_| !is_steered) else { return self.problem.solve(&self.demand) };
        queue.sort_unstable();
        self.problem.solve_for_scheduler(&queue.into_iter().map(|(_, group)| group).collect::<Vec<_>>())
    }

    /// After [`Self::solve`]: the bins that some group may use.
    pub fn bins_in_use(&self) -> impl Iterator<Item = usize> {
        let is_used = |bin: usize| {
            self.problem.items.iter().zip(&self.demand).any(|(item, &count)| count > 0 && item.bins[bin])
        };
        (0..self.problem.bins.len()).filter(move |&bin| is_used(bin))
    }

    /// After [`Self::solve`]: the best layout within the limits for the groups that can use no other bins than these.
    pub fn solve_within(&self, bins: &[usize], limits: Limits) -> Option<Vec<Pattern>> {
        let is_confined =
            |item: &Item| (0..).zip(&item.bins).all(|(bin, &allowed)| !allowed || bins.contains(&bin));
        let groups = self.problem.items.iter().zip(&self.demand);
        let demand: Vec<_> = groups.map(|(item, &count)| if is_confined(item) { count } else { 0 }).collect();
        self.problem.solve_within(&demand, limits).filter(|layout| !layout.is_empty())
    }

    /// Returns whether any pod was placed.
    pub fn place(&mut self, cluster: &mut SimulatedCluster<'a>, node: NodeId, pattern: &Pattern) -> bool {
        let before = cluster.node(node).pods.len();
        for &(group, count) in &pattern.counts {
            for _ in 0..count {
                if let Some(pod) = self.pods[group].pop_front_if(|pod| cluster.fits_node(*pod, node).is_ok())
                {
                    cluster.place(pod, node);
                }
            }
        }
        cluster.node(node).pods.len() > before
    }

    pub fn into_left(self) -> Vec<SimulatedPod<'a>> {
        self.pods.into_iter().flatten().collect()
    }
}
