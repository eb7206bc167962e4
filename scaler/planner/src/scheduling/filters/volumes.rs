//! Where a pod's claims can be mounted, and how many volumes a node can attach.

use rustc_hash::FxHashMap;

use super::failure::FilterFailure;
use super::index::{ByName, index_by};
use super::node_affinity;
use crate::model::{Claim, Name, NodeTerm, PodKey, Shape, Snapshot, StorageClass, Volume};
use crate::scheduling::node::SimulatedNode;

pub(crate) struct StorageIndex<'a> {
    claims: FxHashMap<(&'a Name, &'a Name), &'a Claim>,
    volumes: ByName<'a, Volume>,
    classes: ByName<'a, StorageClass>,
}

/// All the claims of one shape.
#[derive(Default)]
pub(crate) struct Volumes<'a> {
    mounts: Vec<Mount<'a>>,
    /// A claim that no node would help.
    trouble: Option<FilterFailure<'a>>,
}

struct Mount<'a> {
    claim: &'a Claim,
    driver: Option<&'a Name>,
    nodes: &'a [NodeTerm],
}

impl<'a> StorageIndex<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            claims: index_by(&snapshot.claims, |claim| (&claim.key.namespace, &claim.key.name)),
            volumes: index_by(&snapshot.volumes, |volume| &volume.name),
            classes: index_by(&snapshot.storage_classes, |class| &class.name),
        }
    }

    pub fn resolve(&self, shape: &'a Shape) -> Volumes<'a> {
        let mut volumes = Volumes::default();
        for name in &shape.claims {
            match self.mount(&shape.namespace, name) {
                Ok(mount) => volumes.mounts.push(mount),
                Err(trouble) => volumes.trouble = Some(FilterFailure::Claim(name, trouble)),
            }
        }
        volumes
    }

    fn mount(&self, namespace: &'a Name, name: &'a Name) -> Result<Mount<'a>, &'static str> {
        let claim = *self.claims.get(&(namespace, name)).ok_or("does not exist")?;
        if let Some(volume) = &claim.volume {
            let volume = self.volumes.get(volume).ok_or("has lost its volume")?;
            return Ok(Mount { claim, driver: volume.driver.as_ref(), nodes: &volume.nodes });
        }
        let class = claim.class.as_ref().and_then(|class| self.classes.get(class));
        let class = class.ok_or("is not bound, and has no storage class that exists")?;
        if !class.waits_for_pod {
            return Err("is not bound yet");
        }
        let driver = class.provisioner.as_ref().ok_or("waits for a volume that is made by hand")?;
        Ok(Mount { claim, driver: Some(driver), nodes: &class.nodes })
    }
}

impl<'a> Volumes<'a> {
    /// The claims that only one pod may use at a time.
    pub fn exclusive(&self) -> impl Iterator<Item = &'a PodKey> {
        self.mounts.iter().filter(|mount| mount.claim.single_pod).map(|mount| &mount.claim.key)
    }

    pub fn are_bound(&self) -> bool {
        self.trouble.is_none() && self.mounts.iter().all(|mount| mount.claim.volume.is_some())
    }

    pub fn check_usable(&self, held: &[&PodKey]) -> Result<(), FilterFailure<'a>> {
        for Mount { claim, .. } in &self.mounts {
            if claim.deleting {
                return Err(FilterFailure::Claim(&claim.key.name, "is being deleted"));
            }
            if claim.single_pod && held.contains(&&claim.key) {
                return Err(FilterFailure::Claim(&claim.key.name, "is ReadWriteOncePod and in use"));
            }
        }
        self.trouble.map_or(Ok(()), Err)
    }

    pub fn check_reachable(&self, node: &SimulatedNode) -> Result<(), FilterFailure<'a>> {
        for Mount { claim, nodes, .. } in &self.mounts {
            let chosen = claim.selected_node.as_ref().filter(|_| claim.volume.is_none());
            if chosen.is_some_and(|chosen| *chosen != node.name) || !node_affinity::allows(nodes, node) {
                return Err(FilterFailure::Claim(&claim.key.name, "cannot be mounted there"));
            }
        }
        Ok(())
    }

    /// A volume that several pods of a node share is attached once.
    pub fn check_limit<'v>(
        &'v self,
        node: &SimulatedNode,
        others: impl Iterator<Item = &'v Self> + Clone,
    ) -> Result<(), FilterFailure<'a>> {
        for driver in self.mounts.iter().filter_map(|mount| mount.driver) {
            let Some(limit) = node.volume_limit(driver) else { continue };
            let mut attached: Vec<_> = others.clone().flat_map(|other| other.claims_on(driver)).collect();
            attached.sort_unstable();
            attached.dedup();
            let new = self.claims_on(driver).filter(|claim| attached.binary_search(claim).is_err()).count();
            if new > 0 && attached.len() + new > limit as usize {
                return Err(FilterFailure::VolumeLimit(driver));
            }
        }
        Ok(())
    }

    fn claims_on(&self, driver: &'a Name) -> impl Iterator<Item = &'a PodKey> {
        self.mounts.iter().filter(move |mount| mount.driver == Some(driver)).map(|mount| &mount.claim.key)
    }
}
