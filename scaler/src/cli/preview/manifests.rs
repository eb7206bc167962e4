//! Objects from files, laid over a snapshot as `kubectl apply` would lay them over a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::{Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_api::NodePool;
use slipway_api::input::Objects;
use slipway_planner::{self as planner, Name, Placement, PodKey, Snapshot};

use super::admission::Admission;
use super::autoscalers::Autoscalers;
use super::overlay::{lay_over, lay_under, read_all};
use super::replicas::{self, PodIndex};
use super::stored::Stored;
use super::workload::{self, Workload};
use super::{claims, passed_over};
use crate::cli::object::{self, decode, is_kind, is_saved, name_of};
use crate::cli::output::some_of;
use crate::state::compact::{self, Interner};
use crate::state::machines::KnownMachine;

#[derive(Default)]
pub struct Manifests {
    pub(super) pools: Vec<Arc<NodePool>>,
    pub(super) objects: Vec<Value>,
    stored: Stored,
    file_notes: Vec<String>,
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        Self::from_files(paths, false)
    }

    pub(crate) fn from_files(paths: &[PathBuf], recursive: bool) -> Result<Self> {
        let Objects { items, notes } = Objects::read(paths, recursive)?;
        ensure!(paths.is_empty() || !items.is_empty(), "the files hold no objects: {}", notes.join("; "));
        let mut manifests = Self::new(items)?;
        manifests.file_notes.extend(notes);
        Ok(manifests)
    }

    pub fn new(mut objects: Vec<Value>) -> Result<Self> {
        let (mut pools, mut file_notes) = (BTreeMap::new(), Vec::new());
        for (index, object) in objects.iter_mut().enumerate() {
            object::generate_name(object, index);
            let blank = object::drop_nulls(object).join(", ");
            if !blank.is_empty() && passed_over::is_of_a_read_kind(object) {
                file_notes
                    .push(format!("{} has no value for {blank}, which counts as not set", name_of(object)));
            }
            ensure!(!object::kind_of(object).is_empty(), "the object{} has no kind", name_of(object));
            let lacks_name = object::own_name(object).is_none() && passed_over::is_of_a_read_kind(object);
            ensure!(!lacks_name, "a {} has no metadata.name", object::kind_of(object));
            if is_kind(object, "NodePool") {
                let pool = read_pool(object)?;
                pools.insert(pool.name_any(), Arc::new(pool));
            }
        }
        Ok(Self { pools: pools.into_values().collect(), objects, file_notes, ..Self::default() })
    }

    /// Objects that would make pods, but are of a kind that is not understood.
    pub fn passed_over(&self) -> impl Iterator<Item = String> {
        self.objects.iter().filter(|object| passed_over::has_unread_pods(object)).map(name_of)
    }

    /// Each as `Kind name: path`. A misspelt `resources` would otherwise plan as a pod that needs nothing.
    pub fn unknown_keys(&self) -> Vec<String> {
        self.objects.iter().flat_map(passed_over::unknown_keys).collect()
    }

    /// Names every file, object and field that has no part in the plan.
    pub(crate) fn notes(&self) -> Vec<String> {
        [self.file_notes.clone(), passed_over::notes(&self.objects)].concat()
    }

    /// Puts the objects that state no namespace into this one. A Secret without one is found from any pool.
    pub(crate) fn default_to_namespace(&mut self, namespace: &str) {
        let objects = self.objects.iter_mut().filter(|object| !is_kind(object, "Secret"));
        for metadata in objects.filter_map(|object| object.get_mut("metadata")?.as_object_mut()) {
            if metadata.get("namespace").is_none_or(|stated| *stated == "") {
                metadata.insert("namespace".to_owned(), namespace.into());
            }
        }
    }

    pub(super) fn secrets(&self) -> Vec<Secret> {
        self.all("Secret").filter_map(|secret| decode(secret).ok()).collect()
    }

    /// Reads from the cluster what bears on the pods that the files would make, if they make any.
    pub(super) async fn look_at(&mut self, client: &Client) {
        self.default_to_namespace(client.default_namespace());
        if workload::KINDS.into_iter().chain(["Pod", "DaemonSet"]).any(|kind| self.all(kind).next().is_some())
        {
            self.stored = Stored::list(client).await;
        }
    }

    /// Returns notes on what it had to assume.
    pub(super) fn apply(self, snapshot: &mut Snapshot) -> Result<Vec<String>> {
        let (names, absent_before) = (&mut Interner::default(), on_absent_nodes(snapshot));
        let admission = &mut Admission::of(self.stored.objects.iter().chain(&self.objects))?;
        self.overlay("Node", &mut snapshot.nodes, |it| compact::node(it, names), |it| it.name.clone())?;
        self.overlay(
            "Namespace",
            &mut snapshot.namespaces,
            |it| compact::namespace(it, names),
            |it| it.name.clone(),
        )?;
        self.overlay(
            "DaemonSet",
            &mut snapshot.daemon_sets,
            |it| daemon_set(it, admission, names),
            |it| it.key.clone(),
        )?;
        let budgets = &mut snapshot.pod_budgets;
        self.overlay(
            "PodDisruptionBudget",
            budgets,
            |it| compact::pod_budget(it, names),
            |it| it.key.clone(),
        )?;
        self.overlay("Pod", &mut snapshot.pods, |it| pod(it, admission, names), |it| it.key.clone())?;
        let applied_claims = self.applied_claims(snapshot, names)?;
        self.apply_storage(snapshot, names)?;
        snapshot.devices.iter_mut().try_for_each(|devices| self.apply_devices(devices, names))?;
        super::demand::UnappliedDemand::read(&self.objects)?.apply(snapshot)?;
        for machine in self.all("Machine") {
            let machine = KnownMachine::new(decode(machine)?).planned;
            snapshot.machines.retain(|other| other.name != machine.name);
            snapshot.machines.push(machine);
        }
        let autoscalers = &mut Autoscalers::of(&self.stored.objects, &self.objects)?;
        let mut replicas = PodIndex::of(snapshot, names);
        for kind in workload::KINDS {
            self.apply_workloads(kind, &mut replicas, admission, autoscalers)?;
        }
        replicas.finish();
        claims::give_a_class(snapshot);
        claims::provision(snapshot, &applied_claims);
        let absent = note_on_absent_nodes(&(&on_absent_nodes(snapshot) - &absent_before));
        let notes = self.stored.note().into_iter().chain(admission.notes()).chain(autoscalers.notes());
        Ok(notes.chain(absent).collect())
    }

    /// Of several versions of a workload the last counts. The one that runs is the cluster's, or else a saved one.
    fn apply_workloads(
        &self,
        kind: &'static str,
        replicas: &mut PodIndex<'_>,
        admission: &mut Admission,
        autoscalers: &mut Autoscalers,
    ) -> Result<()> {
        let mut versions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for object in self.all(kind).filter(|object| workload::decides_its_pods(object)) {
            let workload = Workload::read(kind, object)?;
            versions.entry(workload.id()).or_default().push((workload, is_saved(object)));
        }
        let stored = self.stored.objects.iter().filter(|object| is_kind(object, kind));
        for workload in stored.filter_map(|object| Workload::read(kind, object).ok()) {
            versions.entry(workload.id()).and_modify(|versions| versions.insert(0, (workload, true)));
        }
        for mut versions in versions.into_values() {
            versions.iter_mut().for_each(|(workload, _)| workload.admit(admission));
            let Some(((workload, _), earlier)) = versions.split_last() else { continue };
            let previous = earlier.iter().find(|(_, is_saved)| *is_saved).map(|(workload, _)| workload);
            let applied = replicas.apply(workload, previous, autoscalers);
            applied.with_context(|| format!("cannot read {kind} {}", workload.name()))?;
        }
        Ok(())
    }

    /// Those of the cluster, and those that were saved from one.
    fn applied_claims(&self, snapshot: &Snapshot, names: &mut Interner) -> Result<BTreeSet<PodKey>> {
        let mut keys: BTreeSet<_> = snapshot.claims.iter().map(|claim| claim.key.clone()).collect();
        for saved in self.all("PersistentVolumeClaim").filter(|claim| is_saved(claim)) {
            keys.extend(
                compact::claim(&decode::<PersistentVolumeClaim>(saved)?, names).map(|claim| claim.key),
            );
        }
        Ok(keys)
    }

    fn apply_storage(&self, snapshot: &mut Snapshot, names: &mut Interner) -> Result<()> {
        let Snapshot { claims, volumes, storage_classes, csi_nodes, .. } = snapshot;
        let mut ephemeral = Vec::new();
        for pod in self.all("Pod") {
            let own = claims::ephemeral(&decode(pod)?);
            ephemeral.extend(own.iter().filter_map(|claim| compact::claim(claim, names)).map(Arc::new));
        }
        lay_under(claims, ephemeral, |claim| claim.key.clone());
        // Applying a claim again does not unbind it.
        let bound: Vec<_> = claims.iter().filter(|claim| claim.volume.is_some()).cloned().collect();
        self.overlay("PersistentVolumeClaim", claims, |it| compact::claim(it, names), |it| it.key.clone())?;
        lay_over(claims, bound, |claim| claim.key.clone());
        self.overlay("PersistentVolume", volumes, |it| compact::volume(it, names), |it| it.name.clone())?;
        self.overlay(
            "StorageClass",
            storage_classes,
            |it| compact::storage_class(it, names),
            |it| it.name.clone(),
        )?;
        self.overlay("CSINode", csi_nodes, |it| compact::csi_node(it, names), |it| it.name.clone())
    }

    pub(super) fn have_device_claims(&self) -> bool {
        let pod_specs = ["/spec", "/spec/template/spec", "/template/spec"];
        let pod_specs = self.objects.iter().flat_map(|object| pod_specs.map(|at| object.pointer(at)));
        pod_specs.flatten().any(|spec| spec.get("resourceClaims").is_some())
    }

    fn apply_devices(&self, devices: &mut planner::DeviceObjects, names: &mut Interner) -> Result<()> {
        let planner::DeviceObjects { classes, claims, templates, slices } = devices;
        self.overlay("DeviceClass", classes, |it| compact::device_class(it, names), |it| it.name.clone())?;
        // Applying a claim again does not release its devices.
        let allocated: Vec<_> = claims.iter().filter(|claim| !claim.allocated.is_empty()).cloned().collect();
        self.overlay("ResourceClaim", claims, |it| compact::resource_claim(it, names), |it| it.key.clone())?;
        lay_over(claims, allocated, |claim| claim.key.clone());
        let template = |it: &_| compact::resource_claim_template(it, names);
        self.overlay("ResourceClaimTemplate", templates, template, |it| it.key.clone())?;
        self.overlay("ResourceSlice", slices, |it| compact::resource_slice(it, names), |it| it.name.clone())
    }

    fn all(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| is_kind(object, kind))
    }

    fn overlay<Object: DeserializeOwned, Record, Key: Ord>(
        &self,
        kind: &'static str,
        records: &mut Vec<Arc<Record>>,
        compact: impl FnMut(&Object) -> Option<Record>,
        key: impl Fn(&Record) -> Key,
    ) -> Result<()> {
        lay_over(records, read_all(&self.objects, kind, compact)?, key);
        Ok(())
    }
}

