//! Packing by patterns: find the best fractional mix of ways to fill a node, then round it.

use super::greedy;
use super::knapsack::{Choice, Knapsack};
use super::problem::{PackingProblem, Pattern, share};
use super::simplex::Simplex;

/// With more kinds of item than this there are plenty to fill any gap, and greedy packing does well.
pub(crate) const MOST_ITEMS: usize = 48;

/// How many choices may be weighed in all: a few milliseconds' worth.
const BUDGET: usize = 1_000_000;

/// A pattern must be worth this much more than it costs to be brought in.
const WORTHWHILE: f64 = 1.001;

struct ColumnGeneration<'p> {
    problem: &'p PackingProblem,
    /// Every pattern found so far.
    known: Vec<Pattern>,
    steps: usize,
}

pub(crate) fn pack(problem: &PackingProblem, demand: &[u32]) -> Option<Vec<Pattern>> {
    if problem.items.len() > MOST_ITEMS {
        return None;
    }
    let mut search = ColumnGeneration { problem, known: Vec::new(), steps: 0 };
    let mut demand = demand.to_vec();
    let mut fixed = Vec::new();
    let mut best: Option<Vec<Pattern>> = None;
    while search.steps < BUDGET && demand.iter().any(|&count| count > 0) {
        let mix = search.best_mix(&demand, fixed.is_empty());
        let before = fixed.len();
        fixed.extend(round(&mix).into_iter().filter_map(|pattern| pattern.take_from(&mut demand)));
        if fixed.len() == before {
            break;
        }
        let finished = [fixed.clone(), greedy::pack(problem, &demand)].concat();
        if best.as_ref().is_none_or(|best| problem.cost(&finished) < problem.cost(best)) {
            best = Some(finished);
        }
    }
    best
}

/// The whole nodes of a mix, or if it has none, the one that is nearest to whole.
fn round(mix: &Simplex) -> Vec<&Pattern> {
    let whole =
        mix.solution().flat_map(|(pattern, times)| std::iter::repeat_n(pattern, (times + 1e-6) as usize));
    let whole: Vec<_> = whole.collect();
    if !whole.is_empty() {
        return whole;
    }
    mix.solution()
        .max_by(|one, other| one.1.total_cmp(&other.1))
        .map(|(pattern, _)| pattern)
        .into_iter()
        .collect()
}

impl ColumnGeneration<'_> {
    fn best_mix(&mut self, demand: &[u32], thorough: bool) -> Simplex {
        self.known = self.known.iter().filter_map(|pattern| pattern.within(demand)).collect();
        let mut mix = Simplex::new(demand, |item| self.alone(item, demand[item]));
        // The first mix decides most of the nodes, but must leave some of the budget for the rest.
        let limit = if thorough { BUDGET * 3 / 4 } else { BUDGET };
        while self.steps < limit {
            self.steps += demand.len() * demand.len() + self.known.len();
            let prices = mix.prices();
            if let Some(item) = prices.iter().position(|&price| price < -1e-9) {
                mix.allow_surplus(item);
            } else if let Some(pattern) = self.best_known(&prices) {
                mix.bring_in(pattern.clone(), self.problem.bins[pattern.bin].cost);
            } else if !(self.discover(demand, &prices, false)
                || thorough && self.discover(demand, &prices, true))
            {
                break;
            }
        }
        mix
    }

    /// The cheapest way to hold only this item.
    fn alone(&self, item: usize, wanted: u32) -> Option<(Pattern, f64)> {
        let kind = &self.problem.items[item];
        let bins = self.problem.bins.iter().enumerate().filter(|&(bin, _)| wanted > 0 && kind.bins[bin]);
        let filled = bins.map(|(bin, offer)| {
            let most = ((1.0 / share(&kind.size, &offer.room)) as u32).clamp(1, wanted);
            (offer.cost / f64::from(most), Pattern { bin, counts: vec![(item, most)] }, offer.cost)
        });
        filled.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, pattern, cost)| (pattern, cost))
    }

    fn gain(&self, pattern: &Pattern, prices: &[f64]) -> f64 {
        pattern.value(prices) / self.problem.bins[pattern.bin].cost
    }

    fn best_known(&self, prices: &[f64]) -> Option<&Pattern> {
        let gains = self.known.iter().map(|pattern| (self.gain(pattern, prices), pattern));
        let (gain, best) = gains.max_by(|one, other| one.0.total_cmp(&other.0))?;
        (gain > WORTHWHILE).then_some(best)
    }

    /// Looks for patterns that are worth more than they cost at these prices.
    fn discover(&mut self, demand: &[u32], prices: &[f64], thorough: bool) -> bool {
        let before = self.known.len();
        for (bin, offer) in self.problem.bins.iter().enumerate() {
            let items = self.problem.items.iter().enumerate();
            let choices: Vec<_> = items
                .filter(|&(item, kind)| kind.bins[bin] && demand[item] > 0 && prices[item] > 0.0)
                .map(|(item, kind)| Choice {
                    item,
                    size: &kind.size,
                    value: prices[item],
                    at_most: demand[item],
                })
                .collect();
            let mut knapsack = Knapsack::new(offer.room, &choices);
            knapsack.top_up(None);
            if thorough && knapsack.value > offer.cost * 0.85 {
                knapsack.improve();
            }
            self.steps += knapsack.steps;
            let pattern = Pattern { bin, counts: knapsack.counts() };
            if self.gain(&pattern, prices) > WORTHWHILE {
                self.known.push(pattern);
            }
        }
        self.known.len() > before
    }
}
