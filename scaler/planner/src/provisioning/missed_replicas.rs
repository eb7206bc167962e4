//! Workloads that were bought ahead for, and did not create their pods. They get servers only for pods that exist.
//!
//! It is noted in the purchase guard's record of the workload, so it survives a restart.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::{
    ConditionType, MissedReplicas, Reason, ReasonCode, Snapshot, Workload, WorkloadRecord, counted,
    workload_owner_of,
};
use crate::pass::Pass;

const REMEMBERED: Duration = Duration::from_hours(24);

pub(super) fn workloads(pass: &Pass) -> BTreeSet<Workload> {
    let records = pass.records.values().flat_map(|pool| &pool.workloads);
    records.filter(|record| record.missed.is_some()).map(|record| record.workload.clone()).collect()
}

pub(super) fn record(pass: &mut Pass, workload: Workload, replicas: u32) {
    let missed = Some(MissedReplicas { replicas, at: pass.now });
    let mut records = pass.records.values_mut().flat_map(|pool| &mut pool.workloads);
    if let Some(record) = records.find(|record| record.workload == workload) {
        record.missed = missed;
    } else if let Some(pool) = pass.snapshot.pools.iter().find(|pool| pool.buys_ahead) {
        let record = WorkloadRecord { workload, missed, ..WorkloadRecord::default() };
        pass.records.entry(pool.name.clone()).or_default().workloads.push(record);
    }
}

/// Forgets those that have had their replicas since, and reports those that are still short of pods.
pub(super) fn review(pass: &mut Pass) {
    let (workloads, now) = (workloads(pass), pass.now);
    if workloads.is_empty() {
        return;
    }
    let (counts, mut reports) = (count_pods(pass.snapshot, &workloads), Vec::new());
    for (pool, stored) in &mut pass.records {
        for WorkloadRecord { workload, missed, .. } in &mut stored.workloads {
            let Some(known) = workloads.get(&*workload) else { continue };
            let PodCount { existing, wanted } = counts[&known.owner()];
            missed.take_if(|it| existing >= it.replicas || now >= it.at + REMEMBERED);
            if let Some(MissedReplicas { replicas, at }) = *missed {
                reports.push((pool.clone(), at, (existing < wanted).then(|| reason(workload, replicas))));
            }
        }
    }
    for (pool, at, reason) in reports {
        pass.wake_at(at + REMEMBERED);
        if let Some(reason) = reason {
            pass.warn_with_condition(&pool, ConditionType::BackedOff, &reason);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct PodCount {
    existing: u32,
    wanted: u32,
}

/// By owner alone, as a workload that was planned for by its template differs from its admitted pods.
fn count_pods<'a>(
    snapshot: &'a Snapshot,
    workloads: &'a BTreeSet<Workload>,
) -> FxHashMap<(&'a str, &'a str, &'a str), PodCount> {
    let mut counts: FxHashMap<_, _> = workloads.iter().map(|it| (it.owner(), PodCount::default())).collect();
    for pod in snapshot.pods.iter().filter(|pod| pod.terminating.is_none()) {
        counts.entry(workload_owner_of(&pod.shape)).and_modify(|count| count.existing += 1);
    }
    for target in &snapshot.replica_targets {
        let add = |count: &mut PodCount| count.wanted = count.wanted.saturating_add(target.replicas);
        counts.entry(target.workload_owner()).and_modify(add);
    }
    counts
}

fn reason(workload: &Workload, replicas: u32) -> Reason {
    let message = format!(
        "{workload} did not create the {} planned for, so servers are bought only for pods \
         that exist until it does, changes, or a day has passed; see its Events for what stops it",
        counted(replicas, "pod")
    );
    Reason::of(ReasonCode::ReplicasNotCreated, message)
}
