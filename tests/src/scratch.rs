//! Directories and ports that last as long as the lab's process.

use std::fs::{self, File};
use std::net::TcpListener;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result};

/// A new, empty directory. It is removed when the process ends, unless `LAB_KEEP_FILES` is set.
pub fn directory(purpose: &str) -> Result<PathBuf> {
    static ROOT: LazyLock<(PathBuf, Option<Child>)> = LazyLock::new(|| {
        let root = tempfile::Builder::new().prefix("slipway-lab-").tempdir();
        let root = root.expect("the temporary directory is writable").keep();
        let cleaner = std::env::var_os("LAB_KEEP_FILES").is_none().then(|| cleaner(&root)).flatten();
        (root, cleaner)
    });
    static COUNT: AtomicU32 = AtomicU32::new(0);

    let path = ROOT.0.join(format!("{}-{purpose}", COUNT.fetch_add(1, Ordering::Relaxed)));
    fs::create_dir(&path)?;
    Ok(path)
}

/// Removes `root` when its input closes, which also happens when this process is killed.
fn cleaner(root: &Path) -> Option<Child> {
    Command::new("sh")
        .args(["-c", r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#])
        .arg(root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .ok()
}

/// A loopback port that no lab on this machine hands out again while this process lives.
///
/// Ports come from below the kernel's ephemeral range, so no outgoing connection takes one while the
/// program that listens on it restarts.
pub fn free_port() -> Result<u16> {
    static BLOCKS: Mutex<Vec<(File, Range<u16>)>> = Mutex::new(Vec::new());
    let mut blocks = BLOCKS.lock().unwrap();
    loop {
        let free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        match blocks.last_mut().and_then(|(_, ports)| ports.find(free)) {
            Some(port) => return Ok(port),
            None => blocks.push(lock_port_block()?),
        }
    }
}

fn lock_port_block() -> Result<(File, Range<u16>)> {
    const SIZE: u16 = 200;
    let locks = std::env::temp_dir().join(format!("slipway-ports-{}", nix::unistd::getuid()));
    fs::create_dir_all(&locks)?;
    (12_000..30_000)
        .step_by(SIZE.into())
        .find_map(|first: u16| {
            let lock = File::create(locks.join(first.to_string())).ok()?;
            lock.try_lock().ok()?;
            Some((lock, first..first + SIZE))
        })
        .context("every block of ports is in use by another lab")
}
