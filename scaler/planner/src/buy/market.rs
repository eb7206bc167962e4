//! What can be bought in this pass, and the buying of it.

use std::cmp::Reverse;
use std::fmt;
use std::rc::Rc;

use super::caps::{Caps, Charge};
use super::mismatch::{Digests, Mismatch};
use super::pack::Packer;
use super::{seats, verdict};
use crate::life::Stock;
use crate::pass::Pass;
use crate::trial::{NodeId, Trial, TrialPod};
use crate::{Action, Name, Offering, OfferingId, Pool, Purchase, Reason, Resources, Subject};

pub(crate) struct Market<'a> {
    /// Best tier first, and within a tier cheapest first.
    pub(super) offers: Vec<Offer<'a>>,
    pub(super) caps: Caps<'a>,
    pub(super) pools: Vec<&'a Pool>,
    /// The offerings that this pass has ordered a first server of, to see whether they can be had.
    probed: Vec<&'a OfferingId>,
}

/// One offering of one pool.
pub(super) struct Offer<'a> {
    pub pool: &'a Pool,
    pub offering: &'a Offering,
    /// A month's price, or for want of one, a measure of size.
    pub cost: f64,
    /// Why it cannot be had whatever the caps allow, if so.
    pub terms: Result<Terms<'a>, Reason>,
    /// Its pool's orders are being refused, and so was this one's.
    was_refused: bool,
    mismatches: Vec<Mismatch>,
    digests: Rc<Digests>,
}

pub(super) struct Terms<'a> {
    pub image: &'a Name,
    pub charge: Charge,
}

/// A node of the trial cluster that could be bought.
#[derive(Debug, Clone)]
pub(crate) struct Order<'a> {
    pub pool: &'a Pool,
    pub offering: &'a Offering,
    pub image: Name,
    pub node: NodeId,
    pub(super) offer: usize,
}

/// Why nothing could be bought.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Refusal {
    pub(super) message: String,
    pub(super) at_cap: bool,
}

