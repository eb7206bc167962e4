//! Fills one node with the most valuable items: a knapsack in several dimensions, solved roughly.

use super::problem::{Size, add, dot, fits, share};

#[derive(Clone, Copy)]
pub(crate) struct Choice<'p> {
    pub item: usize,
    pub size: &'p Size,
    pub value: f64,
    pub at_most: u32,
}

#[derive(Clone)]
pub(crate) struct Knapsack<'c> {
    choices: &'c [Choice<'c>],
    taken: Vec<u32>,
    room: Size,
    pub value: f64,
    /// How many choices have been weighed.
    pub steps: usize,
}

impl<'c> Knapsack<'c> {
    pub fn new(room: Size, choices: &'c [Choice<'c>]) -> Self {
        Self { choices, taken: vec![0; choices.len()], room, value: 0.0, steps: 0 }
    }

    pub fn counts(&self) -> Vec<(usize, u32)> {
        let counts = self.choices.iter().zip(&self.taken).map(|(choice, &count)| (choice.item, count));
        counts.filter(|&(_, count)| count > 0).collect()
    }

    pub fn take(&mut self, choice: usize, count: i32) {
        self.taken[choice] = self.taken[choice].saturating_add_signed(count);
        add(&mut self.room, self.choices[choice].size, -f64::from(count));
        self.value += self.choices[choice].value * f64::from(count);
    }

    fn can_take(&self, choice: usize) -> bool {
        self.taken[choice] < self.choices[choice].at_most && fits(self.choices[choice].size, &self.room)
    }

    /// Keeps taking what is worth most for the room it takes. The scarcer a resource, the more it weighs.
    pub fn top_up(&mut self, except: Option<usize>) {
        loop {
            let weights = self.room.map(|left| if left > 0.0 { 1.0 / left } else { 0.0 });
            let mut best = None;
            let mut best_worth = 0.0;
            self.steps += self.choices.len();
            for (index, choice) in self.choices.iter().enumerate() {
                if Some(index) != except && self.can_take(index) {
                    let worth = choice.value / dot(choice.size, &weights);
                    if worth > best_worth {
                        (best, best_worth) = (Some(index), worth);
                    }
                }
            }
            let Some(best) = best else { return };
            // While there is plenty of room, the weights barely move from one item to the next.
            let stride = (0.2 / share(self.choices[best].size, &self.room)) as u32;
            let left = self.choices[best].at_most - self.taken[best];
            self.take(best, stride.clamp(1, left).min(i32::MAX as u32) as i32);
        }
    }

    /// Trades a few of one item for others while that pays.
    pub fn improve(&mut self) {
        while let Some(better) = self.first_better_trade() {
            *self = Self { steps: self.steps, ..better };
        }
    }

    fn first_better_trade(&mut self) -> Option<Self> {
        let choices = 0..self.choices.len();
        for (out, count) in choices.clone().flat_map(|out| [(out, 1), (out, 3)]) {
            if self.taken[out] < count {
                continue;
            }
            let mut without = Self { steps: 0, ..self.clone() };
            without.take(out, -(count as i32));
            for first_in in choices.clone().filter(|&choice| choice != out && without.can_take(choice)) {
                let mut traded = without.clone();
                traded.take(first_in, 1);
                traded.top_up(Some(out));
                self.steps += traded.steps;
                if traded.value > self.value * (1.0 + 1e-6) {
                    traded.top_up(None);
                    return Some(traded);
                }
            }
        }
        None
    }
}
