//! A simulated server's file system: a directory that stands for its root.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

/// Every command that was run on the server, one a line.
pub const COMMAND_LOG: &str = "/var/log/commands";
/// What the distribution's unit logged.
pub const JOURNAL: &str = "/var/log/journal";
pub const AGENT_LOG: &str = "/var/log/slipway-agent";

/// Takes paths as they are on a real machine.
#[derive(Clone)]
pub struct Disk(pub PathBuf);

impl Disk {
    pub fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    pub fn read(&self, path: &str) -> Result<String> {
        fs::read_to_string(self.path(path)).with_context(|| format!("cannot read {path}"))
    }

    pub fn mode(&self, path: &str) -> Result<u32> {
        Ok(fs::metadata(self.path(path))?.permissions().mode() & 0o777)
    }

    /// Replaces a file at once, as another process may be reading it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        ensure!(path.starts_with('/') && !path.contains(".."), "{path:?} is not a plain absolute path");
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(content.as_ref())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.persist(self.prepare(path)?)?;
        Ok(())
    }

    pub fn append(&self, path: &str, line: &str) -> Result<()> {
        let mut file = File::options().create(true).append(true).open(self.prepare(path)?)?;
        Ok(file.write_all(format!("{line}\n").as_bytes())?)
    }

    /// The paths in a directory, in alphabetical order.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).into_iter().flatten().flatten();
        let mut paths: Vec<_> =
            entries.map(|entry| format!("{directory}/{}", entry.file_name().display())).collect();
        paths.sort();
        paths
    }

    /// Makes the directory that will hold `path`.
    pub fn prepare(&self, path: &str) -> Result<PathBuf> {
        let path = self.path(path);
        fs::create_dir_all(path.parent().context("the root is not a file")?)?;
        Ok(path)
    }
}
