//! `slipway run`: answer agents, and plan while holding the Lease.

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context as _;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{broadcast, watch};

use crate::cli::check::require_manifest;
use crate::cli::logging::LogArgs;
use crate::cli::scaler_args::ScalerArgs;
use crate::compat::{AutoscalerArgs, Environment, FlagMirror, publish_status};
use crate::leader::Controller;
use crate::report::metrics::{self, Metrics};
use crate::report::outputs::Outputs;
use crate::state::context::{Context, LeaderCandidate};
use crate::support::lease::{Election, LeaseArgs};

/// Of a larger burst, the status ConfigMap gets only the last Events. Pools and Machines get them all.
const STATUS_EVENT_BACKLOG: usize = 128;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  slipway run --dry-run                           see what it would do, beside another autoscaler
  slipway run --max-monthly-cost=500              run the cluster's NodePools
  slipway --cloud-provider=hetzner --nodes=0:5:cx33:fsn1:workers      as cluster-autoscaler")]
pub struct RunArgs {
    /// Decide and log, but change nothing and take no Lease: safe beside another autoscaler
    #[arg(long)]
    dry_run: bool,
    /// Where to serve /metrics and /health-check
    #[arg(long, value_name = "HOST:PORT", default_value = ":8085")]
    address: String,
    #[command(flatten)]
    scaler: ScalerArgs,
    #[command(flatten)]
    lease: LeaseArgs,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    upstream: AutoscalerArgs,
}

impl RunArgs {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        self.log.start()?;
        let mut groups = self.upstream.groups(&Environment::of_this_process())?;
        groups.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let stop = stop_signal()?;
        let config = self.scaler.connection.config().await?;
        let (client, identity) = self.scaler.connection.connect_with(config.clone()).await?;
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            cluster = identity.cluster,
            scaler = identity.scaler,
            "starting"
        );
        let mut election = Election::new(client.clone(), &identity, self.lease.clone())?;
        let mut registry = Registry::default();
        let mut context = self.scaler.context(client, identity, self.dry_run, &mut registry);
        let mut unretried = config;
        unretried.default_retry = false;
        context.candidate =
            Some(LeaderCandidate { leader_guard: election.leader_guard(), client: unretried.try_into()? });
        context.flag_user_data = std::mem::take(&mut groups.user_data);
        let mut mirror = FlagMirror::new(&context, &self.upstream, groups);
        match self.dry_run {
            true => context.unapplied_pools = mirror.pools().await.into_iter().map(Arc::new).collect(),
            false => require_manifest(&context.client, &context.identity).await?,
        }
        let overview = watch::Sender::new(None);
        let status_events = broadcast::Sender::new(STATUS_EVENT_BACKLOG);
        let outputs = Outputs {
            metrics: Metrics::register(&mut registry, overview.subscribe()),
            overview,
            status_events,
        };
        let listener = listen(&self.address).await?;
        let serving = tokio::spawn(metrics::serve(listener, registry, outputs.metrics.clone()));
        let ended = tokio::select! {
            () = stop => Ok(ExitCode::SUCCESS),
            ended = serving => Err(anyhow::anyhow!("the server at {} stopped: {ended:?}", self.address)),
            Err(error) = work(Arc::new(context), &mut election, outputs, mirror, &self.upstream) => Err(error),
        };
        election.resign().await;
        ended
    }
}

async fn work(
    context: Arc<Context>,
    election: &mut Election,
    outputs: Outputs,
    mut mirror: FlagMirror,
    upstream: &AutoscalerArgs,
) -> anyhow::Result<Infallible> {
    if context.read_only {
        return Ok(Controller::new(context, None, outputs).run().await);
    }
    tokio::spawn(context.join.listen().await?);
    loop {
        let leader_guard = election.win().await;
        tracing::info!("leading");
        let lead = async {
            mirror.settle().await;
            tokio::select! {
                never = Controller::new(context.clone(), Some(leader_guard.clone()), outputs.clone()).run() => never,
                never = mirror.keep() => never,
                never = publish_status(upstream, &context, &outputs) => never,
            }
        };
        tokio::select! {
            biased;
            () = election.hold() => tracing::warn!("lost the Lease, and stopped acting"),
            never = leader_guard.guard(lead) => match never {},
        }
    }
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Takes Go's `:8085` for every address, of either family.
async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let listener = match address.strip_prefix(':') {
        None => TcpListener::bind(address).await,
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
            listener => listener,
        },
    };
    listener.with_context(|| format!("cannot listen on {address}; choose another --address"))
}
