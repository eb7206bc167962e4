//! Bin packing with prices, on plain numbers: which nodes would hold these pods for the least money?

mod exact;
mod fill;
mod greedy;
mod landing;
mod patterns;
mod simplex;

pub(super) use exact::Limits;
pub(super) use greedy::fill_gap;

/// CPU, memory, disk, pod count, and the first few other resources.
pub(super) type Size = [f64; DIMENSIONS];
pub(super) const DIMENSIONS: usize = 8;

/// Pods that are alike as far as packing goes.
#[derive(Debug, Clone)]
pub(super) struct Item {
    pub size: Size,
    /// Whether it may go in each bin.
    pub bins: Vec<bool>,
}

/// An offering.
#[derive(Debug, Clone)]
pub(super) struct Bin {
    pub room: Size,
    pub cost: f64,
}

/// One node: its bin, and how many of which items it holds.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Pattern {
    pub bin: usize,
    pub counts: Vec<(usize, u32)>,
}

/// Items come largest first, and each fits some bin.
#[derive(Clone)]
pub(super) struct Problem {
    pub items: Vec<Item>,
    pub bins: Vec<Bin>,
}

impl Problem {
    /// Nodes that hold exactly `demand` of each item.
    pub fn solve(&self, demand: &[u32]) -> Vec<Pattern> {
        let greedy = greedy::pack(self, demand);
        match patterns::pack(self, demand) {
            Some(better) if self.cost(&better) < self.cost(&greedy) => better,
            _ => greedy,
        }
    }

    fn cost(&self, nodes: &[Pattern]) -> f64 {
        nodes.iter().map(|node| self.bins[node.bin].cost).sum()
    }
}

impl Pattern {
    /// Takes its items out of `demand`, and returns those that were there to take.
    fn take_from(&self, demand: &mut [u32]) -> Option<Pattern> {
        let taken = self.within(demand)?;
        taken.counts.iter().for_each(|&(item, count)| demand[item] -= count);
        Some(taken)
    }

    fn within(&self, demand: &[u32]) -> Option<Pattern> {
        let counts = self.counts.iter().map(|&(item, count)| (item, count.min(demand[item])));
        let counts: Vec<_> = counts.filter(|&(_, count)| count > 0).collect();
        (!counts.is_empty()).then_some(Pattern { bin: self.bin, counts })
    }

    fn value(&self, values: &[f64]) -> f64 {
        self.counts.iter().map(|&(item, count)| values[item] * f64::from(count)).sum()
    }
}

pub(super) fn fits(size: &Size, room: &Size) -> bool {
    size.iter().zip(room).fold(true, |fits, (size, room)| fits & (size <= room))
}

pub(super) fn add(total: &mut Size, size: &Size, times: f64) {
    total.iter_mut().zip(size).for_each(|(total, size)| *total += size * times);
}

/// The largest part that it takes of any one resource.
pub(super) fn share(size: &Size, room: &Size) -> f64 {
    size.iter().zip(room).filter(|(_, room)| **room > 0.0).map(|(size, room)| size / room).fold(0.0, f64::max)
}

fn dot(one: &Size, other: &Size) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}
