//! What a DaemonSet's pods really request. A LimitRange or a webhook can change what its template asks for.

use rustc_hash::FxHashMap;

use crate::model::{DaemonSet, DaemonSize, Name, Owner, Resources, Shape, Snapshot};

/// Each DaemonSet, with the requests of the largest of its up-to-date pods on any node.
pub(crate) fn running(snapshot: &Snapshot) -> Vec<(&DaemonSet, Option<&Resources>)> {
    let applied = snapshot.daemon_sets.iter().enumerate().filter(|(_, set)| !set.unapplied);
    let places: FxHashMap<_, _> =
        applied.map(|(index, set)| ((&set.key.namespace, &set.key.name), index)).collect();
    let mut sets: Vec<(&DaemonSet, Option<&Resources>)> =
        snapshot.daemon_sets.iter().map(|set| (&**set, None)).collect();
    let size = |requests: &Resources| (requests.cpu_millis, requests.memory_bytes);
    for shape in snapshot.pods.iter().map(|pod| &*pod.shape).filter(|shape| shape.owner == Owner::DaemonSet) {
        let place = shape.controller.as_ref().and_then(|it| places.get(&(&shape.namespace, &it.name)));
        let Some((set, largest)) = place.map(|&index| &mut sets[index]) else { continue };
        let is_outdated =
            revision(shape).zip(revision(&set.shape)).is_some_and(|(own, current)| own != current);
        if !is_outdated && largest.map(size) < Some(size(&shape.requests)) {
            *largest = Some(&shape.requests);
        }
    }
    sets
}

fn revision(shape: &Shape) -> Option<&Name> {
    shape.controller.as_ref()?.revision.as_ref()
}

/// A DaemonSet that has no pod just now keeps the size that it had.
pub(crate) fn update(sizes: &mut Vec<DaemonSize>, running: &[(&DaemonSet, Option<&Resources>)]) {
    let current = running.iter().filter_map(|&(set, admitted)| match admitted {
        Some(admitted) => (*admitted != set.shape.requests).then(|| DaemonSize {
            namespace: set.key.namespace.clone(),
            name: set.key.name.clone(),
            template: set.shape.requests.clone(),
            admitted: admitted.clone(),
        }),
        None => sizes.iter().find(|size| size.is_of(set)).cloned(),
    });
    *sizes = current.collect();
}
