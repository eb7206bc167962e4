//! Everything at once, by seed.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use slipway_planner::{
    CloudErrorKind, FixedAddresses, Labels, LimitedResource, Machine, Money, Name, Phase, Reason,
    Replacement, Schedule, ServerOwner,
};
use slipway_sim::*;

use crate::{for_each_seed, loners};

const CLOUDS: [&str; 3] = [HOURLY, PER_SECOND, GROUP];
const CRASHES: [Fault; 2] = [Fault::CrashBefore, Fault::CrashAfter];
/// The most pods that pool `counted` ever has, and so the most nodes that it may.
const COUNTED_PODS: usize = 2;

/// A pool in each kind of cloud, each beside a second cluster's pool of the same name and a hand-made server.
fn world(seed: u64) -> Sim {
    let mut sim = Sim::new(seed);
    sim.strict = true;
    sim.deploy(Workload::daemon("logs", 50, 50));
    for cloud in CLOUDS {
        let mut pool = pool(cloud, cloud);
        (pool.max_nodes, pool.max_monthly_cost) = (4, Some(Money(45_000_000)));
        (pool.disruption.idle_after, pool.disruption.drain_timeout) = (minutes(1), minutes(1));
        if seed % 2 == 1 {
            pool.max_resources = vec![(LimitedResource::Cpu, 12_000), (LimitedResource::Memory, 26 << 30)];
        }
        pool.disruption.job_timeout = minutes(8);
        (pool.revision, pool.disruption.old_node_first_at_cap) = (Some(Default::default()), seed % 7 == 3);
        pool.disruption.hold_paid_hour = seed.is_multiple_of(4);
        (pool.disruption.surge, pool.disruption.steer_scale_in) = (seed % 7 < 4, seed % 7 < 2);
        let hand_made = ServerOwner { group: Some(cloud.into()), ..ServerOwner::default() };
        let neighbour = ServerOwner {
            cluster: Some("another-cluster".into()),
            pool: Some(cloud.into()),
            ..hand_made.clone()
        };
        sim.add_server("hand-made", &pool.offerings[0], hand_made, true);
        sim.add_server("neighbour", &pool.offerings[0], neighbour, true);
        sim.add_pool(pool);
        let detach = (cloud == HOURLY).then_some(seconds(10));
        sim.deploy(Workload {
            max_unavailable: Some(1),
            max_surge: Some(1 + (seed % 11 % 2) as u32),
            detach,
            ..Workload::new(cloud, 0, 1500, 1024).in_pool(cloud)
        });
    }
    if seed % 3 == 1 {
        // Both begin and end in the middle of the storm.
        let rush = Schedule { min_nodes: Some(2), ..daily("rush", minutes(24), minutes(6)) };
        let nap = Schedule { max_nodes: Some(seed as u32 % 2), ..daily("nap", minutes(28), minutes(16)) };
        sim.edit_pool(CLOUDS[seed as usize / 3 % CLOUDS.len()], |pool| pool.schedules = vec![rush, nap]);
    }
    let mut counted = pool("counted", CLOUDS[seed as usize % CLOUDS.len()]);
    (counted.disruption.replace, counted.disruption.repair_after) = (false, None);
    sim.add_pool(counted);
    sim.deploy(loners("counted", 0).in_pool("counted"));
    sim.cloud(HOURLY).needs_power_on = seed.is_multiple_of(5);
    sim.run_for(minutes(11));
    sim
}

fn any_machine(sim: &mut Sim) -> Option<(Name, Name, Name)> {
    let machines = sim.machines().into_iter().filter(|machine| &*machine.spec.pool != "counted");
    let known: Vec<_> = machines
        .filter_map(|machine| {
            Some((machine.name.clone(), machine.status.provider_id.clone()?, machine.status.node.clone()?))
        })
        .collect();
    known.choose(&mut sim.rng).cloned()
}

