//! Draining a pool down to the maximum that a schedule gives it, whether or not its pods fit elsewhere.

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use crate::model::{DrainWait, Pool, Reason, ReasonCode, counted};

impl<'a> Disruptor<'_, 'a> {
    /// Returns the nodes that no schedule has chosen to go.
    pub(super) fn shrink_to_schedules(&mut self, mut nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let (snapshot, now) = (self.pass.snapshot, self.pass.now);
        for pool in &snapshot.pools {
            let Some(schedule) = pool.capping_schedule(now) else { continue };
            let message =
                format!("schedule {} allows its pool {}", schedule.name, counted(pool.max_nodes, "node"));
            let reason = Reason::of(ReasonCode::Underused, message);
            for node in self.take_excess(pool, &mut nodes) {
                match self.may_shrink_by(&node) {
                    Ok(()) => {
                        self.drain_even_without_room(&node, reason.clone(), ReasonCode::ScheduledScaleDown)
                    }
                    Err(waiting) => self.explain(&node, waiting),
                }
            }
        }
        nodes
    }

    /// The nodes with the fewest pods go. A protected one stays, and another goes in its place.
    fn take_excess(&mut self, pool: &Pool, nodes: &mut Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let excess = self.pool_state(pool).serving.saturating_sub(pool.max_nodes) as usize;
        if excess == 0 {
            return Vec::new();
        }
        let mut chosen: Vec<_> = nodes.extract_if(.., |node| node.pool.name == pool.name).collect();
        for node in chosen.iter_mut().filter(|node| !node.blocked) {
            node.stays = self.objection_to_drain_without_room(node);
            node.blocked = node.stays.is_some();
        }
        chosen.sort_by_key(|node| (node.blocked, node.wait.is_none(), node.reschedulable_pods.len()));
        nodes.extend(chosen.split_off(excess.min(chosen.len())));
        chosen
    }

    /// The schedule says when nodes go, so neither the pool's windows nor its idle time and paid hours do.
    fn may_shrink_by(&mut self, node: &Candidate<'a>) -> Result<(), Reason> {
        if let Some(obstacle) = node.stays.clone().filter(|_| node.blocked) {
            return Err(obstacle);
        }
        self.keep_waiting.insert(node.member);
        self.is_pool_settled(node)?;
        self.await_jobs(node, DrainWait::RemovedAfterJobs)?;
        self.has_budget_to_drain(node)?;
        self.pdb_objection(node).map_or(Ok(()), Err)
    }
}
