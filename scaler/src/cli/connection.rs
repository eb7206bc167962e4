//! The flags that say which cluster and which scaler a command is about.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::identity::Identity;
use crate::input;

/// Room for some thousand clusters with their certificates.
const MAX_KUBECONFIG_BYTES: usize = 16 << 20;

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
        let kubeconfig = read_kubeconfig(path).with_context(unusable)?;
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.with_context(unusable)
    }
}

fn read_kubeconfig(path: &Path) -> anyhow::Result<Kubeconfig> {
    let bytes = input::bounded(File::open(path)?, MAX_KUBECONFIG_BYTES)?;
    // Only `read_from` resolves the paths in a file against its folder, but a pipe cannot be read twice.
    Ok(if path.is_file() {
        Kubeconfig::read_from(path)?
    } else {
        Kubeconfig::from_yaml(&input::text(&bytes)?)?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_or_endless_kubeconfig_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "current-context: one").unwrap();
        assert_eq!(read_kubeconfig(file.path()).unwrap().current_context.unwrap(), "one");
        file.as_file().set_len(MAX_KUBECONFIG_BYTES as u64 + 1).unwrap();
        for path in [file.path(), Path::new("/dev/zero")] {
            assert_eq!(
                read_kubeconfig(path).unwrap_err().to_string(),
                "it is larger than the limit of 16 MiB"
            );
        }
    }
}
