//! Secrets that pools hand to their nodes.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};

use super::unavailable;
use crate::api::{Problem, SecretKeyRef};

/// Without it, whoever may write a pool could have any Secret that the scaler can read sent to a node.
const LABEL: &str = "slipway.dev/node-secret";

/// One value of a Secret whose owner has labelled it for use on nodes.
pub async fn node_secret(
    client: &Client,
    namespace: &str,
    reference: &SecretKeyRef,
    field: &str,
) -> Result<String, Problem> {
    let SecretKeyRef { name, key } = reference;
    if !slipway_join::labels::is_dns_subdomain(name) {
        return Err(Problem::invalid(field, format!("{name:?} is not a Secret's name")));
    }
    let problem = |reason, message: String| {
        Problem::new(reason, field, format!("the Secret {namespace}/{name} {message}"))
    };
    let secret = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await;
    let secret = secret
        .map_err(|error| Problem { field: field.to_owned(), ..unavailable("read the Secret", &error) })?;
    let secret = secret.ok_or_else(|| problem("SecretMissing", "does not exist; create it".to_owned()))?;
    if secret.labels().get(LABEL).is_none_or(|value| value != "true") {
        return Err(problem(
            "SecretNotLabelled",
            format!("is not meant for nodes; if it is, label it {LABEL}=true"),
        ));
    }
    let value = secret.data.and_then(|mut data| data.remove(key));
    let value = value.ok_or_else(|| problem("SecretMissing", format!("has no key {key:?}; add it")))?;
    String::from_utf8(value.0)
        .map_err(|_| problem("SecretNotText", format!("must hold UTF-8 text under {key:?}")))
}
