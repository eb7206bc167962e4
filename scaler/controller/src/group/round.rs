//! One look at a group, and what follows from it. Pure.
//!
//! The desired capacity is always worked out from what is there, never added to, so a round that is
//! repeated after a crash or a lost reply buys nothing more.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::GroupOrder;

#[derive(Debug, Clone, Default)]
pub struct GroupSnapshot {
    pub group: String,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    /// The instances that count towards the desired capacity.
    pub live: BTreeSet<String>,
    /// Those that some Machine has.
    pub taken: BTreeSet<String>,
    pub latest_activity: Option<Timestamp>,
    /// The Machines that wait for an instance, with their orders if they have been recorded.
    pub waiting: BTreeMap<String, Option<GroupOrder>>,
    /// All the Machines that have ordered and still want an instance, whether or not they wait just now.
    pub wanting: BTreeSet<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Orders that an instance has filled.
    pub filled: BTreeMap<String, GroupOrder>,
    /// Orders that stay open.
    pub open: BTreeMap<String, GroupOrder>,
    /// Machines for which the group's maximum has no room.
    pub refused: Vec<String>,
    pub raise_to: Option<u32>,
}

impl GroupSnapshot {
    pub fn decide(&self) -> Decision {
        let mut decision = Decision::default();
        let mut free = &self.live - &self.taken;
        for (machine, order) in &self.waiting {
            let Some(order) = order else { continue };
            let instance = (order.instance.clone())
                .or_else(|| free.difference(&order.earlier_instances).next().cloned());
            if let Some(id) = &instance {
                free.remove(id);
                let filled = GroupOrder { instance, earlier_instances: BTreeSet::new(), ..order.clone() };
                decision.filled.insert(machine.clone(), filled);
            }
        }

        let mut unfilled: Vec<_> =
            self.waiting.iter().filter(|(name, _)| !decision.filled.contains_key(*name)).collect();
        unfilled.sort_by_key(|(_, order)| order.is_none());
        let room = self.max.saturating_sub(self.live_count()) as usize;
        decision.refused =
            unfilled.split_off(room.min(unfilled.len())).into_iter().map(|(name, _)| name.clone()).collect();
        let target = self.live_count() + unfilled.len() as u32;
        for (machine, order) in &unfilled {
            let fresh = || GroupOrder {
                group: self.group.clone(),
                target,
                earlier_instances: self.live.clone(),
                earlier_activity: self.latest_activity,
                instance: None,
            };
            decision.open.insert(machine.to_string(), Option::clone(order).unwrap_or_else(fresh));
        }
        decision.raise_to = Some(target).filter(|target| !unfilled.is_empty() && *target > self.desired);
        // No capacity is asked for that some order does not record.
        if decision.raise_to.is_some() && decision.open.values().all(|order| order.target != target) {
            decision.open.values_mut().for_each(|order| order.target = target);
        }
        decision
    }

    /// The capacity that takes back `withdrawn` orders. Below the instances that exist, AWS would pick a victim.
    pub fn lowered(&self, withdrawn: usize, still_open: usize) -> Option<u32> {
        let needed = (self.live_count() + still_open as u32).max(self.min);
        Some(self.desired.saturating_sub(withdrawn as u32).max(needed)).filter(|lower| *lower < self.desired)
    }

    /// Whether the Machine has an unfilled order that it no longer wants.
    pub fn has_given_up(&self, machine: &str) -> bool {
        let order = self.waiting.get(machine).and_then(Option::as_ref);
        order.is_some_and(|order| order.instance.is_none()) && !self.wanting.contains(machine)
    }

    fn live_count(&self) -> u32 {
        self.live.len() as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(ids: &[&str]) -> BTreeSet<String> {
        ids.iter().map(|id| id.to_string()).collect()
    }

    /// One instance has a Machine, one has none, and two Machines wait.
    fn snapshot() -> GroupSnapshot {
        GroupSnapshot {
            max: 10,
            desired: 2,
            live: ids(&["i-ours", "i-stranger"]),
            taken: ids(&["i-ours"]),
            waiting: [("a".to_owned(), None), ("b".to_owned(), None)].into(),
            ..GroupSnapshot::default()
        }
    }

    fn recorded(mut snapshot: GroupSnapshot) -> GroupSnapshot {
        snapshot.waiting =
            snapshot.decide().open.into_iter().map(|(name, order)| (name, Some(order))).collect();
        snapshot
    }

    #[test]
    fn a_round_repeated_before_or_after_the_call_asks_for_the_same_capacity() {
        assert_eq!(snapshot().decide().raise_to, Some(4));
        assert_eq!(recorded(snapshot()).decide().raise_to, Some(4));
        assert_eq!(GroupSnapshot { desired: 4, ..recorded(snapshot()) }.decide().raise_to, None);
    }

    #[test]
    fn each_new_instance_fills_one_order_and_an_earlier_one_fills_none() {
        let mut snapshot = GroupSnapshot { desired: 4, ..recorded(snapshot()) };
        assert!(snapshot.decide().filled.is_empty());
        snapshot.live.insert("i-young".to_owned());
        let decision = snapshot.decide();
        assert_eq!(decision.filled["a"].instance.as_deref(), Some("i-young"));
        assert_eq!((decision.filled.len(), decision.open.len(), decision.raise_to), (1, 1, None));
    }

    #[test]
    fn a_dead_instance_that_the_group_still_lists_fills_no_order_once_its_machine_has_gone() {
        let snapshot = GroupSnapshot { desired: 4, taken: ids(&[]), ..recorded(snapshot()) };
        assert!(snapshot.decide().filled.is_empty());
    }

    #[test]
    fn a_capacity_that_differs_from_the_recorded_one_is_recorded_first() {
        let decision = GroupSnapshot { live: ids(&["i-ours"]), desired: 1, ..recorded(snapshot()) }.decide();
        assert_eq!((decision.raise_to, decision.open["a"].target), (Some(3), 3));
    }

    #[test]
    fn a_replacement_that_the_group_already_owes_is_not_ordered_again() {
        assert_eq!(GroupSnapshot { desired: 3, ..snapshot() }.decide().raise_to, Some(4));
    }

    #[test]
    fn orders_beyond_the_maximum_are_refused() {
        let decision = GroupSnapshot { max: 3, ..snapshot() }.decide();
        assert_eq!((decision.raise_to, decision.refused), (Some(3), vec!["b".to_owned()]));
    }

    #[test]
    fn only_a_recorded_order_that_is_no_longer_wanted_is_given_up() {
        assert!(!snapshot().has_given_up("a"));
        let snapshot = GroupSnapshot { wanting: ids(&["b"]), ..recorded(snapshot()) };
        assert!(snapshot.has_given_up("a") && !snapshot.has_given_up("b"));
    }

    #[test]
    fn taking_orders_back_never_goes_below_what_runs_or_the_minimum() {
        assert_eq!(GroupSnapshot { desired: 4, ..snapshot() }.lowered(2, 0), Some(2));
        assert_eq!(GroupSnapshot { desired: 4, ..snapshot() }.lowered(1, 1), Some(3));
        assert_eq!(GroupSnapshot { desired: 3, ..snapshot() }.lowered(2, 0), Some(2));
        assert_eq!(GroupSnapshot { desired: 4, min: 4, ..snapshot() }.lowered(2, 0), None);
    }
}
