//! Each pool, examined as the scaler would, and as the running scaler has found it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use kube::ResourceExt;
use slipway_planner::{CloudErrorKind, ConditionType, Pool, ReasonCode};

use super::report::{CheckReport, Severity};
use super::{addresses, hybrid, worker_profile};
use crate::report::status::{NOT_READY, Status};
use crate::state::context::Context;
use crate::state::pools::ResolvedPool;
use crate::state::snapshot::{ClusterState, ClusterView};

pub async fn check_pools(
    context: Context,
    status: Option<&Status>,
    report: &mut CheckReport,
) -> Result<ClusterView> {
    let context = Arc::new(context);
    let view = ClusterState::look(context.clone()).await.context("cannot read the cluster")?;

    for (cloud, state) in &view.snapshot.clouds {
        let subject = format!("cloud/{cloud}");
        match &state.failure {
            Some(error) if error.kind == CloudErrorKind::Misconfigured => {
                report.error(
                    &subject,
                    ReasonCode::CredentialsRefused,
                    format!("{error} (this command uses the credentials of your shell)"),
                );
            }
            Some(error) => report.error(
                &subject,
                ReasonCode::CloudUnavailable,
                format!("{error}; try again, or see the cloud's status page"),
            ),
            None => report.ok(&subject, ReasonCode::Reachable, "it accepts the credentials"),
        }
    }
    if view.pools.is_empty() {
        report.warn(
            "pools",
            ReasonCode::NoPools,
            "this scaler has no NodePool, so it buys nothing; apply one, or check one with -f",
        );
    }
    for pool in view.pools.values() {
        let subject = format!("pool/{}", pool.planned.name);
        examined(&subject, pool, report);
        addresses::check_firewall(&subject, &pool.object.spec, report);
        if pool.findings.agent.is_some() {
            addresses::check(&subject, &pool.object, &context.join, report).await;
            worker_profile::check(&subject, pool, &context.client, report).await;
        }
        if !context.unapplied_pools.iter().any(|other| other.name_any() == *pool.planned.name) {
            as_the_scaler_sees_it(&subject, pool, status, report);
        }
    }
    mixed_currencies(&view.snapshot.pools, report);
    if let Err(error) = hybrid::check(&context.client, &view, report).await {
        report.warn(
            "hybrid",
            ReasonCode::NotChecked,
            format!("not checked: {error}; use an administrator's kubeconfig"),
        );
    }
    Ok(view)
}

/// The planner knows no exchange rate.
fn mixed_currencies(pools: &[Arc<Pool>], report: &mut CheckReport) {
    let mut by_weight: BTreeMap<i32, BTreeSet<(&str, &str)>> = BTreeMap::new();
    for pool in pools {
        for price in pool.offerings.iter().filter_map(|offering| offering.price.as_ref()) {
            by_weight.entry(pool.weight).or_default().insert((&*price.currency, &*pool.name));
        }
    }
    for (weight, rivals) in by_weight {
        if rivals.first().map(|(currency, _)| currency) != rivals.last().map(|(currency, _)| currency) {
            let rivals: Vec<_> =
                rivals.iter().map(|(currency, pool)| format!("{pool} ({currency})")).collect();
            let message = format!(
                "{} have weight {weight}, so their prices are compared at face value; give each currency its own spec.weight",
                rivals.join(", ")
            );
            report.warn("pools", ReasonCode::MixedCurrencies, message);
        }
    }
}

fn examined(subject: &str, pool: &ResolvedPool, report: &mut CheckReport) {
    match &pool.planned.fault {
        Some(fault) => report.add(Severity::Error, subject, &fault.code, fault.message.clone()),
        None => {
            let images: Vec<_> =
                pool.images.iter().map(|image| format!("{} for {}", image.id, image.architecture)).collect();
            let count = pool.planned.offerings.len();
            report.ok(
                subject,
                ReasonCode::Valid,
                format!("it has {count} offering(s), and boots image {}", images.join(" and ")),
            );
        }
    }
    pool.raised_maximum()
        .into_iter()
        .for_each(|remark| report.warn(subject, ReasonCode::MaxNodesUnset, remark));
    for problem in &pool.warnings {
        report.add(Severity::Warning, subject, &problem.reason, problem.to_string());
    }
}

/// The scaler has credentials and a network of its own, and knows how its last servers fared.
fn as_the_scaler_sees_it(
    subject: &str,
    pool: &ResolvedPool,
    status: Option<&Status>,
    report: &mut CheckReport,
) {
    let pools = status.filter(|status| status.is_current()).into_iter().flat_map(|status| &status.pools);
    for published in
        pools.filter(|published| published.name == pool.planned.name && published.is_in_trouble())
    {
        for condition in
            published.conditions.iter().filter(|condition| condition.kind != ConditionType::Degraded.as_str())
        {
            match condition.kind.as_str() {
                NOT_READY if pool.planned.fault.is_some() => {}
                NOT_READY => report.add(
                    Severity::Error,
                    subject,
                    &condition.reason,
                    format!("the scaler finds: {}", condition.message),
                ),
                kind => report.add(
                    Severity::Warning,
                    subject,
                    kind,
                    format!("the scaler reports {kind}: {}", condition.message),
                ),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use slipway_planner::Offering;

    use super::*;

    #[test]
    fn pools_of_one_weight_and_two_currencies_get_a_warning() {
        let pools = [("a", 0, "EUR"), ("b", 0, "USD"), ("c", 1, "USD"), ("d", 1, "USD"), ("e", 2, "EUR")];
        let pools = pools.map(|(name, weight, currency)| {
            let price = json!({"currency": currency, "hourly": "1", "monthly": "1", "billedByTheHour": true});
            let offering = Offering { price: serde_json::from_value(price).unwrap(), ..Offering::default() };
            Arc::new(Pool { name: name.into(), weight, offerings: vec![offering], ..Pool::default() })
        });
        let mut report = CheckReport::default();
        mixed_currencies(&pools, &mut report);
        assert_eq!(report.findings.len(), 1);
        assert!(report.findings[0].message.starts_with("a (EUR), b (USD) have weight 0"));
    }
}
