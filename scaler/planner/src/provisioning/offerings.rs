//! What can be bought in this pass, and the buying of it.

use std::cmp::Reverse;
use std::fmt;
use std::rc::Rc;

use super::caps::{Caps, Charge};
use super::mismatch::Digests;
use super::stock::Stock;
use crate::model::{
    Action, Mismatch, Name, Offering, OfferingId, Pool, Purchase, Reason, ReasonCode, Subject,
};
use crate::pass::Pass;
use crate::scheduling::{NodeId, SimulatedCluster, SimulatedPod};

pub(crate) struct Offerings<'a> {
    /// Best tier first, and within a tier cheapest first.
    offers: Vec<PoolOffering<'a>>,
    pub(super) caps: Caps<'a>,
    pub(super) pools: Vec<&'a Pool>,
    /// The offerings that this pass has ordered a first server of, to see whether they can be had.
    probed: Vec<&'a OfferingId>,
}

/// One offering of one pool.
pub(crate) struct PoolOffering<'a> {
    pub pool: &'a Pool,
    pub offering: &'a Offering,
    /// A month's price, or for want of one, a measure of size.
    pub cost: f64,
    /// Why it cannot be had whatever the caps allow, if so.
    pub terms: Result<LaunchTerms<'a>, Reason>,
    /// Its pool's launches are being refused, and so was this one's.
    was_refused: bool,
    mismatches: Vec<Mismatch>,
    digests: Rc<Digests>,
}

pub(crate) struct LaunchTerms<'a> {
    pub image: &'a Name,
    pub charge: Charge,
}

/// A node of the simulated cluster that could be bought.
#[derive(Debug, Clone)]
pub(crate) struct PlannedNode<'a> {
    pub pool: &'a Pool,
    pub offering: &'a Offering,
    pub image: Name,
    pub node: NodeId,
    pub(super) offer: usize,
}

impl<'a> PoolOffering<'a> {
    fn new(
        pass: &Pass<'a>,
        caps: &Caps<'a>,
        digests: &Rc<Digests>,
        pool: &'a Pool,
        offering: &'a Offering,
    ) -> Self {
        let record = pass.records.get(&pool.name);
        let is_bad = |image| record.is_some_and(|record| record.bad_images.contains(image));
        let terms = || {
            if let Some(reason) = why_pool_buys_nothing(pool)
                .or_else(|| pass.fleet.why_unavailable(&pool.name, &offering.id).cloned())
            {
                return Err(reason);
            }
            let image = offering.images.iter().find(|&image| !is_bad(image));
            let image = image.ok_or_else(|| {
                Reason::of(ReasonCode::NoImage, format!("{} has no working image", offering.id))
            })?;
            Ok(LaunchTerms { image, charge: caps.charge(pool, offering)? })
        };
        let size = &offering.node.allocatable;
        let cost = match &offering.price {
            Some(price) => price.monthly.0 as f64 / 1e6,
            None => size.cpu_millis as f64 / 1e3 + size.memory_bytes as f64 / 4e9,
        };
        let (cost, was_refused) = (
            cost.max(1e-6),
            pass.fleet
                .refused_offerings
                .get(&pool.name)
                .is_some_and(|refused| refused.contains(&offering.id)),
        );
        Self {
            pool,
            offering,
            cost,
            terms: terms(),
            was_refused,
            mismatches: Vec::new(),
            digests: digests.clone(),
        }
    }

    /// Prices are compared only within a tier: a later one is for the pods that no earlier one can take.
    pub fn tier(&self) -> impl Ord + use<> {
        (Reverse(self.pool.weight), self.was_refused, !self.offering.in_stock, self.offering.price.is_none())
    }

    /// Why it is not bought for this pod even if the pod fits.
    pub fn objection(&self, pod: SimulatedPod) -> Option<Reason> {
        if pod.is_ignored_by(self.pool) {
            return Some(Reason::of(
                ReasonCode::Ignored,
                "the pool lists it among the pods that buy no node",
            ));
        }
        self.mismatch(pod)
    }

    pub fn mismatch(&self, pod: SimulatedPod) -> Option<Reason> {
        self.mismatches.iter().find(|mismatch| mismatch.is_about(pod, &self.digests)).map(Mismatch::reason)
    }
}

impl<'a> Offerings<'a> {
    pub fn new(pass: &Pass<'a>) -> Self {
        let (caps, digests) = (Caps::new(pass), Rc::default());
        let pools: Vec<&Pool> = pass.snapshot.pools.iter().map(|pool| &**pool).collect();
        let all = pools.iter().flat_map(|&pool| pool.offerings.iter().map(move |offering| (pool, offering)));
        let mut offers: Vec<_> =
            all.map(|(pool, offering)| PoolOffering::new(pass, &caps, &digests, pool, offering)).collect();
        offers.sort_by(|one, other| one.tier().cmp(&other.tier()).then(one.cost.total_cmp(&other.cost)));
        Self { offers, caps, pools, probed: Vec::new() }
    }

