//! The second half of every replacement: the old node goes once the new ones work.
//!
//! All that is known of a replacement is in the new Machines' specs, so a new leader carries it on.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Shrink;
use super::candidate::Candidate;
use crate::life::{Member, REPAIR, Removal, Wait};
use crate::pass::Pass;
use crate::trial::NodeState;
use crate::{Name, Node, Owner, Pod, Reason, Time};

/// After this long, a replacement whose old nodes could not be drained is a node like any other.
const CLAIM_LASTS: Duration = Duration::from_hours(1);
const BOOT_TIME: std::ops::RangeInclusive<Duration> = Duration::from_mins(1)..=Duration::from_mins(15);

pub(super) fn awaiting_replacement() -> Reason {
    Reason::new("AwaitingReplacement", "it goes once its replacement works")
}

impl<'a> Shrink<'_, 'a> {
    /// Returns the nodes that have no part in a replacement.
    pub(super) fn hand_over(&mut self, nodes: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let claims = self.claims();
        let mut involved = BTreeSet::new();
        for old in &nodes {
            if let Some(successors) = claims.get(&*old.machine.name)
                && self.carry_on(old, successors)
            {
                for &new in successors {
                    claim_ends(&self.pass.fleet.members[new])
                        .into_iter()
                        .for_each(|end| self.pass.wake_at(end));
                }
                // If the replacement turns out to be sold out, the next can be bought at once.
                self.set_aside.push(&old.machine.name);
                involved.extend(successors.iter().copied().chain([old.member]));
            }
        }
        self.count_other_claims(&claims);
        nodes.into_iter().filter(|node| !involved.contains(&node.member)).collect()
    }

    /// A Machine that has just been adopted is not Ready again until its status is stored, but its claim stands.
    fn count_other_claims(&mut self, claims: &FxHashMap<&'a str, Vec<usize>>) {
        for member in self.pass.fleet.members.iter().filter(|member| member.is_booting()) {
            if let Some(pool) = member.pool.filter(|_| claims.contains_key(&*member.machine.name)) {
                self.paces.entry(&pool.name).or_default().claimed += 1;
            }
        }
    }

    /// The members that are to take over from each Machine.
    fn claims(&self) -> FxHashMap<&'a str, Vec<usize>> {
        let mut claims: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, member) in self.pass.fleet.members.iter().enumerate() {
            let spec = &member.machine.spec;
            if spec.replaces.is_empty() || member.is_leaving() {
                continue;
            }
            let record = self.pass.plan.memory.records.get(&spec.pool);
            let condemned = record.is_some_and(|record| record.bad_images.contains(&spec.image));
            if !condemned && claim_ends(member).is_none_or(|end| self.pass.now < end) {
                spec.replaces.iter().for_each(|old| claims.entry(&**old).or_default().push(index));
            }
        }
        claims
    }

    /// Returns false if the replacement no longer makes sense.
    fn carry_on(&mut self, old: &Candidate<'a>, successors: &[usize]) -> bool {
        let first = self.pass.fleet.members[successors[0]].machine;
        let is_repair = &*first.spec.bought_for == REPAIR;
        // A dead node has come back, or a healthy one has died.
        if old.node.ready == is_repair {
            return false;
        }
        let obstacle = if is_repair { self.repair_obstacle(old) } else { self.obstacle(old) };
        let works = successors.iter().all(|&new| self.can_take_over(new, old));
        if is_repair || !works {
            self.reserve_successors(old, successors);
        } else if !self.still_adds_up(old, successors) {
            return false;
        }
        self.still_waiting.extend(obstacle.is_none().then_some(old.member));
        let go = match obstacle {
            _ if !works => Err(self.why_waiting(old, successors)),
            Some(obstacle) => Err(obstacle),
            None if is_repair => self.within_budget(old.pool).map(|()| Removal::Delete),
            None => self.may_hand_over(old).map(|()| Removal::Drain),
        };
        match go {
            Ok(how) => self.dismiss(
                old,
                how,
                Reason::new(&first.spec.bought_for, format!("{} has taken over", first.name)),
            ),
            Err(waiting) => {
                self.pace_mut(old.pool).count_claim(old);
                self.explain(old, waiting);
            }
        }
        true
    }

    fn may_hand_over(&mut self, old: &Candidate<'a>) -> Result<(), Reason> {
        self.is_a_good_time(old, Duration::ZERO)?;
        self.await_jobs(old, Wait::ReplacedAfterJobs)?;
        self.await_pod_budgets(old)?;
        self.may_drain(old)
    }

    /// Checks the minimum and the room again, now that the new nodes are real. Moves the pods in the trial.
    fn still_adds_up(&mut self, old: &Candidate<'a>, successors: &[usize]) -> bool {
        let members = &self.pass.fleet.members;
        let spec = &members[successors[0]].machine.spec;
        let lowers_count = spec.pool != old.pool.name || spec.replaces.len() > successors.len();
        if lowers_count && self.pace(old.pool).serving <= old.pool.min_nodes {
            return false;
        }
        let unused = successors.iter().all(|&new| !members[new].status.used);
        let is_staying =
            |member: &&Member| !member.is_leaving() && spec.replaces.contains(&member.machine.name);
        let (staying, all) = (members.iter().filter(is_staying).count(), spec.replaces.len());
        let fits = self.evacuate(&[old], &[]).is_ok();
        match fits {
            true if staying == 1 => self.note_finished_swap(old),
            false if staying < all => self.note_half_done_swap(old, &spec.replaces),
            false if unused => self.note_misfit(old),
            _ => {}
        }
        fits
    }

    fn can_take_over(&mut self, successor: usize, old: &Candidate) -> bool {
        let member = &self.pass.fleet.members[successor];
        if shortcoming(self.pass, member, old.node).is_some() {
            return false;
        }
        // For a while, the trial cluster stands in for DaemonSet pods that have not even been scheduled.
        let Some(id) = member.node.and_then(|node| self.trial.find(&node.name)) else { return true };
        let node = self.trial.node(id);
        let expected = node.pods.iter().any(|pod| pod.is_resident() && pod.pod.is_none());
        node.settles_at.filter(|_| expected).into_iter().for_each(|time| self.pass.wake_at(time));
        !expected
    }

    /// Moves the old node's pods in the trial cluster, so that nothing else counts on their room.
    fn reserve_successors(&mut self, old: &Candidate<'a>, successors: &[usize]) {
        let members = &self.pass.fleet.members;
        let names: Vec<&Name> = successors.iter().map(|&new| &members[new].machine.name).collect();
        for pod in self.vacate(&[old]) {
            let on_successor =
                self.trial.seat(pod, |_, node| node.machine.is_some_and(|new| names.contains(&&new.name)));
            on_successor.or_else(|| self.trial.seat(pod, |_, node| node.state == NodeState::Ready));
        }
    }

    /// A replacement that is Ready and still does not work is a fault that the pool should show.
    fn why_waiting(&mut self, old: &Candidate<'a>, successors: &[usize]) -> Reason {
        for &new in successors {
            let member = &self.pass.fleet.members[new];
            let Some((deadline, lack)) =
                working_deadline(member).zip(shortcoming(self.pass, member, old.node))
            else {
                continue;
            };
            let reason = Reason::new("ReplacementNotWorking", format!("{} {lack}", member.machine.name));
            self.pass.wake_at(deadline);
            if self.pass.now >= deadline {
                self.report(old.pool, super::rollout::BLOCKED, reason.clone());
                return reason;
            }
        }
        awaiting_replacement()
    }

    /// How long a successor is likely to take, going by how long this node took.
    pub(super) fn boot_time(&self, node: &Candidate) -> Duration {
        let ready = self.pass.fleet.members[node.member].status.ready_at;
        let taken = ready.map(|ready| ready.since(node.machine.created)).unwrap_or_default();
        taken.clamp(*BOOT_TIME.start(), *BOOT_TIME.end())
    }
}

