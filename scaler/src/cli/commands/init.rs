//! `slipway init`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use slipway_api::parse_duration;
use slipway_providers::CloudArgs;

use super::check::CheckArgs;
use crate::cli::connection::Connection;
use crate::cli::install::{Choices, Discovery, Installed, Progress, Setup};
use crate::cli::output::{confirm, print};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It needs an administrator's kubeconfig and HCLOUD_TOKEN, and shows what it will do before it asks.
Run again, it upgrades the scaler to this release and leaves your pools alone.

Examples:
  slipway init                                             as a service on a control plane
  slipway init --image registry.example/slipway            in the cluster
  slipway init --image registry.example/slipway --dry-run  print the manifests, for GitOps"
)]
pub struct InitArgs {
    #[command(flatten)]
    choices: Choices,
    /// Print the manifests without any token, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the values with which the chart takes over, and change nothing
    #[arg(long, conflicts_with = "dry_run")]
    helm_values: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// How long to wait for the scaler to start
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    clouds: CloudArgs,
}

impl InitArgs {
    pub async fn execute(self, program: &clap::Command) -> Result<ExitCode> {
        Progress::say("Reading the cluster and its Hetzner project");
        let config = self.connection.config().await?;
        let api_url = config.cluster_url.to_string();
        let (client, identity) = self.connection.connect_with(config).await?;
        let cluster = Discovery::run(&client, &api_url, &self.clouds).await?;
        let installed = Installed::find(program, client, identity).await?;
        let setup = Setup::new(program, &self.choices, &installed, &cluster).await?;
        if self.helm_values {
            return print(&setup.helm_values()?);
        }
        Progress::say(&setup.findings());
        if self.dry_run {
            let (manifests, notes) = setup.manifests()?;
            notes.iter().for_each(|note| Progress::say(&format!("note: {note}")));
            return print(&manifests);
        }

        let changes = setup.changes().await?;
        Progress::say(&changes.describe()?);
        let progress = Progress { timeout: self.timeout };
        if changes.is_empty() {
            // An earlier run may have applied everything, and then given up on the pods.
            changes.await_pods(progress).await?;
            Progress::say("Slipway is installed, and there is nothing to change.");
        } else {
            if !self.yes {
                confirm(changes.question())?;
            }
            changes.make(progress).await?;
        }
        Progress::say("Running `slipway check`\n");
        CheckArgs::of(self.connection, self.clouds)?.execute().await
    }
}
