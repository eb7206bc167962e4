//! Empty and underused nodes go, unless something keeps them.

use slipway_planner::{Budget, EvictionTraits, Owner, PodMatch, Window};
use slipway_sim::{PER_SECOND, START, hours, resources, seconds};

use super::*;

fn small(replicas: usize) -> Workload {
    Workload::new("small", replicas, 500, 512)
}

/// One node whose only pod would fit on a static node.
fn spare_node_with(workload: Workload) -> Sim {
    let mut sim = started(plain_pool(PER_SECOND), [workload]);
    sim.add_static_node("static", None, 4);
    sim
}

fn evictable(safe_to_evict: Option<bool>, local_storage: bool) -> EvictionTraits {
    EvictionTraits { safe_to_evict, local_storage, ..small(1).eviction }
}

#[test]
fn an_empty_node_goes_once_it_has_been_idle_for_long_enough_whatever_its_daemons() {
    let mut sim = started(plain_pool(PER_SECOND), [big(1), Workload::daemon("logs", 100, 64)]);
    set(&mut sim, |rules| rules.idle_after = minutes(7));
    sim.scale("big", 0);
    let waited = await_servers(&mut sim, 0, 8);
    assert!(waited >= minutes(7), "{waited:?}");
    assert!(!sim.said("Empty").is_empty());
    sim.run_for(minutes(5));
    sim.ensure_nothing_leaked();
}

#[test]
fn a_node_that_is_needed_again_starts_its_idle_time_anew() {
    let mut sim = full(PER_SECOND, 1);
    set(&mut sim, |rules| rules.idle_after = minutes(7));
    for replicas in [0, 1, 0, 1, 0] {
        sim.scale("big", replicas);
        sim.run_for(minutes(5));
    }
    assert_eq!((sim.servers().len(), sim.bought().count()), (1, 1));
}

#[test]
fn underused_nodes_are_packed_together_and_then_stay_put() {
    let mut sim = full(PER_SECOND, 9);
    sim.deploy(Workload { max_unavailable: Some(1), ..small(9) });
    sim.run_for(minutes(1));
    sim.scale("big", 0);
    await_servers(&mut sim, 2, 30);
    assert_stays(&mut sim, "NoRoomElsewhere");
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 9);
}

/// There is room elsewhere for all three pods, but not once the small ones have been spread over both nodes.
fn tight(edit: impl FnOnce(&mut Workload)) -> Sim {
    let mut large = Workload::new("b", 1, 2000, 64);
    edit(&mut large);
    let mut sim = started(plain_pool(PER_SECOND), [Workload::new("a", 2, 900, 64), large]);
    sim.add_static_node("one", None, 2);
    sim.add_static_node("two", None, 2);
    sim
}

#[test]
fn a_drain_evicts_large_pods_first_so_that_a_tight_fit_works() {
    let mut sim = tight(|_| {});
    sim.stats.waits.clear();
    await_servers(&mut sim, 0, 10);
    sim.wait_for("the pods", minutes(1), Sim::all_running);
    assert!(sim.stats.waits.iter().all(|wait| *wait < seconds(1)));
}

#[test]
fn a_node_stays_if_only_a_packing_that_the_scheduler_might_not_find_empties_it() {
    assert_stays(&mut tight(|large| large.eviction.returns_late = true), "NoRoomElsewhere");
    assert_stays(&mut tight(|large| large.max_unavailable = Some(1)), "NoRoomElsewhere");
}

#[test]
fn each_blocking_rule_keeps_a_node_and_names_the_pod() {
    for (workload, reason) in [
        (Workload { eviction: evictable(Some(false), false), ..small(1) }, "NotSafeToEvict"),
        (Workload { eviction: evictable(None, true), ..small(1) }, "LocalStorage"),
        (Workload { owner: Owner::Nobody, ..small(1) }, "PodWithoutController"),
        (Workload { owner: Owner::Custom, ..small(1) }, "UnknownController"),
        (Workload { max_unavailable: Some(0), ..small(1) }, "PodDisruptionBudget"),
        (
            Workload { max_unavailable: Some(0), eviction: evictable(Some(true), false), ..small(1) },
            "PodDisruptionBudget",
        ),
        (small(1).in_pool(POOL), "NoRoomElsewhere"),
    ] {
        let mut sim = spare_node_with(workload);
        assert_stays(&mut sim, reason);
        assert!(sim.said(reason)[0].contains("default/small-"), "{reason}");
    }
}

#[test]
fn the_annotation_or_the_pool_s_settings_lift_the_blocking_rules() {
    let awkward = |safe| Workload {
        namespace: "kube-system".into(),
        owner: Owner::Custom,
        eviction: evictable(safe, true),
        ..small(1)
    };
    await_servers(&mut spare_node_with(awkward(Some(true))), 0, 10);

    let mut sim = spare_node_with(awkward(None));
    set(&mut sim, |rules| {
        (rules.kept_by_system_pods, rules.kept_by_local_storage, rules.kept_by_custom_controllers) =
            (false, false, false);
    });
    await_servers(&mut sim, 0, 10);
}

