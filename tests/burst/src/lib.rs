//! Seeded bursts of pods, and the least that any fleet for one could cost. It shares nothing with the planner.

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

/// Every request is a multiple of these, so the best way to fill a node can be found exactly.
const CPU_STEP: i64 = 50;
const MEMORY_STEP: i64 = 128;

#[derive(Debug, Clone)]
pub struct Burst {
    pub types: Vec<ServerType>,
    /// Millicores and MiB.
    pub shapes: Vec<(i64, i64)>,
    /// Each pod's shape, in the order of their making.
    pub pods: Vec<usize>,
}

#[derive(Debug, Clone)]
pub struct ServerType {
    pub name: String,
    pub cores: i64,
    pub gib: i64,
    pub monthly: f64,
    /// Allocatable millicores and MiB.
    pub room: (i64, i64),
}

impl ServerType {
    fn new(cores: i64, gib: i64, monthly: f64) -> Self {
        let room = (cores * 1000 - 100, gib * 950 - 400);
        Self { name: format!("c{cores}m{gib}"), cores, gib, monthly: (monthly * 100.0).round() / 100.0, room }
    }
}

impl Burst {
    /// Pods in 12 shapes over 5 types. The Deployments make their pods side by side, as controllers do.
    pub fn new(seed: u64, pods: usize) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let types = if seed.is_multiple_of(2) { one_family() } else { mixed_families(rng) };
        let shapes = (0..12).map(|_| {
            let cpu =
                [150, 200, 250, 300, 500, 750, 1000, 1500, 2000].choose(rng).copied().unwrap_or(CPU_STEP);
            let memory =
                [1, 2, 3, 4, 6, 8, 12, 16, 24, 32].choose(rng).map_or(1, |steps| *steps) * MEMORY_STEP;
            (cpu, memory)
        });
        let shapes: Vec<_> = shapes.collect();
        let weights: Vec<usize> =
            (0..shapes.len()).flat_map(|shape| vec![shape; rng.random_range(1..=8)]).collect();
        let pods = weights.choose_iter(rng).into_iter().flatten().copied().take(pods).collect();
        Self { types, shapes, pods }
    }

    /// The same pods, but each Deployment makes all of its own before the next starts.
    pub fn one_deployment_at_a_time(mut self) -> Self {
        self.pods.sort_unstable();
        self
    }

    /// The linear-programming bound over packing patterns.
    ///
    /// It solves the dual: the highest prices for pods at which no node's load is worth more than the node.
    pub fn bound(&self) -> f64 {
        let mut loads: Vec<(Vec<f64>, f64)> = Vec::new();
        loop {
            let (prices, total) = self.highest_prices(&loads);
            let known = loads.len();
            for server in &self.types {
                let load = self.dearest_load(server.room, &prices);
                let worth: f64 = load.iter().zip(&prices).map(|(count, price)| count * price).sum();
                if worth > server.monthly * (1.0 + 1e-6) {
                    loads.push((load, server.monthly));
                }
            }
            if loads.len() == known {
                return total;
            }
        }
    }

    fn highest_prices(&self, loads: &[(Vec<f64>, f64)]) -> (Vec<f64>, f64) {
        let dearest = self.types.iter().map(|server| server.monthly).fold(0.0, f64::max);
        let mut problem = Problem::new(OptimizationDirection::Maximize);
        let count = |shape| self.pods.iter().filter(|&&pod| pod == shape).count() as f64;
        let prices: Vec<_> =
            (0..self.shapes.len()).map(|shape| problem.add_var(count(shape), (0.0, dearest))).collect();
        for (load, cost) in loads {
            let terms: Vec<_> = prices.iter().copied().zip(load.iter().copied()).collect();
            problem.add_constraint(&terms, ComparisonOp::Le, *cost);
        }
        let solution =
            problem.solve().expect("the solver failed").into_solution().expect("the solver stopped");
        (prices.iter().map(|&price| solution.var_value(price)).collect(), solution.objective())
    }

    /// An exact knapsack. No type has the CPU for 110 of the smallest pods, so their number needs no limit.
    fn dearest_load(&self, room: (i64, i64), prices: &[f64]) -> Vec<f64> {
        let steps = |(cpu, memory): (i64, i64)| ((cpu / CPU_STEP) as usize, (memory / MEMORY_STEP) as usize);
        let sizes: Vec<_> = self.shapes.iter().copied().map(steps).collect();
        let (mut cpu, mut memory) = steps(room);
        let mut best = vec![vec![(0.0, None); memory + 1]; cpu + 1];
        for (shape, size) in sizes.iter().enumerate() {
            for cpu in size.0..=cpu {
                for memory in size.1..=memory {
                    let worth = best[cpu - size.0][memory - size.1].0 + prices[shape];
                    if worth > best[cpu][memory].0 {
                        best[cpu][memory] = (worth, Some(shape));
                    }
                }
            }
        }
        let mut load = vec![0.0; sizes.len()];
        while let Some(shape) = best[cpu][memory].1 {
            load[shape] += 1.0;
            (cpu, memory) = (cpu - sizes[shape].0, memory - sizes[shape].1);
        }
        load
    }
}

/// Four sizes of one family that gets cheaper by the core, and one type with more memory.
fn one_family() -> Vec<ServerType> {
    let types = [(2, 4, 5.99), (4, 8, 8.99), (8, 16, 16.49), (16, 32, 29.99), (8, 32, 24.99)];
    types.map(|(cores, gib, monthly)| ServerType::new(cores, gib, monthly)).into()
}

/// Any five sizes and ratios, priced by core and GiB to within a tenth.
fn mixed_families(rng: &mut StdRng) -> Vec<ServerType> {
    let mut sizes: Vec<_> =
        [2, 4, 8, 16].into_iter().flat_map(|cores| [2, 4, 8].map(|gib| (cores, cores * gib))).collect();
    sizes.shuffle(rng);
    let priced = sizes.into_iter().take(5).map(|(cores, gib)| {
        let list_price = 0.5 + 1.2 * cores as f64 + 0.35 * gib as f64;
        ServerType::new(cores, gib, list_price * rng.random_range(0.9..1.1))
    });
    priced.collect()
}
