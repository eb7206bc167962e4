//! `slipway kubeconfig`: an account and its credentials, for a scaler outside the cluster.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use slipway_api::input;

use super::manifest::ScalerNames;
use crate::cli::output::print;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  (umask 077; slipway kubeconfig --kubeconfig /var/lib/k0s/pki/admin.conf > /etc/slipway/kubeconfig)")]
pub struct KubeconfigArgs {
    /// The account to make
    #[arg(long, value_name = "NAME", default_value = "slipway")]
    service_account: String,
    /// The API server's address as the scaler will reach it [default: the one used now]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    scaler: ScalerNames,
}

impl KubeconfigArgs {
    pub async fn execute(self) -> Result<ExitCode> {
        let (account, namespace) = (&self.service_account, &self.scaler.connection.namespace);
        let config = self.scaler.connection.config().await?;
        let server =
            self.server.unwrap_or_else(|| config.cluster_url.to_string().trim_end_matches('/').to_owned());
        let client = Client::try_from(config)?;

        let token_name = format!("{account}-token");
        let mut objects = input::documents(&self.scaler.manifest(account)?)?;
        objects.extend([
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": namespace}}),
            json!({
                "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
                "metadata": {
                    "name": token_name, "namespace": namespace,
                    "annotations": {"kubernetes.io/service-account.name": account},
                },
            }),
        ]);
        for object in objects {
            apply(&client, object).await?;
        }

        let secrets = Api::namespaced(client, namespace);
        let retries = ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(240);
        let (token, authority) = (|| issued(&secrets, &token_name)).retry(retries).await?;
        eprintln!("To revoke this kubeconfig: kubectl delete secret -n {namespace} {token_name}");
        print(&serde_saphyr::to_string(&json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "slipway",
            "clusters": [{"name": "slipway", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "slipway", "user": {"token": token}}],
            "contexts": [{"name": "slipway", "context": {"cluster": "slipway", "user": "slipway", "namespace": namespace}}],
        }))?)
    }
}

async fn apply(client: &Client, object: Value) -> Result<()> {
    let object: DynamicObject = serde_json::from_value(object)?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no kind")?)?;
    let resource = ApiResource::from_gvk(&kind);
    let api = match object.namespace() {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let (name, kind) = (object.name_any(), kind.kind);
    match api.patch(&name, &PatchParams::apply("slipway").force(), &Patch::Apply(&object)).await {
        Err(kube::Error::Api(status)) if status.code == 404 && kind.starts_with("ValidatingAdmission") => {
            eprintln!(
                "warning: no {kind} limits the Secrets that the scaler writes: that takes Kubernetes 1.30"
            );
            Ok(())
        }
        applied => applied
            .map(drop)
            .with_context(|| format!("cannot apply the {kind} {name}; use an administrator's kubeconfig")),
    }
}

/// The token, and the cluster's CA in base64.
async fn issued(secrets: &Api<Secret>, name: &str) -> Result<(String, String)> {
    let mut data = secrets.get(name).await?.data.unwrap_or_default();
    let filled = data.remove("token").zip(data.remove("ca.crt"));
    let (token, authority) =
        filled.with_context(|| format!("kube-controller-manager put no token in the Secret {name}"))?;
    Ok((String::from_utf8(token.0)?, BASE64_STANDARD.encode(authority.0)))
}
