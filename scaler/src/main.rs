use std::process::ExitCode;

use slipway::cli::Cli;
use slipway_join::text::printable_lines;

/// The static build's C library needs half as much memory again for the same records.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    share_one_heap();
    execute()
}

/// glibc gives each thread a heap, and each keeps what the largest list or pass on that thread took.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn share_one_heap() {
    // SAFETY: it takes two integers, and no other thread runs yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

// Two threads keep joins and the Lease going while a long pass plans.
#[tokio::main(worker_threads = 2)]
async fn execute() -> ExitCode {
    slipway_providers::install_tls_provider();
    Cli::from_environment().execute().await.unwrap_or_else(|error| {
        eprintln!("slipway: {}", for_a_terminal(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

/// An error may quote what someone else wrote. One from kube ends in an excerpt of the kubeconfig, tokens and all.
fn for_a_terminal(error: &str) -> String {
    printable_lines(error.split_once("--> <input>").map_or(error, |(problem, _excerpt)| problem.trim_end()))
}
