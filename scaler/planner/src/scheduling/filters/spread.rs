//! Topology spread constraints.

use super::failure::FilterFailure;
use super::topology_counts::{Counted, CounterId, Scope, TopologyCounts, TopologyCountsBuilder};
use crate::model::Shape;
use crate::scheduling::node::NodeId;

pub(crate) struct Skew {
    counter: CounterId,
    /// What `maxSkew` leaves once the pod itself is counted.
    slack: u32,
    min_domains: u32,
}

pub(crate) fn skews<'a>(shape: &'a Shape, counts: &mut TopologyCountsBuilder<'a>) -> Vec<Skew> {
    let skews = shape.spread.iter().map(|spread| {
        let scope = Scope {
            key: &spread.topology_key,
            required_keys: shape.spread.iter().map(|spread| &spread.topology_key).collect(),
            affinity: (!spread.ignores_affinity).then_some(&shape.node_affinity),
            tolerations: spread.honors_taints.then_some(&shape.tolerations),
            counts_unknown: false,
        };
        Skew {
            counter: counts.counter(Counted::LiveMatching, vec![&spread.pods], scope),
            slack: spread.max_skew.saturating_sub(counts.matches(shape, &spread.pods).into()),
            min_domains: spread.min_domains,
        }
    });
    skews.collect()
}

pub(crate) fn check<'a>(
    skews: &[Skew],
    counts: &TopologyCounts<'a>,
    node: NodeId,
) -> Result<(), FilterFailure<'a>> {
    for &Skew { counter, slack, min_domains } in skews {
        let fewest = if counts.domains(counter) < min_domains as usize { 0 } else { counts.fewest(counter) };
        if counts.near(counter, node).is_none_or(|count| count > fewest + slack) {
            return Err(FilterFailure::Spread(counts.key(counter)));
        }
    }
    Ok(())
}
