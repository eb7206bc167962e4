//! Choosing the new nodes that take over from old ones.

use super::Shrink;
use super::candidate::Candidate;
use super::cost::Cost;
use crate::buy::{Order, Refusal};
use crate::trial::{NodeId, TrialPod};
use crate::{Offering, OfferingId, Pool, Reason};

/// How often a fleet is made larger for the pods that the scheduler would leave over.
const MOST_PADDINGS: usize = 3;
/// Packing weighs each pod against each offering many times over.
const STEPS_PER_QUOTED_POD: usize = 10;

/// Why no successor can be bought for a node.
pub(super) struct NoSuccessor {
    pub reason: Reason,
    /// Deleting the node first would make room for one.
    pub at_cap: bool,
}

impl From<Refusal> for NoSuccessor {
    fn from(refusal: Refusal) -> Self {
        let at_cap = refusal.is_cap();
        let code = if at_cap { "AtCap" } else { "NoReplacement" };
        Self { reason: Reason::new(code, format!("no replacement can be bought: {refusal}")), at_cap }
    }
}

/// What to buy: the cheapest nodes that could hold these pods, of one offering or of any.
#[derive(Clone)]
struct Wish<'a> {
    pods: Vec<TrialPod<'a>>,
    only: Option<&'a OfferingId>,
}

impl Wish<'_> {
    fn admits(&self, offering: &Offering) -> bool {
        self.only.is_none_or(|only| *only == offering.id)
    }
}