    /// Takes in what real nodes have shown so far about pods that do not fit them.
    pub(super) fn load_mismatches(&mut self, pass: &Pass) {
        for offer in &mut self.offers {
            let record = pass.records.get(&offer.pool.name);
            let mismatches = record.iter().flat_map(|record| &record.mismatches);
            offer.mismatches = mismatches.filter(|it| it.concerns(&offer.offering.id)).cloned().collect();
        }
    }

    /// Buys the node, or returns false if a first server of its offering has to show that it is in stock.
    /// Either way it counts against the caps.
    pub fn commit(
        &mut self,
        pass: &mut Pass,
        cluster: &SimulatedCluster,
        planned: PlannedNode<'a>,
        reason: Reason,
        replaces: Vec<Name>,
    ) -> bool {
        if let Ok(terms) = &self.offers[planned.offer].terms {
            self.caps.balance.pay(&terms.charge);
        }
        // Half a replacement would be of no use, and budgets keep replacements few.
        if replaces.is_empty() && self.awaits_probe(pass, planned.offering) {
            return false;
        }
        let mut pods = cluster.node(planned.node).pending_pod_keys();
        pods.retain(|pod| !pod.is_upcoming());
        for pod in &pods {
            let message = format!("pod triggered scale-up: pool {} buys {planned}", planned.pool.name);
            pass.inform(Subject::Pod(pod.clone()), Reason::of(ReasonCode::TriggeredScaleUp, message));
        }
        let message = format!("buying {planned}: {}", reason.message);
        pass.inform(Subject::Pool(planned.pool.name.clone()), Reason::of(ReasonCode::ScaledUpGroup, message));
        pass.output.actions.push(Action::Buy(Purchase {
            pool: planned.pool.name.clone(),
            offering: planned.offering.id.clone(),
            image: planned.image,
            node: planned.offering.node.clone(),
            price: planned.offering.price.clone(),
            reason,
            pods,
            replaces,
        }));
        true
    }

    fn awaits_probe(&mut self, pass: &mut Pass, offering: &'a Offering) -> bool {
        if self.probed.contains(&&offering.id) {
            return true;
        }
        let stock = Stock::of(pass, offering);
        if stock != Stock::Likely {
            self.probed.push(&offering.id);
        }
        stock == Stock::BeingProbed
    }

    pub(super) fn select(&self, allowed: impl Fn(&Pool, &Offering) -> bool) -> Vec<usize> {
        (0..self.offers.len())
            .filter(|&index| allowed(self.offers[index].pool, self.offers[index].offering))
            .collect()
    }

    /// Adds an empty node of this offer to the simulated cluster.
    pub(super) fn open(&self, cluster: &mut SimulatedCluster<'a>, offer: usize) -> Option<PlannedNode<'a>> {
        let PoolOffering { pool, offering, terms, .. } = &self.offers[offer];
        let image = terms.as_ref().ok()?.image.clone();
        Some(PlannedNode { pool, offering, image, node: cluster.add_node(pool, offering), offer })
    }

    /// Places the pods on the planned node until one does not fit.
    pub(super) fn fill(
        &self,
        cluster: &mut SimulatedCluster<'a>,
        planned: &PlannedNode<'a>,
        pods: &[SimulatedPod<'a>],
    ) -> bool {
        let offer = &self.offers[planned.offer];
        pods.iter().all(|&pod| offer.objection(pod).is_none())
            && cluster.place_all(pods, planned.node).is_ok()
    }
}

impl<'a> std::ops::Index<usize> for Offerings<'a> {
    type Output = PoolOffering<'a>;

    fn index(&self, offer: usize) -> &PoolOffering<'a> {
        &self.offers[offer]
    }
}

impl fmt::Display for PlannedNode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe_offering(self.offering))
    }
}

/// Why the pool buys nothing at all, if so.
pub(crate) fn why_pool_buys_nothing(pool: &Pool) -> Option<Reason> {
    let deleting = || Reason::of(ReasonCode::PoolDeleting, "the pool is being deleted");
    pool.deleting.then(deleting).or_else(|| pool.paused_by_user.clone()).or_else(|| pool.fault.clone())
}

pub(crate) fn describe_offering(offering: &Offering) -> String {
    match &offering.price {
        Some(price) => format!("{} at {:.2} {} a month", offering.id, price.monthly, price.currency),
        None => format!("{} at an unknown price", offering.id),
    }
}
