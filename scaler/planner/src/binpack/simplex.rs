//! The linear programme over packing patterns: cover each item's demand at least cost.
//!
//! Column generation needs dual prices after every pivot and a budget in steps, so the revised simplex
//! method is spelled out here. The basis has one row for each kind of item, a few dozen at most.

use super::problem::Pattern;

const TINY: f64 = 1e-9;

pub(crate) struct Simplex {
    rows: Vec<Row>,
}

struct Row {
    /// The basic column. `None` is a surplus of some item.
    pattern: Option<Pattern>,
    cost: f64,
    times: f64,
    inverse: Vec<f64>,
}

impl Simplex {
    /// Starts from one pattern for each item, holding that item alone. Items with no demand need none.
    pub fn new(demand: &[u32], alone: impl Fn(usize) -> Option<(Pattern, f64)>) -> Self {
        let row = |(item, &wanted): (usize, &u32)| {
            let (pattern, cost) = alone(item).map_or((None, 0.0), |(pattern, cost)| (Some(pattern), cost));
            let count = pattern.as_ref().map_or(-1.0, |pattern| f64::from(pattern.counts[0].1));
            let mut inverse = vec![0.0; demand.len()];
            inverse[item] = 1.0 / count;
            Row { pattern, cost, times: f64::from(wanted) / count, inverse }
        };
        Self { rows: demand.iter().enumerate().map(row).collect() }
    }

    /// What one more of each item would cost.
    pub fn prices(&self) -> Vec<f64> {
        let price = |item: usize| self.rows.iter().map(|row| row.cost * row.inverse[item]).sum();
        (0..self.rows.len()).map(price).collect()
    }

    /// The patterns in use, and how many times each.
    pub fn solution(&self) -> impl Iterator<Item = (&Pattern, f64)> {
        self.rows
            .iter()
            .filter(|row| row.times > TINY)
            .filter_map(|row| Some((row.pattern.as_ref()?, row.times)))
    }

    pub fn bring_in(&mut self, pattern: Pattern, cost: f64) {
        let direction = self.rows.iter().map(|row| pattern.value(&row.inverse)).collect();
        self.pivot(direction, Some(pattern), cost);
    }

    pub fn allow_surplus(&mut self, item: usize) {
        let direction = self.rows.iter().map(|row| -row.inverse[item]).collect();
        self.pivot(direction, None, 0.0);
    }

    fn pivot(&mut self, direction: Vec<f64>, pattern: Option<Pattern>, cost: f64) {
        let ratio = |row: usize| self.rows[row].times.max(0.0) / direction[row];
        let limiting = (0..self.rows.len()).filter(|&row| direction[row] > TINY);
        let Some(leaving) = limiting.min_by(|&one, &other| ratio(one).total_cmp(&ratio(other))) else {
            return;
        };
        let times = ratio(leaving);
        let inverse: Vec<f64> =
            self.rows[leaving].inverse.iter().map(|entry| entry / direction[leaving]).collect();
        for (row, &amount) in self.rows.iter_mut().zip(&direction) {
            row.times -= amount * times;
            row.inverse.iter_mut().zip(&inverse).for_each(|(entry, pivot)| *entry -= amount * pivot);
        }
        self.rows[leaving] = Row { pattern, cost, times, inverse };
    }
}