fn upset(sim: &mut Sim) {
    let cloud = *CLOUDS.choose(&mut sim.rng).unwrap();
    let a_while = seconds(sim.rng.random_range(2..150));
    match (sim.rng.random_range(0..29), any_machine(sim)) {
        (0 | 1, _) => {
            let server_type = Name::from(*["small", "medium"].choose(&mut sim.rng).unwrap());
            sim.cloud(cloud).refuses_late = cloud == HOURLY && sim.rng.random();
            sim.cloud(cloud).sold_out.insert(server_type.clone());
            sim.after(a_while * 2, move |sim| drop(sim.cloud(cloud).sold_out.take(&server_type)));
        }
        (2, _) => {
            let kinds =
                [CloudErrorKind::Throttled, CloudErrorKind::Transient, CloudErrorKind::OutcomeUnknown];
            sim.cloud(cloud).outage = kinds.choose(&mut sim.rng).copied();
            sim.after(a_while, move |sim| sim.cloud(cloud).outage = None);
        }
        (3, _) => sim.take_api_server_down(a_while / 2),
        (4, _) => sim.drop_watches(0, a_while / 4),
        (5, Some((machine, ..))) => {
            let replacement = *[Replacement::IfNeeded, Replacement::Never].choose(&mut sim.rng).unwrap();
            sim.delete_machine_with(&machine, replacement);
        }
        (6, Some((_, server, _))) => sim.destroy(&server),
        (7, Some((.., node))) => sim.delete_node(&node),
        (8, _) => {
            let replicas = sim.rng.random_range(0..=COUNTED_PODS);
            sim.scale("counted", replicas);
        }
        (9 | 10, _) => spoil_a_drain(sim, cloud),
        (11, _) => {
            let watch = *Watch::ALL.choose(&mut sim.rng).unwrap();
            sim.silence_watches(0, &[watch], a_while);
        }
        (12, _) => sim.lag_watches(0, a_while / 8, a_while),
        (13, _) => sim.freeze_scaler(0, a_while),
        (14, _) => cut_off_all_nodes(sim, a_while * 8),
        (15 | 16, _) => slip_onto_a_leaving_node(sim),
        (17, Some((.., node))) => bind_volume(sim, node, a_while * 4),
        (18, _) => sim.deploy(Workload {
            job_length: Some(a_while * 5),
            ..Workload::new(&format!("{cloud}.job"), 2, 300, 100).in_pool(cloud)
        }),
        (19, Some((_, server, _))) if !server.starts_with(GROUP) => {
            sim.edit_server(&server, |server| server.owner = ServerOwner::default());
        }
        (20, _) => {
            let image = Name::from(format!("image-{}", sim.now().0));
            sim.edit_pool(cloud, |pool| {
                pool.offerings.iter_mut().for_each(|it| it.images.insert(0, image.clone()))
            });
        }
        (28, _) => {
            let labels = Labels::from([("edited".into(), sim.now().0.to_string().into())]);
            sim.revise_pool(cloud, |it| (it.labels, it.server_labels) = (labels.clone(), labels));
        }
        _ => {
            let replicas = sim.rng.random_range(0..=4);
            sim.scale(cloud, replicas);
        }
    }
}

/// With the pods' budget run out, or its own taint out of sight, the next drain has to be undone.
fn spoil_a_drain(sim: &mut Sim, workload: &str) {
    let drains = |sim: &Sim| {
        sim.cluster.machines.values().any(|object| object.machine.status.phase == Phase::Draining)
    };
    if sim.run_until(minutes(2), drains) && sim.rng.random() {
        sim.drop_watches(0, minutes(2));
    }
    set_budget(sim, workload, 0);
    // A drain that starts new pods first gets past any budget, but not past a quota.
    let admitted_replicas = sim.workload(workload).replicas;
    sim.deploy(Workload { admitted_replicas, ..sim.workload(workload).clone() });
    let workload = workload.to_owned();
    sim.after(minutes(4), move |sim| {
        sim.deploy(Workload { admitted_replicas: usize::MAX, ..sim.workload(&workload).clone() })
    });
}

