//! Choosing the new nodes that take over from old ones.

use super::candidate::Candidate;
use super::cost::Cost;
use super::disruptor::Disruptor;
use crate::model::{Offering, OfferingId, Pool, Reason, ReasonCode};
use crate::provisioning::{NoPurchase, PlannedNode};
use crate::scheduling::{NodeId, SimulatedPod};

/// How often a fleet is made larger for the pods that the scheduler would leave over.
const MOST_PADDINGS: usize = 3;
/// Packing weighs each pod against each offering many times over.
const FIT_CHECKS_PER_QUOTED_POD: usize = 10;

/// Why no replacement can be bought for a node.
pub(crate) struct NoReplacement {
    pub reason: Reason,
    /// Deleting the node first would make room for one.
    pub at_cap: bool,
}

impl From<NoPurchase> for NoReplacement {
    fn from(refusal: NoPurchase) -> Self {
        let at_cap = refusal.is_cap();
        let code = if at_cap { ReasonCode::AtCap } else { ReasonCode::NoReplacement };
        Self { reason: Reason::of(code, format!("no replacement can be bought: {refusal}")), at_cap }
    }
}

/// What to buy: the cheapest nodes that could hold these pods, of one offering or of any.
#[derive(Clone)]
struct ReplacementRequest<'a> {
    pods: Vec<SimulatedPod<'a>>,
    only: Option<&'a OfferingId>,
}

impl ReplacementRequest<'_> {
    fn admits(&self, offering: &Offering) -> bool {
        self.only.is_none_or(|only| *only == offering.id)
    }
}

