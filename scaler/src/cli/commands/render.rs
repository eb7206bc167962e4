//! `slipway render`: what a pool's nodes get.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use slipway_api::{CloudController, NodePool, POOL_LABEL, parse_duration, validate};

use crate::cli::connection::Connection;
use crate::join_server::{JoinAddress, Renderer, Standalone};
use crate::state::pools;

const TOKEN_LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_mins(1)..=Duration::from_hours(24 * 3650);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  slipway render workers                           what its nodes get, with secrets masked
  slipway render workers --standalone              cloud-init for a server that you make yourself
  slipway render workers --standalone --install    the same, for an image without the distribution")]
pub struct RenderArgs {
    /// The NodePool
    pool: String,
    /// Print cloud-init that joins without the agent, with a new token that is not masked
    #[arg(long)]
    standalone: bool,
    /// How long that token lasts
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration, requires = "standalone")]
    token_lifetime: Duration,
    /// Download the distribution at boot with its own installer, if the image lacks it
    #[arg(long, requires = "standalone")]
    install: bool,
    #[command(flatten)]
    address: JoinAddress,
    #[command(flatten)]
    connection: Connection,
}

impl RenderArgs {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        let Self { pool: name, standalone, token_lifetime, install, .. } = &self;
        ensure!(TOKEN_LIFETIMES.contains(token_lifetime), "--token-lifetime must be from 1m to 3650d");
        let (client, identity) = self.connection.connect().await?;
        let pool =
            Api::<NodePool>::all(client.clone()).get_opt(name).await.context("cannot read the NodePool")?;
        let pool = pool.with_context(|| {
            format!("there is no NodePool {name:?}; see `kubectl get nodepools.slipway.dev`")
        })?;
        validate(&pool)?;
        let mut node = pools::node_on_any_server(&pool, waits_for_cloud_controller(&client, &pool).await?);
        let renderer = Renderer::new(client, &identity, &self.address);
        let rendered = if *standalone {
            // Slipway does not own these workers, so they must not look as if it did.
            node.kubelet.iter_mut().for_each(|kubelet| _ = kubelet.labels.remove(POOL_LABEL));
            renderer
                .standalone(&pool, &node, &Standalone { token_lifetime: *token_lifetime, install: *install })
                .await?
        } else {
            renderer.preview(&pool, &node).await?
        };
        rendered.notes.iter().for_each(|note| eprintln!("{note}"));
        crate::cli::output::print(&rendered.text)
    }
}

/// For `auto`, what the scaler found; or, if none has run, what the Nodes show.
async fn waits_for_cloud_controller(client: &Client, pool: &NodePool) -> anyhow::Result<bool> {
    let Some(hetzner) = &pool.spec.hetzner else { return Ok(false) };
    let found = pool.status.as_ref().and_then(|status| status.cloud_controller.as_deref());
    Ok(match (hetzner.cloud_controller.unwrap_or_default(), found) {
        (CloudController::Auto, Some(found)) => found == "external",
        (CloudController::Auto, None) => {
            let labelled = ListParams::default().labels(pools::PROVIDED_BY_LABEL);
            let nodes = Api::<Node>::all(client.clone())
                .list_metadata(&labelled)
                .await
                .context("cannot list Nodes")?;
            nodes
                .iter()
                .any(|node| pools::is_initialised_by_controller(|key| node.labels().contains_key(key)))
        }
        (stated, _) => stated == CloudController::External,
    })
}