/// As when the network between the nodes and the control plane fails. They come back one by one.
fn cut_off_all_nodes(sim: &mut Sim, duration: Duration) {
    let servers = sim.servers().into_iter().filter(|server| server.owner.group.as_deref() != Some("counted"));
    for (node, id) in
        servers.map(|server| (server.name.clone(), server.provider_id.clone())).collect::<Vec<_>>()
    {
        sim.set_node_ready(&node, false);
        let delay = duration + seconds(sim.rng.random_range(0..5));
        sim.after(delay, move |sim| {
            if sim.servers().iter().any(|server| server.provider_id == id) {
                sim.set_node_ready(&node, true);
            }
        });
    }
}

/// Something that keeps a node arrives after its drain has begun, and perhaps out of the scaler's sight.
fn slip_onto_a_leaving_node(sim: &mut Sim) {
    let leaving = |sim: &Sim| {
        let mut machines = sim.machines().into_iter().filter(|machine| &*machine.spec.pool != "counted");
        machines.find(|machine| machine.status.phase == Phase::Draining)?.status.node.clone()
    };
    sim.run_until(minutes(3), |sim| leaving(sim).is_some());
    let Some(node) = leaving(sim) else { return };
    sim.run_for(seconds(2));
    if sim.rng.random() {
        sim.silence_watches(0, &[Watch::Pods, Watch::Storage], minutes(1));
    }
    let mut pod = Workload { tolerates_everything: true, ..Workload::new("tolerant", 1, 10, 10) };
    pod.node_selector.insert(scene::HOSTNAME.into(), node.clone());
    match sim.rng.random_range(0..6) {
        0 => pod.eviction.safe_to_evict = Some(false),
        1 => pod.eviction.do_not_disrupt_until = Some(sim.now() + minutes(3)),
        2 => pod.job_length = Some(minutes(3)),
        3 => pod.max_unavailable = Some(0),
        4 => return bind_volume(sim, node, minutes(4)),
        _ => {}
    }
    pod.name = format!("tolerant{}", sim.now().0).into();
    let name = pod.name.clone();
    sim.deploy(pod);
    sim.after(minutes(4), move |sim| sim.scale(&name, 0));
}

fn bind_volume(sim: &mut Sim, node: Name, duration: Duration) {
    let volume = Name::from(format!("volume-{}", sim.now().0));
    sim.cluster.local_volumes.insert(volume.clone(), node);
    sim.after(duration, move |sim| sim.delete_volume(&volume));
}

/// A deleted Machine counts against its pool's cores until it is drained, and its drain may need another node.
fn let_drains_finish(sim: &mut Sim) {
    for cloud in CLOUDS {
        set_budget(sim, cloud, 1);
        sim.edit_pool(cloud, |pool| pool.max_resources.clear());
    }
}

fn set_budget(sim: &mut Sim, workload: &str, max_unavailable: usize) {
    sim.deploy(Workload { max_unavailable: Some(max_unavailable), ..sim.workload(workload).clone() });
}

fn has_duplicate(sim: &Sim) -> bool {
    let joined = |phase| matches!(phase, Phase::Joining | Phase::Ready);
    let machines = sim.cluster.machines.values().map(|object| &object.machine);
    let nodes = machines.filter(|machine| &*machine.spec.pool == "counted" && joined(machine.status.phase));
    // While such a node was leaving, its pod rightly got another.
    let is_back_from_a_drain =
        |machine: &Machine| sim.said("ScaleDownFailed").iter().any(|said| said.starts_with(&*machine.name));
    nodes.clone().count() > COUNTED_PODS
        && nodes.filter(|it| !is_back_from_a_drain(it)).count() > COUNTED_PODS
}

