//! The least that a load could cost, if its pods could be cut up to fill servers of any kind.

use std::ops::Add;

use crate::model::Resources;

/// Cores and GiB.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Load {
    cpu: f64,
    memory: f64,
}

impl Load {
    pub fn of(resources: &Resources) -> Self {
        let gib = resources.memory_bytes as f64 / f64::from(1 << 30);
        Self { cpu: resources.cpu_millis as f64 / 1e3, memory: gib }
    }
}

impl Add for Load {
    type Output = Load;

    fn add(self, other: Load) -> Load {
        Load { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }
}

/// Prices for a core and a GiB at which no server's room is worth more than the server.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rates {
    cpu: f64,
    memory: f64,
}

impl Rates {
    pub fn price(self, load: Load) -> f64 {
        self.cpu * load.cpu + self.memory * load.memory
    }
}

/// Every corner of the set of such rates. A load costs what it does at the highest of them.
pub(crate) struct CostLowerBound(Vec<Rates>);

impl CostLowerBound {
    /// From each kind of server's room and price.
    pub fn new(servers: impl Iterator<Item = (Load, f64)>) -> Option<Self> {
        let usable = servers.filter(|(room, price)| room.cpu > 0.0 && room.memory > 0.0 && *price > 0.0);
        let for_one_unit =
            |(room, price): (Load, f64)| Load { cpu: room.cpu / price, memory: room.memory / price };
        let yields: Vec<Load> = usable.map(for_one_unit).collect();
        let mut best = *yields.iter().max_by(|one, other| one.cpu.total_cmp(&other.cpu))?;
        let mut corners = vec![Rates { cpu: 1.0 / best.cpu, memory: 0.0 }];
        // Walks from the best buy for CPU to the best for memory, each time giving up the least CPU for a GiB.
        loop {
            let loss = |other: &Load| (best.cpu - other.cpu) / (other.memory - best.memory);
            let roomier = yields.iter().filter(|other| other.memory > best.memory);
            let Some(next) = roomier.min_by(|one, other| loss(one).total_cmp(&loss(other))) else { break };
            let cpu = 1.0 / (best.cpu + loss(next) * best.memory);
            corners.push(Rates { cpu, memory: cpu * loss(next) });
            best = *next;
        }
        corners.push(Rates { cpu: 0.0, memory: 1.0 / best.memory });
        Some(Self(corners))
    }

    pub fn rates_for(&self, load: Load) -> Rates {
        let costlier =
            |one: Rates, other: Rates| if other.price(load) > one.price(load) { other } else { one };
        self.0.iter().copied().fold(Rates { cpu: 0.0, memory: 0.0 }, costlier)
    }

    pub fn price(&self, load: Load) -> f64 {
        self.rates_for(load).price(load)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_costs_what_the_best_mix_of_servers_would() {
        let load = |cpu, memory| Load { cpu, memory };
        let servers = [(load(4.0, 8.0), 10.0), (load(4.0, 32.0), 20.0), (load(2.0, 4.0), 9.0)];
        let lower_bound = CostLowerBound::new(servers.into_iter()).unwrap();
        for (load, price) in [(load(8.0, 1.0), 20.0), (load(1.0, 64.0), 40.0), (load(8.0, 40.0), 30.0)] {
            assert!((lower_bound.price(load) - price).abs() < 1e-9, "{load:?}");
        }
    }
}
