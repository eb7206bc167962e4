//! A driver that publishes each node's devices some time after the node has registered.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use slipway_planner::{
    Device, DeviceClass, DeviceId, DeviceObjects, DeviceRequest, DeviceSelector, Name, Node, PodKey,
    ResourceClaim, ResourceSlice,
};

use crate::{Cluster, Sim};

/// The name of the driver, of its device class and of the one claim template, which asks for one device.
pub const GPU: &str = "gpu";

#[derive(Debug, Clone, Default)]
pub struct DeviceDriver {
    /// How many devices each node has. With none, no driver runs.
    pub per_node: usize,
    pub starts_after: Duration,
    /// It publishes a network card as soon as a node has registered.
    pub has_quick_second_driver: bool,
    /// It never starts on this many of the next nodes.
    pub broken_nodes: usize,
    running_on: BTreeSet<Name>,
}

pub fn gpu() -> Device {
    Device { driver: GPU.into(), ..Device::default() }
}

impl Sim {
    pub(crate) fn start_device_driver(&mut self, node: Name) {
        if self.cluster.driver.broken_nodes > 0 {
            self.cluster.driver.broken_nodes -= 1;
        } else if self.cluster.driver.per_node > 0 {
            self.after(self.cluster.driver.starts_after, move |sim| {
                sim.cluster.driver.running_on.insert(node);
                sim.cluster_changed();
            });
        }
    }
}

impl Cluster {
    pub(crate) fn has_free_device(&self, node: &Node) -> bool {
        let taken = self.pods_on(&node.name).filter(|pod| !pod.shape.device_claims.is_empty()).count();
        self.driver.running_on.contains(&node.name) && taken < self.driver.per_node
    }

    pub(crate) fn device_objects(&self) -> Option<DeviceObjects> {
        let gpus = self.nodes.keys().filter(|node| self.driver.running_on.contains(*node));
        let gpus = gpus.map(|node| slice(node, GPU, self.driver.per_node));
        let cards = self
            .nodes
            .keys()
            .filter(|_| self.driver.has_quick_second_driver)
            .map(|node| slice(node, "net", 1));
        (self.driver.per_node > 0).then(|| DeviceObjects {
            classes: vec![Arc::new(DeviceClass { name: GPU.into(), selectors: vec![Arc::new(IsGpu)] })],
            claims: Vec::new(),
            templates: vec![Arc::new(ResourceClaim {
                key: PodKey { namespace: "default".into(), name: GPU.into() },
                requests: vec![vec![DeviceRequest { class: GPU.into(), selectors: Vec::new(), count: 1 }]],
                ..ResourceClaim::default()
            })],
            slices: gpus.chain(cards).collect(),
        })
    }
}

fn slice(node: &Name, driver: &str, count: usize) -> Arc<ResourceSlice> {
    let device = |index| {
        let id =
            DeviceId { driver: driver.into(), pool: node.clone(), name: format!("{driver}-{index}").into() };
        (id, Device { driver: driver.into(), ..Device::default() })
    };
    Arc::new(ResourceSlice {
        name: format!("{node}-{driver}").into(),
        node: node.clone(),
        driver: driver.into(),
        pool: node.clone(),
        generation: 1,
        slices_in_pool: 1,
        devices: (0..count).map(device).collect(),
    })
}

#[derive(Debug)]
struct IsGpu;

impl DeviceSelector for IsGpu {
    fn expression(&self) -> &str {
        "device.driver == 'gpu'"
    }

    fn selects(&self, device: &Device) -> Option<bool> {
        Some(&*device.driver == GPU)
    }
}