fn storm(seed: u64) -> Vec<(Call, Fault)> {
    let mut sim = world(seed);
    sim.faults.chance = [0.05, 0.15, 0.3][seed as usize / 3 % 3];
    // Chance alone seldom strikes the rarer calls.
    for call in [Call::ALL[seed as usize % Call::ALL.len()], Call::UntaintNode, Call::RestorePod] {
        CRASHES.into_iter().for_each(|crash| sim.inject(call, crash));
    }
    sim.scale("counted", COUNTED_PODS);
    for _ in 0..25 {
        upset(&mut sim);
        let lull = seconds(sim.rng.random_range(1..90));
        if sim.run_until(lull, has_duplicate) {
            sim.fail("a pod was bought for twice");
        }
    }
    sim.calm();
    let_drains_finish(&mut sim);
    sim.run_for(minutes(25));
    sim.wait_for("every pod to run and every Machine to settle", hours(1), |sim| {
        sim.all_running() && sim.machines().iter().all(|machine| machine.status.phase == Phase::Ready)
    });
    sim.ensure_nothing_leaked();

    sim.faults.chance = 0.2;
    sim.scale("counted", 0);
    sim.edit_pool("counted", |pool| pool.deleting = true);
    sim.wait_for("a deleted pool to go", hours(1), |sim| !sim.cluster.pools.contains_key("counted"));
    sim.ensure(sim.servers().iter().all(|server| server.owner.group.as_deref() != Some("counted")), || {
        "a server outlived its pool".to_owned()
    });
    sim.ensure(sim.said("StrayServers").is_empty(), || "a server was a stray for a time".to_owned());
    sim.faults.struck
}

#[test]
fn no_mix_of_crashes_and_faults_leaks_doubles_or_wrongly_deletes_a_server() {
    let struck = for_each_seed(300, storm).concat();
    if std::env::var_os("SIM_SEEDS").is_none() {
        for crash in CRASHES {
            let calls: BTreeSet<Call> =
                struck.iter().filter(|(_, fault)| *fault == crash).map(|(call, _)| *call).collect();
            assert_eq!(Vec::from_iter(calls), Call::ALL, "every kind of call meets {crash:?}");
        }
    }
}

/// Three pools sleep from 01:00 to 02:30, while calls fail and the scaler crashes.
fn stormy_night(seed: u64) {
    let mut sim = world(seed);
    for cloud in CLOUDS {
        let night = Schedule { max_nodes: Some(0), ..daily("night", hours(1), minutes(90)) };
        sim.edit_pool(cloud, |pool| (pool.min_nodes, pool.schedules) = (2, vec![night]));
        sim.deploy(Workload { max_unavailable: None, replicas: 3, ..sim.workload(cloud).clone() });
    }
    let time_to = |sim: &Sim, time| (START + time).since(sim.now());
    sim.faults.chance = [0.05, 0.15][seed as usize % 2];
    sim.run_for(time_to(&sim, minutes(59)));
    sim.ensure(!sim.servers().is_empty() && sim.said("ScheduledScaleDown").is_empty(), || {
        "the night began early".to_owned()
    });
    match seed % 3 {
        0 => sim.stop_scaler(0, minutes(5)),
        1 => sim.take_api_server_down(minutes(2)),
        _ => sim.freeze_scaler(0, minutes(2)),
    }
    sim.run_for(time_to(&sim, minutes(61)));
    let ordered_at_night = |sim: &Sim| sim.machines().iter().any(|it| it.created > START + hours(1));
    if sim.run_until(time_to(&sim, minutes(139)), ordered_at_night) {
        sim.fail("a Machine was made during the night");
    }
    // Crashes can use up a drain's time. It is tried again after an hour, which leaves no time for a third try.
    let failed_twice = sim.machines().into_iter().filter(|Machine { status, .. }| {
        status.reason.as_ref().is_some_and(|it| &*it.code == "ScaleDownFailed")
            && status.phase_since > Some(START + hours(2))
    });
    sim.ensure(sim.servers().len() == failed_twice.count(), || "a server outlasted the night".to_owned());

    // No lead is long enough for a scaler that keeps crashing.
    sim.calm();
    sim.stop_scaler(0, minutes(3));
    sim.run_for(time_to(&sim, minutes(150)));
    for cloud in CLOUDS {
        let is_ready =
            |machine: &&Machine| &*machine.spec.pool == cloud && machine.status.phase == Phase::Ready;
        let ready = sim.machines().into_iter().filter(is_ready).count();
        sim.ensure(ready == 2, || format!("pool {cloud} has {ready} Ready nodes in the morning"));
    }
    sim.run_for(minutes(10));
    sim.ensure(sim.all_running(), || "pods are still pending".to_owned());
    sim.ensure_nothing_leaked();
}

