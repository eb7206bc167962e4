//! Required pod affinity, and anti-affinity in both directions.

use super::failure::FilterFailure;
use super::topology_counts::{Counted, CounterId, Scope, TopologyCounts, TopologyCountsBuilder};
use crate::model::Shape;
use crate::scheduling::node::NodeId;

#[derive(Default)]
pub(crate) struct PodAffinityCounters {
    /// One for each term, all counting the pods that match every term.
    seeks: Vec<CounterId>,
    /// It matches all its own terms, so the first of its kind may go anywhere.
    seeks_itself: bool,
    /// The pods that its anti-affinity names, and those whose anti-affinity names it.
    pub avoids: Vec<CounterId>,
}

impl PodAffinityCounters {
    pub fn new<'a>(
        shape: &'a Shape,
        counts: &mut TopologyCountsBuilder<'a>,
        counted_in: &mut Vec<CounterId>,
    ) -> Self {
        let mut affinity = Self::default();
        for term in &shape.affinity {
            let sought = shape.affinity.iter().map(|term| &term.pods).collect();
            affinity.seeks.push(counts.counter(Counted::Matching, sought, Scope::all(&term.topology_key)));
        }
        affinity.seeks_itself = shape.affinity.iter().all(|term| counts.matches(shape, &term.pods));
        for term in &shape.anti_affinity {
            let scope = Scope { counts_unknown: true, ..Scope::all(&term.topology_key) };
            let mut counter = |counted| counts.counter(counted, vec![&term.pods], scope.clone());
            affinity.avoids.push(counter(Counted::Matching));
            counted_in.push(counter(Counted::AntiAffinityOwners));
        }
        affinity
    }

    pub fn is_empty(&self) -> bool {
        self.seeks.is_empty() && self.avoids.is_empty()
    }

    pub fn check<'a>(&self, counts: &TopologyCounts<'a>, node: NodeId) -> Result<(), FilterFailure<'a>> {
        if let Some(&counter) = self.avoids.iter().find(|&&counter| counts.near(counter, node) > Some(0)) {
            let failure = if counts.is_unknown(counter, node) {
                FilterFailure::UnknownDomain
            } else {
                FilterFailure::PodAntiAffinity
            };
            return Err(failure(counts.key(counter)));
        }
        let is_first = self.seeks_itself && self.seeks.iter().all(|&counter| counts.is_zero(counter));
        let unmet = |counter| counts.near(counter, node).is_none_or(|count| count == 0 && !is_first);
        match self.seeks.iter().find(|&&counter| unmet(counter)) {
            Some(&counter) => Err(FilterFailure::PodAffinity(counts.key(counter))),
            None => Ok(()),
        }
    }
}
