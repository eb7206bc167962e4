//! The kinds that are watched, and the compact record that each is reduced to.

use std::any::TypeId;
use std::collections::BTreeMap;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use kube::Resource;
use kube::core::{ApiResource, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use slipway_api::{Machine, NodePool, time};
use slipway_planner::{self as planner, Placement};

use super::table::{AnyTable, ResourceVersion, Table};
use crate::state::compact::{self, Interner};
use crate::state::machines::KnownMachine;

pub trait WatchedKind: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {
    type Record: PartialEq;

    /// A field selector that leaves out what never matters.
    const FIELDS: Option<&'static str> = None;

    fn table(tables: &mut Tables) -> &mut Table<Self::Record>;

    fn compact(self, key: &str, tables: &mut Tables) -> Option<Self::Record>;

    /// Whether a change to this, or with `None` a deletion, can wait for others to be planned with.
    fn is_routine(_record: Option<&Self::Record>) -> bool {
        false
    }

    /// What must still be known of an object that does not decode.
    fn salvage(_json: &str) -> Option<Self> {
        None
    }
}

/// A [`WatchedKind`] as a value, so that listing and watching are compiled once and not once for each kind.
pub(super) struct Kind {
    pub id: TypeId,
    pub resource: ApiResource,
    pub fields: Option<&'static str>,
    pub is_deletion_routine: bool,
    pub table: fn(&mut Tables) -> &mut dyn AnyTable,
    pub decode: fn(&str) -> serde_json::Result<Box<dyn AnyObject>>,
}

impl Kind {
    pub fn of<K: WatchedKind>() -> Self {
        Self {
            id: TypeId::of::<K>(),
            resource: ApiResource::erase::<K>(&()),
            fields: K::FIELDS,
            is_deletion_routine: K::is_routine(None),
            table: |tables| K::table(tables),
            decode: |json| {
                let object =
                    serde_json::from_str::<K>(json).or_else(|error| K::salvage(json).ok_or(error))?;
                Ok(Box::new(object))
            },
        }
    }
}

/// A decoded object of any watched kind.
pub(super) trait AnyObject {
    fn metadata(&self) -> &ObjectMeta;

    /// Puts its record in its table. `None` if the table reads as it did.
    fn observe(self: Box<Self>, key: &str, version: ResourceVersion, tables: &mut Tables) -> Option<Change>;
}

pub(super) struct Change {
    pub is_routine: bool,
}

impl<K: WatchedKind> AnyObject for K {
    fn metadata(&self) -> &ObjectMeta {
        self.meta()
    }

    fn observe(self: Box<Self>, key: &str, version: ResourceVersion, tables: &mut Tables) -> Option<Change> {
        let record = (*self).compact(key, tables);
        let change = Change { is_routine: K::is_routine(record.as_ref()) };
        K::table(tables).observe(key, version, record).then_some(change)
    }
}

/// Declares each table once: its field, its watch and its part in being synced.
macro_rules! tables {
    ($($field:ident: $kind:ty,)*) => {
        #[derive(Default)]
        pub struct Tables {
            interner: Interner,
            pub(super) demand: DemandTables,
            pub(super) devices: DeviceTables,
            /// What last came of listing each kind that planning can do without.
            pub(super) answers: BTreeMap<TypeId, Result<(), String>>,
            workloads: WorkloadTables,
            cleared_nominations: Option<mpsc::UnboundedSender<planner::PodKey>>,
            /// Watched only for `surge`. Planning never waits for it.
            deployments: Table<planner::Deployment>,
            $(pub $field: Table<<$kind as WatchedKind>::Record>,)*
        }

        impl Tables {
            pub fn are_synced(&self) -> bool {
                $(self.$field.is_synced())&&*
            }
        }

        pub(super) fn required_kinds() -> Vec<Kind> {
            vec![$(Kind::of::<$kind>(),)*]
        }
    };
}

tables! {
    pools: NodePool,
    machines: Machine,
    nodes: Node,
    pods: Pod,
    daemon_sets: DaemonSet,
    pod_budgets: PodDisruptionBudget,
    namespaces: Namespace,
    claims: PersistentVolumeClaim,
    volumes: PersistentVolume,
    storage_classes: StorageClass,
    csi_nodes: CSINode,
}

/// What buying ahead reads. Planning never waits for these, as an older installation may not watch them.
#[derive(Default)]
struct WorkloadTables {
    replica_sets: Table<planner::ReplicaTarget>,
    stateful_sets: Table<planner::ReplicaTarget>,
    jobs: Table<planner::ReplicaTarget>,
    quotas: Table<planner::ResourceQuota>,
}

/// ProvisioningRequests, CapacityBuffers, and by kind the templates that they refer to.
#[derive(Default)]
pub(super) struct DemandTables {
    pub requests: Table<planner::ProvisioningRequest>,
    pub buffers: Table<planner::CapacityBuffer>,
    pub templates: BTreeMap<String, Table<planner::PodTemplate>>,
}

#[derive(Default)]
pub(super) struct DeviceTables {
    /// Some pod has had a device claim.
    pub are_needed: bool,
    pub classes: Table<planner::DeviceClass>,
    pub claims: Table<planner::ResourceClaim>,
    pub templates: Table<planner::ResourceClaim>,
    pub slices: Table<planner::ResourceSlice>,
}

pub(super) fn workload_kinds() -> [Kind; 4] {
    [Kind::of::<ReplicaSet>(), Kind::of::<StatefulSet>(), Kind::of::<Job>(), Kind::of::<ResourceQuota>()]
}

impl Tables {
    /// From now on, the pending pods that lose Slipway's nomination. An earlier stream ends.
    pub(crate) fn cleared_nominations(&mut self) -> BoxStream<'static, planner::PodKey> {
        let (sender, receiver) = mpsc::unbounded();
        self.cleared_nominations = Some(sender);
        receiver.boxed()
    }

    /// The part of a snapshot that is the cluster's alone.
    pub fn snapshot(&self) -> planner::Snapshot {
        let WorkloadTables { replica_sets, stateful_sets, jobs, quotas } = &self.workloads;
        let targets = [replica_sets, stateful_sets, jobs].into_iter();
        let targets = targets.filter(|table| table.is_synced() && quotas.is_synced());
        planner::Snapshot {
            nodes: self.nodes.to_vec(),
            pods: self.pods.to_vec(),
            daemon_sets: self.daemon_sets.to_vec(),
            pod_budgets: self.pod_budgets.to_vec(),
            replica_targets: targets.flat_map(Table::to_vec).collect(),
            resource_quotas: quotas.to_vec(),
            deployments: self.deployments.is_synced().then(|| self.deployments.to_vec()),
            namespaces: self.namespaces.to_vec(),
            claims: self.claims.to_vec(),
            volumes: self.volumes.to_vec(),
            storage_classes: self.storage_classes.to_vec(),
            csi_nodes: self.csi_nodes.to_vec(),
            ..planner::Snapshot::default()
        }
    }
}