impl Refusal {
    /// Whether some offering would do, but for a limit in nodes or money.
    pub fn is_cap(&self) -> bool {
        self.at_cap
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<'a> Offer<'a> {
    fn new(
        pass: &Pass<'a>,
        caps: &Caps<'a>,
        digests: &Rc<Digests>,
        pool: &'a Pool,
        offering: &'a Offering,
    ) -> Self {
        let record = pass.plan.memory.records.get(&pool.name);
        let is_bad = |image| record.is_some_and(|record| record.bad_images.contains(image));
        let terms = || {
            if let Some(reason) =
                verdict::pool_trouble(pool).or_else(|| pass.fleet.rest(&pool.name, &offering.id).cloned())
            {
                return Err(reason);
            }
            let image = offering.images.iter().find(|&image| !is_bad(image));
            let image = image
                .ok_or_else(|| Reason::new("NoImage", format!("{} has no working image", offering.id)))?;
            Ok(Terms { image, charge: caps.charge(pool, offering)? })
        };
        let size = &offering.node.allocatable;
        let cost = match &offering.price {
            Some(price) => price.monthly.0 as f64 / 1e6,
            None => size.cpu_millis as f64 / 1e3 + size.memory_bytes as f64 / 4e9,
        };
        let (cost, was_refused) =
            (cost.max(1e-6), pass.plan.memory.life.was_refused(&pool.name, &offering.id));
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
    pub fn objection(&self, pod: TrialPod) -> Option<Reason> {
        if pod.pod.is_some() && self.pool.disruption.ignores(pod.shape) {
            return Some(Reason::new("Ignored", "the pool lists it among the pods that buy no node"));
        }
        self.mismatch(pod)
    }

    pub fn mismatch(&self, pod: TrialPod) -> Option<Reason> {
        self.mismatches.iter().find(|mismatch| mismatch.is_about(pod, &self.digests)).map(Mismatch::reason)
    }
}

impl<'a> Market<'a> {
    pub fn new(pass: &Pass<'a>) -> Self {
        let (caps, digests) = (Caps::new(pass), Rc::default());
        let pools: Vec<&Pool> = pass.snapshot.pools.iter().map(|pool| &**pool).collect();
        let offerings =
            pools.iter().flat_map(|&pool| pool.offerings.iter().map(move |offering| (pool, offering)));
        let mut offers: Vec<_> =
            offerings.map(|(pool, offering)| Offer::new(pass, &caps, &digests, pool, offering)).collect();
        offers.sort_by(|one, other| one.tier().cmp(&other.tier()).then(one.cost.total_cmp(&other.cost)));
        Self { offers, caps, pools, probed: Vec::new() }
    }

    /// Takes in what real nodes have shown so far about pods that do not fit them.
    pub(super) fn heed(&mut self, pass: &Pass) {
        for offer in &mut self.offers {
            let record = pass.plan.memory.records.get(&offer.pool.name);
            let mismatches = record.iter().flat_map(|record| &record.mismatches);
            offer.mismatches = mismatches.filter(|it| it.concerns(&offer.offering.id)).cloned().collect();
        }
    }

    /// The cheapest new nodes that hold all these pods within every cap. They are left in the trial, filled.
    pub fn quote(
        &self,
        trial: &mut Trial<'a>,
        pods: &[TrialPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Vec<Order<'a>>, Refusal> {
        let mark = trial.mark();
        let mut packer = Packer::new(self, self.select(&allowed), false);
        let left = packer.pack(trial, pods.to_vec());
        let Some(&homeless) = left.first() else { return Ok(packer.orders) };
        let refusal = verdict::refusal(self, &packer.balance, trial, &self.select(&allowed), &[homeless]);
        trial.undo(mark);
        Err(refusal)
    }

    /// As [`Self::quote`], but one node, even for no pods.
    pub fn quote_one(
        &self,
        trial: &mut Trial<'a>,
        pods: &[TrialPod<'a>],
        allowed: impl Fn(&Pool, &Offering) -> bool,
    ) -> Result<Order<'a>, Refusal> {
        let offers = self.select(&allowed);
        let mut total = Resources::default();
        pods.iter().for_each(|pod| total += pod.requests);
        for &index in &offers {
            let offer = &self.offers[index];
            let affordable = offer.terms.as_ref().is_ok_and(|terms| self.caps.balance.allows(&terms.charge));
            if affordable && total.fits_in(&trial.allocatable(offer.pool, offer.offering)) {
                let mark = trial.mark();
                match self.open(trial, index) {
                    Some(order) if self.house(trial, &order, pods) => return Ok(order),
                    _ => trial.undo(mark),
                }
            }
        }
        Err(verdict::refusal(self, &self.caps.balance, trial, &offers, pods))
    }

    /// Counts the node against the caps, and buys it unless it has to wait for a probe of its offering.
    pub fn commit(
        &mut self,
        pass: &mut Pass,
        trial: &Trial,
        order: Order<'a>,
        reason: Reason,
        replaces: Vec<Name>,
    ) -> bool {
        if let Ok(terms) = &self.offers[order.offer].terms {
            self.caps.balance.pay(&terms.charge);
        }
        // Half a replacement would be of no use, and budgets keep replacements few.
        if replaces.is_empty() && self.awaits_probe(pass, order.offering) {
            return false;
        }
        let pods = seats::waiting_on(trial.node(order.node));
        for pod in &pods {
            let message = format!("pod triggered scale-up: pool {} buys {order}", order.pool.name);
            pass.inform(Subject::Pod(pod.clone()), Reason::new("TriggeredScaleUp", message));
        }
        let message = format!("buying {order}: {}", reason.message);
        pass.inform(Subject::Pool(order.pool.name.clone()), Reason::new("ScaledUpGroup", message));
        pass.plan.actions.push(Action::Buy(Purchase {
            pool: order.pool.name.clone(),
            offering: order.offering.id.clone(),
            image: order.image,
            node: order.offering.node.clone(),
            price: order.offering.price.clone(),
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

    /// Adds an empty node of this offer to the trial.
    pub(super) fn open(&self, trial: &mut Trial<'a>, offer: usize) -> Option<Order<'a>> {
        let Offer { pool, offering, terms, .. } = &self.offers[offer];
        let image = terms.as_ref().ok()?.image.clone();
        Some(Order { pool, offering, image, node: trial.add_node(pool, offering), offer })
    }

    /// Places the pods on the order's node until one does not fit.
    pub(super) fn house(&self, trial: &mut Trial<'a>, order: &Order<'a>, pods: &[TrialPod<'a>]) -> bool {
        let offer = &self.offers[order.offer];
        pods.iter().all(|&pod| offer.objection(pod).is_none()) && trial.place_all(pods, order.node).is_ok()
    }
}

impl fmt::Display for Order<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&verdict::describe(self.offering))
    }
}