#[test]
fn a_system_pod_keeps_its_node_for_an_hour_unless_it_has_a_budget() {
    let system = Workload { namespace: "kube-system".into(), ..small(1) };
    await_servers(&mut spare_node_with(Workload { max_unavailable: Some(1), ..system.clone() }), 0, 10);

    let mut sim = spare_node_with(system);
    assert!(await_servers(&mut sim, 0, 70) > minutes(57));
    assert_eq!(sim.said("SystemPod").len(), 1);
}

#[test]
fn an_annotated_node_and_one_in_a_planned_reboot_stay_though_empty() {
    let mut sim = full(PER_SECOND, 2);
    let [annotated, rebooting] = <[Name; 2]>::try_from(nodes(&sim)).unwrap();
    sim.edit_node(&annotated, |node| node.scale_down_disabled = true);
    sim.edit_node(&rebooting, |node| (node.planned_reboot, node.cordoned) = (true, true));
    sim.scale("big", 0);
    assert_stays(&mut sim, "ScaleDownDisabled");
    assert_eq!(sim.said("PlannedReboot").len(), 1);
}

#[test]
fn a_node_that_someone_has_cordoned_is_given_time_to_come_back() {
    let mut sim = full(PER_SECOND, 1);
    set(&mut sim, |rules| rules.idle_after = seconds(10));
    sim.edit_node(&nodes(&sim)[0], |node| node.cordoned = true);
    sim.scale("big", 0);
    assert!(await_servers(&mut sim, 0, 11) >= minutes(10));
}

#[test]
fn ignored_pods_let_a_pool_reach_zero_but_not_from_under_the_scaler() {
    let with_dns = || {
        let dns = Workload { namespace: "kube-system".into(), max_unavailable: Some(0), ..small(1) };
        let ignored = PodMatch { namespace: Some("kube-system".into()), selector: dns.selector() };
        let mut sim = started(plain_pool(PER_SECOND), [big(1), dns]);
        set(&mut sim, |rules| rules.ignored_pods = vec![ignored]);
        sim.scale("big", 0);
        sim
    };
    let mut sim = with_dns();
    sim.run_for(hours(1));
    assert_eq!((sim.servers().len(), sim.bought().count()), (0, 1));

    let mut sim = with_dns();
    sim.scalers[0].settings.own_node = Some(nodes(&sim)[0].clone());
    assert_stays(&mut sim, "PodDisruptionBudget");
}

#[test]
fn the_pending_successor_of_an_ignored_pod_does_not_call_off_the_drain() {
    let dns = Workload { shutdown: seconds(20), ..small(1) };
    let ignored = PodMatch { namespace: None, selector: dns.selector() };
    let mut sim = started(plain_pool(PER_SECOND), [big(1), dns]);
    set(&mut sim, |rules| rules.ignored_pods = vec![ignored]);
    sim.scale("big", 0);
    sim.run_for(hours(1));
    assert_eq!(sim.said("DrainCancelled"), [""; 0]);
    assert_eq!((sim.servers().len(), sim.bought().count()), (0, 1));
}

#[test]
fn the_scaler_s_own_node_goes_only_once_its_pod_has_somewhere_to_go() {
    let mut sim = started(plain_pool(PER_SECOND), [small(1)]);
    sim.scalers[0].settings.own_node = Some(nodes(&sim)[0].clone());
    assert_stays(&mut sim, "NoRoomElsewhere");
    sim.add_static_node("static", None, 4);
    await_servers(&mut sim, 0, 10);
}

#[test]
fn a_pool_shrinks_to_its_minimum_or_its_headroom_and_no_further() {
    let mut sim = full(PER_SECOND, 5);
    sim.edit_pool(POOL, |pool| (pool.min_nodes, pool.disruption.budget) = (3, Budget::Nodes(10)));
    sim.scale("big", 0);
    await_servers(&mut sim, 3, 10);
    assert_stays(&mut sim, "AtMinimum");

    sim.edit_pool(POOL, |pool| (pool.min_nodes, pool.headroom) = (0, vec![(resources(1500, 512), 3)]));
    await_servers(&mut sim, 2, 10);
    assert_stays(&mut sim, "Headroom");
}

#[test]
fn exactly_as_many_nodes_leave_at_once_as_the_budget_allows() {
    for (budget, expected) in [(Budget::Nodes(1), 1), (Budget::Nodes(3), 3), (Budget::Percent(50), 5)] {
        let mut sim = full(PER_SECOND, 10);
        set(&mut sim, |rules| rules.budget = budget);
        sim.scale("big", 0);
        let mut most = 0;
        sim.wait_for("no server", minutes(30), |sim| {
            most = most.max(in_phase(sim, Phase::Draining));
            sim.servers().is_empty()
        });
        assert_eq!(most, expected, "{budget:?}");
    }
}

