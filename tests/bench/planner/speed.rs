//! How long a pass takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use slipway_planner::{Disruption, Plan, PodSet, PodTerm, Purchase, Selector, Shape, Spread};
use slipway_sim::burst::{Burst, pool_for, scene_of};
use slipway_sim::minutes;
use slipway_sim::scene::{HOSTNAME, Scene, purchases, shape};

use crate::report;

const ZONE: &str = "topology.kubernetes.io/zone";
const PODS_PER_NODE: usize = 30;

#[derive(Clone, Copy)]
enum Pending {
    /// In 12 shapes.
    Plain,
    /// In Deployments of 50, a third of them with anti-affinity by host and spread by zone.
    Constrained,
    AllDifferent,
}

pub fn run() -> bool {
    println!("Time for one pass, the quickest of five");
    let slowest = (0..20).map(|seed| time(&scene_of(&Burst::new(seed, 1000)))).max().unwrap_or_default();
    let slowest_landing = (0..20).filter_map(|seed| time_rehearsal(&Burst::new(seed, 1000))).max();
    let rows = [
        ("1,000 pending pods, the slowest of 20 bursts", slowest, 50),
        (
            "  when the first node registers, and waves are rehearsed",
            slowest_landing.expect("no burst got waves"),
            50,
        ),
        (
            "10,000 pending beside 1,000 nodes and 30,000 running pods",
            time(&cluster(1000, 10, Pending::Plain)),
            500,
        ),
        ("  with anti-affinity and spread on a third", time(&cluster(1000, 10, Pending::Constrained)), 2000),
        ("  with every pod a different shape", time(&cluster(1000, 10, Pending::AllDifferent)), 2000),
    ];
    let missed = rows.into_iter().filter(|(what, time, limit)| {
        !report(what, &millis(*time), Some((&format!("{limit} ms"), time.as_millis() < *limit)))
    });
    missed.count() == 0
}

fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

/// Time on the CPU where the kernel tells it, so that a busy machine does not count.
fn cpu_time() -> Option<Duration> {
    // The figure is brought up to date when the thread gives way.
    std::thread::yield_now();
    let stats = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    Some(Duration::from_nanos(stats.split(' ').next()?.parse().ok()?))
}

fn time(scene: &Scene) -> Duration {
    time_plan(scene, |plan| assert!(!purchases(plan).is_empty()))
}

fn time_rehearsal(burst: &Burst) -> Option<Duration> {
    let mut scene = scene_of(burst);
    scene.plan();
    scene.plan();
    scene.arrive(0);
    let gets_waves = scene.clone().plan().notices.iter().any(|it| &*it.reason.code == "FillingInWaves");
    gets_waves.then(|| time_plan(&scene, |plan| assert!(purchases(plan).is_empty())))
}

fn time_plan(scene: &Scene, check: impl Fn(&Plan)) -> Duration {
    let once = || {
        let (wall, cpu) = (Instant::now(), cpu_time());
        let plan = slipway_planner::plan(&scene.snapshot, &scene.memory, scene.now);
        let spent = cpu_time().zip(cpu).map_or(wall.elapsed(), |(after, before)| after - before);
        assert!(plan.notices.iter().all(|notice| &*notice.reason.code != "NotTriggerScaleUp"));
        check(&plan);
        spent
    };
    (0..5).map(|_| once()).min().unwrap_or_default()
}

/// Nodes of our own in three zones, nine tenths full, with shrinking turned on.
fn cluster(nodes: usize, pending_per_node: usize, pending: Pending) -> Scene {
    let burst = Burst::new(0, nodes * pending_per_node);
    let mut pool = pool_for(&burst);
    pool.offerings = ["a", "b", "c"].iter().flat_map(|zone| in_zone(&pool.offerings, zone)).collect();
    let mut scene = Scene::new([pool.clone()]);
    Arc::make_mut(&mut scene.snapshot.pools[0]).disruption = Disruption::default();
    scene.add_daemon_set(shape("network", 50, 64));
    let apps: Vec<_> =
        (0..nodes * 3).map(|app| Arc::new(shape(&format!("running-{app}"), 240, 450))).collect();
    let large = pool.offerings.iter().filter(|offering| &*offering.id.server_type == "c8m16");
    for (index, offering) in large.cycle().take(nodes).enumerate() {
        scene.launch(&Purchase {
            pool: pool.name.clone(),
            offering: offering.id.clone(),
            image: offering.images[0].clone(),
            node: offering.node.clone(),
            price: offering.price.clone(),
            reason: Default::default(),
            pods: Vec::new(),
            replaces: Vec::new(),
        });
        let node = scene.arrive(index).name.clone();
        scene.snapshot.machines[index].status.used = true;
        (1..PODS_PER_NODE)
            .for_each(|pod| scene.run_on(&node, 1, apps[(index * 3 + pod * 7) % apps.len()].clone()));
    }
    scene.wait(minutes(20));
    scene.list_servers();
    scene.plan();
    add_pending(&mut scene, &burst, pending);
    scene
}

fn in_zone(offerings: &[slipway_planner::Offering], zone: &str) -> Vec<slipway_planner::Offering> {
    let mut offerings = offerings.to_vec();
    for offering in &mut offerings {
        offering.id.location = zone.into();
        offering.node.labels.insert(ZONE.into(), zone.into());
    }
    offerings
}

fn add_pending(scene: &mut Scene, burst: &Burst, pending: Pending) {
    let rng = &mut StdRng::seed_from_u64(0);
    match pending {
        Pending::Plain => {
            scene_of(burst).snapshot.pods.iter().for_each(|pod| scene.pend(1, pod.shape.clone()))
        }
        Pending::AllDifferent => {
            for app in 0..burst.pods.len() {
                scene.pend(
                    1,
                    shape(&format!("app-{app}"), rng.random_range(100..2000), rng.random_range(128..4096)),
                );
            }
        }
        Pending::Constrained => {
            for (app, pods) in burst.pods.chunks(50).enumerate() {
                let (cpu, memory) = burst.shapes[pods[0]];
                let plain = shape(&format!("app-{app}"), cpu, memory);
                scene.pend(pods.len(), if app % 3 == 0 { constrained(plain) } else { plain });
            }
        }
    }
}

fn constrained(shape: Shape) -> Shape {
    let pods = PodSet {
        namespaces: vec![shape.namespace.clone()],
        selector: Selector::of(&shape.labels),
        ..PodSet::default()
    };
    Shape {
        anti_affinity: vec![PodTerm { pods: pods.clone(), topology_key: HOSTNAME.into() }],
        spread: vec![Spread { pods, topology_key: ZONE.into(), max_skew: 1, ..Spread::default() }],
        ..shape
    }
}