fn claim_ends(successor: &Member) -> Option<Time> {
    Some(successor.status.ready_at? + CLAIM_LASTS)
}

/// When a replacement that has turned Ready must also have its DaemonSet pods and CSI drivers running.
pub(super) fn working_deadline(successor: &Member) -> Option<Time> {
    Some(successor.status.ready_at? + successor.machine.spec.join_timeout.min(CLAIM_LASTS / 2))
}

/// What keeps a new node from taking over. What is broken on the old one too is not held against it.
pub(super) fn shortcoming(pass: &Pass, successor: &Member, old: &Node) -> Option<String> {
    let Some(new) = successor.node.filter(|node| node.ready && !successor.is_booting()) else {
        return Some("is not Ready".into());
    };
    let unready_daemons = |node: &Node| {
        let pods = pass.fleet.pods_on(&node.name).iter().copied();
        pods.filter(|pod| pod.shape.owner == Owner::DaemonSet && !pod.ready && pod.terminating.is_none())
    };
    let siblings =
        |a: &Pod, b: &Pod| a.shape.namespace == b.shape.namespace && a.shape.labels == b.shape.labels;
    if let Some(pod) =
        unready_daemons(new).find(|pod| !unready_daemons(old).any(|other| siblings(pod, other)))
    {
        return Some(format!("has a DaemonSet pod that is not Ready, {}", pod.key));
    }
    let drivers = |node: &Node| {
        pass.snapshot.csi_nodes.iter().find(|csi| csi.name == node.name).map(|csi| &csi.drivers)
    };
    let registered = drivers(new);
    let driver =
        drivers(old)?.keys().find(|driver| registered.is_none_or(|known| !known.contains_key(*driver)))?;
    Some(format!("has not registered the CSI driver {driver}"))
}
