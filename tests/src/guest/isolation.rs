//! Running one test in namespaces of its own.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Process;
use crate::{scratch, tools};

/// Set inside the namespaces, to the Debian root that guests are made from.
pub(super) const BASE_ROOT: &str = "LAB_GUEST_ROOT";

/// Runs the calling test again, as root in a network with no route out, and there runs `test`.
///
/// Mark the test as ignored without the `root` feature.
pub async fn isolated<F: AsyncFnOnce() -> Result<()>>(test: F) -> Result<()> {
    if std::env::var_os(BASE_ROOT).is_some() {
        return test().await;
    }
    let name = test_name::<F>();
    ensure!(nix::unistd::geteuid().is_root() && cfg!(target_arch = "x86_64"), "{name} needs root on amd64");
    // There is no fetching once inside.
    tools::python()?;
    let base = super::output(Command::new(tools::repository().join("tests/boot/guest-root.sh"))).await?;

    let directory = scratch::directory("isolated")?;
    let mut command = Command::new(tools::repository().join("tests/boot/isolate.sh"));
    command.arg(std::env::current_exe()?).args(["--exact", name, "--include-ignored", "--nocapture"]);
    command.env(BASE_ROOT, base.trim()).env("TMPDIR", &directory);
    let inside = Process::spawn(command, &directory.join("test.log"))?;
    let (status, log) = (inside.exited().await, inside.log());
    println!("{log}");
    ensure!(status.success() && log.contains(" 1 passed;"), "{name} failed in its namespaces");
    Ok(())
}

/// The name of the test function in which the closure `F` stands.
fn test_name<F>() -> &'static str {
    let path = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    path.split_once("::").map_or(path, |(_crate, name)| name)
}
