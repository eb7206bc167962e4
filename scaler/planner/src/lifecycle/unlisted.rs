//! Servers that a listing lacks although their Nodes exist. They may only have lost a label, so they are asked for
//! by ID.

use std::collections::{BTreeMap, BTreeSet};

use super::machine_state::MachineState;
use super::matching::{LISTING_DELAY, Match};
use crate::model::{Machine, Name, Phase};

/// With credentials for the wrong project every answer is no, and a few of those are enough.
const AT_ONCE: usize = 3;

#[derive(Default)]
pub(crate) struct Lookups<'a> {
    /// The Machines whose server should be asked for now.
    pub due: BTreeSet<&'a Name>,
    /// The clouds that have neither failed nor denied a server yet, and still owe an answer.
    pub awaited: BTreeSet<&'a Name>,
}

impl<'a> Lookups<'a> {
    pub fn choose(
        machines: &'a [Machine],
        matches: &[Match],
        machine_states: &BTreeMap<Name, MachineState>,
    ) -> Self {
        let mut by_cloud: BTreeMap<&Name, Vec<_>> = BTreeMap::new();
        for (machine, found) in
            machines.iter().zip(matches).filter(|(machine, found)| is_unlisted(machine, found))
        {
            by_cloud.entry(&machine.spec.offering.cloud).or_default().push((
                machine,
                found,
                machine_states.get(&machine.name),
            ));
        }
        let mut lookups = Self::default();
        for (cloud, unlisted) in by_cloud {
            let went_badly = |state: &MachineState| state.not_found_at().is_some() || state.error.is_some();
            let is_hopeful = !unlisted.iter().any(|(.., state)| state.is_some_and(went_badly));
            let (mut unanswered, answered): (Vec<_>, Vec<_>) = unlisted
                .into_iter()
                .partition(|(_, found, state)| state.and_then(MachineState::looked_at) < found.listed_at);
            let denied = answered.iter().filter(|(_, found, _)| !found.exists()).count();
            // Finding the oldest shows that the project is the right one.
            unanswered.sort_by_key(|(machine, ..)| machine.status.launched_at);
            let due = unanswered.iter().take(AT_ONCE.saturating_sub(denied));
            lookups.due.extend(due.map(|(machine, ..)| &machine.name));
            lookups.awaited.extend((is_hopeful && !unanswered.is_empty()).then_some(cloud));
        }
        lookups
    }
}

fn is_unlisted(machine: &Machine, found: &Match) -> bool {
    let visible_at = machine.status.launched_at.unwrap_or(machine.created) + LISTING_DELAY;
    matches!(machine.status.phase, Phase::Ready | Phase::Draining)
        && found.node.is_some()
        && found.listed.is_none()
        && found.listed_at >= Some(visible_at)
}
