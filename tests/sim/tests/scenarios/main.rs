//! What Slipway does, shown on virtual time.

mod buying_goes_wrong;
mod chaos;
mod doubt;
mod draining;
mod joining;
mod ownership;
mod shrinking;
mod waves;

use slipway_planner::{Machine, Name, Phase};
use slipway_sim::{Sim, Workload, minutes, pool};

/// A workload whose every pod needs a node of its own.
fn loners(name: &str, replicas: usize) -> Workload {
    Workload { one_per_node: true, ..Workload::new(name, replicas, 1000, 1024) }
}

/// Pool `workers`, and `count` pods of `web` that are waiting for it.
fn pending(cloud: &str, count: usize) -> Sim {
    let mut sim = Sim::new(1);
    sim.add_pool(pool("workers", cloud));
    sim.deploy(loners("web", count));
    sim
}

/// The same once they run, and listings show their servers.
fn running(cloud: &str, count: usize) -> Sim {
    let mut sim = pending(cloud, count);
    sim.run_for(minutes(6));
    assert!(sim.all_running());
    assert_eq!(sim.servers().len(), count);
    sim
}

fn first_machine(sim: &Sim) -> Machine {
    sim.machines()[0].clone()
}

fn first_node(sim: &Sim) -> Name {
    first_machine(sim).status.node.expect("the Machine has no Node")
}

fn phase_of(sim: &Sim, machine: &Machine) -> Option<Phase> {
    sim.cluster.machines.get(&machine.name).map(|object| object.machine.status.phase)
}
