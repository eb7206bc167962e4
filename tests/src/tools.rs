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
    static DIRECTORY: LazyLock<Result<PathBuf>> = LazyLock::new(|| fetch(&["--without-python"]));
    join(&DIRECTORY, program)
}

/// A Python that has moto and Hetzner's official client.
pub fn python() -> Result<PathBuf> {
    static DIRECTORY: LazyLock<Result<PathBuf>> = LazyLock::new(|| fetch(&[]));
    join(&DIRECTORY, "../venv/bin/python")
}

fn fetch(flags: &[&str]) -> Result<PathBuf> {
    let script = repository().join("tests/fetch-tools.sh");
    let output = Command::new(&script).args(flags).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{} failed", script.display());
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn join(directory: &Result<PathBuf>, path: &str) -> Result<PathBuf> {
    directory.as_ref().map(|directory| directory.join(path)).map_err(|error| anyhow!("{error:#}"))
}

/// A program of this workspace, from `LAB_BIN_DIR` or else from beside the running one.
pub fn built(program: &str) -> Result<PathBuf> {
    let running = std::env::current_exe()?;
    let chosen = std::env::var_os("LAB_BIN_DIR").map(PathBuf::from);
    let directories = chosen.as_deref().into_iter().chain(running.ancestors().skip(1).take(2));
    directories
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("{program} is not built: `make test` and `make e2e` build it first"))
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
