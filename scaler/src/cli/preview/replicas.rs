//! Gives each workload the pods that its controller would: it keeps those that are up to date, and makes the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use slipway_api::time;
use slipway_planner::{self as planner, Name, Placement, PodKey, Snapshot, Time};

use super::autoscalers::Autoscalers;
use super::template::Template;
use super::workload::Workload;
use crate::state::compact::{self, Interner};

/// The most that Kubernetes supports in one cluster.
const MOST_PODS: usize = 150_000;

/// The cluster's pods, indexed so that a workload looks only at its own.
pub(super) struct PodIndex<'a> {
    snapshot: &'a mut Snapshot,
    names: &'a mut Interner,
    present: BTreeMap<PodKey, Arc<planner::Pod>>,
    made: Vec<Arc<planner::Pod>>,
    made_keys: BTreeSet<PodKey>,
    claims: BTreeSet<PodKey>,
    nodes: BTreeMap<Name, Arc<planner::Node>>,
}

impl<'a> PodIndex<'a> {
    pub fn of(snapshot: &'a mut Snapshot, names: &'a mut Interner) -> Self {
        Self {
            present: snapshot.pods.iter().map(|pod| (pod.key.clone(), pod.clone())).collect(),
            made: Vec::new(),
            made_keys: BTreeSet::new(),
            claims: snapshot.claims.iter().map(|claim| claim.key.clone()).collect(),
            nodes: snapshot.nodes.iter().map(|node| (node.name.clone(), node.clone())).collect(),
            snapshot,
            names,
        }
    }

    pub fn finish(self) {
        self.snapshot.pods = self.present.into_values().chain(self.made).collect();
    }

    /// `previous` is the workload as the cluster has it, if that is known.
    pub fn apply(
        &mut self,
        workload: &Workload,
        previous: Option<&Workload>,
        autoscalers: &mut Autoscalers,
    ) -> Result<()> {
        let own = self.take_pods_of(workload);
        if workload.is_paused() && own.is_empty() {
            return Ok(());
        }
        let wanted = autoscalers.bound(&workload.id(), workload.wanted(own.len(), previous));
        let room = MOST_PODS.saturating_sub(self.present.len() + self.made.len());
        ensure!(wanted <= room, "it would make over {MOST_PODS} pods in all");

        let mut kept = self.up_to_date(workload, previous, own)?;
        let ordinals = workload.first_ordinal()..workload.first_ordinal() + wanted;
        if workload.kind == "StatefulSet" {
            let ordinal = |pod: &planner::Pod| pod.key.name.rsplit('-').next()?.parse::<usize>().ok();
            kept.retain(|pod| ordinal(pod).is_some_and(|ordinal| ordinals.contains(&ordinal)));
        }
        kept.truncate(wanted);
        let mut missing = wanted - kept.len();
        self.present.extend(kept.into_iter().map(|pod| (pod.key.clone(), pod)));

        let mut ordinal = ordinals.start;
        while missing > 0 {
            let key =
                PodKey { namespace: workload.namespace().into(), name: workload.pod_name(ordinal).into() };
            if !self.present.contains_key(&key) && self.made_keys.insert(key) {
                self.make(workload, ordinal);
                missing -= 1;
            }
            ordinal += 1;
        }
        Ok(())
    }

    fn take_pods_of(&mut self, workload: &Workload) -> Vec<Arc<planner::Pod>> {
        let selector = compact::selector(workload.selector(), self.names);
        let first = PodKey { namespace: workload.namespace().into(), name: workload.pod_prefix().into() };
        let like_named =
            self.present.range(&first..).map(|(_, pod)| pod).take_while(|pod| {
                pod.key.namespace == first.namespace && pod.key.name.starts_with(&*first.name)
            });
        let own = like_named.filter(|pod| {
            !pod.shape.stays_with_node()
                && selector.matches(&pod.shape.labels)
                && workload.could_name(&pod.key.name)
        });
        let keys: Vec<_> = own.map(|pod| pod.key.clone()).collect();
        keys.iter().filter_map(|key| self.present.remove(key)).collect()
    }

    /// Comparing two templates is exact. Comparing a template with pods must allow for what admission adds.
    fn up_to_date(
        &mut self,
        workload: &Workload,
        previous: Option<&Workload>,
        mut pods: Vec<Arc<planner::Pod>>,
    ) -> Result<Vec<Arc<planner::Pod>>> {
        let (sample, own_claims) = workload.pod(0);
        let shape = waiting(&sample, self.names).context("its template has no spec")?.shape;
        match previous.and_then(|previous| waiting(&previous.pod(0).0, self.names)) {
            _ if workload.is_paused() => {}
            Some(previous) if previous.shape == shape => {}
            Some(_) => pods.clear(),
            None => {
                let template = Template::new(&shape, &own_claims);
                pods.retain(|pod| {
                    let node = match &pod.placement {
                        Placement::Bound(node) => self.nodes.get(node).map(Arc::as_ref),
                        _ => None,
                    };
                    template.could_make(&pod.shape) && !template.has_dropped_a_toleration(&pod.shape, node)
                });
            }
        }
        Ok(pods)
    }

    fn make(&mut self, workload: &Workload, ordinal: usize) {
        let (mut pod, claims) = workload.pod(ordinal);
        pod.metadata.labels.get_or_insert_default().extend(workload.labels_of(ordinal));
        self.made.extend(waiting(&pod, self.names).map(Arc::new));
        for claim in claims.iter().filter_map(|claim| compact::claim(claim, self.names)) {
            if self.claims.insert(claim.key.clone()) {
                self.snapshot.claims.push(Arc::new(claim));
            }
        }
    }
}

/// A pod that the scheduler has not seen is taken to need a node; the planner looks for room first.
pub(super) fn waiting(pod: &Pod, names: &mut Interner) -> Option<planner::Pod> {
    let mut pod = compact::pod(pod, names, Time::default())?;
    if pod.placement == Placement::Undecided && !pod.shape.gated {
        (pod.placement, pod.created) = (Placement::Unschedulable { since: Time::default() }, time::now());
    }
    Some(pod)
}
