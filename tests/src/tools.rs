//! Where the programs that the lab runs are.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the lab is a directory of the repository")
}

/// A program that `tests/fetch-tools.sh` provides, such as `etcd`, `kubectl` or `helm`.
pub fn fetched(program: &str) -> Result<PathBuf> {
    static DIRECTORY: LazyLock<Result<PathBuf>> = LazyLock::new(|| {
        let script = repository().join("tests/fetch-tools.sh");
        let output = Command::new(&script).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{} failed", script.display());
        Ok(String::from_utf8(output.stdout)?.trim().into())
    });
    DIRECTORY.as_ref().map(|directory| directory.join(program)).map_err(|error| anyhow!("{error:#}"))
}

/// A Python that has Hetzner's official client.
pub fn python() -> Result<PathBuf> {
    fetched("../venv/bin/python")
}

/// A program of this workspace, from `LAB_BIN_DIR` or else from beside the running one.
pub fn built(program: &str) -> Result<PathBuf> {
    let running = std::env::current_exe()?;
    let chosen = std::env::var_os("LAB_BIN_DIR").map(PathBuf::from);
    let directories = chosen.as_deref().into_iter().chain(running.ancestors().skip(1).take(2));
    directories
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("{program} is not built: `make e2e` builds it and runs the lab's tests"))
}

/// Makes ring the TLS provider of this process. Call it before building a client.
pub fn install_tls_provider() {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which loopback does not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A builder for HTTP clients that ignore proxy settings and trust no certificate until told to.
pub fn http_client() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}