#[test]
fn no_mix_of_faults_keeps_a_pool_from_following_its_schedule() {
    for_each_seed(12, stormy_night);
}

/// Pools that start new pods first and soak are paused, and have nodes replaced, in the middle of it all.
fn storm_with_an_operator(seed: u64) {
    let mut sim = world(seed);
    sim.faults.chance = [0.05, 0.15][seed as usize % 2];
    for cloud in CLOUDS {
        sim.edit_pool(cloud, |pool| {
            let rules = &mut pool.disruption;
            (rules.surge, rules.old_node_first_at_cap, rules.soak_time) = (true, true, minutes(3));
        });
        sim.scale(cloud, 3);
    }
    for _ in 0..12 {
        upset(&mut sim);
        let lull = seconds(sim.rng.random_range(1..120));
        sim.run_for(lull);
        let cloud = *CLOUDS.choose(&mut sim.rng).unwrap();
        match any_machine(&mut sim).filter(|_| sim.rng.random()) {
            Some((machine, ..)) => sim.delete_machine_with(&machine, Replacement::Always),
            None => {
                sim.edit_pool(cloud, |pool| {
                    pool.paused_by_user = Some(Reason::new("PoolPaused", "it is paused"))
                });
                sim.after(lull * 3, move |sim| sim.edit_pool(cloud, |pool| pool.paused_by_user = None));
            }
        }
    }
    sim.calm();
    let_drains_finish(&mut sim);
    // The pods of a node that a person removed may need another, and a replacement waits at a cap for ever.
    for cloud in CLOUDS {
        sim.edit_pool(cloud, |pool| (pool.max_monthly_cost, pool.max_nodes) = (None, 8));
    }
    sim.run_for(minutes(25));
    let is_settled = |machine: &&Machine| machine.status.phase == Phase::Ready && !machine.deletion_requested;
    sim.wait_for("every pod to run and every Machine to settle", hours(2), |sim| {
        sim.all_running() && sim.machines().iter().all(is_settled)
    });
    sim.ensure_nothing_leaked();
}

#[test]
fn no_mix_of_faults_loses_track_of_a_pause_or_a_replacement() {
    for_each_seed(6, storm_with_an_operator);
}

/// Each pod of `counted` claims a node's only device. One pod too many is held back by the pool's addresses.
fn storm_with_devices(seed: u64) {
    let mut sim = world(seed);
    sim.faults.chance = [0.05, 0.15, 0.3][seed as usize / 3 % 3];
    (sim.cluster.driver.per_node, sim.cluster.driver.starts_after) = (1, seconds(seed % 200));
    let has_addresses = seed.is_multiple_of(2);
    sim.edit_pool("counted", |pool| {
        let only = pool.offerings[0].clone();
        pool.devices.insert(only.id.server_type.clone(), vec![(devices::gpu(), 1)]);
        let addresses = FixedAddresses { count: COUNTED_PODS as u32, ..FixedAddresses::default() };
        pool.addresses.extend(has_addresses.then(|| (only.id.location.clone(), addresses)));
        pool.offerings = vec![only];
    });
    sim.deploy(Workload { claims_device: true, ..Workload::new("training", 0, 100, 64).in_pool("counted") });
    sim.scale("training", COUNTED_PODS + usize::from(has_addresses));
    for _ in 0..15 {
        upset(&mut sim);
        sim.scale("counted", 0);
        let lull = seconds(sim.rng.random_range(1..90));
        if sim.run_until(lull, has_duplicate) {
            sim.fail("a device was bought twice, or a server without an address");
        }
    }
    sim.calm();
    let_drains_finish(&mut sim);
    sim.scale("training", COUNTED_PODS);
    sim.run_for(minutes(25));
    sim.wait_for("every pod to run and every Machine to settle", hours(1), |sim| {
        sim.all_running() && sim.machines().iter().all(|machine| machine.status.phase == Phase::Ready)
    });
    sim.ensure_nothing_leaked();
}

