//! ProvisioningRequests and CapacityBuffers in a preview: reading them from files, and saying how they stand.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::Value;
use slipway_join::text::printable;
use slipway_planner::{
    self as planner, CapacityBuffer, DemandKind, Name, PodTemplate, ProvisioningRequest, Snapshot,
};

use super::overlay::{lay_over, lay_under, read_all};
use crate::cli::output::table;
use crate::state::cluster::DemandKinds;
use crate::state::compact::{self, Interner, TemplateOf};

/// The requests and buffers in the files. They are planned for whatever the scaler's flags say.
pub(super) struct UnappliedDemand<'m> {
    objects: &'m [Value],
    requests: Vec<Arc<ProvisioningRequest>>,
    buffers: Vec<Arc<CapacityBuffer>>,
}

impl<'m> UnappliedDemand<'m> {
    pub fn read(objects: &'m [Value]) -> Result<Self> {
        let names = &mut Interner::default();
        let requests = read_all(objects, DemandKind::ProvisioningRequest.as_str(), |it| {
            compact::provisioning_request(it, names)
        })?;
        let buffers =
            read_all(objects, DemandKind::CapacityBuffer.as_str(), |it| compact::capacity_buffer(it, names))?;
        Ok(Self { objects, requests, buffers })
    }

    /// The kinds to read from the cluster for them.
    pub fn kinds(&self) -> BTreeSet<Name> {
        DemandKinds::referred_to(self.requests.iter().map(|it| &**it), self.buffers.iter().map(|it| &**it))
    }

    pub fn apply(self, snapshot: &mut Snapshot) -> Result<()> {
        let Snapshot {
            settings,
            provisioning_requests: requests,
            capacity_buffers: buffers,
            pod_templates,
            ..
        } = snapshot;
        settings.demand.provisioning_requests |= !self.requests.is_empty();
        settings.demand.buffer_controller |= !self.buffers.is_empty();
        settings.demand.buffer_injection |= !self.buffers.is_empty();
        // A request's spec cannot change, so one that is in the cluster stands as it is.
        lay_under(requests, self.requests, |it| it.object.key.clone());
        lay_over(buffers, self.buffers, |it| it.object.key.clone());
        let names = &mut Interner::default();
        for kind in DemandKinds::referred_to(requests.iter().map(|it| &**it), buffers.iter().map(|it| &**it))
        {
            if &*kind == PodTemplate::KIND || PodTemplate::WORKLOADS.iter().any(|(_, known)| **known == *kind)
            {
                let read = read_all(self.objects, &kind, |it: &TemplateOf<()>| {
                    compact::pod_template(it, &kind, names)
                })?;
                lay_over(pod_templates, read, |it| (it.kind.clone(), it.key.clone()));
            }
        }
        Ok(())
    }
}

/// As `-o json` prints it. Fields are only ever added.
#[derive(Debug, Serialize)]
pub struct DemandSummary {
    pub kind: &'static str,
    /// As `namespace/name`.
    pub name: String,
    /// It wants room that it does not get.
    pub refused: bool,
    pub reason: Name,
    pub message: String,
    pub pools: Vec<PoolVerdict>,
}

#[derive(Debug, Serialize)]
pub struct PoolVerdict {
    pool: Name,
    reason: Name,
    message: String,
}

impl From<&planner::DemandReport> for DemandSummary {
    fn from(report: &planner::DemandReport) -> Self {
        let planner::DemandReport { object, reason, is_refused, pools, .. } = report.clone();
        let pools =
            pools.into_iter().map(|(pool, it)| PoolVerdict { pool, reason: it.code, message: it.message });
        Self {
            kind: object.kind.as_str(),
            name: object.key.to_string(),
            refused: is_refused,
            reason: reason.code,
            message: reason.message,
            pools: pools.collect(),
        }
    }
}

impl DemandSummary {
    /// The kind and the rest of an argument such as `capacitybuffer/shop/web`.
    pub fn named_by(argument: &str) -> Option<(&'static str, &str)> {
        let (resource, name) = argument.split_once('/')?;
        let resource = resource.trim_end_matches(".autoscaling.x-k8s.io").trim_end_matches('s');
        let kinds = [DemandKind::ProvisioningRequest, DemandKind::CapacityBuffer].map(DemandKind::as_str);
        Some((kinds.into_iter().find(|kind| kind.eq_ignore_ascii_case(resource))?, name))
    }

    pub fn find(mut reports: Vec<Self>, (kind, name): (&str, &str)) -> Result<Self> {
        let is_called = |own: &str| own == name || own.split_once('/').is_some_and(|(_, own)| own == name);
        reports.retain(|report| report.kind == kind && is_called(&report.name));
        match (reports.pop(), reports.pop()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => {
                bail!("several namespaces have such a {kind}; say {} or {}", other.name, one.name)
            }
            _ => bail!(
                "Slipway serves no {kind} {name:?}; check its name and its class or strategy, and that the scaler \
                 has the flags that turn that kind on"
            ),
        }
    }
}

impl fmt::Display for DemandSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", printable(&format!("{} {}: {}", self.kind, self.name, self.message), 2000))?;
        if self.pools.len() < 2 {
            return Ok(());
        }
        let rows =
            self.pools.iter().map(|it| [it.pool.to_string(), it.reason.to_string(), it.message.clone()]);
        write!(f, "\n{}", table(["POOL", "VERDICT", "WHY"], rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_named_as_kubectl_would_name_it() {
        for argument in
            ["capacitybuffer/web", "CapacityBuffers/web", "capacitybuffer.autoscaling.x-k8s.io/web"]
        {
            assert_eq!(DemandSummary::named_by(argument), Some(("CapacityBuffer", "web")));
        }
        assert_eq!(DemandSummary::named_by("shop/web"), None);
    }
}
