//! Chooses a layout by what it will cost once kube-scheduler has had its way.
//!
//! The scheduler knows nothing of patterns. It takes pods in the order of its queue and gives each the emptiest
//! node, so a fleet that needs each pod on one kind of node leaves pods over, and more must be bought. A fleet of
//! fewer kinds can cost a little more on paper and less in the end.

use std::collections::BTreeSet;

use super::problem::{DIMENSIONS, PackingProblem, Pattern, Size, add, fits, share};
use super::{greedy, patterns};
use crate::scheduling::scoring;

/// The most that is paid for certain, over the cheapest layout, against a likely loss.
const PREMIUM: f64 = 1.12;

/// A longer queue is sampled.
const MOST_PODS: usize = 1200;

const MOST_SINGLE_BINS: usize = 5;

impl PackingProblem {
    /// Nodes that hold exactly the items of `queue`, which is in the order in which they will be scheduled.
    pub fn solve_for_scheduler(&self, queue: &[usize]) -> Vec<Pattern> {
        let sample: Vec<_> = queue.iter().copied().step_by(queue.len().div_ceil(MOST_PODS).max(1)).collect();
        let demand = self.demand(&sample);
        let cheapest = self.solve(&demand);
        let mut best = (self.final_cost(&cheapest, &sample), self.clone(), cheapest.clone());
        let limit = self.cost(&cheapest) * PREMIUM;
        if self.items.len() <= patterns::MOST_ITEMS && best.0 > self.cost(&cheapest) {
            for narrower in self.narrowings(&cheapest, &demand, limit) {
                let layout = narrower.solve(&demand);
                let cost =
                    if self.cost(&layout) <= limit { self.final_cost(&layout, &sample) } else { f64::MAX };
                if cost < best.0 {
                    best = (cost, narrower, layout);
                }
            }
        }
        let (_, problem, layout) = best;
        if sample.len() == queue.len() { layout } else { problem.solve(&self.demand(queue)) }
    }

    fn demand(&self, queue: &[usize]) -> Vec<u32> {
        let mut demand = vec![0; self.items.len()];
        queue.iter().for_each(|&item| demand[item] += 1);
        demand
    }

    /// The same problem with only one bin, for the likeliest, and without one of those in use.
    fn narrowings(&self, layout: &[Pattern], demand: &[u32], limit: f64) -> Vec<PackingProblem> {
        let mut total = [0.0; DIMENSIONS];
        self.items.iter().zip(demand).for_each(|(item, &count)| add(&mut total, &item.size, count.into()));
        let least_cost = |bin: usize| self.bins[bin].cost * share(&total, &self.bins[bin].room);
        let is_usable =
            |&bin: &usize| self.items.iter().any(|item| item.bins[bin]) && least_cost(bin) <= limit;
        let mut singles: Vec<_> = (0..self.bins.len()).filter(is_usable).collect();
        singles.sort_by(|&one, &other| least_cost(one).total_cmp(&least_cost(other)));
        let singles = singles.into_iter().take(MOST_SINGLE_BINS).map(|only| self.narrowed(|bin| bin == only));
        let in_use: BTreeSet<_> = layout.iter().map(|node| node.bin).collect();
        let others =
            in_use.into_iter().take(MOST_SINGLE_BINS).map(|unused| self.narrowed(|bin| bin != unused));
        singles.chain(others).collect()
    }

    /// An item that fits none of the chosen bins keeps all its own.
    fn narrowed(&self, is_chosen: impl Fn(usize) -> bool) -> PackingProblem {
        let mut narrower = self.clone();
        for item in &mut narrower.items {
            let chosen: Vec<_> =
                (0..).zip(&item.bins).map(|(bin, &allowed)| allowed && is_chosen(bin)).collect();
            if chosen.contains(&true) {
                item.bins = chosen;
            }
        }
        narrower
    }

    /// The layout and nodes for what is left over, averaged over its nodes coming together and one by one.
    fn final_cost(&self, layout: &[Pattern], queue: &[usize]) -> f64 {
        let nodes = scoring::in_boot_order(layout.iter().map(|node| (node.bin, self.bins[node.bin].room)));
        let extra = [nodes.len().max(1), 1].map(|at_once| {
            let left = nodes
                .chunks(at_once)
                .fold(queue.to_vec(), |queue, nodes| self.schedule(queue, nodes.to_vec()));
            self.cost(&greedy::pack(self, &self.demand(&left)))
        });
        self.cost(layout) + (extra[0] + extra[1]) / 2.0
    }

    /// Returns the items that got none of these nodes.
    fn schedule(&self, mut queue: Vec<usize>, mut nodes: Vec<(usize, Size)>) -> Vec<usize> {
        queue.retain(|&item| {
            let item = &self.items[item];
            let feasible = nodes.iter_mut().filter(|(bin, room)| item.bins[*bin] && fits(&item.size, room));
            let best = feasible.max_by_key(|(bin, room)| score_bin(&item.size, room, &self.bins[*bin].room));
            best.map(|(_, room)| add(room, &item.size, -1.0)).is_none()
        });
        queue
    }
}

fn score_bin(size: &Size, room: &Size, whole: &Size) -> i64 {
    let [cpu, memory] = [0, 1].map(|resource| (room[resource] - size[resource]) / whole[resource]);
    scoring::score(cpu, memory)
}
