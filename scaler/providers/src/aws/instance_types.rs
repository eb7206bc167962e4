//! Which instance types a region has, where, and how large they are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use slipway_planner::{CloudError, Resources};

use super::client::{Api, Client};
use super::params::Params;
use super::wire::{self, Set};
use crate::syncs::{Freshness, SyncCache};

const NAMES_PER_CALL: usize = 100;
const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

/// The zones that sell each type.
pub type Zones = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceType {
    #[serde(rename = "instanceType")]
    pub name: String,
    v_cpu_info: VCpuInfo,
    memory_info: MemoryInfo,
    processor_info: ProcessorInfo,
    gpu_info: Option<GpuInfo>,
    #[serde(default)]
    supported_usage_classes: Set<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VCpuInfo {
    default_v_cpus: i64,
}

#[derive(Clone, Deserialize)]
struct MemoryInfo {
    #[serde(rename = "sizeInMiB")]
    mebibytes: i64,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProcessorInfo {
    supported_architectures: Set<String>,
}

#[derive(Clone, Deserialize)]
struct GpuInfo {
    #[serde(default)]
    gpus: Set<Gpu>,
}

#[derive(Clone, Deserialize)]
struct Gpu {
    #[serde(default)]
    manufacturer: String,
    #[serde(default)]
    count: i64,
}

impl InstanceType {
    pub fn architecture(&self) -> Option<&'static str> {
        self.processor_info.supported_architectures.items.iter().find_map(|name| wire::architecture(name))
    }

    pub fn is_sold_as(&self, spot: bool) -> bool {
        let classes = &self.supported_usage_classes.items;
        classes.is_empty() || classes.iter().any(|class| class == if spot { "spot" } else { "on-demand" })
    }

    pub fn size(&self, disk_gib: u32) -> Resources {
        let gpus = self.gpu_info.iter().flat_map(|info| &info.gpus.items);
        let nvidia: i64 = gpus.filter(|gpu| gpu.manufacturer == "NVIDIA").map(|gpu| gpu.count).sum();
        let mut size = size(self.v_cpu_info.default_v_cpus, self.memory_info.mebibytes, disk_gib);
        size.other.extend((nvidia > 0).then(|| ("nvidia.com/gpu".into(), nvidia)));
        size
    }
}

pub fn size(cpus: i64, memory_mib: i64, disk_gib: u32) -> Resources {
    Resources {
        cpu_millis: cpus.saturating_mul(1000),
        memory_bytes: memory_mib.saturating_mul(MIB),
        storage_bytes: i64::from(disk_gib) * GIB,
        ..Resources::default()
    }
}

pub struct InstanceTypes {
    client: Arc<Client>,
    zones: SyncCache<Zones>,
    details: SyncCache<Vec<InstanceType>>,
}

impl InstanceTypes {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, zones: SyncCache::default(), details: SyncCache::default() }
    }

    pub async fn zones(
        &self,
        freshness: Freshness,
        complete: impl Fn(&Zones) -> bool,
    ) -> Result<Arc<Zones>, CloudError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Offering {
            instance_type: String,
            location: String,
        }
        let ask = async {
            let params =
                Params::new("DescribeInstanceTypeOfferings").set("LocationType", "availability-zone");
            let mut zones = Zones::new();
            for offering in self.client.all::<Offering>(Api::Ec2, &params).await? {
                zones.entry(offering.instance_type).or_default().insert(offering.location);
            }
            Ok(zones)
        };
        self.zones.get_with("", freshness, complete, ask).await
    }

    pub async fn describe(
        &self,
        names: &[&str],
        freshness: Freshness,
    ) -> Result<Vec<InstanceType>, CloudError> {
        let mut types = Vec::new();
        for names in names.chunks(NAMES_PER_CALL) {
            let params = Params::new("DescribeInstanceTypes").list("InstanceType", names);
            let found =
                self.details.get(&params.key(), freshness, self.client.all(Api::Ec2, &params)).await?;
            types.extend(found.iter().cloned());
        }
        types.sort_by_key(|found| names.iter().position(|name| *name == found.name));
        Ok(types)
    }
}
