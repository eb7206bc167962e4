//! Has the scheduler fill a burst's nodes in waves.
//!
//! Left alone it fills them all evenly, until each has a gap too small for the large pods that are left. If it fills
//! some first, small pods close their gaps, and large ones find the next wave empty. Waves are only a preference:
//! no pod waits for one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter::repeat_n;
use std::time::Duration;

use super::{PENDING_PODS, bulk, scheduler, seats};
use crate::life::Member;
use crate::pass::Pass;
use crate::trial::{NodeId, Trial, TrialPod};
use crate::{Name, Reason, Subject, Time, Wave, WaveChange};

/// The percentage of a lot that has registered when each wave is complete. The last wave's gaps stay, so it is small.
const WAVES: [(Wave, usize); 4] =
    [(Wave::First, 40), (Wave::Second, 70), (Wave::Third, 90), (Wave::Last, 100)];

/// With fewer nodes, a wave would be too few hosts for replicas that would rather keep apart.
const SMALLEST_LOT: usize = 8;

/// A node's taints go after this long, even if pods keep coming.
const LONGEST_WAVE: Duration = Duration::from_mins(5);

/// A larger lot is rehearsed on a sample.
const MOST_PODS: usize = 1200;
const MOST_NODES: usize = 400;

/// A lot is the Machines that are on their way for pods when the first of them registers.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Waves {
    /// The Machines that were on their way in the last pass.
    awaited: BTreeSet<Name>,
    /// The waves of the rest of the lot, in the order in which they register.
    places: VecDeque<Wave>,
    /// Each Machine's wave, and until when it is in it.
    given: BTreeMap<Name, (Wave, Time)>,
}

impl Waves {
    /// Gives a wave to each node that has just registered. No pending pod may be in the trial yet.
    pub fn assign<'a>(&mut self, pass: &mut Pass<'a>, trial: &mut Trial<'a>, pending: &[TrialPod<'a>]) {
        if pending.is_empty() || !pass.snapshot.settings.fill_in_waves {
            return *self = Self::default();
        }
        let is_for_pods = |it: &&Member| &*it.machine.spec.bought_for == PENDING_PODS && !it.is_leaving();
        let members = pass.fleet.members.iter().filter(is_for_pods);
        let (registered, awaited): (Vec<_>, Vec<_>) =
            members.map(|member| (&member.machine.name, member.node)).partition(|(_, node)| node.is_some());
        for (machine, _) in registered {
            if self.places.is_empty() && self.awaited.contains(machine) {
                self.places = self.plan_lot(pass, trial, pending);
            }
            if self.awaited.remove(machine) {
                let wave = self.places.pop_front().unwrap_or_default();
                self.given.insert(machine.clone(), (wave, pass.now + LONGEST_WAVE));
            }
        }
        self.awaited = awaited.into_iter().map(|(machine, _)| machine.clone()).collect();
        self.places.truncate(self.awaited.len());
    }

    /// Asks for the taints that are missing, and takes away those whose time is over.
    pub fn mark(&mut self, pass: &mut Pass, trial: &Trial) {
        self.given.retain(|_, (wave, until)| *wave != Wave::First && pass.now < *until);
        if !self.given.is_empty() && !seats::is_landing(trial) {
            self.given.clear();
        }
        self.given.values().for_each(|&(_, until)| pass.wake_at(until));
        for member in pass.fleet.members.iter().filter(|it| it.pool.is_some() && !it.is_leaving()) {
            let wave = self.given.get(&member.machine.name).map_or(Wave::First, |&(wave, _)| wave);
            if let Some(node) = member.node.filter(|node| !wave.is_marked_on(node)) {
                pass.plan.waves.push(WaveChange { node: node.name.clone(), wave });
            }
        }
    }

    fn plan_lot<'a>(
        &self,
        pass: &mut Pass,
        trial: &mut Trial<'a>,
        pending: &[TrialPod<'a>],
    ) -> VecDeque<Wave> {
        let is_awaited =
            |&id: &NodeId| trial.node(id).machine.is_some_and(|it| self.awaited.contains(&it.name));
        let lot = scheduler::in_boot_order(trial.nodes().filter(is_awaited));
        if lot.len() < SMALLEST_LOT || !waves_would_help(trial, &lot, pending) {
            return repeat_n(Wave::First, lot.len()).collect();
        }
        let message = format!(
            "{} new nodes are filled in waves, by PreferNoSchedule taints, so that fewer pods are left over",
            lot.len(),
        );
        for pool in lot.iter().filter_map(|&id| trial.node(id).pool).collect::<BTreeSet<_>>() {
            pass.inform(Subject::Pool(pool.clone()), Reason::new("FillingInWaves", &message));
        }
        split(&lot).into_iter().flat_map(|(wave, nodes)| repeat_n(wave, nodes.len())).collect()
    }
}

fn split(lot: &[NodeId]) -> [(Wave, &[NodeId]); WAVES.len()] {
    let mut start = 0;
    WAVES.map(|(wave, percent)| {
        let end = (lot.len() * percent).div_ceil(100);
        (wave, &lot[std::mem::replace(&mut start, end)..end])
    })
}

/// Waves can do harm too, as when small pods come first and fill the nodes that large ones need one each of.
fn waves_would_help<'a>(trial: &mut Trial<'a>, lot: &[NodeId], pending: &[TrialPod<'a>]) -> bool {
    let mut queue = pending.to_vec();
    queue.sort_by_key(|pod| pod.pod.and_then(scheduler::place_in_queue));
    let stride = queue.len().div_ceil(MOST_PODS).max(lot.len().div_ceil(MOST_NODES));
    let queue: Vec<_> = queue.into_iter().step_by(stride).collect();
    let lot = &lot[..lot.len().div_ceil(stride)];
    left_over(trial, &queue, &split(lot).map(|(_, nodes)| nodes)) < left_over(trial, &queue, &[lot])
}

/// The bulk of the pods that would get no node.
fn left_over<'a>(trial: &mut Trial<'a>, queue: &[TrialPod<'a>], waves: &[&[NodeId]]) -> i64 {
    let (mark, mut left) = (trial.mark(), 0_i64);
    for &pod in queue {
        match waves.iter().find_map(|nodes| scheduler::choose(trial, pod, nodes)) {
            Some(node) => trial.place(pod, node),
            None => left = left.saturating_add(bulk(pod)),
        }
    }
    trial.undo(mark);
    left
}
