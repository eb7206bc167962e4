use std::process::ExitCode;

use slipway::cli::Cli;

// Two threads keep joins and the Lease going while a long pass plans.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    slipway::install_tls_provider();
    Cli::from_environment().execute().await.unwrap_or_else(|error| {
        eprintln!("slipway: {error:#}");
        ExitCode::FAILURE
    })
}
