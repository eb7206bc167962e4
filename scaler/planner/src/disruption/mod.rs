//! The stage that decides which nodes go, and says why the others stay.
//!
//! Each step takes the nodes that the ones before it have left, most urgent first: deleted Machines, replacements
//! under way, repair, schedules, removal of unneeded nodes, drift, and last consolidation onto cheaper nodes.

mod backoff;
mod blockers;
mod budgets;
mod candidate;
mod cluster_minimums;
mod consolidation;
mod cost;
mod deleted;
mod disruptor;
mod drain_without_room;
mod drift;
mod evaluation;
mod eviction_cost;
mod fingerprint;
mod images;
mod lower_bound;
mod memory;
mod old_node_first;
mod outdated;
mod paid_hour;
mod paused;
mod placeholders;
mod pod_budgets;
mod pool_state;
mod proven;
mod recent_moves;
mod removal;
mod repair;
mod replacement;
mod replacement_search;
mod rescheduling;
mod roll_order;
mod scale_in;
mod scheduled;
mod soak;
mod surge;
mod waiting;
mod waste;

use std::collections::BTreeSet;

use crate::lifecycle::LifecycleMemory;
use crate::model::Subject;
use crate::pass::Pass;
use crate::provisioning::{Capacities, Offerings};
use crate::scheduling::SimulatedCluster;
use candidate::Candidate;
use disruptor::Disruptor;
use fingerprint::Fingerprint;
pub(crate) use images::judge_images;
pub(crate) use memory::DisruptionMemory;
use pod_budgets::PodBudgets;
use pool_state::PoolState;

pub(crate) fn run<'a>(
    pass: &mut Pass<'a>,
    memory: &mut DisruptionMemory,
    lifecycle: &mut LifecycleMemory,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
) {
    if pass.snapshot.uninstalling {
        return;
    }
    memory.recent_moves.update(pass);
    let nodes = Candidate::all(pass, cluster);
    let mut disruptor = Disruptor {
        pod_budgets: PodBudgets::new(&pass.snapshot.pod_budgets),
        capacities: Capacities::new(pass.snapshot),
        pool_states: PoolState::of_each_pool(pass, memory),
        fingerprint: Fingerprint::new(pass, cluster),
        keep_cached_answers_for: Vec::new(),
        keep_waiting: BTreeSet::new(),
        fit_checks: 0,
        pass,
        memory,
        lifecycle,
        cluster,
        offerings,
    };
    disruptor.review_moves();
    disruptor.reserve_room();
    let nodes = disruptor.skip_paused(nodes);
    let nodes = disruptor.drain_deleted(nodes);
    let nodes = disruptor.finish_replacements(nodes);
    let nodes = disruptor.repair(nodes);
    let nodes = disruptor.mark_blocked(nodes);
    let nodes = disruptor.shrink_to_schedules(nodes);
    let nodes = disruptor.remove_unneeded(nodes);
    let nodes = disruptor.replace_drifted(nodes);
    for node in disruptor.consolidate(nodes) {
        if let Some(reason) = disruptor.last_word(&node) {
            disruptor.pass.inform(Subject::Node(node.node.name.clone()), reason);
        }
    }
    disruptor.end_needless_waits();
    disruptor.keep_pods_off_unneeded_nodes();
}

/// Asks for the writes to pods that drains and scale-in need. Unlike [`run`], it also has work during an uninstall.
pub(crate) fn change_pods(pass: &mut Pass, memory: &mut DisruptionMemory) {
    surge::run(pass);
    scale_in::run(pass, &mut memory.scale_in);
}
