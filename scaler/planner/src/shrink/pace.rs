//! How fast each pool may lose nodes: its budget, its windows, its delays, and the brake on mass failure.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Shrink;
use super::candidate::{Candidate, in_planned_reboot};
use crate::life::{self, Member};
use crate::pass::Pass;
use crate::{Disruption, Phase, Pool, Reason, Time};

/// A deletion that hangs for longer stops counting against the budget, so that it cannot stall the pool.
const DELETION_ALLOWANCE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Pace {
    /// Machines that have worked and are not gone: what a share in the budget is a share of.
    pub size: u32,
    /// Healthy nodes that are staying.
    pub serving: u32,
    leaving: u32,
    /// Those of the leaving that still have pods.
    draining: u32,
    /// Nodes whose replacement is on its way.
    pub claimed: u32,
    /// Nodes that are tainted and wait to be drained.
    pub waiting: u32,
    unready: u32,
    grew: Option<Time>,
    drain_failed: Option<Time>,
    /// Set while too many nodes are NotReady at once.
    pub brake: Option<Reason>,
    /// When the brake was last lifted.
    pub brake_lifted: Option<Time>,
}

impl Pace {
    pub fn of_each_pool<'a>(pass: &mut Pass<'a>) -> BTreeMap<&'a str, Pace> {
        let pools = &pass.snapshot.pools;
        let mut paces: BTreeMap<_, _> = pools.iter().map(|pool| (&*pool.name, Pace::default())).collect();
        let mut all = Pace::default();
        let mut deletions_lapse = Vec::new();
        for member in &pass.fleet.members {
            if let Some(pace) = paces.get_mut(&*member.machine.spec.pool) {
                deletions_lapse.extend(pace.count(pass, member));
                all.count(pass, member);
            }
        }
        let mut brakes = std::mem::take(&mut pass.plan.memory.findings.brakes);
        for pool in pools {
            let (pace, rules) = (paces.entry(&pool.name).or_default(), &pool.disruption);
            pace.brake =
                pace.mass_failure(rules, "the pool's").or_else(|| all.mass_failure(rules, "all pools'"));
            let earlier = brakes.remove(&pool.name);
            pace.brake_lifted = earlier.map(|lifted| lifted.unwrap_or(pass.now));
            let state = if pace.brake.is_some() { Some(None) } else { pace.brake_lifted.map(Some) };
            pass.plan.memory.findings.brakes.extend(state.map(|state| (pool.name.clone(), state)));
            if rules.delays_span_pools {
                (pace.grew, pace.drain_failed) = (all.grew, all.drain_failed);
            }
        }
        deletions_lapse.into_iter().for_each(|time| pass.wake_at(time));
        paces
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
        self.waiting += u32::from(life::Wait::of(status).is_some());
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
        if status.reason.as_ref().is_some_and(|reason| {
            [life::DRAIN_FAILED, life::DRAIN_CANCELLED, life::DELETE_FAILED].contains(&&*reason.code)
        }) {
            self.drain_failed = self.drain_failed.max(status.phase_since);
        }
        None
    }

    fn mass_failure(&self, rules: &Disruption, whose: &str) -> Option<Reason> {
        let share_passed =
            u64::from(self.unready) * 100 > u64::from(rules.max_unready_percent) * u64::from(self.size);
        (share_passed && self.unready > rules.tolerated_unready).then(|| {
            let message = format!(
                "{} of {whose} {} nodes are NotReady, so the fault is unlikely to be theirs; mend the network or \
                 the control plane, or delete the dead Machines",
                self.unready, self.size
            );
            Reason::new("TooManyNotReady", message)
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

    pub fn count_claim(&mut self, node: &Candidate) {
        self.claimed += 1;
        self.serving = self.serving.saturating_sub(node.node.ready.into());
    }
}

impl Shrink<'_, '_> {
    /// Whether one more node may start to leave, even a dead one.
    pub(super) fn within_budget(&self, pool: &Pool) -> Result<(), Reason> {
        self.has_budget_beside(pool, self.pace(pool).leaving)
    }

    /// Whether one more replacement may be bought. Those on their way will need the budget first.
    pub(super) fn may_buy_successor(&self, pool: &Pool) -> Result<(), Reason> {
        self.has_budget_beside(pool, self.pace(pool).leaving + self.pace(pool).claimed)
    }

    /// Whether one more node may be tainted to wait for its pods.
    pub(super) fn may_start_waiting(&self, pool: &Pool) -> Result<(), Reason> {
        self.has_budget_beside(pool, self.pace(pool).waiting)
    }

    fn has_budget_beside(&self, pool: &Pool, in_use: u32) -> Result<(), Reason> {
        if let Some(doubt) = self.pass.fleet.held.get(&pool.cloud) {
            return Err(doubt.clone());
        }
        match pool.disruption.budget.of(self.pace(pool).size) {
            0 => Err(Reason::new("NoBudget", "the pool's disruption budget is zero")),
            budget if in_use >= budget => Err(budget_in_use()),
            _ => Ok(()),
        }
    }

    /// Whether a healthy node may start to leave now.
    pub(super) fn may_drain(&mut self, node: &Candidate) -> Result<(), Reason> {
        self.is_a_good_time(node, Duration::ZERO)?;
        let drains = self.pace(node.pool).draining;
        if !node.is_empty() && node.pool.disruption.max_drains.is_some_and(|most| drains >= most) {
            return Err(budget_in_use());
        }
        self.within_budget(node.pool)
    }

    /// Whether a healthy node could be drained both now and `lead` from now, budgets aside.
    pub(super) fn is_a_good_time(&mut self, node: &Candidate, lead: Duration) -> Result<(), Reason> {
        let (pace, rules, now) = (self.pace(node.pool), &node.pool.disruption, self.pass.now);
        if let Some(brake) = pace.brake.as_ref().filter(|_| !node.is_empty()) {
            return Err(brake.clone());
        }
        let rested = pace.drain_failed.map(|failed| failed + rules.delay_after_failure);
        self.wait_until(rested, || Reason::new("DrainFailedRecently", "a drain has just been undone"))?;
        let opening = [now, now + lead].into_iter().find_map(|time| {
            let opening = rules.next_opening(time);
            (opening > time).then_some(opening)
        });
        self.wait_until(opening, || {
            Reason::new("OutsideWindow", "none of the pool's disruption windows is open")
        })
    }

    /// Whether the pool has gone for this long without growing.
    pub(super) fn has_been_calm(&mut self, pool: &Pool, span: Duration) -> Result<(), Reason> {
        let settled = self.pace(pool).grew.map(|grew| grew + span);
        self.wait_until(settled, || Reason::new("GrewRecently", "a node has just been added"))
    }

    /// Refuses until `time`, and asks for a pass then.
    pub(super) fn wait_until(
        &mut self,
        time: Option<Time>,
        why: impl FnOnce() -> Reason,
    ) -> Result<(), Reason> {
        let Some(time) = time.filter(|&time| time > self.pass.now) else { return Ok(()) };
        self.pass.wake_at(time);
        Err(why())
    }
}

fn budget_in_use() -> Reason {
    Reason::new("BudgetInUse", "as many nodes are leaving as the pool's disruption budget allows")
}
