//! The devices that each server type's nodes publish in ResourceSlices.
//!
//! Drivers start and restart one by one, so each is learned on its own, and its absence is never learned.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::observed_nodes::ObservedNode;
use crate::model::{Device, DevicesByNode, Learned, Name, Pool, Time};

/// These two bound the NodePool's status.
const MOST_TYPES: usize = 8;
const MOST_KINDS_OF_A_TYPE: usize = 32;
/// An attribute with more values on one node only numbers the devices.
const MOST_VALUES: usize = 16;

/// A device, and how many like it a node has.
type CountedDevice = (Device, u32);

pub(crate) fn update(
    learned: &mut Learned,
    observed_nodes: &[ObservedNode],
    published: &DevicesByNode,
    now: Time,
) {
    let mut by_type_and_driver: BTreeMap<(&Name, &Name), Vec<_>> = BTreeMap::new();
    for observed in observed_nodes {
        let Some(devices) = published.get(&*observed.node.name) else { continue };
        let is_new = observed.delivered.is_some_and(|ready| now < ready + learned.device_settling_time());
        for of_driver in devices.chunk_by(|one, other| one.0.driver == other.0.driver) {
            let key = (&observed.offering.id.server_type, &of_driver[0].0.driver);
            let devices = of_driver.iter().map(|(_, device)| device.clone()).collect();
            by_type_and_driver.entry(key).or_default().push((kinds(devices), is_new));
        }
    }
    for ((server_type, driver), nodes) in by_type_and_driver {
        if learned.devices.len() >= MOST_TYPES && !learned.devices.contains_key(server_type) {
            continue;
        }
        let all = learned.devices.entry(server_type.clone()).or_default();
        let known: Vec<_> = all.extract_if(.., |(device, _)| device.driver == *driver).collect();
        // An older node may have lost a device, which says nothing about the next one.
        let credible = nodes.into_iter().filter(|(kinds, is_new)| *is_new || count(kinds) >= count(&known));
        let best = credible.map(|(kinds, _)| kinds).max_by_key(|kinds| (count(kinds), *kinds == known));
        let room = MOST_KINDS_OF_A_TYPE.saturating_sub(all.len());
        all.extend(best.unwrap_or(known).into_iter().take(room));
        all.sort_by(|one, other| one.0.driver.cmp(&other.0.driver));
    }
}

/// The declared devices of the drivers that no such node has shown yet.
pub(super) fn only_declared<'a>(
    pool: &'a Pool,
    learned: &'a Learned,
    server_type: &Name,
) -> impl Iterator<Item = &'a CountedDevice> + use<'a> {
    let seen = learned.devices.get(server_type).map_or(&[][..], Vec::as_slice);
    let declared = pool.devices.get(server_type).into_iter().flatten();
    declared.filter(move |(device, _)| seen.iter().all(|(other, _)| other.driver != device.driver))
}

fn kinds(mut devices: Vec<Device>) -> Vec<CountedDevice> {
    let mut values: BTreeMap<Name, FxHashSet<_>> = BTreeMap::new();
    for (name, value) in devices.iter().flat_map(|device| &device.attributes) {
        values.entry(name.clone()).or_default().insert(value.clone());
    }
    // A claim for one particular card is not met by buying another.
    values.retain(|name, values| values.len() <= MOST_VALUES && !name.to_lowercase().ends_with("uuid"));
    devices.iter_mut().for_each(|device| device.attributes.retain(|name, _| values.contains_key(name)));
    let mut kinds: Vec<CountedDevice> = Vec::new();
    for device in devices {
        match kinds.iter_mut().find(|(kind, _)| *kind == device) {
            Some((_, count)) => *count += 1,
            None => kinds.push((device, 1)),
        }
    }
    kinds
}

pub(super) fn count<'k>(kinds: impl IntoIterator<Item = &'k CountedDevice>) -> u32 {
    kinds.into_iter().map(|(_, count)| count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DeviceAttribute;

    #[test]
    fn many_numbered_devices_are_all_counted() {
        let device = |attributes: &[(&str, i64)]| Device {
            attributes: attributes
                .iter()
                .map(|&(name, it)| (name.into(), DeviceAttribute::Int(it)))
                .collect(),
            ..Device::default()
        };
        let functions = (0..64).map(|index| device(&[("index", index), ("port", index % 2)])).collect();
        assert_eq!(kinds(functions), [(device(&[("port", 0)]), 32), (device(&[("port", 1)]), 32)]);
        let cards = (0..2).map(|index| device(&[("index", index), ("UUID", index)])).collect();
        assert_eq!(kinds(cards), [(device(&[("index", 0)]), 1), (device(&[("index", 1)]), 1)]);
    }
}
