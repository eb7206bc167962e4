//! A burst of pods as the planner sees it.

use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
pub use slipway_burst::Burst;
use slipway_burst::ServerType;
use slipway_planner::{Money, Offering, Pool, Resources};

use crate::scene::{Scene, shape};
use crate::{HOURLY, offering, pool_of, resources, seconds};

pub fn pool_for(burst: &Burst) -> Pool {
    Pool { max_nodes: 100_000, ..pool_of("workers", burst.types.iter().map(offering_of).collect()) }
}

fn offering_of(kind: &ServerType) -> Offering {
    let monthly = (kind.monthly * 1e6).round() as i64;
    let mut offering = offering(HOURLY, &kind.name, kind.cores, monthly / 624);
    offering.price.iter_mut().for_each(|price| price.monthly = Money(monthly));
    offering.node.allocatable = Resources { pods: 110, ..resources(kind.room.0, kind.room.1) };
    offering
}

/// An empty cluster in which all the burst's pods are pending.
pub fn scene_of(burst: &Burst) -> Scene {
    let mut scene = Scene::new([pool_for(burst)]);
    let shapes = burst.shapes.iter().enumerate();
    let shapes: Vec<_> =
        shapes.map(|(app, size)| Arc::new(shape(&format!("app-{app}"), size.0, size.1))).collect();
    burst.pods.iter().for_each(|&pod| scene.pend(1, shapes[pod].clone()));
    scene
}

/// The cost once every pod runs, if nodes arrive `at_once` at a time. Nothing is consolidated.
pub fn landed(mut scene: Scene, at_once: usize) -> f64 {
    let rng = &mut StdRng::seed_from_u64(0);
    while scene.pending() > 0 {
        scene.plan();
        let mut booting = scene.booting();
        booting.shuffle(rng);
        assert!(!booting.is_empty(), "pods are pending and nothing is bought");
        scene.plan();
        scene.wait(seconds(40));
        for group in booting.chunks(at_once) {
            group.iter().for_each(|&machine| _ = scene.arrive(machine));
            scene.plan();
            scene.schedule();
            scene.wait(Duration::from_millis(100));
        }
    }
    scene.monthly_cost()
}
