//! Device claims.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::allocator::{self, Alternative};
use super::failure::FilterFailure;
use crate::model::{
    ClaimSource, Device, DeviceClass, DeviceId, DeviceObjects, DeviceRequest, DeviceSelector, DevicesByNode,
    Placement, PodKey, ResourceClaim, Shape,
};
use crate::scheduling::node::{NodeState, SimulatedNode, SimulatedPod};

/// A namespace and a name.
type Key<'a> = (&'a str, &'a str);

#[derive(Default)]
pub(crate) struct Devices<'a> {
    is_readable: bool,
    classes: FxHashMap<&'a str, &'a DeviceClass>,
    claims: FxHashMap<Key<'a>, &'a ResourceClaim>,
    templates: FxHashMap<Key<'a>, &'a ResourceClaim>,
    published: DevicesByNode<'a>,
    allocated_by_pod: FxHashMap<Key<'a>, Vec<&'a DeviceId>>,
    /// How many placed pods use each shared claim.
    users: FxHashMap<&'a PodKey, i32>,
    /// By the addresses of a selector and a device.
    answers: RefCell<FxHashMap<(*const (), *const Device), Option<bool>>>,
}

#[derive(Clone, Copy)]
struct DeviceClaimUse<'a> {
    spec: &'a ResourceClaim,
    is_shared: bool,
}

impl<'a> Devices<'a> {
    pub fn new(objects: Option<&'a DeviceObjects>) -> Self {
        let Some(objects) = objects else { return Self::default() };
        let keyed =
            |claim: &'a std::sync::Arc<ResourceClaim>| ((&*claim.key.namespace, &*claim.key.name), &**claim);
        let mut allocated_by_pod: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for claim in &objects.claims {
            for pod in &claim.reserved_for {
                allocated_by_pod.entry((&*claim.key.namespace, &**pod)).or_default().extend(&claim.allocated);
            }
        }
        Self {
            is_readable: true,
            classes: objects.classes.iter().map(|class| (&*class.name, &**class)).collect(),
            claims: objects.claims.iter().map(keyed).collect(),
            templates: objects.templates.iter().map(keyed).collect(),
            published: objects.by_node(),
            allocated_by_pod,
            ..Self::default()
        }
    }

    pub fn has_published(&self, node: &str, driver: &str) -> bool {
        self.published.get(node).is_some_and(|devices| devices.iter().any(|(id, _)| &*id.driver == driver))
    }

    /// What keeps the pod off every node, if anything does.
    pub fn check_claims(&self, shape: &'a Shape) -> Result<(), FilterFailure<'a>> {
        for source in &shape.device_claims {
            let (ClaimSource::Template(name) | ClaimSource::Claim(name)) = source;
            if !self.is_readable {
                return Err(FilterFailure::Unmodelled("a device claim"));
            }
            let claim = self.find(shape, source).ok_or(FilterFailure::Claim(name, "does not exist"))?.spec;
            claim.unmodelled.map_or(Ok(()), |need| Err(FilterFailure::Unmodelled(need)))?;
            if claim.requests.iter().flatten().any(|request| !self.classes.contains_key(&*request.class)) {
                return Err(FilterFailure::Claim(name, "names a device class that does not exist"));
            }
        }
        Ok(())
    }

    pub fn check(&self, pod: SimulatedPod<'a>, node: &SimulatedNode<'a>) -> Result<(), FilterFailure<'a>> {
        if pod.shape.device_claims.is_empty() {
            return Ok(());
        }
        let (mut free, mut shared_here) = self.left_by_others(pod, node);
        let claims = self.yet_to_allocate(pod.shape, &mut shared_here);
        let is_used = |claim: &&DeviceClaimUse| {
            claim.is_shared && self.users.get(&claim.spec.key).is_some_and(|&it| it > 0)
        };
        match claims.iter().find(is_used) {
            Some(claim) => Err(FilterFailure::Claim(&claim.spec.key.name, "is in use on another node")),
            None => self.allocate(&claims, &mut free),
        }
    }

    /// Counts a pod that comes, with 1, or goes, with -1.
    pub fn count(&mut self, shape: &'a Shape, change: i32) {
        for source in &shape.device_claims {
            if let Some(claim) = self.find(shape, source).filter(|claim| claim.is_shared) {
                *self.users.entry(&claim.spec.key).or_default() += change;
            }
        }
    }

