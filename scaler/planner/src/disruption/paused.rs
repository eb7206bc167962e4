//! Leaving alone the nodes of the pools that a person has paused.

use super::candidate::Candidate;
use super::disruptor::Disruptor;
use crate::model::ConditionType;

impl<'a> Disruptor<'_, 'a> {
    /// Returns the nodes of the other pools.
    pub(super) fn skip_paused(&mut self, mut nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        for pool in &self.pass.snapshot.pools {
            let Some(why) = &pool.paused_by_user else { continue };
            self.pass.set_condition(&pool.name, ConditionType::PausedByUser, why.clone());
            for node in nodes.extract_if(.., |node| node.pool.name == pool.name) {
                self.explain(&node, why.clone());
            }
        }
        nodes
    }
}
