//! Joins a new server to its cluster, once, and says why when it cannot.

mod client;
mod diagnose;
mod host;
mod join;
mod metadata;
mod network;
mod pre_pull;
mod scaler;
mod state;
mod stopwatch;
mod unit;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use slipway_join::text::printable;

use crate::host::Host;

/// The longest line that the agent prints or reports.
const LINE_BYTES: usize = 1000;

/// Joins this server to its Kubernetes cluster.
#[derive(Parser)]
#[command(name = "slipway-agent", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Read and write every file below this folder
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// The origin of the cloud's metadata service [default: the one used last]
    #[arg(long, global = true, value_name = "URL", env = "SLIPWAY_METADATA_URL")]
    metadata_url: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Join the cluster, unless this server already has
    Run,
    /// Show how far the join came and what stopped it; fails unless it has joined
    Status,
    /// Try everything that a join needs, changing nothing
    Check,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match execute(Arguments::parse()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {}", one_line(&error));
            ExitCode::FAILURE
        }
    }
}

async fn execute(Arguments { command, root, metadata_url }: Arguments) -> Result<bool> {
    let host = Host::new(root);
    let metadata_url = metadata_url.filter(|url| !url.is_empty());
    match command {
        Command::Run => join::run(&host, metadata_url).await.map(|()| true),
        Command::Status => diagnose::status(&host),
        Command::Check => Ok(diagnose::check(&host, metadata_url).await),
    }
}

/// An error with its causes. Parts of it come from other programs, so it is made safe to print.
fn one_line(error: &anyhow::Error) -> String {
    printable(&format!("{error:#}"), LINE_BYTES)
}
