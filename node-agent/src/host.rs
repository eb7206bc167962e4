//! The machine: its files, below a root that tests can move, and the programs on its PATH.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slipway_join::{BOOT_FILE_PATH, BootFile};

/// Generous, because a distribution's program is large and the disk is cold.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_FILE_BYTES: usize = BootFile::MAX_BYTES;

pub struct Host {
    root: PathBuf,
}

impl Host {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// The content of a small file, or nothing if there is no such file.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let mut content = Vec::new();
        let read = |file: fs::File| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content);
        match fs::File::open(self.path(path)).and_then(read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => {
                let size = outcome.with_context(|| format!("cannot read {path}"))?;
                ensure!(size <= MAX_FILE_BYTES, "{path} is over {MAX_FILE_BYTES} bytes");
                Ok(Some(content))
            }
        }
    }

    pub fn boot_file(&self) -> Result<BootFile> {
        let bytes = self.read(BOOT_FILE_PATH)?.with_context(|| {
            format!("{BOOT_FILE_PATH} does not exist; the server's user data writes it, so see cloud-init's or Ignition's log")
        })?;
        BootFile::parse(&bytes).with_context(|| format!("cannot use {BOOT_FILE_PATH}"))
    }

    /// Replaces a file so that a crash leaves the old content or the new, and nobody can read the
    /// new before it has its mode.
    pub fn write(&self, path: &str, mode: u32, content: &str) -> Result<()> {
        replace(&self.path(path), mode, content).with_context(|| format!("cannot write {path}"))
    }
}

fn replace(path: &Path, mode: u32, content: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let draft = folder.join(".slipway-draft");
    // A crash may have left one behind; `create_new` reports any other trouble.
    let _ = fs::remove_file(&draft);
    let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(content.as_bytes())?;
    file.set_permissions(fs::Permissions::from_mode(mode))?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    fs::File::open(folder)?.sync_all()
}

/// Runs a program from PATH, without a shell, and returns what it printed.
pub async fn run(command: &[impl AsRef<str>]) -> Result<String> {
    let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let shown = words[..words.len().min(4)].join(" ");
    let running = tokio::process::Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, running)
        .await
        .with_context(|| format!("`{shown}` did not finish"))?
        .with_context(|| format!("cannot run {program}; is it in the image, and on PATH?"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{shown}` failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
