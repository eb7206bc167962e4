//! Weighing a saving against the pods that it moves.

use std::time::Duration;

use super::candidate::Candidate;
use super::cost::price_in_cores;
use super::disruptor::Disruptor;
use super::paid_hour::clock;
use crate::lifecycle;
use crate::model::{Pod, Reason, ReasonCode, counted};

/// In a pool that has just grown, a saving is expected to last this long...
const SHORTEST_SAVING: Duration = Duration::from_hours(1);
/// ...and twice as long for each such span without growth, so that a steady pool ends up well packed.
const DOUBLES_EVERY: Duration = Duration::from_hours(3);
/// A swap fits the nodes to the load of the moment, which the next morning mostly undoes. So its evictions count more.
const SWAP_WEIGHT: f64 = 4.0;

impl<'a> Disruptor<'_, 'a> {
    /// The scheduler prefers the emptiest nodes, which are the next to go, so pods that land there must move again.
    pub(super) fn keep_pods_off_unneeded_nodes(&mut self) {
        let members = self.pass.fleet.members.iter().filter(|member| {
            let minds_evictions =
                member.pool.is_some_and(|pool| !pool.disruption.eviction_cooldown.is_zero());
            minds_evictions && member.status.used && self.memory.is_removable(&member.machine.name)
        });
        let machines = members.map(|member| member.machine.name.clone()).collect();
        lifecycle::avoid_nodes(self.pass, self.lifecycle, machines);
    }

    /// Whether the node may be drained to save money, although some of its pods came from another drain.
    pub(super) fn has_no_pod_just_moved(&mut self, node: &Candidate<'a>) -> Result<(), Reason> {
        let cooldown = node.pool.disruption.eviction_cooldown;
        let young = self.pods_to_evict(node).filter(|pod| self.pass.now < pod.created + cooldown);
        let moved = young.filter(|pod| self.memory.recent_moves.has_moved(pod));
        let Some(pod) = moved.max_by_key(|pod| pod.created) else { return Ok(()) };
        let until = pod.created + cooldown;
        self.wait_until(Some(until), || {
            let message =
                format!("pod {} has just been moved, and is left alone until {}", pod.key, clock(until));
            Reason::of(ReasonCode::PodJustMoved, message)
        })
    }

    /// Whether saving the node's whole price makes up for evicting its pods.
    pub(super) fn is_worth_evictions(&self, node: &Candidate<'a>) -> Result<(), Reason> {
        if self.share_lost_to_evictions(&[node]) <= 1.0 {
            return Ok(());
        }
        let message = format!(
            "even if they fit elsewhere, evicting {} costs more than it saves; see the pool's evictionCost",
            counted(self.pods_to_evict(node).count(), "pod")
        );
        Err(Reason::of(ReasonCode::NotWorthEvictions, message))
    }

    /// The share of their price that replacing these nodes must save.
    pub(super) fn least_saving(&self, nodes: &[&Candidate<'a>]) -> f64 {
        let percent = nodes.first().map_or(0, |node| node.pool.disruption.min_saving_percent);
        (SWAP_WEIGHT * self.share_lost_to_evictions(nodes)).max(f64::from(percent) / 100.0)
    }

    /// What evicting the nodes' pods costs, as a share of what the nodes cost while the saving lasts.
    fn share_lost_to_evictions(&self, nodes: &[&Candidate<'a>]) -> f64 {
        let Some(first) = nodes.first() else { return 0.0 };
        let pods: usize = nodes.iter().map(|node| self.pods_to_evict(node).count()).sum();
        let cores: f64 = nodes.iter().map(|it| price_in_cores(it.pool, it.machine, it.node)).sum();
        let steady_for = self.pass.now.since(self.pool_state(first.pool).grew.unwrap_or(first.launched));
        let lasts = SHORTEST_SAVING.as_secs_f64() * steady_for.div_duration_f64(DOUBLES_EVERY).exp2();
        first.pool.disruption.eviction_cost.as_secs_f64() * pods as f64 / (cores * lasts)
    }

    /// A Job's pods are waited for instead.
    fn pods_to_evict(&self, node: &Candidate<'a>) -> impl Iterator<Item = &'a Pod> {
        let rules = self.pod_rules(node.pool);
        node.reschedulable_pods.iter().copied().filter(move |pod| rules.running_job(pod).is_none())
    }
}
