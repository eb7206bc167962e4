//! The cheapest fleet that serves the most pods within a cap, found by trying every count of every item.

use super::limits::Limits;
use super::problem::{PackingProblem, Pattern, Size, add, fits};

/// How many steps a search may take: some tens of milliseconds' worth.
const BUDGET: usize = 4_000_000;

/// Prices are sums of floats, and a cap may be met exactly.
const ROUNDING: f64 = 1e-7;

/// Numbers each way of choosing some of the demand, with one digit for each item. It numbers what is left of
/// the limits in the same way.
struct States {
    /// Each item that is in demand, with its demand.
    items: Vec<(usize, u32)>,
    count: usize,
}

impl States {
    fn new(demand: &[u32]) -> Option<Self> {
        let items: Vec<_> = demand.iter().copied().enumerate().filter(|&(_, wanted)| wanted > 0).collect();
        let count =
            items.iter().try_fold(1_usize, |count, &(_, wanted)| count.checked_mul(wanted as usize + 1))?;
        (count <= BUDGET).then_some(Self { items, count })
    }

    fn digits(&self, mut state: usize) -> impl Iterator<Item = u32> {
        self.items.iter().map(move |&(_, wanted)| {
            let digit = state % (wanted as usize + 1);
            state /= wanted as usize + 1;
            digit as u32
        })
    }

    /// What is left of a state once a node has taken up to these counts.
    fn without(&self, state: usize, counts: &[u32]) -> usize {
        let (mut left, mut stride) = (state, 1);
        for ((digit, &count), &(_, wanted)) in self.digits(state).zip(counts).zip(&self.items) {
            left -= digit.min(count) as usize * stride;
            stride *= wanted as usize + 1;
        }
        left
    }

    /// As [`Self::without`], if the state has that much.
    fn less(&self, state: usize, counts: &[u32]) -> Option<usize> {
        self.digits(state)
            .zip(counts)
            .all(|(digit, &count)| count <= digit)
            .then(|| self.without(state, counts))
    }
}

/// A bin, and how many of each item in demand fill it.
type Filling = (usize, Vec<u32>);

impl PackingProblem {
    /// `None` if the search would take too long.
    pub fn solve_within(&self, demand: &[u32], limits: Limits) -> Option<Vec<Pattern>> {
        let states = States::new(demand)?;
        let binding = limits.binding(demand.iter().map(|&count| i64::from(count)).sum());
        let left = binding.iter().map(|limit| u32::try_from(limit.left).ok().filter(|&left| left > 0));
        let allowances = States::new(&left.collect::<Option<Vec<_>>>()?)?;
        let taken_by = |bin: usize| -> Vec<u32> {
            let amounts = binding.iter().map(|limit| u32::try_from(*limit.by_bin.get(&bin)?).ok());
            amounts.map(|amount| amount.unwrap_or(u32::MAX)).collect()
        };
        let taken: Vec<_> = (0..self.bins.len()).map(taken_by).collect();
        let most_fillings = BUDGET
            / states
                .count
                .saturating_mul((allowances.count - 1).max(1))
                .saturating_mul(states.items.len().max(1));
        let mut fillings: Vec<Filling> = Vec::new();
        for bin in 0..self.bins.len() {
            self.fill(&states, (bin, Vec::new()), self.bins[bin].room, &mut fillings, most_fillings)?;
        }
        // The least that it costs to hold each state within each allowance, from none up to all that is left.
        let mut costs =
            vec![Vec::from_iter((0..states.count).map(|state| if state == 0 { 0.0 } else { f64::INFINITY }))];
        let cost_with = |rest: &[f64], state, (bin, counts): &Filling| {
            rest[states.without(state, counts)] + self.bins[*bin].cost
        };
        // The fillings that an allowance has room for, each with the allowance that it leaves.
        let within = |allowance: usize| -> Vec<(&Filling, usize)> {
            fillings.iter().filter_map(|it| Some((it, allowances.less(allowance, &taken[it.0])?))).collect()
        };
        for allowance in 1..allowances.count {
            let choices = within(allowance);
            let cheapest = |state: usize| {
                let with_each = choices.iter().map(|&(it, rest)| cost_with(&costs[rest], state, it));
                with_each.fold(costs[0][state], f64::min)
            };
            let row = (0..states.count).map(cheapest).collect();
            costs.push(row);
        }
        let last = costs.last()?;
        let affordable = (0..states.count)
            .filter(|&state| last[state].is_finite() && last[state] <= limits.cost + ROUNDING);
        let served = |state: usize| states.digits(state).sum::<u32>();
        let mut state = affordable
            .max_by(|&one, &other| served(one).cmp(&served(other)).then(last[other].total_cmp(&last[one])))?;
        let mut nodes = Vec::new();
        // Of equally cheap fleets, the one that uses the least of the limits.
        let mut allowance = costs.iter().position(|row| row[state] <= last[state] + ROUNDING)?;
        while state != 0 {
            let is_cheapest = |&(it, rest): &(&Filling, usize)| {
                cost_with(&costs[rest], state, it) <= costs[allowance][state]
            };
            let ((bin, counts), rest) = within(allowance).into_iter().find(is_cheapest)?;
            let placed = states.digits(state).zip(counts).map(|(left, &count)| left.min(count));
            let items =
                states.items.iter().map(|&(item, _)| item).zip(placed).filter(|&(_, count)| count > 0);
            nodes.push(Pattern { bin: *bin, counts: items.collect() });
            (state, allowance) = (states.without(state, counts), rest);
        }
        Some(nodes)
    }

    /// Adds every way to complete a filling so that its last item fills what is left. Gives up past `most`.
    fn fill(
        &self,
        states: &States,
        (bin, counts): Filling,
        mut room: Size,
        fillings: &mut Vec<Filling>,
        most: usize,
    ) -> Option<()> {
        let Some(&(item, wanted)) = states.items.get(counts.len()) else {
            fillings.extend(counts.iter().any(|&count| count > 0).then_some((bin, counts)));
            return (fillings.len() <= most).then_some(());
        };
        let (item, is_last) = (&self.items[item], counts.len() + 1 == states.items.len());
        for count in 0..=wanted {
            let is_most = count == wanted || !item.bins[bin] || !fits(&item.size, &room);
            if is_most || !is_last {
                self.fill(states, (bin, [&counts[..], &[count]].concat()), room, fillings, most)?;
            }
            if is_most {
                break;
            }
            add(&mut room, &item.size, -1.0);
        }
        Some(())
    }
}
