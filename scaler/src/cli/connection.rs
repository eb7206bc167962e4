//! The flags that say which cluster and which scaler a command is about.

use std::ffi::OsString;
use std::fs::File;
use std::io::IsTerminal;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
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
        let Some(path) = &self.kubeconfig else {
            check_sizes(std::env::var_os("KUBECONFIG"), std::env::home_dir())?;
            return Config::infer().await.context("found no cluster; pass --kubeconfig or set KUBECONFIG");
        };
        let unusable = || unusable(path);
        let kubeconfig = read_kubeconfig(path).with_context(unusable)?;
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.with_context(unusable)
    }
}

/// kube reads these files whatever their size. It also passes over those that it cannot open.
fn check_sizes(variable: Option<OsString>, home: Option<PathBuf>) -> anyhow::Result<()> {
    let paths: Vec<_> = match variable.filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => home.into_iter().map(|home| home.join(".kube/config")).collect(),
    };
    // A pipe or a terminal cannot be read twice.
    let is_rereadable = |kind: std::fs::FileType| kind.is_file() || kind.is_char_device();
    for path in paths.iter().filter(|path| path.metadata().is_ok_and(|it| is_rereadable(it.file_type()))) {
        if let Some(file) = File::open(path).ok().filter(|file| !file.is_terminal()) {
            input::bounded(file, MAX_KUBECONFIG_BYTES).with_context(|| unusable(path))?;
        }
    }
    Ok(())
}

fn unusable(path: &Path) -> String {
    format!("cannot use the kubeconfig {}", path.display())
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
    fn so_is_one_that_is_found_without_the_flag() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".kube")).unwrap();
        let default = File::create(home.path().join(".kube/config")).unwrap();
        let is_refused =
            |variable: &str| check_sizes(Some(variable.into()), Some(home.path().into())).is_err();
        assert!(!is_refused(""));
        default.set_len(MAX_KUBECONFIG_BYTES as u64 + 1).unwrap();
        assert_eq!(["", "/dev/null:/missing", "/dev/null:/dev/zero"].map(is_refused), [true, false, true]);
    }
}
