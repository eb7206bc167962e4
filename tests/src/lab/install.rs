//! Installing Slipway as its chart does, so that a missing permission fails a test.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Lab, Launch, NAMESPACE};
use crate::{scratch, tools, wait};

/// The lab runs the scaler itself, and takes the CRDs from the program under test.
const NOT_APPLIED: [&str; 4] = ["CustomResourceDefinition", "Deployment", "PodDisruptionBudget", "Service"];

impl Lab {
    pub async fn install_crds(&self) -> Result<()> {
        self.api.apply(printed(&tools::built("slipway")?, &["crds"]).await?).await
    }

    /// Applies the plain manifest, and returns a kubeconfig for its ServiceAccount.
    pub(super) async fn install_manifest(&self) -> Result<PathBuf> {
        // Parsed once, because that takes a debug build longer than applying it.
        static OBJECTS: OnceCell<Vec<Value>> = OnceCell::const_new();
        let path = tools::repository().join("scaler/chart/manifests/slipway.yaml");
        self.grant(OBJECTS.get_or_try_init(async || to_apply(&std::fs::read_to_string(path)?)).await?).await
    }

    /// Puts another manifest's roles and policies in place of those of the same names.
    pub async fn install_roles_of(&self, manifest: &str) -> Result<()> {
        self.plane.discard_afterwards();
        self.grant(&to_apply(manifest)?).await.map(drop)
    }

    /// Installs the chart once more, for a second scaler with a Lease and an account of its own.
    pub async fn another_scaler(&self, lease: &str) -> Result<Launch> {
        self.another_scaler_with(lease, "").await
    }

    /// The same, with more of the chart's values, as `--set` takes them.
    pub async fn another_scaler_with(&self, lease: &str, values: &str) -> Result<Launch> {
        let chart = tools::repository().join("scaler/chart").display().to_string();
        let values = format!("lease={lease},statusConfigMap={lease}-status,{values}");
        let arguments = ["template", lease, &chart, "--namespace", NAMESPACE, "--set", &values];
        let kubeconfig =
            self.grant(&to_apply(&printed(&tools::fetched("helm")?, &arguments).await?)?).await?;
        Ok(self
            .scaler()?
            .flag("kubeconfig", kubeconfig.display())
            .flag("leader-elect-resource-name", lease)
            .flag("status-config-map-name", format!("{lease}-status")))
    }

    async fn grant(&self, objects: &[Value]) -> Result<PathBuf> {
        for object in objects {
            self.api.apply(object).await?;
        }
        let account = objects.iter().find(|object| object["kind"] == "ServiceAccount");
        let account = account.and_then(|it| it["metadata"]["name"].as_str()).context("no ServiceAccount")?;
        let request: TokenRequest =
            serde_json::from_value(json!({"spec": {"expirationSeconds": 30 * 86_400}}))?;
        let accounts = Api::<ServiceAccount>::namespaced(self.api.client.clone(), NAMESPACE);
        let issued = accounts.create_token_request(account, &PostParams::default(), &request).await?;
        let issued = serde_json::to_value(issued)?;
        let token = issued["status"]["token"].as_str().context("no token was issued")?;

        let scaler = self.plane.api_as(token).await?;
        wait::until("the account's roles apply", async || scaler.list("Machine").await).await?;
        let kubeconfig = scratch::directory("account")?.join("kubeconfig");
        std::fs::write(&kubeconfig, self.plane.kubeconfig_for(self.proxy.url(), token).to_string())?;
        Ok(kubeconfig)
    }
}

fn to_apply(manifests: &str) -> Result<Vec<Value>> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(manifests)?;
    objects.retain(|object| !NOT_APPLIED.iter().any(|kind| object["kind"] == *kind));
    Ok(objects)
}

async fn printed(program: &Path, arguments: &[&str]) -> Result<String> {
    let output = tokio::process::Command::new(program).args(arguments).output().await?;
    ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
