//! Stale nodes are replaced, new node first, and a bad image or a cap stops that safely.

use slipway_planner::{Budget, EvictionTraits};
use slipway_sim::{HOURLY, IMAGE, START, hours, seconds};

use super::*;

const NEW: &str = "image-2";

fn publish(sim: &mut Sim, image: &str) {
    sim.edit_pool(POOL, |pool| pool.offerings[0].images.insert(0, image.into()));
}

fn made_from(sim: &Sim, image: &str) -> usize {
    sim.servers().into_iter().filter(|server| server.image.as_deref() == Some(image)).count()
}

#[track_caller]
fn await_all_replaced(sim: &mut Sim, limit_minutes: u64) {
    let old = nodes(sim);
    sim.wait_for("new nodes", minutes(limit_minutes), |sim| {
        let now = nodes(sim);
        now.len() == old.len() && !now.iter().any(|node| old.contains(node)) && sim.all_running()
    });
}

#[test]
fn a_newer_image_rolls_the_pool_after_one_trial_node_and_within_its_budget() {
    let mut sim = full(HOURLY, 8);
    set(&mut sim, |rules| rules.budget = Budget::Nodes(3));
    sim.stats.waits.clear();
    publish(&mut sim, NEW);
    sim.wait_for("the first drain", minutes(5), |sim| in_phase(sim, Phase::Draining) > 0);
    assert_eq!(made_from(&sim, NEW), 1);
    assert!(nodes(&sim).iter().all(|node| sim.cluster.nodes[node].ready));
    assert_eq!(sim.condition(POOL, "Rolling"), Some("nodes left to replace: 7"));

    let mut most = 0;
    sim.wait_for("the end", minutes(20), |sim| {
        most = most.max(sim.servers().len());
        made_from(sim, IMAGE) == 0
    });
    assert_eq!((most, made_from(&sim, NEW), sim.bought().count()), (11, 8, 16));
    assert!(sim.stats.waits.iter().all(|wait| *wait < seconds(1)), "a pod was left without a node");
    assert_stays(&mut sim, "NewImage");
    assert_eq!(sim.condition(POOL, "Rolling"), None);
}

#[test]
fn an_image_that_the_cloud_picks_at_launch_rolls_nothing() {
    let mut sim = full(HOURLY, 2);
    sim.edit_pool(POOL, |pool| pool.offerings[0].images = vec!["".into()]);
    sim.run_for(hours(2));
    assert_eq!((made_from(&sim, IMAGE), sim.bought().count()), (2, 2));
}

#[test]
fn a_bad_image_stops_the_rollout_and_the_pool_grows_on_the_last_good_one() {
    let mut sim = full(HOURLY, 3);
    set(&mut sim, |rules| rules.budget = Budget::Nodes(3));
    let old = nodes(&sim);
    sim.faults.broken_images.insert(NEW.into());
    publish(&mut sim, NEW);
    sim.run_for(minutes(20));
    sim.stop_scaler(0, seconds(15));
    sim.run_for(hours(2));
    assert_eq!((nodes(&sim), sim.bought().count(), sim.stats.evictions), (old, 4, 0));
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains(NEW));

    sim.scale("big", 4);
    sim.wait_for("the new pod", minutes(2), Sim::all_running);
    assert_eq!(made_from(&sim, IMAGE), 4);

    publish(&mut sim, "image-3");
    await_all_replaced(&mut sim, 20);
    assert_eq!((made_from(&sim, "image-3"), sim.condition(POOL, "RolloutBlocked")), (4, None));
}

#[test]
fn an_image_on_which_daemons_do_not_start_is_bad_too() {
    let mut sim = started(plain_pool(HOURLY), [big(2), Workload::daemon("storage", 10, 16)]);
    let old = nodes(&sim);
    sim.deploy(Workload { startup: hours(100), ..Workload::daemon("storage", 10, 16) });
    publish(&mut sim, NEW);
    sim.run_for(hours(3));
    assert_eq!((nodes(&sim), sim.bought().count()), (old, 3));
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains(NEW));
}

