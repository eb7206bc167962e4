//! Stops buying for a workload when the servers bought for it leave no more of its pods running.
//!
//! It needs no diagnosis, so it also ends the loops whose cause Slipway does not know. A server is judged only when
//! its workload asks for another, so a scale-out that works never waits for a verdict.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::mismatch;
use crate::model::{
    BoughtServer, ConditionType, Failures, Machine, Member, Name, Placement, Pod, PodKey, Pool, Reason,
    ReasonCode, Snapshot, Subject, Time, Workload, WorkloadRecord, Workloads, digest, exponential_backoff,
    short_duration, workload_owner_of,
};
use crate::pass::Pass;
use crate::scheduling::{NodeId, NodeState, SimulatedCluster, SimulatedPod};

const MOST_IN_VAIN: u32 = 3;
/// Every further try costs a paid hour, so tries soon become rare.
const FIRST_BACKOFF: Duration = Duration::from_mins(30);
const LONGEST_BACKOFF: Duration = Duration::from_hours(8);
/// A pod on a newer server may yet be preempted by something that comes with the node.
const LASTING: Duration = Duration::from_mins(2);
/// A server that has been Ready for this long is no longer judged.
const PROBATION: Duration = Duration::from_mins(10);
/// A workload that comes and goes, as a CronJob does, is remembered for this long after its backoff.
const REMEMBERED: Duration = Duration::from_hours(24);
/// Machines made this close together were bought on the same prediction.
const SAME_PURCHASE: Duration = Duration::from_secs(2);
/// These two bound the NodePools' status.
const MOST_SERVERS: usize = 6;
const MOST_WORKLOADS: usize = 200;

impl Failures {
    fn backoff(&self) -> Option<Duration> {
        Some(exponential_backoff(FIRST_BACKOFF, self.count.checked_sub(MOST_IN_VAIN)? + 1, LONGEST_BACKOFF))
    }

    fn has_a_pool_changed(&self, snapshot: &Snapshot) -> bool {
        let mut working = snapshot.pools.iter().filter(|pool| pool.fault.is_none());
        working.any(|pool| {
            self.pools.get(&pool.name).is_none_or(|then| !then.is_empty() && *then != pool_digest(pool))
        })
    }
}

/// What a person changes to fix a pool. It is empty while the pool has a fault, and shows no offerings.
fn pool_digest(pool: &Pool) -> String {
    let offerings: Vec<_> =
        pool.offerings.iter().map(|offering| (&offering.id, offering.images.first())).collect();
    if pool.fault.is_some() { String::new() } else { digest::of((&pool.hash, offerings)) }
}

struct TrackedWorkload<'a> {
    record: WorkloadRecord,
    /// The pool in whose status it is stored.
    pool: Name,
    pods: Vec<&'a Pod>,
}

impl TrackedWorkload<'_> {
    fn running(&self) -> u32 {
        self.pods.iter().filter(|pod| matches!(pod.placement, Placement::Bound(_))).count() as u32
    }

    /// How many of its pods run on other nodes than unproven ones, whoever those were bought for.
    fn lasting(&self, pass: &Pass) -> u32 {
        let is_proven = |node: &Name| {
            let member = pass.fleet.member_by_node.get(&**node).map(|&index| &pass.fleet.members[index]);
            member.is_none_or(|member| !is_unproven(member, pass.now))
        };
        let lasts = |pod: &&&Pod| matches!(&pod.placement, Placement::Bound(node) if is_proven(node));
        self.pods.iter().filter(lasts).count() as u32
    }

    fn has_pending_pods(&self) -> bool {
        self.running() < self.pods.len() as u32
    }

    fn count_on(&self, member: &Member) -> u32 {
        let is_there = |pod: &&Pod| matches!(&pod.placement, Placement::Bound(node) if Some(node) == member.status.node.as_ref());
        self.pods.iter().filter(|pod| is_there(pod)).count() as u32
    }
}

pub(crate) struct PurchaseGuard<'a> {
    entries: BTreeMap<Workload, TrackedWorkload<'a>>,
    workloads: Workloads,
    /// The index in the fleet of each Machine that is staying.
    members: FxHashMap<&'a str, usize>,
}

/// Why each pod that is not bought for is not.
pub(crate) type HeldPods = FxHashMap<PodKey, Reason>;