    fn find(&self, shape: &'a Shape, source: &'a ClaimSource) -> Option<DeviceClaimUse<'a>> {
        let (table, name, is_shared) = match source {
            ClaimSource::Template(name) => (&self.templates, name, false),
            ClaimSource::Claim(name) => (&self.claims, name, true),
        };
        Some(DeviceClaimUse { spec: table.get(&(&*shape.namespace, &**name))?, is_shared })
    }

    /// Its claims but for those in `shared_here`, to which its own shared ones are added.
    fn yet_to_allocate(
        &self,
        shape: &'a Shape,
        shared_here: &mut Vec<&'a PodKey>,
    ) -> Vec<DeviceClaimUse<'a>> {
        let mut claims: Vec<_> =
            shape.device_claims.iter().filter_map(|source| self.find(shape, source)).collect();
        claims.retain(|claim| !(claim.is_shared && shared_here.contains(&&claim.spec.key)));
        shared_here.extend(claims.iter().filter(|claim| claim.is_shared).map(|claim| &claim.spec.key));
        claims
    }

    /// The node's free devices, and the shared claims that its pods use.
    fn left_by_others(
        &self,
        pod: SimulatedPod<'a>,
        node: &SimulatedNode<'a>,
    ) -> (Vec<&'a Device>, Vec<&'a PodKey>) {
        let mut published = self.published.get(&*node.name).cloned().unwrap_or_default();
        let (mut shared_here, mut newcomers) = (Vec::new(), Vec::new());
        // A pod that only requests a class's extended resource holds devices too.
        for other in &node.pods {
            let running =
                other.pod.filter(|pod| matches!(&pod.placement, Placement::Bound(on) if *on == node.name));
            match running.and_then(|pod| self.allocated_by_pod.get(&(&*pod.key.namespace, &*pod.key.name))) {
                Some(allocated) => {
                    published.retain(|(id, _)| !allocated.contains(&id));
                    self.yet_to_allocate(other.shape, &mut shared_here);
                }
                None if other.shape.device_claims.is_empty() => {}
                None => newcomers.push(other.shape),
            }
        }
        let mut free: Vec<_> = published.into_iter().map(|(_, device)| device).collect();
        // A pending pod can wait for a driver. A running one is not evicted in the hope of it.
        let is_running = pod.pod.is_some_and(|pod| matches!(pod.placement, Placement::Bound(_)));
        if !(is_running && node.state == NodeState::Ready) {
            free.extend(&node.expected_devices);
        }
        for shape in newcomers {
            // One that is there without its devices, as a DaemonSet's may be, holds none.
            _ = self.allocate(&self.yet_to_allocate(shape, &mut shared_here), &mut free);
        }
        (free, shared_here)
    }

    /// Takes the claims' devices out of `free`.
    fn allocate(
        &self,
        claims: &[DeviceClaimUse<'a>],
        free: &mut Vec<&'a Device>,
    ) -> Result<(), FilterFailure<'a>> {
        let Some(first) = claims.first() else { return Ok(()) };
        let mut requests = Vec::new();
        for DeviceClaimUse { spec, .. } in claims {
            let failed = FilterFailure::Claim(
                &spec.key.name,
                "has a selector that fails on a device, uses a function that Slipway lacks, or is too large to evaluate",
            );
            for alternatives in &spec.requests {
                let alternatives = alternatives.iter().map(|request| self.alternative(request, free));
                requests.push(alternatives.collect::<Option<_>>().ok_or(failed)?);
            }
        }
        let taken = allocator::allocate(&requests, free.len());
        let mut taken = taken.ok_or(FilterFailure::TooFewDevices(&first.spec.key.name))?.into_iter();
        free.retain(|_| taken.next() == Some(false));
        Ok(())
    }

    fn alternative(&self, request: &'a DeviceRequest, free: &[&'a Device]) -> Option<Alternative> {
        // The class's come first, as they keep other drivers' devices from selectors that would fail on them.
        let selectors = self.classes.get(&*request.class)?.selectors.iter().chain(&request.selectors);
        let mut suitable = Vec::new();
        for (index, device) in free.iter().enumerate() {
            let mut answers = selectors.clone().map(|selector| self.answer(&**selector, device));
            if answers.find(|answer| *answer != Some(true)).unwrap_or(Some(true))? {
                suitable.push(index);
            }
        }
        Some(Alternative { suitable, count: request.count })
    }

    fn answer(&self, selector: &dyn DeviceSelector, device: &Device) -> Option<bool> {
        let key = (std::ptr::from_ref(selector).cast(), std::ptr::from_ref(device));
        *self.answers.borrow_mut().entry(key).or_insert_with(|| selector.selects(device))
    }
}
