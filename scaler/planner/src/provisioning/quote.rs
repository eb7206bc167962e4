//! What new nodes would cost, without buying them.

use std::fmt;

use super::caps::Balance;
use super::offerings::{Offerings, PlannedNode};
use super::packing::Packer;
use super::verdict;
use super::verdict::Verdict;
use crate::model::{Offering, Pool, Resources};
use crate::scheduling::{SimulatedCluster, SimulatedPod};

/// Why nothing could be bought.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NoPurchase {
    message: String,
    at_cap: bool,
}

impl NoPurchase {
    /// Whether some offering would do, but for a limit.
    pub fn is_cap(&self) -> bool {
        self.at_cap
    }
}

impl fmt::Display for NoPurchase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<'a> Offerings<'a> {
    /// The cheapest new nodes that hold all these pods within every cap. They are left in the simulated cluster, filled.
    pub fn quote(
        &self,
        cluster: &mut SimulatedCluster<'a>,
        pods: &[SimulatedPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<PlannedNode<'a>>, NoPurchase> {
        let checkpoint = cluster.checkpoint();
        let mut packer = Packer::new(self, self.select(&allowed), false);
        let left = packer.pack(cluster, pods.to_vec());
        let Some(&unplaced) = left.first() else { return Ok(packer.planned_nodes) };
        let refusal = refusal_for(self, &packer.balance, cluster, &self.select(&allowed), &[unplaced]);
        cluster.roll_back(checkpoint);
        Err(refusal)
    }

    /// As [`Self::quote`], but one node, even for no pods.
    pub fn quote_one(
        &self,
        cluster: &mut SimulatedCluster<'a>,
        pods: &[SimulatedPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<PlannedNode<'a>, NoPurchase> {
        let offers = self.select(&allowed);
        let mut total = Resources::default();
        pods.iter().for_each(|pod| total += pod.requests);
        for &index in &offers {
            let offer = &self[index];
            let affordable = offer.terms.as_ref().is_ok_and(|terms| self.caps.balance.allows(&terms.charge));
            if affordable && total.fits_in(&cluster.allocatable(offer.pool, offer.offering)) {
                let checkpoint = cluster.checkpoint();
                match self.open(cluster, index) {
                    Some(planned) if self.fill(cluster, &planned, pods) => return Ok(planned),
                    _ => cluster.roll_back(checkpoint),
                }
            }
        }
        Err(refusal_for(self, &self.caps.balance, cluster, &offers, pods))
    }
}

fn refusal_for<'a>(
    offerings: &Offerings<'a>,
    balance: &Balance,
    cluster: &mut SimulatedCluster<'a>,
    offers: &[usize],
    pods: &[SimulatedPod<'a>],
) -> NoPurchase {
    let mut verdicts = verdict::verdicts(offerings, balance, cluster, offers, &[pods]).concat();
    let is_offered =
        |verdict: &Verdict| offers.iter().any(|&offer| offerings[offer].pool.name == verdict.pool);
    if !offers.is_empty() {
        verdicts.retain(is_offered);
    }
    NoPurchase { message: verdict::summary(&verdicts), at_cap: verdicts.iter().any(|verdict| verdict.at_cap) }
}
