//! How many of each pool's nodes are serving, leaving or NotReady, which is what its budget is held against.

use std::collections::BTreeMap;
use std::time::Duration;

use super::candidate::{Candidate, in_planned_reboot};
use super::memory::DisruptionMemory;
use crate::model::{Disruption, DrainWait, Member, Phase, Reason, ReasonCode, Time};
use crate::pass::Pass;

/// A deletion that hangs for longer stops counting against the budget, so that it cannot stall the pool.
const DELETION_ALLOWANCE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(crate) struct PoolState {
    /// Machines that have worked and are not gone: what a share in the budget is a share of.
    pub size: u32,
    /// Healthy nodes that are staying.
    pub serving: u32,
    pub leaving: u32,
    /// Those of the leaving that still have pods.
    pub draining: u32,
    /// Nodes whose replacement is on its way.
    pub being_replaced: u32,
    /// Nodes that are tainted and wait to be drained.
    pub waiting: u32,
    pub unready: u32,
    pub grew: Option<Time>,
    pub drain_failed: Option<Time>,
    /// Set while too many nodes are NotReady at once.
    pub mass_failure: Option<Reason>,
    /// When the last such failure ended.
    pub mass_failure_ended: Option<Time>,
}

impl PoolState {
    pub fn of_each_pool<'a>(
        pass: &mut Pass<'a>,
        memory: &mut DisruptionMemory,
    ) -> BTreeMap<&'a str, PoolState> {
        let pools = &pass.snapshot.pools;
        let mut pool_states: BTreeMap<_, _> =
            pools.iter().map(|pool| (&*pool.name, PoolState::default())).collect();
        let mut all = PoolState::default();
        let mut deletions_lapse = Vec::new();
        for member in &pass.fleet.members {
            if let Some(pool_state) = pool_states.get_mut(&*member.machine.spec.pool) {
                deletions_lapse.extend(pool_state.count(pass, member));
                all.count(pass, member);
            }
        }
        let mut mass_failures = std::mem::take(&mut memory.mass_failures);
        for pool in pools {
            let (pool_state, rules) = (pool_states.entry(&pool.name).or_default(), &pool.disruption);
            pool_state.mass_failure = pool_state
                .detect_mass_failure(rules, "the pool's")
                .or_else(|| all.detect_mass_failure(rules, "all pools'"));
            let earlier = mass_failures.remove(&pool.name);
            pool_state.mass_failure_ended = earlier.map(|lifted| lifted.unwrap_or(pass.now));
            let state = if pool_state.mass_failure.is_some() {
                Some(None)
            } else {
                pool_state.mass_failure_ended.map(Some)
            };
            memory.mass_failures.extend(state.map(|state| (pool.name.clone(), state)));
            if rules.delays_span_pools {
                (pool_state.grew, pool_state.drain_failed) = (all.grew, all.drain_failed);
            }
        }
        deletions_lapse.into_iter().for_each(|time| pass.wake_at(time));
        pool_states
    }

    /// Returns when the member stops counting as leaving, if time alone will do that.
    fn count(&mut self, pass: &Pass, member: &Member) -> Option<Time> {
        let (spec, status) = (&member.machine.spec, &member.status);
        if spec.adopted.is_none() && spec.replaces.is_empty() && !member.is_leaving() {
            self.grew = self.grew.max(Some(member.machine.created));
        }
        if member.gone || status.ready_at.is_none() {
            return None;
        }
        self.size += 1;
        self.waiting += u32::from(DrainWait::of(status).is_some());
        match (status.phase, member.node) {
            _ if member.stuck => {}
            (Phase::Deleting, _) => {
                let lapses = status.phase_since? + DELETION_ALLOWANCE;
                self.leaving += u32::from(pass.now < lapses);
                return Some(lapses);
            }
            (Phase::Draining, node) => {
                let pods = node.map_or(&[][..], |node| pass.fleet.pods_on(&node.name));
                self.leaving += 1;
                self.draining += u32::from(pods.iter().any(|pod| !pod.shape.stays_with_node()));
            }
            (_, Some(node)) if node.ready || in_planned_reboot(pass, node) => self.serving += 1,
            _ => self.unready += 1,
        }
        let undone = [ReasonCode::ScaleDownFailed, ReasonCode::DrainCancelled, ReasonCode::DeleteFailed];
        if undone.into_iter().any(|code| status.has_reason(code)) {
            self.drain_failed = self.drain_failed.max(status.phase_since);
        }
        None
    }

    fn detect_mass_failure(&self, rules: &Disruption, whose: &str) -> Option<Reason> {
        let share_passed =
            u64::from(self.unready) * 100 > u64::from(rules.max_unready_percent) * u64::from(self.size);
        (share_passed && self.unready > rules.tolerated_unready).then(|| {
            let message = format!(
                "{} of {whose} {} nodes are NotReady, so the fault is unlikely to be theirs; mend the network or \
                 the control plane, or delete the dead Machines",
                self.unready, self.size
            );
            Reason::of(ReasonCode::TooManyNotReady, message)
        })
    }

    pub fn is_draining(&self) -> bool {
        self.leaving > 0
    }

    pub fn count_departure(&mut self, node: &Candidate) {
        self.leaving += 1;
        self.draining += u32::from(!node.is_empty());
        self.serving = self.serving.saturating_sub(node.node.ready.into());
    }

    pub fn count_replacement(&mut self, node: &Candidate) {
        self.being_replaced += 1;
        self.serving = self.serving.saturating_sub(node.node.ready.into());
    }
}