#[test]
fn a_budget_of_zero_or_shrinking_turned_off_keeps_every_node() {
    let mut sim = full(PER_SECOND, 1);
    sim.scale("big", 0);
    set(&mut sim, |rules| rules.budget = Budget::Nodes(0));
    assert_stays(&mut sim, "NoBudget");
    set(&mut sim, |rules| *rules = Disruption { shrink: false, ..Disruption::default() });
    assert_stays(&mut sim, "ShrinkingOff");
}

#[test]
fn nodes_leave_only_within_a_window() {
    let mut sim = full(PER_SECOND, 1);
    set(&mut sim, |rules| rules.windows = vec![Window { start: hours(3), length: hours(1) }]);
    sim.scale("big", 0);
    assert_stays(&mut sim, "OutsideWindow");
    await_servers(&mut sim, 0, 60);
    assert_eq!(sim.now().since(START).as_secs() / 60, 180);
}

#[test]
fn with_upstream_s_settings_only_nodes_under_half_full_go_and_one_at_a_time() {
    let mut sim = full(PER_SECOND, 4);
    set(&mut sim, |rules| *rules = Disruption::upstream());
    sim.deploy(Workload { shutdown: seconds(20), ..small(4) });
    sim.run_for(seconds(10));
    sim.add_static_node("static", None, 64);
    sim.scale("big", 1);
    let waited = sim.wait_for("one server", minutes(15), |sim| {
        assert!(
            sim.cluster
                .pods()
                .filter(|pod| pod.key.name.starts_with("small") && pod.terminating.is_some())
                .count()
                <= 1
        );
        sim.servers().len() == 1
    });
    assert!(waited > minutes(10));
    assert_stays(&mut sim, "WellUsed");
}

#[test]
fn a_pool_does_not_shrink_just_after_it_has_grown() {
    let mut sim = full(PER_SECOND, 1);
    set(&mut sim, |rules| rules.delay_after_add = minutes(30));
    sim.scale("big", 0);
    await_servers(&mut sim, 0, 30);
    assert_eq!(sim.now().since(START).as_secs() / 60, 30);
}

#[test]
fn a_settled_cluster_asks_for_no_pass() {
    for cloud in [PER_SECOND, slipway_sim::HOURLY] {
        let mut sim = started(slipway_sim::pool(POOL, cloud), [big(12), small(7)]);
        sim.run_for(hours(20));
        sim.scalers[0].sync_interval = hours(100);
        sim.run_for(hours(2));
        let before = sim.stats.passes;
        sim.run_for(hours(5));
        assert_eq!(sim.stats.passes - before, 1, "{cloud}: only the one that starts a run");
    }
}

#[test]
fn pods_that_only_seem_to_fit_elsewhere_are_moved_ever_more_rarely() {
    let mut sim = spare_node_with(small(1));
    let end = sim.now() + hours(24);
    // The room is gone whenever it is wanted.
    while sim.run_until(end.since(sim.now()), |sim| in_phase(sim, Phase::Draining) > 0) {
        sim.edit_node("static", |node| node.cordoned = true);
        sim.run_for(minutes(2));
        sim.edit_node("static", |node| node.cordoned = false);
    }
    assert!(sim.all_running());
    assert_eq!(sim.bought().count(), 1);
    assert_eq!(
        sim.said("DrainCancelled").iter().filter(|it| it.starts_with("the drain")).count(),
        6,
        "two quick tries, then after one, two, four and eight hours"
    );
    assert!(!sim.said("MovedInVain").is_empty());
}

#[test]
fn a_planner_that_is_told_of_a_back_off_keeps_the_node_for_the_same_reason() {
    use slipway_planner::{Action, Memory, Reason, Subject, plan};

    let mut sim = spare_node_with(small(1));
    let mut snapshot = sim.snapshot_of_leader();
    std::sync::Arc::make_mut(&mut snapshot.pools[0]).disruption.idle_after = minutes(0);
    let now = sim.now() + hours(1);
    let is_step = |action: &Action| matches!(action, Action::Advance { .. });
    let mut memory = Memory::default();
    assert!(plan(&snapshot, &memory, now).actions.iter().any(is_step), "without it, the node goes");

    let (machine, reason) = (&snapshot.machines[0], Reason::new("MovedInVain", "its pods found no node"));
    memory.inherit_backoffs([(machine.name.clone(), reason.clone())]);
    let told = plan(&snapshot, &memory, now);
    assert!(!told.actions.iter().any(is_step));
    let node = Subject::Node(machine.status.node.clone().unwrap());
    assert!(told.notices.iter().any(|it| it.subject == node && it.reason == reason), "{:?}", told.notices);
}