/// A kind whose record is a function of the object alone.
macro_rules! plain_kind {
    ($kind:ty, $($field:ident).+, $compact:path, $record:ty $(, $routine:ident)?) => {
        impl WatchedKind for $kind {
            type Record = $record;

            fn table(tables: &mut Tables) -> &mut Table<$record> {
                &mut tables.$($field).+
            }

            fn compact(self, _: &str, tables: &mut Tables) -> Option<$record> {
                $compact(&self, &mut tables.interner)
            }

            $(fn $routine(_: Option<&$record>) -> bool {
                true
            })?
        }
    };
}

plain_kind!(Node, nodes, compact::node, planner::Node);
plain_kind!(DaemonSet, daemon_sets, compact::daemon_set, planner::DaemonSet);
plain_kind!(PodDisruptionBudget, pod_budgets, compact::pod_budget, planner::PodBudget);
plain_kind!(Namespace, namespaces, compact::namespace, planner::Namespace);
plain_kind!(PersistentVolumeClaim, claims, compact::claim, planner::Claim);
plain_kind!(PersistentVolume, volumes, compact::volume, planner::Volume);
plain_kind!(StorageClass, storage_classes, compact::storage_class, planner::StorageClass);
plain_kind!(CSINode, csi_nodes, compact::csi_node, planner::CsiNode);
plain_kind!(Deployment, deployments, compact::deployment, planner::Deployment, is_routine);
plain_kind!(ReplicaSet, workloads.replica_sets, compact::replica_set, planner::ReplicaTarget, is_routine);
plain_kind!(StatefulSet, workloads.stateful_sets, compact::stateful_set, planner::ReplicaTarget, is_routine);
plain_kind!(Job, workloads.jobs, compact::job, planner::ReplicaTarget, is_routine);
plain_kind!(ResourceQuota, workloads.quotas, compact::resource_quota, planner::ResourceQuota, is_routine);

