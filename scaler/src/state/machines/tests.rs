//! What earlier releases stored must open whole.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_api::{Machine, NodePool};
use slipway_planner::{Money, Phase, PoolRecord};

use super::read::KnownMachine;

fn opened_whole<T: DeserializeOwned + Serialize>(stored: &Value) -> T {
    let opened: T = serde_json::from_value(stored.clone()).unwrap();
    assert_nothing_lost(stored, &serde_json::to_value(&opened).unwrap(), "");
    opened
}

fn assert_nothing_lost(stored: &Value, kept: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, field)| assert_nothing_lost(field, &kept[name], &format!("{path}.{name}")));
        }
        Value::Array(items) => {
            (0..)
                .zip(items)
                .for_each(|(index, item)| assert_nothing_lost(item, &kept[index], &format!("{path}[]")));
        }
        _ => assert_eq!(stored, kept, "{path}"),
    }
}

#[test]
fn node_pools_of_0_1_0_open_whole_and_are_still_valid() {
    let stored: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../tests/fixtures/0.1.0/nodepools.yaml")).unwrap();
    for pool in &stored {
        slipway_api::validate(&opened_whole::<NodePool>(pool)).unwrap();
    }
    let record: PoolRecord = opened_whole(&stored[0]["status"]["record"]);
    assert_eq!(record.pause.unwrap().rounds, 1);
}

#[test]
fn a_machine_of_0_1_0_opens_whole_and_means_the_same() {
    let stored: Value =
        serde_saphyr::from_str(include_str!("../../../tests/fixtures/0.1.0/machine.yaml")).unwrap();
    let machine = KnownMachine::new(opened_whole::<Machine>(&stored)).planned;
    let price = machine.spec.price.as_ref().unwrap();
    assert_eq!((price.monthly, price.billed_by_the_hour), (Money(5_990_000), true));
    assert_eq!((machine.status.phase, machine.spec.node.allocatable.cpu_millis), (Phase::Draining, 3900));
}

#[test]
fn a_record_of_what_nodes_have_shown_opens_whole() {
    let stored: Value =
        serde_saphyr::from_str(include_str!("../../../tests/fixtures/record-learned-1.yaml")).unwrap();
    assert_eq!(opened_whole::<PoolRecord>(&stored).workloads.len(), 1);
}
