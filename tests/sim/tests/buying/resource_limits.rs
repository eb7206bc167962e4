//! Limits on cores, memory and GPUs.

use slipway_planner::{LimitedResource, ResourceLimit};
use slipway_sim::scene::shape;
use slipway_sim::{offering, pool_of, resources};

use crate::*;

fn at_most(resource: LimitedResource, max: i64) -> Vec<ResourceLimit> {
    vec![ResourceLimit { resource, min: 0, max }]
}

#[test]
fn the_clusters_limit_counts_foreign_booting_and_joined_nodes() {
    for (limit, said) in [
        (at_most(LimitedResource::Cpu, 8000), "--cores-total of 8 cores"),
        (at_most(LimitedResource::Memory, 16 << 30), "--memory-total of 16 GiB of memory"),
    ] {
        let mut scene = Scene::new([workers()]);
        scene.snapshot.settings.resource_limits = limit;
        scene.add_node("control", resources(4000, 8192)).cordoned = true;
        scene.pend(10, shape("web", 1800, 64));
        assert_eq!(scene.buy(), ["medium"]);
        assert_eq!(scene.buy(), NOTHING);
        scene.arrive(0);
        let plan = scene.plan();
        assert!(purchases(&plan).is_empty());
        assert_eq!(
            refusals(&plan),
            vec![format!("workers: another server would pass the cluster's {said}"); 8]
        );
    }
}

#[test]
fn a_full_pool_leaves_the_rest_to_another() {
    let limited = Pool { weight: 1, max_resources: vec![(LimitedResource::Cpu, 4000)], ..workers() };
    let mut scene = Scene::new([limited, pool("spare", HOURLY)]);
    scene.pend(3, shape("web", 1800, 64));
    let plan = scene.plan();
    let bought: Vec<_> = purchases(&plan).iter().map(|it| (&*it.pool, &*it.offering.server_type)).collect();
    assert_eq!(bought, [("workers", "medium"), ("spare", "small")]);
}

#[test]
fn a_server_of_a_type_that_is_no_longer_offered_still_counts() {
    let mut scene = Scene::new([Pool { max_resources: vec![(LimitedResource::Cpu, 8000)], ..workers() }]);
    scene.pend(1, shape("large", 7000, 64));
    assert_eq!(scene.buy(), ["large"]);
    edit_pool(&mut scene).offerings.truncate(1);
    scene.pend(1, shape("web", 1800, 64));
    assert_eq!(scene.buy(), NOTHING);
}

#[test]
fn many_pods_get_the_type_that_makes_the_most_of_the_limit() {
    // The cheapest for each pod wastes a third of its cores.
    let types = vec![offering(HOURLY, "cheap", 4, 5000), offering(HOURLY, "snug", 8, 40_000)];
    let max_resources = vec![(LimitedResource::Cpu, 160_000)];
    let mut scene = Scene::new([Pool { max_nodes: 100, max_resources, ..pool_of("workers", types) }]);
    (0..70).for_each(|index| scene.pend(1, shape("web", 2600, 64 + index)));
    assert_eq!(scene.buy(), ["snug"; 20]);
}

#[test]
fn gpus_are_limited_by_type_or_by_resource_and_hold_back_no_other_server() {
    const GPU: &str = "nvidia.com/gpu";
    for (kind, label, bought) in
        [("t4", Some("t4"), 2), (GPU, None, 2), ("a100", Some("t4"), 4), ("t4", None, 4)]
    {
        let mut with_gpu = offering(HOURLY, "gpu", 4, 500_000);
        with_gpu.capacity = with_other(with_gpu.capacity, GPU, 1);
        with_gpu.node.allocatable = with_other(with_gpu.node.allocatable, GPU, 1);
        with_gpu.node.labels.extend(label.map(|it| ("k8s.amazonaws.com/accelerator".into(), it.into())));
        let mut scene = Scene::new([pool_of("gpus", vec![with_gpu]), workers()]);
        scene.snapshot.settings.resource_limits = at_most(LimitedResource::Gpu(kind.into()), 2);
        let train = shape("train", 3000, 64);
        scene.pend(4, Shape { requests: with_other(train.requests.clone(), GPU, 1), ..train });
        let plan = scene.plan();
        assert_eq!(purchases(&plan).len(), bought, "{kind} {label:?}");
        let warned = plan.conditions.iter().any(|it| &*it.reason.code == "GpuTypeUnknown");
        assert_eq!(warned, bought == 4);

        scene.snapshot.settings.resource_limits[0].max = 0;
        scene.pend(1, shape("web", 1800, 64));
        assert_eq!(scene.buy(), ["small"]);
    }
}
