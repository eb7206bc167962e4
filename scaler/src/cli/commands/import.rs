//! `slipway import`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use kube::{Client, ResourceExt};
use slipway_api::input::Objects;
use slipway_api::{HetznerImage, HetznerSpec, NodePoolSpec, Scalar, validate};
use slipway_join::text::printable_lines;

use crate::cli::connection::Connection;
use crate::cli::import::{Sources, from_deployment, from_k0sctl, is_k0sctl};
use crate::cli::output::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "It changes nothing: read what it prints, then apply it.

Examples:
  slipway import > pools.yaml                   from the cluster's cluster-autoscaler
  slipway import --agent -f autoscaler.yaml     join through the agent, without the cluster token
  slipway import -f k0sctl.yaml --server-type cax21,cpx32 --location fsn1 --network my-cluster")]
pub struct ImportArgs {
    /// A k0sctl.yaml, or manifests with a Deployment and what it refers to. Repeatable; - is standard input
    /// [default: ask the cluster]
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Which Deployment, if there are several
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    deployment: Option<String>,
    /// Join through the agent instead of the user data, and roll existing servers onto its snapshots
    #[arg(long)]
    agent: bool,
    /// The snapshots that pools with the agent boot
    #[arg(long, value_name = "SELECTOR", default_value = "slipway.dev/image=node")]
    image_selector: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    servers: ServerArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For a k0sctl.yaml, which names no servers to buy")]
struct ServerArgs {
    /// Hetzner server types, or patterns such as 'cax*'
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    server_type: Vec<String>,
    /// Such as fsn1,nbg1
    #[arg(long, value_name = "LOCATIONS", value_delimiter = ',')]
    location: Vec<String>,
    /// The private network's ID or name
    #[arg(long)]
    network: Option<String>,
    /// Each pool's limit
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_nodes: u32,
}

impl ImportArgs {
    pub async fn execute(self, program: &clap::Command) -> Result<ExitCode> {
        let image = HetznerImage { selector: Some(self.image_selector), ..HetznerImage::default() };
        let Objects { items: objects, notes } = Objects::read(&self.file, false)?;
        let mut import = if objects.iter().any(is_k0sctl) {
            from_k0sctl(&objects, &self.servers.pool(image)?)?
        } else {
            let sources = match self.file.is_empty() {
                true => Sources::Cluster(Client::try_from(self.connection.config().await?)?),
                false => Sources::Files(objects),
            };
            from_deployment(program, &sources, self.deployment.as_deref(), self.agent.then_some(&image))
                .await?
        };
        notes.iter().for_each(|note| import.note(note));

        if !std::io::stdout().is_terminal() {
            import.notes.iter().for_each(|note| eprintln!("note: {note}"));
        }
        let faults = import.pools.iter().filter_map(|pool| Some((pool.name_any(), validate(pool).err()?)));
        let faults = faults
            .inspect(|(pool, problem)| eprintln!("error: {}", printable_lines(&format!("{pool}: {problem}"))))
            .count();
        self.output.show(&import, faults == 0)
    }
}

impl ServerArgs {
    fn pool(self, image: HetznerImage) -> Result<NodePoolSpec> {
        ensure!(
            !self.server_type.is_empty() && !self.location.is_empty(),
            "a k0sctl.yaml does not say which servers to buy; add, for example, --server-type cax21,cpx32 --location fsn1"
        );
        let lower = |names: Vec<String>| names.iter().map(|name| name.trim().to_lowercase()).collect();
        let hetzner = HetznerSpec {
            server_types: lower(self.server_type),
            locations: lower(self.location),
            image,
            network: self.network.map(Scalar),
            ..HetznerSpec::default()
        };
        let mut spec = NodePoolSpec { hetzner: Some(hetzner), ..NodePoolSpec::default() };
        spec.limits.max_nodes = Some(self.max_nodes);
        Ok(spec)
    }
}
