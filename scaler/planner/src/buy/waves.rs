//! Has the scheduler fill a burst's nodes in waves.
//!
//! Left alone it fills them all evenly, until each has a gap too small for the large pods that are left. If it fills
//! some first, small pods close their gaps, and large ones find the next wave empty. Waves are only a preference:
//! no pod waits for one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter::repeat_n;
use std::time::Duration;

use super::{PENDING_PODS, bulk, scheduler, seats};
use crate::TaintEffect::PreferNoSchedule;
use crate::life::Member;
use crate::pass::Pass;
use crate::rules::taints;
use crate::trial::{NodeId, Trial, TrialPod};
use crate::{Machine, Name, Reason, Subject, Time, WAVE_TAINTS, Wave, WaveChange};

/// The percentage of a lot that has registered when each wave is complete. The last wave's gaps stay, so it is small.
const WAVES: [(Wave, usize); 4] =
    [(Wave::First, 40), (Wave::Second, 70), (Wave::Third, 90), (Wave::Last, 100)];

/// With fewer nodes, the first wave would be too few hosts for the scheduler to spread replicas over.
const SMALLEST_LOT: usize = 8;

/// A node's taints go after this long, even if pods keep coming.
const LONGEST_WAVE: Duration = Duration::from_mins(5);

/// A larger lot is rehearsed on this many of its nodes.
const MOST_REHEARSED: usize = 128;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Waves {
    /// The Machines that were on their way for pods in the last pass, and are in no lot yet.
    awaited: BTreeSet<Name>,
    lots: Vec<Lot>,
    /// Each tainted Machine's wave, and until when it is in it.
    given: BTreeMap<Name, (Wave, Time)>,
}

/// The Machines of one pool and location that were on their way when the first of them registered. So every pool
/// and zone has nodes in the first wave.
#[derive(Debug, Clone, PartialEq)]
struct Lot {
    /// Those that have yet to register.
    machines: BTreeSet<Name>,
    /// The waves of the next to do so.
    places: VecDeque<Wave>,
}

/// Pending pods must have their seats in the trial.
pub(super) fn run<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>) {
    let mut waves = std::mem::take(&mut pass.plan.memory.buying.waves);
    if pass.snapshot.settings.fill_in_waves && seats::is_landing(trial) {
        waves.assign(pass, trial);
    } else {
        waves = Waves::default();
    }
    waves.given.retain(|_, (wave, until)| *wave != Wave::First && pass.now < *until);
    waves.given.values().for_each(|&(_, until)| pass.wake_at(until));
    for member in pass.fleet.members.iter().filter(|it| it.pool.is_some() && !it.is_leaving()) {
        let wave = waves.given.get(&member.machine.name).map_or(Wave::First, |&(wave, _)| wave);
        if let Some(node) = member.node.filter(|node| !wave.is_marked_on(node)) {
            pass.plan.waves.push(WaveChange { node: node.name.clone(), wave });
        }
    }
    pass.plan.memory.buying.waves = waves;
}

