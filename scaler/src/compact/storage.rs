//! Claims, volumes, storage classes and CSI nodes.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, TopologySelectorTerm};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use slipway_planner::{self as planner, NodeTerm, Requirement, Selector, Test};

use super::{Interner, annotation, constraints, key, list};

/// What an old in-tree EBS volume selects, and what the scheduler reads that as.
const MIGRATED_LABELS: [(&str, &str); 2] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

pub fn claim(claim: &PersistentVolumeClaim, names: &mut Interner) -> Option<planner::Claim> {
    let (metadata, spec) = (&claim.metadata, claim.spec.as_ref()?);
    let class = annotation(metadata, "volume.beta.kubernetes.io/storage-class")
        .or(spec.storage_class_name.as_deref());
    Some(planner::Claim {
        key: key(metadata, names)?,
        volume: names.optional(spec.volume_name.as_ref()),
        class: class.map(|class| names.name(class)),
        selected_node: annotation(metadata, "volume.kubernetes.io/selected-node")
            .map(|node| names.name(node)),
        single_pod: list(&spec.access_modes).iter().any(|mode| mode == "ReadWriteOncePod"),
        deleting: metadata.deletion_timestamp.is_some(),
    })
}

pub fn volume(volume: &PersistentVolume, names: &mut Interner) -> Option<planner::Volume> {
    let spec = volume.spec.as_ref()?;
    let migrated = spec.aws_elastic_block_store.as_ref().map(|_| "ebs.csi.aws.com");
    let mut nodes =
        constraints::node_terms(spec.node_affinity.as_ref().and_then(|it| it.required.as_ref()), names);
    for requirement in nodes.iter_mut().flat_map(|term| &mut term.labels.0).filter(|_| migrated.is_some()) {
        if let Some((_, new)) = MIGRATED_LABELS.iter().find(|(old, _)| *old == &*requirement.key) {
            requirement.key = names.name(new);
        }
    }
    Some(planner::Volume {
        name: names.name(volume.metadata.name.as_ref()?),
        driver: spec
            .csi
            .as_ref()
            .map(|csi| csi.driver.as_str())
            .or(migrated)
            .map(|driver| names.name(driver)),
        nodes,
    })
}

pub fn storage_class(class: &StorageClass, names: &mut Interner) -> Option<planner::StorageClass> {
    Some(planner::StorageClass {
        name: names.name(class.metadata.name.as_ref()?),
        provisioner: names
            .optional(Some(&class.provisioner).filter(|&it| it != "kubernetes.io/no-provisioner"))
            .map(|it| if &*it == "kubernetes.io/aws-ebs" { names.name("ebs.csi.aws.com") } else { it }),
        is_default: annotation(&class.metadata, "storageclass.kubernetes.io/is-default-class")
            == Some("true"),
        waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
        nodes: list(&class.allowed_topologies).iter().map(|term| topology(term, names)).collect(),
    })
}

/// An empty term matches no node.
fn topology(term: &TopologySelectorTerm, names: &mut Interner) -> NodeTerm {
    let requirements = list(&term.match_label_expressions).iter();
    let requirements = requirements
        .map(|it| Requirement { key: names.name(&it.key), test: Test::In(names.names(&it.values)) });
    let labels = Selector(requirements.collect());
    NodeTerm { labels: if labels.0.is_empty() { Selector::nothing() } else { labels }, ..NodeTerm::default() }
}

pub fn csi_node(node: &CSINode, names: &mut Interner) -> Option<planner::CsiNode> {
    let name = names.name(node.metadata.name.as_ref()?);
    let drivers = node.spec.drivers.iter().map(|driver| {
        let limit = driver.allocatable.as_ref().and_then(|allocatable| allocatable.count?.try_into().ok());
        (names.name(&driver.name), limit)
    });
    Some(planner::CsiNode { name, drivers: drivers.collect() })
}
