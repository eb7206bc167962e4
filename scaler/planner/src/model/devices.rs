//! Dynamic resource allocation, for devices that are local to a node.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::name::Name;
use super::pod::PodKey;

/// The cluster's objects of `resource.k8s.io`.
#[derive(Debug, Clone, Default)]
pub struct DeviceObjects {
    pub classes: Vec<Arc<DeviceClass>>,
    pub claims: Vec<Arc<ResourceClaim>>,
    /// Each as the claim that it would make.
    pub templates: Vec<Arc<ResourceClaim>>,
    pub slices: Vec<Arc<ResourceSlice>>,
}

/// All that a selector can see of a device.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub driver: Name,
    pub attributes: BTreeMap<Name, DeviceAttribute>,
    /// Quantities, as written.
    pub capacity: BTreeMap<Name, Name>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeviceAttribute {
    Bool(bool),
    Int(i64),
    String(Name),
    Version(Name),
}

/// By server type, each kind of device that a new node has, and how many.
pub type DevicesByType = BTreeMap<Name, Vec<(Device, u32)>>;

/// A CEL expression.
pub trait DeviceSelector: Debug + Send + Sync {
    fn expression(&self) -> &str;

    /// `None` if it cannot be evaluated for this device.
    fn selects(&self, device: &Device) -> Option<bool>;
}

impl PartialEq for dyn DeviceSelector {
    fn eq(&self, other: &Self) -> bool {
        self.expression() == other.expression()
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DeviceClass {
    pub name: Name,
    pub selectors: Vec<Arc<dyn DeviceSelector>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ResourceClaim {
    pub key: PodKey,
    /// Each with its alternatives, of which the first that can be met is taken.
    pub requests: Vec<Vec<DeviceRequest>>,
    /// Something it needs that no rule covers.
    pub unmodelled: Option<&'static str>,
    pub allocated: Vec<DeviceId>,
    /// The names of the pods that use it.
    pub reserved_for: Vec<Name>,
    /// The UID of the pod that it was made for from a template.
    pub made_for: Option<Name>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DeviceRequest {
    pub class: Name,
    pub selectors: Vec<Arc<dyn DeviceSelector>>,
    pub count: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceId {
    pub driver: Name,
    pub pool: Name,
    pub name: Name,
}

/// A part of one driver's pool of devices on one node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ResourceSlice {
    pub name: Name,
    pub node: Name,
    pub driver: Name,
    pub pool: Name,
    pub generation: i64,
    pub slices_in_pool: usize,
    pub devices: Vec<(DeviceId, Device)>,
}

/// Each node's are in the order of their drivers.
pub(crate) type DevicesByNode<'a> = FxHashMap<&'a str, Vec<&'a (DeviceId, Device)>>;

impl DeviceObjects {
    /// As for the scheduler, a pool counts only once all the slices of its newest generation are there.
    pub(crate) fn by_node(&self) -> DevicesByNode<'_> {
        let mut pools: BTreeMap<_, Vec<&ResourceSlice>> = BTreeMap::new();
        for slice in &self.slices {
            pools.entry((&slice.node, &slice.driver, &slice.pool)).or_default().push(slice);
        }
        let mut by_node = DevicesByNode::default();
        for ((node, ..), mut slices) in pools {
            let newest = slices.iter().map(|slice| slice.generation).max();
            slices.retain(|slice| Some(slice.generation) == newest);
            if slices.len() == slices[0].slices_in_pool {
                by_node.entry(node).or_default().extend(slices.iter().flat_map(|slice| &slice.devices));
            }
        }
        by_node
    }
}
