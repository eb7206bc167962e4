//! Why a pool would or would not buy for a pod.

use super::caps::Balance;
use super::offerings::{Offerings, PoolOffering, describe_offering, why_pool_buys_nothing};
use super::shortfall::Shortfall;
use crate::model::{ConditionType, Name, Offering, Pool, Reason, ReasonCode};
use crate::pass::Pass;
use crate::scheduling::{FilterFailure, SimulatedCluster, SimulatedPod};

/// What one pool has to say about one pod.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub pool: Name,
    pub reason: Reason,
    /// A limit in nodes, resources or money is all that is in the way.
    pub at_cap: bool,
}

/// How near an offer comes, furthest first.
enum Assessment<'m, 'a> {
    Filtered(FilterFailure<'a>),
    Objection(Reason),
    Unavailable(&'m Reason),
    Capped(&'m Reason),
    Fits,
}

impl<'m, 'a> Assessment<'m, 'a> {
    fn of(
        offerings: &'m Offerings<'a>,
        balance: &Balance,
        offer: &'m PoolOffering<'a>,
        pods: &[SimulatedPod<'a>],
    ) -> Self {
        if let Some(reason) = pods.iter().find_map(|&pod| offer.objection(pod)) {
            return Self::Objection(reason);
        }
        match &offer.terms {
            Ok(terms) => offerings.caps.refusal(balance, &terms.charge).map_or(Self::Fits, Self::Capped),
            Err(reason) => Self::Unavailable(reason),
        }
    }

    fn nearness(&self) -> u8 {
        match self {
            Self::Filtered(
                FilterFailure::OtherPool | FilterFailure::Label(_) | FilterFailure::NodeAffinity,
            ) => 0,
            Self::Filtered(FilterFailure::Taint(_) | FilterFailure::Claim(..)) => 1,
            Self::Filtered(FilterFailure::Insufficient(_)) => 2,
            Self::Filtered(_) => 3,
            Self::Objection(_) => 4,
            Self::Unavailable(_) => 5,
            Self::Capped(_) => 6,
            Self::Fits => 7,
        }
    }

    fn reason(self, offering: &Offering, shortfall: &Shortfall) -> Reason {
        match self {
            Self::Filtered(FilterFailure::Insufficient(_)) => {
                Reason::of(ReasonCode::TooSmall, shortfall.describe())
            }
            Self::Filtered(failure) => Reason::of(ReasonCode::DoesNotFit, failure.to_string()),
            Self::Objection(reason) => reason,
            Self::Unavailable(reason) | Self::Capped(reason) => reason.clone(),
            Self::Fits => Reason::of(ReasonCode::Fits, format!("fits {}", describe_offering(offering))),
        }
    }
}

/// For each group of pods, each pool's verdict on holding the whole group on one new node.
pub(crate) fn verdicts<'a>(
    offerings: &Offerings<'a>,
    balance: &Balance,
    cluster: &mut SimulatedCluster<'a>,
    offers: &[usize],
    groups: &[&[SimulatedPod<'a>]],
) -> Vec<Vec<Verdict>> {
    let mut verdicts = vec![Vec::new(); groups.len()];
    for &pool in &offerings.pools {
        let mut nearest: Vec<Option<(Assessment, &PoolOffering)>> = groups.iter().map(|_| None).collect();
        let mut shortfalls: Vec<_> = groups.iter().map(|pods| Shortfall::of(pods)).collect();
        for offer in
            offers.iter().map(|&offer| &offerings[offer]).filter(|offer| offer.pool.name == pool.name)
        {
            cluster.with_new_node(pool, offer.offering, |cluster, node| {
                for ((nearest, shortfall), pods) in nearest.iter_mut().zip(&mut shortfalls).zip(groups) {
                    let checkpoint = cluster.checkpoint();
                    let fit = cluster.place_all(pods, node);
                    cluster.roll_back(checkpoint);
                    if let Err(FilterFailure::Insufficient(_)) = fit {
                        shortfall.note(offer.offering, cluster.node(node));
                    }
                    let assessment = match fit {
                        // A node that has failed such a pod says more than the prediction that it corrected.
                        Err(failure) => (pods.iter().find_map(|&pod| offer.mismatch(pod)))
                            .filter(|_| !matches!(failure, FilterFailure::Insufficient(_)))
                            .map_or(Assessment::Filtered(failure), Assessment::Objection),
                        Ok(()) => Assessment::of(offerings, balance, offer, pods),
                    };
                    // Of equals the first stays, as it is the cheapest.
                    if nearest.as_ref().is_none_or(|(nearest, _)| assessment.nearness() > nearest.nearness())
                    {
                        *nearest = Some((assessment, offer));
                    }
                }
            });
        }
        for ((verdicts, nearest), shortfall) in verdicts.iter_mut().zip(nearest).zip(shortfalls) {
            let at_cap = matches!(nearest, Some((Assessment::Capped(_), _)));
            let reason = match nearest {
                Some((assessment, offer)) => assessment.reason(offer.offering, &shortfall),
                None if pool.offerings.is_empty() => why_pool_buys_nothing(pool)
                    .unwrap_or_else(|| Reason::of(ReasonCode::NoOfferings, "the pool has nothing on offer")),
                None => continue,
            };
            verdicts.push(Verdict { pool: pool.name.clone(), reason, at_cap });
        }
    }
    verdicts
}

/// One line, short enough for an Event: pools that say the same thing say it once.
pub(crate) fn summary(verdicts: &[Verdict]) -> String {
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

/// Says on the pool why its `field` is not met.
pub(super) fn report_unmet<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &Offerings<'a>,
    pool: &Pool,
    pods: &[SimulatedPod<'a>],
    field: &str,
) {
    let offers = offerings.select(|other, _| other.name == pool.name);
    let verdicts = verdicts(offerings, &offerings.caps.balance, cluster, &offers, &[pods]).concat();
    if let Some(verdict) = verdicts.into_iter().find(|verdict| verdict.pool == pool.name) {
        let message = format!("{field} is not met: {}", verdict.reason.message);
        pass.set_condition(
            &verdict.pool,
            ConditionType::Limited,
            Reason { code: verdict.reason.code, message },
        );
    }
}
