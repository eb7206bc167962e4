//! Bin packing with prices, on plain numbers: which nodes would hold these pods for the least money?

mod exact;
mod greedy;
mod knapsack;
mod limits;
mod patterns;
mod problem;
mod rearrange;
mod scheduled_cost;
mod simplex;

pub(crate) use greedy::fill_gap;
pub(crate) use limits::{Allowed, Limits};
pub(crate) use problem::{Bin, DIMENSIONS, Item, PackingProblem, Pattern, Size, add, fits, share};
pub(crate) use rearrange::Arrangement;

impl PackingProblem {
    /// Nodes that hold exactly `demand` of each item.
    pub fn solve(&self, demand: &[u32]) -> Vec<Pattern> {
        let greedy = greedy::pack(self, demand);
        match patterns::pack(self, demand) {
            Some(better) if self.cost(&better) < self.cost(&greedy) => better,
            _ => greedy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(cpu: f64, memory: f64) -> problem::Size {
        std::array::from_fn(|dimension| [cpu, memory].get(dimension).copied().unwrap_or(0.0))
    }

    #[test]
    fn items_that_need_different_resources_share_bins() {
        let items =
            [size(3.0, 1.0), size(1.0, 7.0)].map(|size| problem::Item { size, bins: vec![true, true] });
        let bins =
            [(size(4.0, 8.0), 10.0), (size(8.0, 16.0), 21.0)].map(|(room, cost)| problem::Bin { room, cost });
        let problem = PackingProblem { items: items.into(), bins: bins.into() };
        let one_of_each = Pattern { bin: 0, counts: vec![(0, 1), (1, 1)] };
        assert_eq!(problem.solve(&[5, 5]), vec![one_of_each; 5]);

        let counted = vec![Allowed { left: 3, by_bin: [(0, 1), (1, 1)].into() }];
        let capped = problem.solve_within(&[5, 5], Limits { counted, cost: f64::INFINITY }).unwrap();
        assert_eq!((capped.len(), problem.cost(&capped)), (3, 52.0));
    }
}
