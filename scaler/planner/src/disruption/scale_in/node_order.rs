//! Which nodes should go next.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::disruption::candidate::reschedulable_pods;
use crate::disruption::cost::price_in_cores;
use crate::disruption::paid_hour::hour_end;
use crate::model::{Member, Name, Node, Pool, Time};
use crate::pass::Pass;
use crate::protection::{self, PodRules};

/// Only the pods of this many nodes get a cost.
const MOST_NODES: usize = 50;
/// Each change of the order costs writes, so it stands for this long unless nodes come or go.
const RANK_EVERY: Duration = Duration::from_mins(5);
/// An hour that is paid for counts like this many more pods on each core.
const PODS_PER_CORE_AND_PAID_HOUR: f64 = 0.1;

/// The nodes of the pools with `steerScaleIn`, with the first to go first.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct NodeOrder {
    nodes: Vec<Name>,
    ranked_at: Time,
}

impl NodeOrder {
    pub fn update(&mut self, pass: &Pass) {
        let members = pass.fleet.members.iter().filter_map(|member| {
            let pool = member.pool.filter(|pool| pool.disruption.steer_scale_in)?;
            Some((member, pool, member.node?))
        });
        let mut members: Vec<_> = members.collect();
        let known: BTreeSet<&Name> = self.nodes.iter().collect();
        let is_same = members.len() == known.len() && members.iter().all(|(.., it)| known.contains(&it.name));
        if is_same && pass.now < self.ranked_at + RANK_EVERY {
            return;
        }
        members.sort_by_cached_key(|&(member, pool, node)| {
            (!member.is_leaving(), is_kept(pass, pool, node), pool.weight, effort(pass, member, pool, node))
        });
        self.nodes = members.into_iter().map(|(.., node)| node.name.clone()).collect();
        self.ranked_at = pass.now;
    }

    /// All are below zero, so pods on other nodes go last. They count from the far end, so that the nodes which stay
    /// keep theirs while the first ones come and go.
    pub fn costs(&self) -> FxHashMap<&str, i32> {
        self.nodes.iter().take(MOST_NODES).rev().zip(1..).map(|(node, rank)| (&**node, -rank)).collect()
    }
}

/// Whether the node would stay even without its ReplicaSets' pods.
fn is_kept(pass: &Pass, pool: &Pool, node: &Node) -> bool {
    let (snapshot, now) = (pass.snapshot, pass.now);
    let priority_cutoff = snapshot.settings.priority_cutoff;
    let rules =
        PodRules { disruption: &pool.disruption, priority_cutoff, budgets: &snapshot.pod_budgets, now };
    let mut others = pass.fleet.pods_on(&node.name).iter().filter(|pod| pod.shape.eviction.returns_late);
    !pool.disruption.shrink
        || protection::by_annotation(node, now).is_some()
        || others.any(|pod| rules.blocker(pod).is_some())
}

/// How far the node is from being empty when it matters: its pods for its price, and the rest of its paid hour.
fn effort(pass: &Pass, member: &Member, pool: &Pool, node: &Node) -> i64 {
    let pods = reschedulable_pods(pass, pool, node).len() as f64;
    let cores = price_in_cores(pool, member.machine, node);
    let is_hourly = member.machine.spec.price.as_ref().is_some_and(|price| price.billed_by_the_hour);
    let launched = member.status.launched_at.filter(|_| is_hourly && pool.disruption.hold_paid_hour);
    let paid = launched.map_or(Duration::ZERO, |launched| hour_end(launched, pass.now).since(pass.now));
    ((pods / cores + PODS_PER_CORE_AND_PAID_HOUR * paid.as_secs_f64() / 3600.0) * 1000.0) as i64
}
