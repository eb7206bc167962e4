//! One node at a time: the largest pod left, in the bin that gives the most for its price.

use super::knapsack::{Choice, Knapsack};
use super::problem::{DIMENSIONS, PackingProblem, Pattern, Size, add, dot, fits, share};

/// How many kinds of item are tried for one node. It keeps the work linear when every pod is different.
const SAMPLE: usize = 64;

pub(crate) fn pack(problem: &PackingProblem, demand: &[u32]) -> Vec<Pattern> {
    let mut demand = demand.to_vec();
    let values = values(problem, &demand);
    let mut left: Vec<usize> = (0..demand.len()).collect();
    let mut nodes = Vec::new();
    loop {
        left.retain(|&item| demand[item] > 0);
        let Some(&largest) = left.first() else { return nodes };
        let bins = (0..problem.bins.len()).filter(|&bin| problem.items[largest].bins[bin]);
        let filled = bins.map(|bin| {
            let choices = sample(problem, &left, bin, &demand, |item| values[item]);
            let mut knapsack = Knapsack::new(problem.bins[bin].room, &choices);
            knapsack.take(0, 1);
            knapsack.top_up(None);
            (problem.bins[bin].cost / knapsack.value, Pattern { bin, counts: knapsack.counts() })
        });
        let Some((_, best)) = filled.min_by(|one, other| one.0.total_cmp(&other.0)) else { return nodes };
        nodes.extend(best.take_from(&mut demand));
    }
}

/// What best fills the room left on a node of this bin, taken out of `demand`.
pub(crate) fn fill_gap(
    problem: &PackingProblem,
    demand: &mut [u32],
    bin: usize,
    room: Size,
) -> Option<Pattern> {
    let fitting = |&item: &usize| demand[item] > 0 && fits(&problem.items[item].size, &room);
    let left: Vec<usize> = (0..demand.len()).filter(fitting).collect();
    let value = |item: usize| share(&problem.items[item].size, &problem.bins[bin].room);
    let choices = sample(problem, &left, bin, demand, value);
    let mut knapsack = Knapsack::new(room, &choices);
    knapsack.top_up(None);
    Pattern { bin, counts: knapsack.counts() }.take_from(demand)
}

/// The first of `left`, and others evenly spaced from large to small.
fn sample<'p>(
    problem: &'p PackingProblem,
    left: &[usize],
    bin: usize,
    demand: &[u32],
    value: impl Fn(usize) -> f64,
) -> Vec<Choice<'p>> {
    let spaced = left.iter().copied().step_by(left.len().div_ceil(SAMPLE).max(1));
    let allowed = spaced.filter(|&item| problem.items[item].bins[bin]);
    allowed
        .map(|item| Choice {
            item,
            size: &problem.items[item].size,
            value: value(item),
            at_most: demand[item],
        })
        .collect()
}

/// What each item is worth: its resources, each priced by how much of the whole order it would decide.
fn values(problem: &PackingProblem, demand: &[u32]) -> Vec<f64> {
    let mut total = [0.0; DIMENSIONS];
    for (item, &count) in problem.items.iter().zip(demand) {
        add(&mut total, &item.size, count.into());
    }
    let prices: Size = std::array::from_fn(|dimension| {
        let bins = problem.bins.iter().filter(|bin| bin.room[dimension] > 0.0);
        let unit_price = bins.map(|bin| bin.cost / bin.room[dimension]).min_by(f64::total_cmp).unwrap_or(0.0);
        unit_price * (unit_price * total[dimension])
    });
    let values = problem.items.iter().map(|item| dot(&item.size, &prices).max(f64::MIN_POSITIVE));
    // A slight premium on size places the large while the small are still there to fill the gaps.
    values.map(|value| value.powf(1.05).max(1e-30)).collect()
}
