//! Whether Slipway is installed, allowed to do its job, and running.

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, Client, CustomResourceExt, ResourceExt};
use serde_json::{Value, json};
use slipway_api::{Identity, Machine, NodePool, POOL_LABEL};
use slipway_planner::ReasonCode;

use super::access::{Access, FOR_STEERING};
use super::report::CheckReport;
use crate::report::status::Status;
use crate::support::lease;

const APPLY_CRDS: &str = "slipway crds | kubectl apply --server-side --force-conflicts -f -";

/// A part that cannot be looked at, as without an administrator's rights, is a warning.
pub async fn check_installation(
    client: &Client,
    identity: &Identity,
    status: Option<&Status>,
    report: &mut CheckReport,
) {
    let outcomes = [
        ("crds", crds(client, report).await),
        ("rbac", roles(client, identity, report).await),
        ("policy", policy(client, identity, report).await),
        ("scaler", placement(client, identity, report).await),
        ("scaler", leader(client, identity, status, report).await),
    ];
    for (subject, error) in
        outcomes.into_iter().filter_map(|(subject, outcome)| Some((subject, outcome.err()?)))
    {
        report.warn(
            subject,
            ReasonCode::NotChecked,
            format!("not checked: {error}; use an administrator's kubeconfig"),
        );
    }
}

async fn crds(client: &Client, report: &mut CheckReport) -> Result<()> {
    let mut lacking = Vec::new();
    for own in [NodePool::crd(), Machine::crd()] {
        let name = own.name_any();
        let Some(installed) = Api::<CustomResourceDefinition>::all(client.clone()).get_opt(&name).await?
        else {
            report.error(
                "crds",
                ReasonCode::CRDMissing,
                format!("they are not installed; install the chart, or run `{APPLY_CRDS}`"),
            );
            return Ok(());
        };
        let schema =
            |crd: CustomResourceDefinition| json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"].take();
        lacking.extend(
            first_lacking_field(&schema(own), &schema(installed))
                .map(|field| format!("{name} lacks {field}")),
        );
    }
    match lacking.first() {
        Some(lack) => report.error(
            "crds",
            ReasonCode::CRDOutdated,
            format!("{lack}, which would be dropped in silence; run `{APPLY_CRDS}`"),
        ),
        None => report.ok("crds", ReasonCode::Installed, "installed, with every field of this release"),
    }
    Ok(())
}

fn first_lacking_field(own: &Value, installed: &Value) -> Option<String> {
    if own["items"].is_object() {
        return first_lacking_field(&own["items"], &installed["items"]);
    }
    own["properties"].as_object()?.iter().find_map(|(name, field)| match installed["properties"].get(name) {
        None => Some(name.clone()),
        Some(installed) => first_lacking_field(field, installed).map(|inner| format!("{name}.{inner}")),
    })
}

async fn roles(client: &Client, identity: &Identity, report: &mut CheckReport) -> Result<()> {
    let (namespace, lease) = (identity.namespace.as_str(), identity.lease.as_str());
    let binding = Api::<ClusterRoleBinding>::all(client.clone())
        .get_opt(&format!("slipway:{namespace}:{lease}"))
        .await?;
    let account = binding
        .and_then(|binding| binding.subjects?.into_iter().find(|subject| subject.kind == "ServiceAccount"));
    let service_account = account.as_ref().map_or("cluster-autoscaler", |account| &account.name);
    let access = Access { namespace, service_account, lease, status_config_map: "cluster-autoscaler-status" };
    let mut missing = access.missing(client).await?;
    if missing.extract_if(.., |need| need == FOR_STEERING).count() > 0 && account.is_some() {
        let message = format!(
            "bursts cost more, as {namespace}/{service_account} may not {FOR_STEERING}; upgrade the chart, or run `{}`",
            access.fix()
        );
        report.warn("rbac", ReasonCode::SteeringNotAllowed, message);
    }
    let message = match missing.as_slice() {
        [] => {
            report.ok(
                "rbac",
                ReasonCode::Granted,
                format!("{namespace}/{service_account} may do all that the scaler needs"),
            );
            return Ok(());
        }
        _ if account.is_none() => {
            format!("no account has Slipway's roles; install the chart, or run `{}`", access.fix())
        }
        _ => format!(
            "{namespace}/{service_account} may not {}; upgrade the chart, or run `{}`",
            missing.join(", "),
            access.fix()
        ),
    };
    report.error("rbac", ReasonCode::PermissionMissing, message);
    Ok(())
}

async fn policy(client: &Client, identity: &Identity, report: &mut CheckReport) -> Result<()> {
    let name = format!("slipway.{}.{}", identity.namespace, identity.lease);
    match Api::<ValidatingAdmissionPolicyBinding>::all(client.clone()).get_opt(&name).await? {
        Some(_) => report.ok("policy", ReasonCode::Enforced, "the scaler can write no Secret but its own and workers' join tokens"),
        None => report.warn(
            "policy",
            ReasonCode::PolicyMissing,
            "nothing limits the Secrets that the scaler writes; on Kubernetes 1.30 or later, apply the chart's admission policy",
        ),
    }
    Ok(())
}

/// The chart's pods can be there only if they started before the node was adopted.
async fn placement(client: &Client, identity: &Identity, report: &mut CheckReport) -> Result<()> {
    let of_chart = ListParams::default().labels("app.kubernetes.io/name=slipway");
    let pods = Api::<Pod>::namespaced(client.clone(), &identity.namespace).list(&of_chart).await?;
    for node in pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_deref()) {
        let found = Api::<Node>::all(client.clone()).get_opt(node).await?;
        if let Some(pool) = found.as_ref().and_then(|node| node.labels().get(POOL_LABEL)) {
            let message = format!(
                "a replica runs on {node}, a node of the pool {pool}, where the chart's default affinity lets \
                 none start again; keep a node outside every pool for it, or set the chart's affinity"
            );
            report.warn("scaler", ReasonCode::OnPoolNode, message);
        }
    }
    Ok(())
}

async fn leader(
    client: &Client,
    identity: &Identity,
    status: Option<&Status>,
    report: &mut CheckReport,
) -> Result<()> {
    let Identity { namespace, lease: name, .. } = identity;
    let holder = lease::holder(client, identity).await.context("cannot read the Lease")?;
    match (holder, status.filter(|status| status.is_current())) {
        (Some(holder), Some(status)) => report.ok("scaler", ReasonCode::Leading, format!("{holder} leads, at release {}", status.version)),
        (Some(holder), None) => report.warn(
            "scaler",
            ReasonCode::OtherLeader,
            format!("{holder} holds the Lease {name} but publishes no status; if it is cluster-autoscaler, Slipway waits until it stops"),
        ),
        (None, _) => report.warn(
            "scaler",
            ReasonCode::NoLeader,
            format!("nobody holds the Lease {name}, so nothing is bought; see `kubectl -n {namespace} get pods`"),
        ),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_an_older_crd_lacks_is_named_by_its_path() {
        let with = |fields| json!({"properties": {"spec": {"properties": {"taints": {"items": {"properties": fields}}}}}});
        let (old, new) = (with(json!({"key": {}})), with(json!({"key": {}, "value": {}})));
        assert_eq!(first_lacking_field(&new, &old).as_deref(), Some("spec.taints.value"));
        assert_eq!(first_lacking_field(&old, &new), None);
    }
}
