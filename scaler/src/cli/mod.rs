//! The command line.

mod connection;
mod logging;
mod render;
mod run;
mod scaler;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use connection::Connection;
pub use scaler::{PlanningArgs, ScalerArgs};

/// Gives a k3s, k0s or RKE2 cluster the nodes that its pending pods need, and takes them away again.
#[derive(Debug, Parser)]
#[command(name = "slipway", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::RunArgs,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the scaler; also what a bare `slipway` does
    Run(Box<run::RunArgs>),
    /// Print the user data and the worker configuration that a pool's nodes get
    Render(Box<render::RenderArgs>),
    /// Print the CustomResourceDefinitions
    Crds,
}

impl Cli {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        match self.command.unwrap_or(Command::Run(Box::new(self.run))) {
            Command::Run(args) => args.execute().await,
            Command::Render(args) => args.execute().await,
            Command::Crds => print(&crate::api::crds_yaml()?),
        }
    }
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
