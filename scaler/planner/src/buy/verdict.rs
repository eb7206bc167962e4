//! Why a pool would or would not buy for a pod.

use super::caps::Balance;
use super::market::{Market, Offer, Refusal};
use super::shortfall::Shortfall;
use crate::rules::Misfit;
use crate::trial::{Trial, TrialPod};
use crate::{Name, Offering, Pool, Reason};

pub(super) const FITS: &str = "Fits";

/// What one pool has to say about one pod.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub pool: Name,
    pub reason: Reason,
    /// A limit in nodes or money is all that is in the way.
    pub at_cap: bool,
}

/// How near an offer comes, furthest first.
enum Finding<'m, 'a> {
    Misfit(Misfit<'a>),
    Objection(Reason),
    Barred(&'m Reason),
    Capped(&'m Reason),
    Fits,
}

impl<'m, 'a> Finding<'m, 'a> {
    fn of(market: &'m Market<'a>, balance: &Balance, offer: &'m Offer<'a>, pods: &[TrialPod<'a>]) -> Self {
        if let Some(reason) = pods.iter().find_map(|&pod| offer.objection(pod)) {
            return Self::Objection(reason);
        }
        match &offer.terms {
            Ok(terms) => market.caps.refusal(balance, &terms.charge).map_or(Self::Fits, Self::Capped),
            Err(reason) => Self::Barred(reason),
        }
    }

    fn nearness(&self) -> u8 {
        match self {
            Self::Misfit(Misfit::OtherPool | Misfit::Label(_) | Misfit::NodeAffinity) => 0,
            Self::Misfit(Misfit::Taint(_) | Misfit::Claim(..)) => 1,
            Self::Misfit(Misfit::Insufficient(_)) => 2,
            Self::Misfit(_) => 3,
            Self::Objection(_) => 4,
            Self::Barred(_) => 5,
            Self::Capped(_) => 6,
            Self::Fits => 7,
        }
    }

    fn reason(self, offering: &Offering, shortfall: &Shortfall) -> Reason {
        match self {
            Self::Misfit(Misfit::Insufficient(_)) => Reason::new("TooSmall", shortfall.describe()),
            Self::Misfit(misfit) => Reason::new("DoesNotFit", misfit.to_string()),
            Self::Objection(reason) => reason,
            Self::Barred(reason) | Self::Capped(reason) => reason.clone(),
            Self::Fits => Reason::new(FITS, format!("fits {}", describe(offering))),
        }
    }
}

/// For each group of pods, each pool's verdict on holding the whole group on one new node.
pub(super) fn verdicts<'a>(
    market: &Market<'a>,
    balance: &Balance,
    trial: &mut Trial<'a>,
    offers: &[usize],
    groups: &[&[TrialPod<'a>]],
) -> Vec<Vec<Verdict>> {
    let mut verdicts = vec![Vec::new(); groups.len()];
    for &pool in &market.pools {
        let mut nearest: Vec<Option<(Finding, &Offer)>> = groups.iter().map(|_| None).collect();
        let mut shortfalls: Vec<_> = groups.iter().map(|pods| Shortfall::of(pods)).collect();
        for offer in
            offers.iter().map(|&offer| &market.offers[offer]).filter(|offer| offer.pool.name == pool.name)
        {
            trial.probe(pool, offer.offering, |trial, node| {
                for ((nearest, shortfall), pods) in nearest.iter_mut().zip(&mut shortfalls).zip(groups) {
                    let mark = trial.mark();
                    let fit = trial.place_all(pods, node);
                    trial.undo(mark);
                    if let Err(Misfit::Insufficient(_)) = fit {
                        shortfall.note(offer.offering, trial.node(node));
                    }
                    let finding = match fit {
                        // A node that has failed such a pod says more than the prediction that it corrected.
                        Err(misfit) => (pods.iter().find_map(|&pod| offer.mismatch(pod)))
                            .filter(|_| !matches!(misfit, Misfit::Insufficient(_)))
                            .map_or(Finding::Misfit(misfit), Finding::Objection),
                        Ok(()) => Finding::of(market, balance, offer, pods),
                    };
                    // Of equals the first stays, as it is the cheapest.
                    if nearest.as_ref().is_none_or(|(nearest, _)| finding.nearness() > nearest.nearness()) {
                        *nearest = Some((finding, offer));
                    }
                }
            });
        }
        for ((verdicts, nearest), shortfall) in verdicts.iter_mut().zip(nearest).zip(shortfalls) {
            let at_cap = matches!(nearest, Some((Finding::Capped(_), _)));
            let reason = match nearest {
                Some((finding, offer)) => finding.reason(offer.offering, &shortfall),
                None if pool.offerings.is_empty() => pool_trouble(pool)
                    .unwrap_or_else(|| Reason::new("NoOfferings", "the pool has nothing on offer")),
                None => continue,
            };
            verdicts.push(Verdict { pool: pool.name.clone(), reason, at_cap });
        }
    }
    verdicts
}

pub(super) fn refusal<'a>(
    market: &Market<'a>,
    balance: &Balance,
    trial: &mut Trial<'a>,
    offers: &[usize],
    pods: &[TrialPod<'a>],
) -> Refusal {
    let mut verdicts = verdicts(market, balance, trial, offers, &[pods]).concat();
    let is_offered =
        |verdict: &Verdict| offers.iter().any(|&offer| market.offers[offer].pool.name == verdict.pool);
    if !offers.is_empty() {
        verdicts.retain(is_offered);
    }
    Refusal { message: summary(&verdicts), at_cap: verdicts.iter().any(|verdict| verdict.at_cap) }
}

/// One line, short enough for an Event: pools that say the same thing say it once.
pub(super) fn summary(verdicts: &[Verdict]) -> String {
    const MOST_NAMES: usize = 3;
    const MOST_REASONS: usize = 6;
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    let (capped, others): (Vec<_>, Vec<_>) = verdicts.iter().partition(|verdict| verdict.at_cap);
    for Verdict { pool, reason, .. } in capped.into_iter().chain(others) {
        match reasons.iter_mut().find(|(message, _)| *message == reason.message) {
            Some((_, pools)) => pools.push(pool),
            None => reasons.push((&reason.message, vec![pool])),
        }
    }
    let mut parts: Vec<_> = reasons
        .iter()
        .map(|(message, pools)| match pools.len() {
            ..=MOST_NAMES => format!("{}: {message}", pools.join(", ")),
            count => format!("{count} pools: {message}"),
        })
        .collect();
    if parts.len() > MOST_REASONS {
        parts.truncate(MOST_REASONS);
        parts.push("`slipway explain` has the other pools' reasons".to_owned());
    }
    if parts.is_empty() { "no pool offers a node".to_owned() } else { parts.join("; ") }
}

/// Why the pool buys nothing at all, if so.
pub(super) fn pool_trouble(pool: &Pool) -> Option<Reason> {
    let deleting = || Reason::new("PoolDeleting", "the pool is being deleted");
    pool.deleting.then(deleting).or_else(|| pool.fault.clone())
}

pub(super) fn describe(offering: &Offering) -> String {
    match &offering.price {
        Some(price) => format!("{} at {:.2} {} a month", offering.id, price.monthly, price.currency),
        None => format!("{} at an unknown price", offering.id),
    }
}
