//! Pods that the scheduler has nominated to a node.

use std::sync::Arc;

use slipway_planner::{Placement, Shape};
use slipway_sim::scene::{Scene, shape};
use slipway_sim::{resources, seconds};

use crate::*;

fn nominated_to(node: &str) -> Scene {
    let mut scene = Scene::new([workers()]);
    scene.add_node("there", resources(2000, 4096));
    scene.add_pods(
        1,
        Shape { priority: 10, ..shape("web", 1500, 64) }.into(),
        Placement::Nominated(node.into()),
    );
    scene.run_on("there", 1, shape("batch", 1500, 64));
    scene.wait(seconds(5));
    scene
}

#[test]
fn a_nomination_for_a_node_that_is_gone_counts_for_nothing() {
    assert_eq!(nominated_to("there").buy(), NOTHING);
    let mut scene = nominated_to("gone");
    assert_eq!(scene.buy(), ["small"]);
    assert_eq!(scene.buy(), NOTHING);
}

#[test]
fn preemption_is_blamed_only_while_a_pod_of_lower_priority_is_leaving() {
    let reason = |scene: &Scene| {
        slipway_planner::explain(&scene.snapshot, &scene.memory, scene.now)[0].reason.code.clone()
    };
    let mut scene = nominated_to("there");
    assert_eq!(&*reason(&scene), "Nominated");
    Arc::make_mut(&mut scene.snapshot.pods[1]).terminating = Some(scene.now);
    assert_eq!(&*reason(&scene), "Preempting");
}