impl<'a> Shrink<'_, 'a> {
    /// Replaces nodes in the trial cluster by the cheapest found that cost at most `most_hourly`, and take what the
    /// rest of it has no room for. Orders nothing if there is room for all.
    pub(super) fn cheapest_successors(
        &mut self,
        nodes: &[&Candidate<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool + Copy,
        most_hourly: f64,
    ) -> Option<Vec<Order<'a>>> {
        let wishes = self.imagine(|shrink| {
            let displaced = shrink.vacate(nodes);
            shrink.first_wishes(&displaced, allowed)
        });
        let padded = wishes.into_iter().filter_map(|wish| self.pad(wish, nodes, allowed, most_hourly));
        let (_, wish) = padded.min_by(|one, other| one.0.total_cmp(&other.0))?;
        self.successors_for(&wish.pods, nodes, |pool, offering| {
            allowed(pool, offering) && wish.admits(offering)
        })
        .ok()
    }

    /// Room for the pods that fit nowhere else, or for all. The scheduler spreads pods evenly, which suits nodes of
    /// one kind, so a mixed fleet's kinds are each tried alone too.
    fn first_wishes(
        &mut self,
        displaced: &[TrialPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Vec<Wish<'a>> {
        let order = self.worst_order(displaced);
        let homeless = self.imagine(|shrink| shrink.stranded(&order, &[]));
        let fleet = self.imagine(|shrink| shrink.open_successors(&homeless, allowed)).unwrap_or_default();
        let mut kinds: Vec<_> = fleet.iter().map(|order| &order.offering.id).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let alone = kinds.iter().copied().filter(|_| kinds.len() > 1).map(Some);
        let mut wishes: Vec<_> =
            [None].into_iter().chain(alone).map(|only| Wish { pods: homeless.clone(), only }).collect();
        wishes.extend(
            (homeless.len() < displaced.len()).then(|| Wish { pods: displaced.to_vec(), only: None }),
        );
        wishes
    }

    /// Adds to the wish until the scheduler would leave no pod over. Also returns what it then costs an hour.
    fn pad(
        &mut self,
        mut wish: Wish<'a>,
        nodes: &[&Candidate<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
        most_hourly: f64,
    ) -> Option<(f64, Wish<'a>)> {
        for _ in 0..=MOST_PADDINGS {
            let fleet = self.imagine(|shrink| {
                shrink.vacate(nodes);
                shrink.open_successors(&wish.pods, |pool, offering| {
                    allowed(pool, offering) && wish.admits(offering)
                })
            });
            let fleet = fleet.ok()?;
            let cost: Cost = fleet.iter().filter_map(|order| Cost::listed(order.offering)).sum();
            if cost.hourly > most_hourly {
                return None;
            }
            // The budget decides whether the old nodes drain together, or one by one and partly onto each other.
            let mut turns = [nodes.len(), 1].into_iter().take(nodes.len());
            match turns.find_map(|at_once| self.imagine(|shrink| shrink.rehearse(nodes, at_once, &fleet))) {
                Some(left_over) => wish.pods.extend(left_over),
                None => return Some((cost.hourly, wish)),
            }
        }
        None
    }

    /// Drains the nodes, `at_once` at a time, beside a new fleet like this one. Returns the first pods left over.
    fn rehearse(
        &mut self,
        nodes: &[&Candidate<'a>],
        at_once: usize,
        fleet: &[Order<'a>],
    ) -> Option<Vec<TrialPod<'a>>> {
        let successors: Vec<_> =
            fleet.iter().map(|order| self.trial.add_node(order.pool, order.offering)).collect();
        let mut nodes = nodes.to_vec();
        nodes.sort_by_key(|node| node.member);
        nodes.chunks(at_once).find_map(|leaving| {
            let largest_first = self.vacate(leaving);
            let worst_order = self.worst_order(&largest_first);
            let left_over = self.imagine(|shrink| shrink.stranded(&largest_first, &successors));
            let left_over =
                if left_over.is_empty() { self.stranded(&worst_order, &successors) } else { left_over };
            Some(left_over).filter(|pods| !pods.is_empty())
        })
    }

    /// Adds the cheapest nodes that could hold these pods, and leaves them empty.
    fn open_successors(
        &mut self,
        pods: &[TrialPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<Order<'a>>, Refusal> {
        let offerings: usize = self.pass.snapshot.pools.iter().map(|pool| pool.offerings.len()).sum();
        self.steps += pods.len() * offerings * STEPS_PER_QUOTED_POD;
        let orders = self.market.quote(self.trial, pods, allowed)?;
        for id in nodes_of(&orders) {
            let packed = self.trial.node(id).pods.clone();
            packed.into_iter().filter(|pod| !pod.is_resident()).for_each(|pod| self.trial.unplace(pod, id));
        }
        Ok(orders)
    }

    fn successors_for(
        &mut self,
        pods: &[TrialPod<'a>],
        nodes: &[&Candidate<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<Order<'a>>, NoSuccessor> {
        self.attempt(|shrink| {
            let displaced = shrink.vacate(nodes);
            let orders = shrink.open_successors(pods, allowed)?;
            let rehoused = shrink.rehouse(&displaced, &nodes_of(&orders));
            rehoused.map(|()| orders).map_err(|reason| NoSuccessor { reason, at_cap: false })
        })
    }

    /// Replaces a node in the trial cluster by at least one of its pool: of the same kind if that will do,
    /// so that the pool keeps its shape.
    pub(super) fn renewal(&mut self, node: &Candidate<'a>) -> Result<Vec<Order<'a>>, NoSuccessor> {
        let in_pool = |pool: &Pool, _: &Offering| pool.name == node.pool.name;
        let same = |pool: &Pool, offering: &Offering| {
            in_pool(pool, offering) && offering.id == node.machine.spec.offering
        };
        self.one_successor(node, same).or_else(|_| self.one_successor(node, in_pool)).or_else(|_| {
            let pods = self.imagine(|shrink| shrink.vacate(&[node]));
            if pods.is_empty() {
                self.one_successor(node, in_pool)
            } else {
                self.successors_for(&pods, &[node], in_pool)
            }
        })
    }

    fn one_successor(
        &mut self,
        node: &Candidate<'a>,
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<Order<'a>>, NoSuccessor> {
        self.attempt(|shrink| {
            let order = shrink.market.quote_one(shrink.trial, &[], allowed)?;
            shrink
                .evacuate(&[node], &[order.node])
                .map_err(|reason| NoSuccessor { reason, at_cap: false })?;
            Ok(vec![order])
        })
    }
}

fn nodes_of(orders: &[Order]) -> Vec<NodeId> {
    orders.iter().map(|order| order.node).collect()
}
