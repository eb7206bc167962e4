//! Switching from cluster-autoscaler: by the image, then to NodePools, then to the agent, and back.

mod adoption;
mod events;
mod missing_names;
mod real_nodes;
mod shapes;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::lab::Launch;
use slipway_lab::{Lab, scratch};

const GROUP_LABEL: &str = "hcloud/node-group";
const CONFIG_PATH: &str = "/etc/autoscaler/config";

/// How someone runs cluster-autoscaler.
#[derive(Clone, Default)]
struct Setup {
    arguments: Vec<String>,
    /// Without `HCLOUD_`.
    variables: Vec<(&'static str, String)>,
    config_file: Option<String>,
}

impl Setup {
    fn new(arguments: &str) -> Self {
        Self { arguments: arguments.split_whitespace().map(str::to_owned).collect(), ..Self::default() }
    }

    fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    fn with_file(self, config: impl ToString) -> Self {
        Self { config_file: Some(config.to_string()), ..self }
    }

    /// With timers short enough for a test. The last of two flags wins.
    fn hurried(mut self) -> Self {
        let flags = [
            "--scale-down-unneeded-time=1s",
            "--scale-down-delay-after-add=0s",
            "--node-delete-delay-after-taint=0s",
        ];
        self.arguments.extend(flags.map(str::to_owned));
        self
    }

    /// The variables of a process on this machine.
    fn environment(&self) -> Result<Vec<(String, String)>> {
        let mut variables = self.variables.clone();
        if let Some(config) = &self.config_file {
            variables.push(("CLUSTER_CONFIG_FILE", saved(config)?.display().to_string()));
        }
        Ok(variables.into_iter().map(|(name, value)| (format!("HCLOUD_{name}"), value)).collect())
    }

    /// Slipway, started in its place.
    fn launch(&self, lab: &Lab) -> Result<Launch> {
        let launch = lab.scaler()?.started_with(&self.arguments);
        Ok(self.environment()?.iter().fold(launch, |launch, (name, value)| launch.env(name, value)))
    }

    /// As a Deployment without pods, its variables and its file in Secrets.
    async fn apply(&self, lab: &Lab) -> Result<()> {
        let path = self.config_file.as_ref().map(|_| ("CLUSTER_CONFIG_FILE", CONFIG_PATH.to_owned()));
        let variables: Value = self.variables.iter().cloned().chain(path).collect();
        let metadata = json!({"name": "autoscaler", "namespace": "kube-system"});
        let container = json!({
            "name": "autoscaler", "image": "upstream.invalid/autoscaler",
            "command": ["./cluster-autoscaler"], "args": self.arguments,
            "envFrom": [{"prefix": "HCLOUD_", "secretRef": {"name": "variables"}}],
            "volumeMounts": [{"name": "config", "mountPath": CONFIG_PATH, "subPath": "file"}],
        });
        let pod = json!({"containers": [container], "volumes": [{"name": "config", "secret": {"secretName": "config"}}]});
        let labels = json!({"app": "autoscaler"});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
        for (name, values) in
            [("variables", variables), ("config", json!({"file": self.config_file.as_deref().unwrap_or("")}))]
        {
            let metadata = json!({"name": name, "namespace": "kube-system"});
            lab.api
                .apply(
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}),
                )
                .await?;
        }
        lab.api
            .apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}))
            .await
    }
}

fn saved(text: &str) -> Result<PathBuf> {
    let path = scratch::directory("file")?.join("file");
    std::fs::write(&path, text)?;
    Ok(path)
}

fn zipped(text: &str) -> Result<String> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(text.as_bytes())?;
    Ok(BASE64_STANDARD.encode(gzip.finish()?))
}

/// What Terraform's `cloudinit_config` makes of a cloud-config.
fn zipped_mime(cloud_config: &str) -> Result<String> {
    zipped(&format!(
        "Content-Type: multipart/mixed; boundary=\"EDGE\"\nMIME-Version: 1.0\r\n\r\n--EDGE\r\n\
         Content-Type: text/cloud-config\r\n\r\n{cloud_config}\r\n--EDGE--\r\n"
    ))
}
