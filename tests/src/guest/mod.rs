//! Debian guests, in which the node image's scripts run and which boot with real systemd.
//!
//! All of this needs root, and works only inside [`isolated`].

mod cluster;
pub mod greeter;
mod isolation;
mod mirror;
mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::Process;
use crate::{scratch, tools};
pub use cluster::{Cluster, HOST, Real, SERVER, forward};
pub use isolation::isolated;
pub use mirror::Mirror;
pub use server::{Booted, IMAGE};

/// A writable copy of the Debian root. It sees the repository at `/repository`, and has its own copy of
/// `images/node` at `/node`.
pub struct Guest {
    directory: PathBuf,
    may_mount: bool,
}

impl Guest {
    pub async fn new() -> Result<Self> {
        let base = std::env::var(isolation::BASE_ROOT).context("guests exist only inside `isolated`")?;
        Self::copy_of(&base).await
    }

    /// A guest made from another root than the usual one.
    pub async fn copy_of(base: &str) -> Result<Self> {
        let guest = Self { directory: scratch::directory("guest")?, may_mount: false };
        // containerd's overlays cannot stand on another, and a kubelet evicts pods if its disk is nearly full.
        let script = r#"
            mkdir upper work root
            mount -t overlay overlay -o "lowerdir=$0,upperdir=upper,workdir=work,volatile" root
            for state in rancher k0s kubelet; do mount -t tmpfs -o X-mount.mkdir,mode=755 state root/var/lib/$state; done
            mount --bind -o ro,X-mount.mkdir "$1" root/repository
            cp -r "$1/images/node" root/node"#;
        let mut command = Command::new("sh");
        command.args(["-ec", script, base]).arg(tools::repository()).current_dir(&guest.directory);
        output(command).await?;
        Ok(guest)
    }

    /// Lets its programs mount file systems, as containerd does to unpack an image.
    pub fn that_may_mount(self) -> Self {
        Self { may_mount: true, ..self }
    }

    /// Where a file of the guest is on the host.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.directory.join("root").join(inside.trim_start_matches('/'))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn read(&self, path: &str) -> Result<String> {
        fs::read_to_string(self.path(path)).with_context(|| format!("cannot read the guest's {path}"))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.new_file(path)?, content)?)
    }

    pub fn copy_in(&self, from: &Path, path: &str) -> Result<()> {
        let copied = fs::copy(from, self.new_file(path)?);
        copied.map(drop).with_context(|| format!("cannot copy {}", from.display()))
    }

    /// Runs a bash script in the guest's root, without booting it. Returns its output and its errors.
    pub async fn run(&self, script: &str) -> Result<String> {
        output(self.command(script)).await
    }

    /// Like [`Guest::run`], for a program that keeps running.
    pub fn spawn(&self, script: &str) -> Result<Process> {
        Process::spawn(self.command(script), &scratch::directory("guest-program")?.join("log"))
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new(tools::repository().join("tests/boot/enter.sh"));
        command.envs(self.may_mount.then_some(("LAB_MAY_MOUNT", "1")));
        command.arg(self.path("/")).args([
            "bash",
            "-eo",
            "pipefail",
            "-c",
            &format!("exec 2>&1\n{script}\nexit"),
        ]);
        command
    }

    fn new_file(&self, path: &str) -> Result<PathBuf> {
        let file = self.path(path);
        fs::create_dir_all(file.parent().context("a file needs a name")?)?;
        Ok(file)
    }
}

/// The static agent for `amd64` or `arm64`.
pub fn static_agent(architecture: &str) -> Result<PathBuf> {
    let agent = tools::repository().join(format!("dist/slipway-agent-{architecture}"));
    ensure!(agent.is_file(), "{} is not built: run `make static-{architecture}`", agent.display());
    Ok(agent)
}

/// Runs a shell script outside any guest, and returns its output.
pub async fn shell(script: &str) -> Result<String> {
    let mut command = Command::new("sh");
    command.args(["-ec", script]);
    output(command).await
}

/// Runs a command outside any guest, and returns its output.
pub async fn output(command: Command) -> Result<String> {
    let last = command.get_args().last().unwrap_or(command.get_program()).display().to_string();
    let output =
        tokio::process::Command::from(command).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    let [printed, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{printed}{errors}\n{} from: {last}", output.status);
    Ok(printed)
}