impl<'a> Disruptor<'_, 'a> {
    /// Replaces nodes in the simulated cluster by the cheapest found that cost at most `most_hourly`, and take what the
    /// rest of it has no room for. Adds nothing if there is room for all.
    pub(super) fn cheapest_replacements(
        &mut self,
        nodes: &[&Candidate<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool + Copy,
        most_hourly: f64,
    ) -> Option<Vec<PlannedNode<'a>>> {
        let requests = self.simulate(|disruptor| {
            let displaced = disruptor.remove_from_cluster(nodes);
            disruptor.first_requests(&displaced, allowed)
        });
        let padded =
            requests.into_iter().filter_map(|request| self.pad(request, nodes, allowed, most_hourly));
        let (_, request) = padded.min_by(|one, other| one.0.total_cmp(&other.0))?;
        self.replacements_for(&request.pods, nodes, |pool, offering| {
            allowed(pool, offering) && request.admits(offering)
        })
        .ok()
    }

    /// Room for the pods that fit nowhere else, or for all. The scheduler spreads pods evenly, which suits nodes of
    /// one kind, so a mixed fleet's kinds are each tried alone too.
    fn first_requests(
        &mut self,
        displaced: &[SimulatedPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Vec<ReplacementRequest<'a>> {
        let worst = self.worst_order(displaced);
        let unplaced = self.simulate(|disruptor| disruptor.left_pending(&worst, &[]));
        let fleet = self
            .simulate(|disruptor| disruptor.add_empty_replacements(&unplaced, allowed))
            .unwrap_or_default();
        let mut kinds: Vec<_> = fleet.iter().map(|planned| &planned.offering.id).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let alone = kinds.iter().copied().filter(|_| kinds.len() > 1).map(Some);
        let mut requests: Vec<_> = [None]
            .into_iter()
            .chain(alone)
            .map(|only| ReplacementRequest { pods: unplaced.clone(), only })
            .collect();
        requests.extend(
            (unplaced.len() < displaced.len())
                .then(|| ReplacementRequest { pods: displaced.to_vec(), only: None }),
        );
        requests
    }

    /// Adds to the request until the scheduler would leave no pod over. Also returns what it then costs an hour.
    fn pad(
        &mut self,
        mut request: ReplacementRequest<'a>,
        nodes: &[&Candidate<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
        most_hourly: f64,
    ) -> Option<(f64, ReplacementRequest<'a>)> {
        for _ in 0..=MOST_PADDINGS {
            let fleet = self.simulate(|disruptor| {
                disruptor.remove_from_cluster(nodes);
                disruptor.add_empty_replacements(&request.pods, |pool, offering| {
                    allowed(pool, offering) && request.admits(offering)
                })
            });
            let fleet = fleet.ok()?;
            let cost: Cost = fleet.iter().filter_map(|planned| Cost::listed(planned.offering)).sum();
            if cost.hourly > most_hourly {
                return None;
            }
            // The budget decides whether the old nodes drain together, or one by one and partly onto each other.
            let mut turns = [nodes.len(), 1].into_iter().take(nodes.len());
            match turns.find_map(|at_once| {
                self.simulate(|disruptor| disruptor.simulate_drains(nodes, at_once, &fleet))
            }) {
                Some(left_over) => request.pods.extend(left_over),
                None => return Some((cost.hourly, request)),
            }
        }
        None
    }

    /// Drains the nodes, `at_once` at a time, beside a new fleet like this one. Returns the first pods left over.
    fn simulate_drains(
        &mut self,
        nodes: &[&Candidate<'a>],
        at_once: usize,
        fleet: &[PlannedNode<'a>],
    ) -> Option<Vec<SimulatedPod<'a>>> {
        let replacements: Vec<_> =
            fleet.iter().map(|planned| self.cluster.add_node(planned.pool, planned.offering)).collect();
        let mut nodes = nodes.to_vec();
        nodes.sort_by_key(|node| node.member);
        nodes.chunks(at_once).find_map(|leaving| {
            let largest_first = self.remove_from_cluster(leaving);
            let worst_order = self.worst_order(&largest_first);
            let left_over = self.simulate(|disruptor| disruptor.left_pending(&largest_first, &replacements));
            let left_over =
                if left_over.is_empty() { self.left_pending(&worst_order, &replacements) } else { left_over };
            Some(left_over).filter(|pods| !pods.is_empty())
        })
    }

    /// Adds the cheapest nodes that could hold these pods, and leaves them empty.
    fn add_empty_replacements(
        &mut self,
        pods: &[SimulatedPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<PlannedNode<'a>>, NoPurchase> {
        let offerings: usize = self.pass.snapshot.pools.iter().map(|pool| pool.offerings.len()).sum();
        self.fit_checks += pods.len() * offerings * FIT_CHECKS_PER_QUOTED_POD;
        let planned_nodes = self.offerings.quote(self.cluster, pods, allowed)?;
        for id in nodes_of(&planned_nodes) {
            let packed = self.cluster.node(id).pods.clone();
            packed.into_iter().filter(|pod| !pod.is_daemon()).for_each(|pod| self.cluster.unplace(pod, id));
        }
        Ok(planned_nodes)
    }

    fn replacements_for(
        &mut self,
        pods: &[SimulatedPod<'a>],
        nodes: &[&Candidate<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<PlannedNode<'a>>, NoReplacement> {
        self.attempt(|disruptor| {
            let displaced = disruptor.remove_from_cluster(nodes);
            let planned_nodes = disruptor.add_empty_replacements(pods, allowed)?;
            let rescheduled = disruptor.reschedule(&displaced, &nodes_of(&planned_nodes));
            rescheduled.map(|()| planned_nodes).map_err(|reason| NoReplacement { reason, at_cap: false })
        })
    }

    /// Replaces a node in the simulated cluster by at least one of its pool: of the same kind if that will do,
    /// so that the pool keeps its shape.
    pub(super) fn plan_replacement(
        &mut self,
        node: &Candidate<'a>,
    ) -> Result<Vec<PlannedNode<'a>>, NoReplacement> {
        let in_pool = |pool: &Pool, _: &Offering| pool.name == node.pool.name;
        let same = |pool: &Pool, offering: &Offering| {
            in_pool(pool, offering) && offering.id == node.machine.spec.offering
        };
        self.one_replacement(node, same).or_else(|_| self.one_replacement(node, in_pool)).or_else(|_| {
            let pods = self.simulate(|disruptor| disruptor.remove_from_cluster(&[node]));
            if pods.is_empty() {
                self.one_replacement(node, in_pool)
            } else {
                self.replacements_for(&pods, &[node], in_pool)
            }
        })
    }

    fn one_replacement(
        &mut self,
        node: &Candidate<'a>,
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<PlannedNode<'a>>, NoReplacement> {
        self.attempt(|disruptor| {
            let planned = disruptor.offerings.quote_one(disruptor.cluster, &[], allowed)?;
            disruptor
                .reschedule_pods_of(&[node], &[planned.node])
                .map_err(|reason| NoReplacement { reason, at_cap: false })?;
            Ok(vec![planned])
        })
    }
}

pub(super) fn nodes_of(planned_nodes: &[PlannedNode]) -> Vec<NodeId> {
    planned_nodes.iter().map(|planned| planned.node).collect()
}
