//! Limits on the CPU, memory or GPUs of many nodes together: of a pool, or of the cluster.

use serde::{Deserialize, Serialize};

use super::name::{Labels, Name};
use super::reason::counted;
use super::resources::Resources;

/// Where cluster-autoscaler reads the type of a node's GPUs, on AWS and at Hetzner.
pub(crate) const GPU_TYPE_LABELS: [&str; 2] = ["k8s.amazonaws.com/accelerator", "hcloud/gpu-node"];
const GPU_RESOURCES: [&str; 5] =
    ["nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/xe", "habana.ai/gaudi", "microsoft.com/directx"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LimitedResource {
    /// In millicores.
    Cpu,
    /// In bytes.
    Memory,
    /// Those of the nodes that are labelled with this type, or all of a resource such as `nvidia.com/gpu`.
    Gpu(Name),
}

/// For the whole cluster. Nothing is bought past `max`, or removed below `min`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimit {
    pub resource: LimitedResource,
    pub min: i64,
    pub max: i64,
}

impl LimitedResource {
    /// How much of it a node with this capacity and these labels has.
    pub(crate) fn amount(&self, capacity: &Resources, labels: &Labels) -> i64 {
        match self {
            Self::Cpu => capacity.cpu_millis,
            Self::Memory => capacity.memory_bytes,
            Self::Gpu(kind) if gpu_type(labels) == Some(kind) => gpus(capacity),
            Self::Gpu(name) => capacity.other.get(name).copied().unwrap_or(0),
        }
    }

    /// Such as `8 cores`.
    pub(crate) fn describe(&self, amount: i64) -> String {
        match self {
            Self::Cpu => counted(amount as f64 / 1e3, "core"),
            Self::Memory => {
                format!("{} GiB of memory", (amount as f64 / f64::from(1 << 30) * 100.0).round() / 100.0)
            }
            Self::Gpu(kind) => format!("{} of type {kind}", counted(amount, "GPU")),
        }
    }

    pub(crate) fn flag(&self) -> &'static str {
        match self {
            Self::Cpu => "--cores-total",
            Self::Memory => "--memory-total",
            Self::Gpu(_) => "--gpu-total",
        }
    }
}

pub(crate) fn gpu_type(labels: &Labels) -> Option<&Name> {
    GPU_TYPE_LABELS.iter().find_map(|key| labels.get(*key))
}

pub(crate) fn gpus(capacity: &Resources) -> i64 {
    GPU_RESOURCES.iter().map(|name| capacity.amount(name)).max().unwrap_or(0)
}