plain_kind!(
    compact::ProvisioningRequest,
    demand.requests,
    compact::provisioning_request,
    planner::ProvisioningRequest
);
plain_kind!(DeviceClass, devices.classes, compact::device_class, planner::DeviceClass);
plain_kind!(ResourceClaim, devices.claims, compact::resource_claim, planner::ResourceClaim, is_routine);
plain_kind!(
    ResourceClaimTemplate,
    devices.templates,
    compact::resource_claim_template,
    planner::ResourceClaim
);
plain_kind!(ResourceSlice, devices.slices, compact::resource_slice, planner::ResourceSlice);
plain_kind!(compact::CapacityBuffer, demand.buffers, compact::capacity_buffer, planner::CapacityBuffer);

impl<K: Resource<DynamicType = ()> + 'static> WatchedKind for compact::TemplateOf<K> {
    type Record = planner::PodTemplate;

    fn table(tables: &mut Tables) -> &mut Table<planner::PodTemplate> {
        tables.demand.templates.entry(K::kind(&()).into_owned()).or_default()
    }

    fn compact(self, _: &str, tables: &mut Tables) -> Option<planner::PodTemplate> {
        compact::pod_template(&self, &K::kind(&()), &mut tables.interner)
    }
}

impl WatchedKind for Pod {
    type Record = planner::Pod;

    const FIELDS: Option<&'static str> = Some("status.phase!=Succeeded,status.phase!=Failed");

    fn table(tables: &mut Tables) -> &mut Table<planner::Pod> {
        &mut tables.pods
    }

    fn compact(self, key: &str, tables: &mut Tables) -> Option<planner::Pod> {
        let mut pod = compact::pod(&self, &mut tables.interner, time::now())?;
        tables.devices.are_needed |= !pod.shape.device_claims.is_empty();
        let earlier = tables.pods.get(key).filter(|earlier| earlier.uid == pod.uid);
        if let (Placement::Unschedulable { since }, Some(Placement::Unschedulable { since: first })) =
            (&mut pod.placement, earlier.map(|earlier| &earlier.placement))
        {
            *since = *first;
        }
        let was_steered = earlier.is_some_and(|earlier| earlier.steered_to.is_some());
        if was_steered && pod.steered_to.is_none() && matches!(pod.placement, Placement::Unschedulable { .. })
        {
            tables
                .cleared_nominations
                .iter()
                .for_each(|listener| _ = listener.unbounded_send(pod.key.clone()));
        }
        Some(pod)
    }

    fn is_routine(pod: Option<&planner::Pod>) -> bool {
        !pod.is_some_and(|pod| matches!(pod.placement, Placement::Unschedulable { .. }))
    }

    /// Leaving a pod out would make its node look empty. One without an owner keeps its node.
    fn salvage(json: &str) -> Option<Self> {
        let pod: Value = serde_json::from_str(json).ok()?;
        let metadata = &pod["metadata"];
        let known = json!({
            "metadata": {
                "name": metadata["name"],
                "namespace": metadata["namespace"],
                "uid": metadata["uid"],
                "resourceVersion": metadata["resourceVersion"],
            },
            "spec": { "nodeName": pod["spec"]["nodeName"], "containers": [] },
        });
        // From text, as a second decoder of the whole Pod type would add half a megabyte of code.
        serde_json::from_str(&known.to_string()).ok()
    }
}

impl WatchedKind for NodePool {
    type Record = NodePool;

    fn table(tables: &mut Tables) -> &mut Table<NodePool> {
        &mut tables.pools
    }

    fn compact(mut self, _: &str, _: &mut Tables) -> Option<NodePool> {
        self.metadata.managed_fields = None;
        Some(self)
    }
}

impl WatchedKind for Machine {
    type Record = KnownMachine;

    fn table(tables: &mut Tables) -> &mut Table<KnownMachine> {
        &mut tables.machines
    }

    fn compact(self, _: &str, _: &mut Tables) -> Option<KnownMachine> {
        Some(KnownMachine::new(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_does_not_decode_still_keeps_its_node() {
        let json = r#"{"metadata": {"name": "odd", "namespace": "web", "uid": "1", "resourceVersion": "7"},
                       "spec": {"nodeName": "worker", "containers": "not a list"}}"#;
        assert!(serde_json::from_str::<Pod>(json).is_err());
        let pod = Pod::salvage(json).unwrap().compact("web/odd", &mut Tables::default()).unwrap();
        assert_eq!(pod.placement, Placement::Bound("worker".into()));
        assert_eq!(pod.shape.owner, planner::Owner::Nobody);
    }
}
