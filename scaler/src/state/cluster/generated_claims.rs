//! A pod's claims are made from their templates once, and stay as they are if a template is replaced or deleted.

use std::collections::HashMap;
use std::sync::Arc;

use slipway_planner::{ClaimSource, DeviceObjects, Placement, Pod, ResourceClaim};

/// Points each pending pod whose claims differ from its templates to those claims. The others go on sharing their
/// shapes, and a running pod's successor gets its claims from the templates.
pub(super) fn prefer_to_templates(pods: &mut [Arc<Pod>], devices: &DeviceObjects) {
    let mut claims_by_pod: HashMap<&str, Vec<&ResourceClaim>> = HashMap::new();
    for claim in &devices.claims {
        if let Some(uid) = &claim.made_for {
            claims_by_pod.entry(uid).or_default().push(claim);
        }
    }
    let templates: HashMap<_, _> =
        devices.templates.iter().map(|it| ((&*it.key.namespace, &*it.key.name), it)).collect();
    for pod in pods.iter_mut().filter(|pod| !matches!(pod.placement, Placement::Bound(_))) {
        let Some(generated) = claims_by_pod.get(&*pod.uid) else { continue };
        let (mut sources, mut wanted) = (Vec::new(), Vec::new());
        for source in &pod.shape.device_claims {
            match source {
                ClaimSource::Template(name) => wanted.push(templates.get(&(&*pod.key.namespace, &**name))),
                ClaimSource::Claim(_) => sources.push(source.clone()),
            }
        }
        let mut unmatched = generated.clone();
        for template in wanted.iter().flatten() {
            let is_alike = |it: &&ResourceClaim| {
                it.requests == template.requests && it.unmodelled == template.unmodelled
            };
            unmatched.iter().position(is_alike).map(|index| unmatched.swap_remove(index));
        }
        if generated.len() == wanted.len() && !unmatched.is_empty() {
            sources.extend(generated.iter().map(|claim| ClaimSource::Claim(claim.key.name.clone())));
            Arc::make_mut(&mut Arc::make_mut(pod).shape).device_claims = sources;
        }
    }
}
