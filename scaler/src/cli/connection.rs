//! The flags that say which cluster and which scaler a command is about.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use slipway_api::{Identity, input};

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
        self.connect_with(self.config().await?).await
    }

    pub(super) async fn connect_with(&self, config: Config) -> anyhow::Result<(Client, Identity)> {
        let client = Client::try_from(config)?;
        let identity = Identity::discover(&client, &self.namespace, &self.lease).await?;
        Ok((client, identity))
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let paths = match &self.kubeconfig {
            Some(path) => vec![path.clone()],
            None => default_paths(std::env::var_os("KUBECONFIG"), std::env::home_dir()),
        };
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let unusable = |name: &str| format!("cannot use the kubeconfig {name}");
        let mut merged = Kubeconfig::default();
        for (path, name) in paths.iter().zip(&names) {
            merged = merged.merge(read_kubeconfig(path).with_context(|| unusable(name))?)?;
        }
        if self.kubeconfig.is_none() && merged.current_context.as_deref().is_none_or(str::is_empty) {
            return Config::incluster().context("found no cluster; pass --kubeconfig or set KUBECONFIG");
        }
        current_context(merged).await.with_context(|| unusable(&names.join(":")))
    }
}

/// Like kubectl, it passes over those that do not exist.
fn default_paths(variable: Option<OsString>, home: Option<PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = match variable.filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => home.into_iter().map(|home| home.join(".kube/config")).collect(),
    };
    paths.retain(|path| path.exists());
    paths
}

async fn current_context(kubeconfig: Kubeconfig) -> anyhow::Result<Config> {
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let server = &config.cluster_url;
    ensure!(server.scheme().is_some(), "its server is {server}; write https://{server}");
    Ok(config)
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

    #[test]
    fn without_the_flag_files_that_are_missing_are_passed_over() {
        let home = tempfile::tempdir().unwrap();
        let found = |variable: &str| default_paths(Some(variable.into()), Some(home.path().into()));
        assert!(found("").is_empty());
        let default = home.path().join(".kube/config");
        std::fs::create_dir(home.path().join(".kube")).unwrap();
        File::create(&default).unwrap();
        assert_eq!(found(""), [default]);
        assert_eq!(found("/missing::/dev/null"), [Path::new("/dev/null")]);
    }

    #[tokio::test]
    async fn a_server_without_a_scheme_is_refused() {
        let yaml = "current-context: a
contexts: [{name: a, context: {cluster: a}}]
clusters: [{name: a, cluster: {server: '127.0.0.1:1'}}]";
        let refusal = current_context(Kubeconfig::from_yaml(yaml).unwrap()).await.unwrap_err();
        assert_eq!(refusal.to_string(), "its server is 127.0.0.1:1; write https://127.0.0.1:1");
    }
}
