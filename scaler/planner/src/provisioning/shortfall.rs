//! Puts into words that every type of a pool is too small for some pods.

use crate::model::{Offering, Resources};
use crate::scheduling::{FilterFailure, SimulatedNode, SimulatedPod};

/// What the pods ask for, against the offerings that are too small for them.
pub(crate) struct Shortfall<'a> {
    needs: Vec<ResourceNeed<'a>>,
}

struct ResourceNeed<'a> {
    resource: &'a str,
    amount: i64,
    is_ever_lacked: bool,
    /// The most that any offering has free, and that offering.
    most: Option<(i64, &'a Offering)>,
}

impl<'a> Shortfall<'a> {
    pub fn of(pods: &[SimulatedPod<'a>]) -> Self {
        let mut total = Resources::default();
        pods.iter().for_each(|pod| total += pod.requests);
        let need = |resource, amount| ResourceNeed { resource, amount, is_ever_lacked: false, most: None };
        let mut needs = vec![need("pods", pods.len() as i64)];
        for (resource, amount) in pods.iter().flat_map(|pod| pod.requests.amounts()) {
            if amount > 0 && needs.iter().all(|need| need.resource != resource) {
                needs.push(need(resource, total.amount(resource)));
            }
        }
        Self { needs }
    }

    /// `node` is a new one of this offering. Of equals, the largest and then the first is kept.
    pub fn note(&mut self, offering: &'a Offering, node: &SimulatedNode) {
        let rank = |(free, offering): (i64, &Offering)| {
            (free, offering.node.allocatable.memory_bytes, offering.node.allocatable.cpu_millis)
        };
        for need in &mut self.needs {
            let free = node.allocatable.amount(need.resource).saturating_sub(node.used.amount(need.resource));
            need.is_ever_lacked |= free < need.amount;
            if need.most.is_none_or(|most| rank((free, offering)) > rank(most)) {
                need.most = Some((free, offering));
            }
        }
    }

    /// Names a resource that even the type with the most of it lacks. If there is none, types lack different ones.
    pub fn describe(&self) -> String {
        let lacked_by_all = self.needs.iter().find_map(|need| {
            let (_, richest) = need.most.filter(|&(free, _)| free < need.amount)?;
            Some(format!(
                "{}, even on {}",
                FilterFailure::Insufficient(need.resource),
                richest.id.server_type
            ))
        });
        lacked_by_all.unwrap_or_else(|| {
            let lacked: Vec<_> =
                self.needs.iter().filter(|it| it.is_ever_lacked).map(|it| it.resource).collect();
            format!("no type has enough {} at once", lacked.join(" and "))
        })
    }
}
