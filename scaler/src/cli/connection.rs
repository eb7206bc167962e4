//! The flags that say which cluster and which scaler a command is about.

use std::path::PathBuf;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::identity::Identity;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// Path to a kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The namespace of the scaler's Lease and Secrets
    #[arg(long, default_value = "kube-system")]
    pub namespace: String,
    /// The scaler's Lease. The default is cluster-autoscaler's, so that the two never act at once
    #[arg(long = "leader-elect-resource-name", value_name = "NAME", default_value = "cluster-autoscaler")]
    pub lease: String,
}

impl Connection {
    pub async fn connect(&self) -> anyhow::Result<(Client, Identity)> {
        let client = Client::try_from(self.config().await?)?;
        let identity = Identity::discover(&client, &self.namespace, &self.lease).await?;
        Ok((client, identity))
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let Some(path) = &self.kubeconfig else {
            return Config::infer().await.context("found no cluster; pass --kubeconfig or set KUBECONFIG");
        };
        let unusable = || format!("cannot use the kubeconfig {}", path.display());
        let kubeconfig = Kubeconfig::read_from(path).with_context(unusable)?;
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.with_context(unusable)
    }
}