#[test]
fn no_mix_of_faults_buys_a_device_twice_or_more_servers_than_addresses() {
    for_each_seed(24, storm_with_devices);
}

/// Pool `counted` gets one node for a queued workload and one for a buffer, and none for a request that it cannot meet.
fn storm_with_demand(seed: u64) {
    let mut sim = world(seed);
    sim.faults.chance = [0.05, 0.15, 0.3][seed as usize / 3 % 3];
    sim.edit_pool("counted", |pool| (pool.max_nodes, pool.offerings) = (4, pool.offerings[..1].to_vec()));
    let cpu_millis = sim.cluster.pools["counted"].pool.offerings[0].node.allocatable.cpu_millis - 100;
    let filling = |name, replicas| Workload::new(name, replicas, cpu_millis, 64).in_pool("counted");
    sim.enqueue("too-large", &[filling("too-large", 5)]);
    sim.enqueue("small", &[filling("small", 1)]);
    sim.buffer("spare", &filling("spare", 1));
    for _ in 0..15 {
        upset(&mut sim);
        sim.scale("counted", 0);
        let lull = seconds(sim.rng.random_range(1..90));
        if sim.run_until(lull, has_duplicate) {
            sim.fail("room was bought twice, or for a request that cannot be met");
        }
    }
    sim.calm();
    let_drains_finish(&mut sim);
    sim.run_for(minutes(25));
    let counted = |sim: &Sim| sim.machines().iter().filter(|it| &*it.spec.pool == "counted").count();
    sim.wait_for("the queued pod and the buffer to have their nodes", hours(1), |sim| {
        let is_settled = sim.machines().iter().all(|machine| machine.status.phase == Phase::Ready);
        is_settled
            && sim.all_running()
            && sim.demand_is("small", "BookingExpired")
            && counted(sim) == COUNTED_PODS
    });
    sim.ensure(!sim.demand_is("too-large", "Provisioned"), || "a request was given half its room".to_owned());
    sim.ensure_nothing_leaked();

    sim.scale("small", 0);
    ["too-large", "small", "spare"].into_iter().for_each(|name| sim.delete_demand(name));
    sim.wait_for("an empty pool", hours(2), |sim| counted(sim) == 0);
}

#[test]
fn no_mix_of_crashes_and_faults_buys_twice_or_by_halves_for_requests_and_buffers() {
    for_each_seed(30, storm_with_demand);
}

#[test]
fn a_day_of_churn_leaves_memory_flat() {
    let mut sim = Sim::new(7);
    let mut workers = pool("workers", PER_SECOND);
    workers.disruption.budget = slipway_planner::Budget::Percent(100);
    sim.add_pool(workers);
    sim.deploy(loners("web", 0));
    // All of it is printed, so the length of the print measures whatever any stage keeps.
    let mut sizes = Vec::new();
    for round in 0..48 {
        sim.cloud(PER_SECOND).sold_out = (round % 2 == 0).then(|| "small".into()).into_iter().collect();
        sim.scale("web", 8);
        sim.run_for(minutes(10));
        sim.scale("web", 1);
        sim.run_for(minutes(20));
        sizes.push(format!("{:?}", sim.scalers[0].memory()).len());
        sim.inject(Call::Launch, Fault::LoseReply);
        sim.inject(Call::StoreStatus, Fault::Refuse(CloudErrorKind::Transient));
    }
    assert!(sim.bought().count() > 300);
    let (early, late) = sizes.split_at(8);
    assert!(late.iter().max().unwrap() * 10 <= early.iter().max().unwrap() * 11, "{sizes:?}");
}
