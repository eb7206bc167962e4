//! The kinds for ProvisioningRequests, CapacityBuffers and device claims. None is watched before it is needed.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PodTemplate, ReplicationController, ResourceQuota};
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use slipway_planner::{self as planner, DemandKind, DemandSettings, Name, Snapshot};

use super::generated_claims;
use super::kinds::{Kind, Tables};
use super::table::Table;
use crate::state::compact::{CapacityBuffer, ProvisioningRequest, TemplateOf};

const DEVICE_KINDS: [&str; 4] = ["ResourceClaim", "ResourceClaimTemplate", "DeviceClass", "ResourceSlice"];

/// By name.
pub(crate) struct DemandKinds(BTreeSet<Name>);

impl DemandKinds {
    /// `also` are needed by objects that are not in the cluster.
    pub fn needed(settings: DemandSettings, tables: &Tables, also: &BTreeSet<Name>) -> Self {
        let mut kinds = also.clone();
        kinds.extend(
            settings.provisioning_requests.then(|| Name::from(DemandKind::ProvisioningRequest.as_str())),
        );
        let reads_buffers = settings.buffer_controller || settings.buffer_injection;
        kinds.extend(reads_buffers.then(|| Name::from(DemandKind::CapacityBuffer.as_str())));
        let requests = tables.demand.requests.records().map(|it| &**it);
        kinds.extend(Self::referred_to(requests, tables.demand.buffers.records().map(|it| &**it)));
        let mut templates = tables.demand.templates.values().flat_map(Table::records);
        if tables.devices.are_needed || templates.any(|it| !it.shape.device_claims.is_empty()) {
            kinds.extend(Self::for_device_claims());
        }
        // One after the other, so that a role without these rights gives one warning and not four.
        if kinds.contains(DEVICE_KINDS[0])
            && tables.answers.get(&TypeId::of::<ResourceClaim>()) == Some(&Ok(()))
        {
            kinds.extend(DEVICE_KINDS.map(Name::from));
        }
        Self(kinds)
    }

    pub fn for_device_claims() -> [Name; 1] {
        [DEVICE_KINDS[0].into()]
    }

    pub fn referred_to<'o>(
        mut requests: impl Iterator<Item = &'o planner::ProvisioningRequest>,
        buffers: impl Iterator<Item = &'o planner::CapacityBuffer>,
    ) -> BTreeSet<Name> {
        let mut kinds = BTreeSet::from_iter(requests.next().map(|_| Name::from(planner::PodTemplate::KIND)));
        for buffer in buffers {
            kinds.insert("ResourceQuota".into());
            kinds.extend(buffer.template.as_ref().map(|(kind, _)| kind.clone()));
            kinds.extend(buffer.status.pod_template.as_ref().map(|_| Name::from(planner::PodTemplate::KIND)));
        }
        kinds
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Kind> {
        self.0.iter().filter_map(|kind| {
            Some(match &**kind {
                "ProvisioningRequest" => Kind::of::<ProvisioningRequest>(),
                "CapacityBuffer" => Kind::of::<CapacityBuffer>(),
                "ResourceQuota" => Kind::of::<ResourceQuota>(),
                "PodTemplate" => Kind::of::<TemplateOf<PodTemplate>>(),
                "Deployment" => Kind::of::<TemplateOf<Deployment>>(),
                "ReplicaSet" => Kind::of::<TemplateOf<ReplicaSet>>(),
                "StatefulSet" => Kind::of::<TemplateOf<StatefulSet>>(),
                "Job" => Kind::of::<TemplateOf<Job>>(),
                "ReplicationController" => Kind::of::<TemplateOf<ReplicationController>>(),
                "ResourceClaim" => Kind::of::<ResourceClaim>(),
                "ResourceClaimTemplate" => Kind::of::<ResourceClaimTemplate>(),
                "DeviceClass" => Kind::of::<DeviceClass>(),
                "ResourceSlice" => Kind::of::<ResourceSlice>(),
                _ => return None,
            })
        })
    }

    /// Why each kind that cannot be read cannot. `None` until all have had a first answer: before that, the nodes
    /// that hold their room would look empty.
    pub fn unreadable(&self, tables: &Tables) -> Option<BTreeMap<Name, String>> {
        let mut unreadable = BTreeMap::new();
        for kind in self.iter() {
            if let Err(why) = tables.answers.get(&kind.id)? {
                unreadable.insert(kind.resource.kind.into(), why.clone());
            }
        }
        Some(unreadable)
    }

    /// Adds the records of the kinds that can be read, if all have had an answer.
    pub fn add_to(&self, snapshot: &mut Snapshot, tables: &Tables) -> Option<()> {
        let (unreadable, demand) = (self.unreadable(tables)?, &tables.demand);
        let is_read = |kind: &str| self.0.contains(kind) && !unreadable.contains_key(kind);
        if is_read(DemandKind::ProvisioningRequest.as_str()) {
            snapshot.provisioning_requests = demand.requests.to_vec();
        }
        if is_read(DemandKind::CapacityBuffer.as_str()) {
            snapshot.capacity_buffers = demand.buffers.to_vec();
        }
        let templates = demand.templates.iter().filter(|(kind, _)| is_read(kind));
        snapshot.pod_templates = templates.map(|(_, table)| table).flat_map(Table::to_vec).collect();
        snapshot.devices = DEVICE_KINDS.into_iter().all(is_read).then(|| planner::DeviceObjects {
            classes: tables.devices.classes.to_vec(),
            claims: tables.devices.claims.to_vec(),
            templates: tables.devices.templates.to_vec(),
            slices: tables.devices.slices.to_vec(),
        });
        if let Some(devices) = &snapshot.devices {
            generated_claims::prefer_to_templates(&mut snapshot.pods, devices);
        }
        snapshot.unreadable_kinds = unreadable;
        Some(())
    }
}
