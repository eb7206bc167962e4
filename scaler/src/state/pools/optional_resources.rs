//! cluster-autoscaler makes servers without a network, firewall or SSH key that its variables name and the
//! project lacks. Installers rely on that, and always set them, so pools from flags do the same.

use kube::ResourceExt;
use slipway_api::{HetznerSpec, NodePool, Problem};
use slipway_planner::ReasonCode;
use slipway_providers::{Catalogue, CatalogueError, Cloud};

/// On a pool whose first firewall is its group's own, which upstream does insist on.
pub(crate) const OWN_FIREWALL_ANNOTATION: &str = "slipway.dev/firewall-required";

/// The reason with which the cloud refuses it, its field, and the reason of the warning.
const OPTIONAL: [(ReasonCode, &str, ReasonCode); 3] = [
    (ReasonCode::UnknownNetwork, "spec.hetzner.network", ReasonCode::WithoutNetwork),
    (ReasonCode::UnknownFirewall, "spec.hetzner.firewalls[0]", ReasonCode::WithoutFirewall),
    (ReasonCode::UnknownSSHKey, "spec.hetzner.sshKeys[0]", ReasonCode::WithoutSSHKey),
];

/// What the pool can buy, with a warning for each thing that was passed over.
pub(super) async fn offerings(cloud: &dyn Cloud, pool: &NodePool) -> Result<Catalogue, CatalogueError> {
    let mut warnings = Vec::new();
    loop {
        let mut reduced = pool.clone();
        leave_out(&mut reduced, &warnings);
        match cloud.offerings(&reduced).await {
            Ok(mut catalogue) => {
                catalogue.warnings.splice(..0, warnings);
                return Ok(catalogue);
            }
            Err(CatalogueError::Invalid(problem)) => warnings.push(as_warning(pool, problem, &warnings)?),
            Err(error) => return Err(error),
        }
    }
}

fn as_warning(pool: &NodePool, problem: Problem, earlier: &[Problem]) -> Result<Problem, Problem> {
    let is_required =
        problem.is(ReasonCode::UnknownFirewall) && pool.annotations().contains_key(OWN_FIREWALL_ANNOTATION);
    let is_first = earlier.iter().all(|warning| warning.field != problem.field);
    let optional = OPTIONAL.iter().find(|(reason, field, _)| problem.is(*reason) && problem.field == *field);
    match optional.filter(|_| pool.is_from_flags() && is_first && !is_required) {
        Some((_, field, reason)) => {
            let message =
                format!("servers are made without it, as cluster-autoscaler makes them: {}", problem.message);
            Ok(Problem::of(*reason, *field, message))
        }
        None => Err(problem),
    }
}

/// Takes out of the pool what these warnings say is passed over.
pub(super) fn leave_out(pool: &mut NodePool, warnings: &[Problem]) {
    let Some(HetznerSpec { network, subnet, firewalls, ssh_keys, .. }) = &mut pool.spec.hetzner else {
        return;
    };
    let [no_network, no_firewall, no_key] =
        OPTIONAL.map(|(.., reason)| warnings.iter().any(|warning| warning.is(reason)));
    if no_network {
        (*network, *subnet) = (None, None);
    }
    for (names, is_missing) in [(firewalls, no_firewall), (ssh_keys, no_key)] {
        if is_missing && !names.is_empty() {
            names.remove(0);
        }
    }
}