impl<'a> PurchaseGuard<'a> {
    /// Takes the records out of the pools' until [`Self::close`]. Pending pods must have been placed.
    pub fn open(pass: &mut Pass<'a>, cluster: &SimulatedCluster<'a>) -> Self {
        let mut guard =
            Self { entries: BTreeMap::new(), workloads: Workloads::default(), members: FxHashMap::default() };
        for (pool, stored) in &mut pass.records {
            for record in std::mem::take(&mut stored.workloads) {
                guard.entries.insert(
                    record.workload.clone(),
                    TrackedWorkload { record, pool: pool.clone(), pods: Vec::new() },
                );
            }
        }
        let purchases = guard.purchases(cluster);
        if !guard.entries.is_empty() {
            let staying = pass.fleet.members.iter().zip(0..).filter(|(member, _)| !member.is_leaving());
            guard.members = staying.map(|(member, index)| (&*member.machine.name, index)).collect();
            guard.gather_pods(pass.snapshot);
            guard.refresh(pass);
            purchases
                .into_iter()
                .for_each(|(workload, machine)| guard.note_purchase(pass, &workload, machine));
        }
        guard
    }

    /// The Machines that are booting for each workload, which gets an entry.
    fn purchases(&mut self, cluster: &SimulatedCluster<'a>) -> Vec<(Workload, &'a Machine)> {
        let mut purchases = Vec::new();
        for node in cluster.nodes().map(|id| cluster.node(id)).filter(|node| node.state == NodeState::Booting)
        {
            let Some(machine) = node.machine.filter(|it| it.spec.was_bought_for(ReasonCode::PendingPods))
            else {
                continue;
            };
            let mut shapes = FxHashSet::default();
            for pod in node.pending_pods().filter(|pod| shapes.insert(pod.shape_id)) {
                let workload = self.workloads.of(pod.shape);
                if !self.entries.contains_key(workload) {
                    if self.entries.len() >= MOST_WORKLOADS {
                        continue;
                    }
                    let record = WorkloadRecord { workload: workload.clone(), ..WorkloadRecord::default() };
                    self.entries.insert(
                        workload.clone(),
                        TrackedWorkload { record, pool: machine.spec.pool.clone(), pods: Vec::new() },
                    );
                }
                purchases.push((workload.clone(), machine));
            }
        }
        purchases
    }

    fn gather_pods(&mut self, snapshot: &'a Snapshot) {
        let known: Vec<Workload> = self.entries.keys().cloned().collect();
        let owners: FxHashSet<_> = known.iter().map(Workload::owner).collect();
        for pod in snapshot.pods.iter().filter(|pod| pod.terminating.is_none()) {
            if owners.contains(&workload_owner_of(&pod.shape))
                && let Some(entry) = self.entries.get_mut(self.workloads.of(&pod.shape))
            {
                entry.pods.push(pod);
            }
        }
    }

    fn refresh(&mut self, pass: &Pass) {
        for entry in self.entries.values_mut() {
            let mut servers = std::mem::take(&mut entry.record.servers);
            // A workload that has been scaled in is not expected to run as many pods as before.
            let (wanted, is_waiting) = (entry.pods.len() as u32, entry.has_pending_pods());
            servers.retain_mut(|server| {
                let member = self.members.get(&*server.machine).map(|&index| &pass.fleet.members[index]);
                server.used |= member.is_some_and(|member| entry.count_on(member) > 0);
                server.running = server.running.min(wanted);
                // One that the workload has done without cannot have failed it.
                member.is_some() && (server.used || is_waiting)
            });
            entry.record.servers = servers;
            entry.record.running = entry.record.running.min(wanted);
            entry.record.failures.take_if(|failures| failures.has_a_pool_changed(pass.snapshot));
        }
    }

    fn note_purchase(&mut self, pass: &Pass<'a>, workload: &Workload, machine: &Machine) {
        let is_new = |entry: &&TrackedWorkload| {
            entry.record.servers.iter().all(|server| server.machine != machine.name)
        };
        let Some(entry) = self.entries.get(workload).filter(is_new) else { return };
        let (running, lasting) = (entry.running(), entry.lasting(pass));
        let Some(TrackedWorkload { record, pool, .. }) = self.entries.get_mut(workload) else { return };
        if record.servers.len() >= MOST_SERVERS {
            let oldest = &pass.fleet.members[self.members[&*record.servers[0].machine]];
            if oldest.is_booting() || machine.created <= oldest.machine.created + SAME_PURCHASE {
                return;
            }
            record.servers.remove(0);
        }
        record.running = record.running.max(lasting);
        record.servers.push(BoughtServer {
            machine: machine.name.clone(),
            running: record.running.max(running),
            used: false,
        });
        *pool = machine.spec.pool.clone();
    }

