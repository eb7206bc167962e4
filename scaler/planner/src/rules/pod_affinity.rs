//! Required pod affinity, and anti-affinity in both directions.

use super::Misfit;
use super::census::{Census, CensusBuilder, Counted, CounterId, Scope};
use crate::Shape;
use crate::trial::NodeId;

#[derive(Default)]
pub(super) struct Affinity {
    /// One for each term, all counting the pods that match every term.
    seeks: Vec<CounterId>,
    /// It matches all its own terms, so the first of its kind may go anywhere.
    seeks_itself: bool,
    /// The pods that it shuns, and those that shun it.
    pub avoids: Vec<CounterId>,
}

impl Affinity {
    pub fn new<'a>(
        shape: &'a Shape,
        census: &mut CensusBuilder<'a>,
        counted_in: &mut Vec<CounterId>,
    ) -> Self {
        let mut affinity = Self::default();
        for term in &shape.affinity {
            let sought = shape.affinity.iter().map(|term| &term.pods).collect();
            affinity.seeks.push(census.counter(Counted::Members, sought, Scope::all(&term.topology_key)));
        }
        affinity.seeks_itself = shape.affinity.iter().all(|term| census.is_member(shape, &term.pods));
        for term in &shape.anti_affinity {
            let scope = Scope { counts_unknown: true, ..Scope::all(&term.topology_key) };
            let mut counter = |counted| census.counter(counted, vec![&term.pods], scope.clone());
            affinity.avoids.push(counter(Counted::Members));
            counted_in.push(counter(Counted::Shunners));
        }
        affinity
    }

    pub fn is_empty(&self) -> bool {
        self.seeks.is_empty() && self.avoids.is_empty()
    }

    pub fn check<'a>(&self, census: &Census<'a>, node: NodeId) -> Result<(), Misfit<'a>> {
        if let Some(&counter) = self.avoids.iter().find(|&&counter| census.near(counter, node) > Some(0)) {
            let misfit = if census.is_unknown(counter, node) {
                Misfit::UnknownDomain
            } else {
                Misfit::PodAntiAffinity
            };
            return Err(misfit(census.key(counter)));
        }
        let is_first = self.seeks_itself && self.seeks.iter().all(|&counter| census.is_zero(counter));
        let unmet = |counter| census.near(counter, node).is_none_or(|count| count == 0 && !is_first);
        match self.seeks.iter().find(|&&counter| unmet(counter)) {
            Some(&counter) => Err(Misfit::PodAffinity(census.key(counter))),
            None => Ok(()),
        }
    }
}
