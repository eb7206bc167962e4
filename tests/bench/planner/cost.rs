//! What fleets cost, against the bound over packing patterns.

use std::time::Duration;

use slipway_planner::{Fate, Placement};
use slipway_sim::burst::{Burst, landed, scene_of};
use slipway_sim::scene::purchases;
use slipway_sim::seconds;

use crate::report;

const SEEDS: u64 = 40;

pub fn run() -> bool {
    println!("Cost over the pattern bound: {SEEDS} bursts of 1,000 pods in 12 shapes over 5 types");
    let bursts: Vec<_> = (0..SEEDS).map(|seed| Burst::new(seed, 1000)).map(|it| (it.bound(), it)).collect();
    let row = |what: &str, target: Option<f64>, cost: &dyn Fn(Burst) -> f64| {
        let excess: Vec<_> =
            bursts.iter().map(|(bound, burst)| 100.0 * (cost(burst.clone()) / bound - 1.0)).collect();
        let (mean, worst) =
            (excess.iter().sum::<f64>() / SEEDS as f64, excess.iter().copied().fold(0.0, f64::max));
        let wanted = target.map(|target| (format!("{target}%"), mean <= target));
        let measured = format!("mean {mean:.1}%, worst {worst:.1}%");
        report(what, &measured, wanted.as_ref().map(|(target, met)| (target.as_str(), *met)))
    };
    let mut met = row("the plan", Some(3.0), &|burst| planned(&burst));
    for (arrival, at_once) in [("together", usize::MAX), ("one by one", 1)] {
        let what = format!("placed by a model of the scheduler, nodes arriving {arrival}");
        met &= row(&what, Some(10.0), &|burst| landed(scene_of(&burst), at_once));
        row("  the same, with --no-waves", None, &|burst| {
            let mut scene = scene_of(&burst);
            scene.snapshot.settings.fill_in_waves = false;
            landed(scene, at_once)
        });
        row("  the same, pods made one Deployment at a time", None, &|burst| {
            landed(scene_of(&burst.one_deployment_at_a_time()), at_once)
        });
    }
    met & row("the plan, when pods trickle in at 20 a second", Some(10.0), &|burst| trickled(&burst))
}

fn planned(burst: &Burst) -> f64 {
    let mut scene = scene_of(burst);
    let plan = scene.plan();
    assert_eq!(purchases(&plan).iter().map(|purchase| purchase.pods.len()).sum::<usize>(), burst.pods.len());
    scene.monthly_cost()
}

fn trickled(burst: &Burst) -> f64 {
    let mut scene = scene_of(burst);
    for pod in std::mem::take(&mut scene.snapshot.pods) {
        scene.add_pods(1, pod.shape.clone(), Placement::Unschedulable { since: scene.now });
        scene.plan();
        scene.wait(Duration::from_millis(50));
    }
    scene.wait(seconds(5));
    scene.plan();
    let fates = slipway_planner::explain(&scene.snapshot, &scene.memory, scene.now);
    assert!(fates.iter().all(|pod| matches!(pod.fate, Fate::Waits(_))), "some pod has no node");
    scene.monthly_cost()
}