impl Waves {
    /// Gives a wave to each node that has just registered.
    fn assign<'a>(&mut self, pass: &mut Pass<'a>, trial: &mut Trial<'a>) {
        let is_for_pods = |it: &&Member| &*it.machine.spec.bought_for == PENDING_PODS && !it.is_leaving();
        let members = pass.fleet.members.iter().filter(is_for_pods);
        let (registered, coming): (Vec<_>, Vec<_>) =
            members.map(|member| (member.machine, member.node)).partition(|(_, node)| node.is_some());
        for (machine, _) in registered {
            if self.awaited.contains(&machine.name) {
                self.form_lot(pass, trial, machine);
            }
            let lot = self.lots.iter_mut().find(|lot| lot.machines.contains(&machine.name));
            if let Some(wave) = lot.and_then(|lot| lot.places.pop_front()) {
                self.given.insert(machine.name.clone(), (wave, pass.now + LONGEST_WAVE));
            }
        }
        self.awaited = coming.into_iter().map(|(machine, _)| machine.name.clone()).collect();
        for lot in &mut self.lots {
            lot.machines.retain(|machine| self.awaited.remove(machine));
        }
        self.lots.retain(|lot| !lot.machines.is_empty());
    }

    fn form_lot<'a>(&mut self, pass: &mut Pass, trial: &mut Trial<'a>, first: &Machine) {
        let is_alike = |machine: &Machine| {
            machine.spec.pool == first.spec.pool
                && machine.spec.offering.location == first.spec.offering.location
        };
        let members = trial.nodes().filter_map(|id| Some((trial.node(id).machine?, id)));
        let (machines, nodes): (_, Vec<_>) = members
            .filter(|(machine, _)| is_alike(machine) && self.awaited.remove(&machine.name))
            .map(|(machine, id)| (machine.name.clone(), id))
            .unzip();
        let mut places = VecDeque::new();
        if nodes.len() >= SMALLEST_LOT && !has_preferences(trial) && waves_would_help(trial, &nodes) {
            places.extend(split(&nodes).into_iter().flat_map(|(wave, nodes)| repeat_n(wave, nodes.len())));
            let message = format!(
                "{} new nodes are filled in waves, by PreferNoSchedule taints, so that fewer pods are left over",
                nodes.len(),
            );
            pass.inform(Subject::Pool(first.spec.pool.clone()), Reason::new("FillingInWaves", message));
        }
        self.lots.push(Lot { machines, places });
    }
}

fn split(lot: &[NodeId]) -> [(Wave, &[NodeId]); WAVES.len()] {
    let mut start = 0;
    WAVES.map(|(wave, percent)| {
        let end = (lot.len() * percent).div_ceil(100);
        (wave, &lot[std::mem::replace(&mut start, end)..end])
    })
}

/// The taints would outweigh them, and what a pod asks for comes before the bill.
fn has_preferences(trial: &Trial) -> bool {
    let mut pods = trial.nodes().flat_map(|id| seats::pods_waiting_on(trial.node(id)));
    pods.any(|pod| pod.shape.prefers_neighbours || !pod.shape.node_affinity.preferred.is_empty())
}

/// Waves can do harm too, as when small pods come first and fill the nodes that large ones need one each of.
fn waves_would_help(trial: &mut Trial, lot: &[NodeId]) -> bool {
    let mut lot = scheduler::in_boot_order(lot.iter().copied());
    lot.truncate(MOST_REHEARSED);
    let (mark, mut queue) = (trial.mark(), Vec::new());
    for &id in &lot {
        let pods: Vec<_> = seats::pods_waiting_on(trial.node(id)).collect();
        pods.iter().for_each(|&pod| trial.unplace(pod, id));
        queue.extend(pods);
    }
    queue.sort_by_key(|pod| pod.pod.and_then(scheduler::place_in_queue));
    let in_waves = left_over(trial, &queue, &split(&lot).map(|(_, nodes)| nodes));
    let evenly = left_over(trial, &queue, &[&lot]);
    trial.undo(mark);
    in_waves < evenly
}

/// The bulk of the pods that would get no node.
fn left_over<'a>(trial: &mut Trial<'a>, queue: &[TrialPod<'a>], waves: &[&[NodeId]]) -> i64 {
    let (mark, lot, mut left) = (trial.mark(), waves.concat(), 0_i64);
    for &pod in queue {
        let is_tolerant = taints::tolerates(&pod.shape.tolerations, WAVE_TAINTS[0], "", PreferNoSchedule);
        let waves = if is_tolerant { &[lot.as_slice()] } else { waves };
        match waves.iter().find_map(|nodes| scheduler::choose(trial, pod, nodes)) {
            Some(node) => trial.place(pod, node),
            None => left = left.saturating_add(bulk(pod)),
        }
    }
    trial.undo(mark);
    left
}