#[test]
fn an_image_that_has_worked_is_not_blamed_for_an_outage() {
    let mut sim = full(HOURLY, 1);
    publish(&mut sim, NEW);
    await_all_replaced(&mut sim, 10);
    sim.faults.broken_images.insert(NEW.into());
    sim.scale("big", 2);
    sim.run_for(minutes(25));
    assert!(!sim.said("ScaleUpTimedOut").is_empty());
    assert_eq!(sim.cluster.pools[POOL].record.bad_images, []);
}

#[test]
fn a_changed_pool_rolls_but_a_new_way_of_hashing_it_does_not() {
    let mut sim = full(HOURLY, 2);
    sim.edit_pool(POOL, |pool| pool.hash = "2:other".into());
    assert_stays(&mut sim, "NoRoomElsewhere");
    sim.edit_pool(POOL, |pool| pool.hash = "1:other".into());
    await_all_replaced(&mut sim, 10);
    assert_stays(&mut sim, "PoolChanged");
}

#[test]
fn a_node_whose_type_is_no_longer_offered_is_replaced_by_several_smaller_ones() {
    let mut sim = started(plain_pool(HOURLY), [Workload::new("web", 3, 1200, 512)]);
    let smaller = pool_of(POOL, vec![offering(HOURLY, "small", 2, 8_800)]);
    sim.edit_pool(POOL, |pool| *pool = Pool { hash: "1:smaller".into(), ..smaller });
    sim.stats.waits.clear();
    sim.wait_for("small nodes", minutes(10), |sim| types(sim) == ["small"; 3] && sim.all_running());
    assert!(sim.stats.waits.iter().all(|wait| *wait < seconds(1)));
}

#[test]
fn nodes_are_replaced_at_their_maximum_age_even_empty_ones_that_make_up_the_minimum() {
    let mut sim = started(Pool { min_nodes: 2, ..plain_pool(HOURLY) }, [big(1)]);
    set(&mut sim, |rules| (rules.max_node_age, rules.roll) = (Some(hours(3)), false));
    assert_stays(&mut sim, "AtMinimum");
    await_all_replaced(&mut sim, 60);
    assert!(sim.now().since(START) > hours(3));
    assert_eq!(sim.bought().count(), 4);
}

#[test]
fn nothing_rolls_if_that_is_turned_off() {
    let mut sim = full(HOURLY, 1);
    sim.edit_pool(POOL, |pool| (pool.hash, pool.disruption.roll) = ("1:other".into(), false));
    publish(&mut sim, NEW);
    assert_stays(&mut sim, "NoRoomElsewhere");
}

#[test]
fn at_a_cap_a_rollout_says_that_it_is_blocked_until_the_cap_is_raised() {
    let mut sim = started(Pool { max_nodes: 2, ..plain_pool(HOURLY) }, [big(2)]);
    publish(&mut sim, NEW);
    assert_stays(&mut sim, "AtCap");
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains("maxNodes"));
    sim.edit_pool(POOL, |pool| pool.max_nodes = 3);
    await_all_replaced(&mut sim, 10);
}

#[test]
fn a_pod_that_may_not_be_evicted_blocks_the_rollout_of_its_node_alone() {
    let mut sim = full(HOURLY, 3);
    let eviction = EvictionTraits { safe_to_evict: Some(false), ..EvictionTraits::default() };
    sim.deploy(Workload { eviction, ..Workload::new("pinned", 1, 100, 64) });
    sim.run_for(seconds(10));
    publish(&mut sim, NEW);
    sim.run_for(minutes(10));
    assert_eq!((made_from(&sim, IMAGE), made_from(&sim, NEW)), (1, 2));
    assert_stays(&mut sim, "NotSafeToEvict");
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains("default/pinned-"));
}

#[test]
fn a_replacement_that_cannot_take_the_pods_is_not_bought_again_and_again() {
    let mut sim = full(HOURLY, 1);
    publish(&mut sim, NEW);
    sim.wait_for("the new Node", minutes(2), |sim| sim.cluster.nodes.len() == 3);
    sim.edit_node(&nodes(&sim)[1], |node| node.cordoned = true);
    sim.run_for(minutes(50));
    assert_eq!((sim.bought().count(), sim.stats.evictions), (2, 0));
    assert!(sim.condition(POOL, "RolloutBlocked").unwrap().contains("did not fit"));
}
