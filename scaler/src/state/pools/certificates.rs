//! k3s and RKE2 nodes that joined before Slipway set up renewal lose their certificates after a year, and
//! their token is gone. They are replaced in time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use slipway_api::{Machine, Problem};
use slipway_join::Distribution;
use slipway_planner::ReasonCode;

use super::resolved::ResolvedPool;

const REPLACED_AT: Duration = Duration::from_hours(300 * 24);
/// So that an upgrade of the scaler replaces nothing at once, and the warning can be read first.
const NOTICE: Duration = Duration::from_hours(6);

/// A pool's nodes that are near the end of certificates which they will not renew.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ExpiringCertificates {
    nodes: Vec<String>,
    is_announced: bool,
}

impl ExpiringCertificates {
    pub fn among<'a>(
        machines: impl Iterator<Item = &'a Machine>,
        pool: &str,
        watched_for: Duration,
        now: Timestamp,
    ) -> Self {
        let expires = |machine: &Machine| {
            let status = machine.status.as_ref()?;
            let age = Duration::try_from(now.duration_since(status.launched_at.as_ref()?.0)).ok()?;
            Some(status.boot.as_ref()?.renews_certificates != Some(true) && age >= REPLACED_AT)
        };
        let machines = machines.filter(|machine| machine.spec.pool == pool && expires(machine) == Some(true));
        let mut nodes: Vec<_> = machines.map(ResourceExt::name_any).collect();
        nodes.sort();
        Self { nodes, is_announced: watched_for >= NOTICE }
    }

    pub fn apply_to(&self, pool: &mut ResolvedPool) {
        // k0s's kubelet renews its own.
        let applies =
            pool.findings.agent.as_ref().is_some_and(|agent| agent.distribution != Distribution::K0s);
        let Some(first) = self.nodes.first().filter(|_| applies) else { return };
        let message = format!(
            "{} of its nodes, such as {first}, do not renew their certificates, which last 365 days; \
             until those are replaced, this counts as at most 300 days",
            self.nodes.len()
        );
        pool.warnings.push(Problem::of(
            ReasonCode::CertificatesExpiring,
            "spec.disruption.maxNodeAge",
            message,
        ));
        if self.is_announced {
            let limit = &mut Arc::make_mut(&mut pool.planned).disruption.max_node_age;
            *limit = Some(limit.map_or(REPLACED_AT, |own| own.min(REPLACED_AT)));
        }
    }
}
