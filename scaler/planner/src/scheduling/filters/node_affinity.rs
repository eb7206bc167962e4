//! Node selectors and node affinity.

use super::failure::FilterFailure;
use crate::model::{NodeAffinity, NodeTerm, Requirement};
use crate::scheduling::node::SimulatedNode;

pub(crate) fn check<'a>(affinity: &'a NodeAffinity, node: &SimulatedNode) -> Result<(), FilterFailure<'a>> {
    if let Some(requirement) = affinity.selector.first_unmet(|key| node.label(key)) {
        return Err(FilterFailure::Label(requirement));
    }
    match affinity.required.as_slice() {
        [only] => {
            first_unmet(only, node).map_or(Ok(()), |requirement| Err(FilterFailure::Label(requirement)))
        }
        terms if allows(terms, node) => Ok(()),
        _ => Err(FilterFailure::NodeAffinity),
    }
}

/// Whether one of the terms matches, or there are none.
pub(crate) fn allows(terms: &[NodeTerm], node: &SimulatedNode) -> bool {
    terms.is_empty() || terms.iter().any(|term| first_unmet(term, node).is_none())
}

/// The sum of the weights of the preferred terms that match.
pub(crate) fn preference(affinity: &NodeAffinity, node: &SimulatedNode) -> i64 {
    let matching = affinity.preferred.iter().filter(|(_, term)| first_unmet(term, node).is_none());
    matching.map(|(weight, _)| i64::from(*weight)).sum()
}

fn first_unmet<'a>(term: &'a NodeTerm, node: &SimulatedNode) -> Option<&'a Requirement> {
    term.labels.first_unmet(|key| node.label(key)).or_else(|| term.name.first_unmet(|_| Some(&node.name)))
}
