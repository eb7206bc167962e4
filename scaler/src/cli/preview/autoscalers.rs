//! The bounds that HorizontalPodAutoscalers put on their workloads' replicas.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use serde_json::Value;

use super::workload::WorkloadId;
use crate::cli::object::{decode, is_kind, name_of};

#[derive(Default)]
pub(super) struct Autoscalers(BTreeMap<WorkloadId, PodAutoscaler>);

struct PodAutoscaler {
    name: String,
    least: usize,
    most: usize,
    is_in_the_files: bool,
    /// The replicas that were planned for its workload, if that is in the files.
    planned: Option<usize>,
}

impl Autoscalers {
    pub fn of(stored: &[Value], files: &[Value]) -> Result<Self> {
        let mut by_target = BTreeMap::new();
        for (objects, is_in_the_files) in [(stored, false), (files, true)] {
            for object in objects.iter().filter(|object| is_kind(object, "HorizontalPodAutoscaler")) {
                let autoscaler: HorizontalPodAutoscaler = decode(object)?;
                let namespace = autoscaler.namespace().unwrap_or_else(|| "default".to_owned());
                let (spec, count) = (autoscaler.spec, |number: i32| usize::try_from(number).unwrap_or(0));
                let least = count(spec.min_replicas.unwrap_or(1));
                let most = count(spec.max_replicas).max(least);
                by_target.insert(
                    (spec.scale_target_ref.kind, namespace, spec.scale_target_ref.name),
                    PodAutoscaler { name: name_of(object), least, most, is_in_the_files, planned: None },
                );
            }
        }
        Ok(Self(by_target))
    }

    /// An autoscaler leaves alone a workload that is scaled to zero.
    pub fn bound(&mut self, workload: &WorkloadId, replicas: usize) -> usize {
        let Some(autoscaler) = self.0.get_mut(workload) else { return replicas };
        let bounded = if replicas == 0 { 0 } else { replicas.clamp(autoscaler.least, autoscaler.most) };
        *autoscaler.planned.insert(bounded)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|((kind, _, workload), autoscaler)| {
            let PodAutoscaler { name, most, .. } = autoscaler;
            match autoscaler.planned {
                Some(planned) if (1..*most).contains(&planned) => Some(format!(
                    "{kind} {workload} is planned with {planned} replica(s); {name} may raise that to {most}"
                )),
                None if autoscaler.is_in_the_files => Some(format!(
                    "{name} is passed over: {kind} {workload} is not among the files' workloads"
                )),
                _ => None,
            }
        })
    }
}