    /// The workload's servers that are unproven.
    fn unproven<'p>(
        &self,
        pass: &'p Pass<'a>,
        entry: &TrackedWorkload,
    ) -> impl Iterator<Item = &'p Member<'a>> {
        let members =
            entry.record.servers.iter().map(|server| &pass.fleet.members[self.members[&*server.machine]]);
        members.filter(|member| is_unproven(member, pass.now))
    }

    /// Leaves in `due` the pods that may be bought for, and tells the others why not.
    pub fn admit(
        &mut self,
        pass: &mut Pass<'a>,
        cluster: &mut SimulatedCluster<'a>,
        due: &mut Vec<SimulatedPod<'a>>,
    ) -> HeldPods {
        let mut held = HeldPods::default();
        if self.entries.is_empty() {
            return held;
        }
        let mut by_workload: BTreeMap<Workload, Vec<SimulatedPod>> = BTreeMap::new();
        for &pod in due.iter() {
            let workload = self.workloads.of(pod.shape);
            if let Some(pods) = by_workload.get_mut(workload) {
                pods.push(pod);
            } else if self.entries.contains_key(workload) {
                by_workload.insert(workload.clone(), vec![pod]);
            }
        }
        for (workload, pods) in by_workload {
            let Some(mut entry) = self.entries.remove(&workload) else { continue };
            self.judge(pass, cluster, &mut entry, &pods);
            if let Some((allowed, reason)) = self.allowance(pass, &entry) {
                for pod in pods.iter().skip(allowed).filter_map(|pod| pod.pod) {
                    let message = format!("pod did not trigger scale-up: {}", reason.message);
                    pass.warn(
                        Subject::Pod(pod.key.clone()),
                        Reason::of(ReasonCode::NotTriggerScaleUp, message),
                    );
                    held.insert(
                        pod.key.clone(),
                        Reason::of(ReasonCode::NotTriggerScaleUp, reason.message.clone()),
                    );
                }
            }
            self.entries.insert(workload, entry);
        }
        due.retain(|pod| pod.pod.is_none_or(|pod| !held.contains_key(&pod.key)));
        held
    }

    /// Counts the servers that are there and have not helped, now that these pods ask for more.
    fn judge(
        &mut self,
        pass: &Pass<'a>,
        cluster: &mut SimulatedCluster<'a>,
        entry: &mut TrackedWorkload,
        due: &[SimulatedPod<'a>],
    ) {
        let (running, lasting) = (entry.running(), entry.lasting(pass));
        let record = &mut entry.record;
        // After one mistake that Slipway has learned from, a burst need not wait to see whether its pods last.
        let is_understood = record.failures.as_ref().is_some_and(|it| it.count == 1 && !it.unexplained);
        let helped = if is_understood { running } else { lasting };
        record.failures.take_if(|_| record.running < helped);
        record.running = record.running.max(helped);
        for server in std::mem::take(&mut entry.record.servers) {
            let member = &pass.fleet.members[self.members[&*server.machine]];
            let is_its_node =
                |id: &NodeId| cluster.node(*id).machine.is_some_and(|it| it.name == server.machine);
            // One that is still booting is judged once the pods are no longer expected to fit it.
            let is_judged = |id: &NodeId| {
                !member.is_booting() || samples(due).all(|pod| cluster.fits_node(pod, *id).is_err())
            };
            let node = cluster.nodes().find(is_its_node).filter(is_judged);
            let mut is_awaited = |id: &NodeId| {
                cluster
                    .node(*id)
                    .pending_pods()
                    .any(|pod| *self.workloads.of(pod.shape) == entry.record.workload)
            };
            // A server that has lost its pod suggests that the others will lose theirs.
            let has_helped =
                entry.count_on(member) > 0 || server.running < if server.used { lasting } else { running };
            let Some(id) = node.filter(|id| !has_helped && !is_awaited(id)) else {
                entry.record.servers.push(server);
                continue;
            };
            if self.was_taken_by_others(pass, cluster, id, &server, due) {
                continue;
            }
            // Only pods that start after this can show that the fault is over.
            entry.record.running = entry.record.running.max(running);
            let failures = entry.record.failures.get_or_insert_default();
            // A first purchase of many servers is one mistake if Slipway has since learned not to repeat it.
            let bought = member.machine.created;
            let is_same_purchase =
                bought.since(failures.last_bought).max(failures.last_bought.since(bought)) <= SAME_PURCHASE;
            let is_unexplained = would_buy_again(cluster, member, due);
            failures.unexplained |= is_unexplained;
            if is_unexplained || !is_same_purchase || failures.count != 1 {
                failures.count = failures.count.saturating_add(1);
            }
            (failures.last_at, failures.last_bought) = (pass.now, bought);
            failures.pools =
                pass.snapshot.pools.iter().map(|pool| (pool.name.clone(), pool_digest(pool))).collect();
        }
    }

    /// Whether the pods would fit there, but for others that needed a node too.
    fn was_taken_by_others(
        &mut self,
        pass: &Pass<'a>,
        cluster: &mut SimulatedCluster<'a>,
        id: NodeId,
        server: &BoughtServer,
        due: &[SimulatedPod<'a>],
    ) -> bool {
        let node = cluster.node(id);
        let needed_a_node = |other: &SimulatedPod| {
            other.pod.is_some_and(|pod| Some(pod.created) < node.node.map(|node| node.created))
                || self.entries.contains_key(self.workloads.of(other.shape))
                // It preempted nobody, so the workload's own pod had ended.
                || server.used && other.shape.priority <= due[0].shape.priority
        };
        let cutoff = pass.snapshot.settings.priority_cutoff;
        let reschedulable =
            node.pods.iter().copied().filter(|pod| !pod.is_daemon() && pod.shape.priority >= cutoff);
        let others: Vec<_> = reschedulable.filter(needed_a_node).collect();
        let kept_out: Vec<_> = samples(due).filter(|&pod| cluster.fits_node(pod, id).is_err()).collect();
        let checkpoint = cluster.checkpoint();
        others.into_iter().for_each(|pod| cluster.unplace(pod, id));
        let was_displaced = kept_out.into_iter().any(|pod| cluster.fits_node(pod, id).is_ok());
        cluster.roll_back(checkpoint);
        was_displaced
    }

    /// How many of the workload's pods may get a server now, if not all.
    fn allowance(&self, pass: &mut Pass<'a>, entry: &TrackedWorkload) -> Option<(usize, Reason)> {
        let (workload, failures) = (&entry.record.workload, entry.record.failures.as_ref()?);
        let ready_at: Vec<_> = self.unproven(pass, entry).map(|member| member.status.ready_at).collect();
        ready_at.iter().flatten().for_each(|&time| pass.wake_at(time + LASTING));
        let unproven_servers = ready_at.len();
        let Some(backoff) = failures.backoff() else {
            let message =
                format!("a server bought for {workload} did not help, so the next ones have to work first");
            return Some((
                ((MOST_IN_VAIN - failures.count) as usize).saturating_sub(unproven_servers),
                Reason::of(ReasonCode::PurchasesOnTrial, message),
            ));
        };
        let message = format!(
            "{} servers bought for {workload} left no more of its pods running, so one more is tried {} after the \
             last, or as soon as the workload or a pool changes; see its pods' Events for what keeps them off new nodes",
            failures.count,
            short_duration(backoff),
        );
        let reason = Reason::of(ReasonCode::PurchasesInVain, message);
        pass.warn_with_condition(&entry.pool, ConditionType::BackedOff, &reason);
        pass.wake_at(failures.last_at + backoff);
        Some((usize::from(pass.now >= failures.last_at + backoff && unproven_servers == 0), reason))
    }

    /// Puts back the records that still matter.
    pub fn close(mut self, pass: &mut Pass<'a>) {
        let (now, is_full) = (pass.now, self.entries.len() >= MOST_WORKLOADS);
        for mut entry in std::mem::take(&mut self.entries).into_values() {
            let (lasting, is_waiting) = (entry.lasting(pass), entry.has_pending_pods());
            let record = &mut entry.record;
            record.servers.retain(|server| {
                let member = &pass.fleet.members[self.members[&*server.machine]];
                // A node may wait longer than that for its devices.
                let is_unused = is_waiting && !member.status.used;
                is_unused || member.status.ready_at.is_none_or(|ready_at| now < ready_at + PROBATION)
            });
            let is_remembered = record.failures.as_ref().is_some_and(|failures| {
                let is_mended = lasting > record.running;
                is_waiting
                    || !is_mended
                        && now < failures.last_at + failures.backoff().map_or(PROBATION, |it| it + REMEMBERED)
            });
            if is_remembered
                || record.missed.is_some() && !is_full
                || !record.servers.is_empty() && (is_waiting || !is_full)
            {
                pass.records.entry(entry.pool).or_default().workloads.push(entry.record);
            }
        }
    }
}

/// It is booting, or has only just turned Ready.
fn is_unproven(member: &Member, now: Time) -> bool {
    member.status.ready_at.is_none_or(|ready_at| now < ready_at + LASTING)
}

/// A StatefulSet's pods differ in their claims, so a few are tried.
fn samples<'a>(due: &[SimulatedPod<'a>]) -> impl Iterator<Item = SimulatedPod<'a>> {
    due.chunk_by(|one, other| one.shape_id == other.shape_id).map(|replicas| replicas[0]).take(MOST_SERVERS)
}

fn would_buy_again<'a>(
    cluster: &mut SimulatedCluster<'a>,
    member: &Member<'a>,
    due: &[SimulatedPod<'a>],
) -> bool {
    samples(due).any(|pod| mismatch::fits_as_predicted(cluster, pod, member))
}