/// The pods whose `nodeName` names no node, each with that name.
fn on_absent_nodes(snapshot: &Snapshot) -> BTreeSet<(PodKey, Name)> {
    let nodes: BTreeSet<_> = snapshot.nodes.iter().map(|node| &node.name).collect();
    let absent = snapshot.pods.iter().filter_map(|pod| match &pod.placement {
        Placement::Bound(node) if !nodes.contains(node) => Some((pod.key.clone(), node.clone())),
        _ => None,
    });
    absent.collect()
}

fn note_on_absent_nodes(pods: &BTreeSet<(PodKey, Name)>) -> Option<String> {
    let pods: Vec<_> = pods.iter().map(|(pod, node)| format!("{pod} on {node}")).collect();
    let named = some_of(&pods, passed_over::MOST_NAMED);
    (!pods.is_empty()).then(|| format!("nothing is bought for pods whose nodeName names no node: {named}"))
}

fn pod(pod: &Pod, admission: &mut Admission, names: &mut Interner) -> Option<planner::Pod> {
    let mut pod = pod.clone();
    if pod.metadata.uid.is_none() {
        admission.admit(pod.metadata.namespace.as_deref().unwrap_or("default"), pod.spec.as_mut()?);
    }
    replicas::waiting(&pod, names)
}

fn daemon_set(
    set: &DaemonSet,
    admission: &mut Admission,
    names: &mut Interner,
) -> Option<planner::DaemonSet> {
    let mut set = set.clone();
    admission.admit(set.metadata.namespace.as_deref().unwrap_or("default"), set.spec.template.spec.as_mut()?);
    Some(planner::DaemonSet { unapplied: true, ..compact::daemon_set(&set, names)? })
}

fn read_pool(object: &Value) -> Result<NodePool> {
    let decoded = object::decode_with_unknown_keys::<NodePool>(object)?;
    if let Some(key) = decoded.unknown_keys.iter().find(|key| key.starts_with("spec.")) {
        let pool = name_of(object);
        bail!("cannot read {pool}: {key}: there is no such field; see `kubectl explain nodepool.spec`");
    }
    Ok(decoded.value)
}
