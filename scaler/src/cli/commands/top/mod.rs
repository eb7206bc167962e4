//! `slipway top`.

mod frame;
mod layout;
mod screen;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use slipway_api::Identity;
use slipway_planner::{Placement, Snapshot};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use self::frame::Frame;
use self::layout::Canvas;
use super::status::{PendingPod, pending_pods};
use crate::cli::connection::Connection;
use crate::cli::output::print;
use crate::report::status::Status;
use crate::state::cluster::{ClusterCache, Watches};

const REFRESH: Duration = Duration::from_secs(1);
/// Pending pods and their Events are listed, not watched, so the more there are the more rarely that is done.
const REFRESH_PER_PENDING_POD: Duration = Duration::from_millis(10);
const READ_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The bars show what pods request of each node. It needs no cloud token. The arrow and page keys scroll, and
q quits. NO_COLOR=1 turns colour off."
)]
pub struct TopArgs {
    /// Print it once and exit, as it does when the output is not a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    connection: Connection,
}

impl TopArgs {
    pub async fn execute(self) -> Result<ExitCode> {
        let (client, identity) = self.connection.connect().await?;
        let watches = Watches::watch(client.clone(), true);
        let source = Source { client, identity, cluster: watches.shared() };
        let first = source.read(None).await?;
        if self.once || !std::io::stdout().is_terminal() || !std::io::stdin().is_terminal() {
            return print(&(Canvas::of_stdout().draw(&first).whole().join("\n") + "\n"));
        }
        let frames = watch::Sender::new(first);
        tokio::select! {
            ended = screen::show(frames.subscribe()) => ended.map(|()| ExitCode::SUCCESS),
            never = source.refresh(&frames) => match never {},
        }
    }
}

struct Source<'a> {
    client: Client,
    identity: Identity,
    cluster: &'a ClusterCache,
}

impl Source<'_> {
    /// After a failure the last frame stays, and says that it is old.
    async fn refresh(&self, frames: &watch::Sender<Frame>) -> std::convert::Infallible {
        let mut listed_at = Instant::now();
        loop {
            sleep(REFRESH).await;
            let pending = frames.borrow().pending.clone();
            let is_recent = listed_at.elapsed() < REFRESH_PER_PENDING_POD * pending.len() as u32;
            let read = timeout(READ_TIMEOUT, self.read(is_recent.then_some(pending))).await;
            if !is_recent {
                listed_at = Instant::now();
            }
            match read.context("the API server does not answer").flatten() {
                Ok(frame) => _ = frames.send_replace(frame),
                Err(error) => {
                    frames.send_modify(|frame| frame.warning = Some(format!("Out of date: {error:#}")))
                }
            }
        }
    }

    async fn read(&self, listed: Option<Vec<PendingPod>>) -> Result<Frame> {
        let snapshot = self.snapshot().await?;
        let status = Status::read_live(&self.client, &self.identity)
            .await
            .context("cannot read the status ConfigMap")?;
        let pending = match listed {
            _ if snapshot.pods.iter().all(|pod| matches!(pod.placement, Placement::Bound(_))) => Vec::new(),
            Some(listed) => listed,
            None => pending_pods(&self.client).await.context("cannot list pending pods")?,
        };
        Ok(Frame::new(&snapshot, status.as_ref(), pending))
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        while !self.cluster.lock().are_synced() {
            self.cluster.take_failure().map_or(Ok(()), Err)?;
            self.cluster.changed.notified().await;
        }
        let tables = self.cluster.lock();
        let ours = tables.machines.records().filter(|it| it.object.spec.scaler == self.identity.scaler);
        Ok(Snapshot { machines: ours.map(|it| it.planned.clone()).collect(), ..tables.snapshot() })
    }
}
