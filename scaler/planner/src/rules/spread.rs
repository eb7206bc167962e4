//! Topology spread constraints.

use super::Misfit;
use super::census::{Census, CensusBuilder, Counted, CounterId, Scope};
use crate::Shape;
use crate::trial::NodeId;

pub(super) struct Skew {
    counter: CounterId,
    /// What `maxSkew` leaves once the pod itself is counted.
    slack: u32,
    min_domains: u32,
}

pub(super) fn skews<'a>(shape: &'a Shape, census: &mut CensusBuilder<'a>) -> Vec<Skew> {
    let skews = shape.spread.iter().map(|spread| {
        let scope = Scope {
            key: &spread.topology_key,
            required_keys: shape.spread.iter().map(|spread| &spread.topology_key).collect(),
            affinity: (!spread.ignores_affinity).then_some(&shape.node_affinity),
            tolerations: spread.honors_taints.then_some(&shape.tolerations),
            counts_unknown: false,
        };
        Skew {
            counter: census.counter(Counted::LiveMembers, vec![&spread.pods], scope),
            slack: spread.max_skew.saturating_sub(census.is_member(shape, &spread.pods).into()),
            min_domains: spread.min_domains,
        }
    });
    skews.collect()
}

pub(super) fn check<'a>(skews: &[Skew], census: &Census<'a>, node: NodeId) -> Result<(), Misfit<'a>> {
    for &Skew { counter, slack, min_domains } in skews {
        let fewest = if census.domains(counter) < min_domains as usize { 0 } else { census.fewest(counter) };
        if census.near(counter, node).is_none_or(|count| count > fewest + slack) {
            return Err(Misfit::Spread(census.key(counter)));
        }
    }
    Ok(())
}
