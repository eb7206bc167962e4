//! Items, bins, and the arithmetic of sizes.

/// CPU, memory, disk, pod count, and the first few other resources.
pub(crate) type Size = [f64; DIMENSIONS];
pub(crate) const DIMENSIONS: usize = 8;

/// Pods that are alike as far as packing goes.
#[derive(Debug, Clone)]
pub(crate) struct Item {
    pub size: Size,
    /// Whether it may go in each bin.
    pub bins: Vec<bool>,
}

/// An offering.
#[derive(Debug, Clone)]
pub(crate) struct Bin {
    pub room: Size,
    pub cost: f64,
}

/// One node: its bin, and how many of which items it holds.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pattern {
    pub bin: usize,
    pub counts: Vec<(usize, u32)>,
}

/// Items come largest first, and each fits some bin.
#[derive(Clone)]
pub(crate) struct PackingProblem {
    pub items: Vec<Item>,
    pub bins: Vec<Bin>,
}

impl PackingProblem {
    pub(super) fn cost(&self, nodes: &[Pattern]) -> f64 {
        nodes.iter().map(|node| self.bins[node.bin].cost).sum()
    }
}

impl Pattern {
    /// Takes its items out of `demand`, and returns those that were there to take.
    pub(super) fn take_from(&self, demand: &mut [u32]) -> Option<Pattern> {
        let taken = self.within(demand)?;
        taken.counts.iter().for_each(|&(item, count)| demand[item] -= count);
        Some(taken)
    }

    pub(super) fn within(&self, demand: &[u32]) -> Option<Pattern> {
        let counts = self.counts.iter().map(|&(item, count)| (item, count.min(demand[item])));
        let counts: Vec<_> = counts.filter(|&(_, count)| count > 0).collect();
        (!counts.is_empty()).then_some(Pattern { bin: self.bin, counts })
    }

    pub(super) fn value(&self, values: &[f64]) -> f64 {
        self.counts.iter().map(|&(item, count)| values[item] * f64::from(count)).sum()
    }
}

pub(crate) fn fits(size: &Size, room: &Size) -> bool {
    size.iter().zip(room).fold(true, |fits, (size, room)| fits & (size <= room))
}

pub(crate) fn add(total: &mut Size, size: &Size, times: f64) {
    total.iter_mut().zip(size).for_each(|(total, size)| *total += size * times);
}

/// The largest part that it takes of any one resource.
pub(crate) fn share(size: &Size, room: &Size) -> f64 {
    size.iter().zip(room).filter(|(_, room)| **room > 0.0).map(|(size, room)| size / room).fold(0.0, f64::max)
}

pub(crate) fn dot(one: &Size, other: &Size) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}
