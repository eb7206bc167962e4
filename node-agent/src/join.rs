//! The join, stage by stage.

use std::net::Ipv6Addr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{BackoffBuilder, ExponentialBuilder};
use slipway_join::{
    Addresses, BootFile, Caller, JoinReply, JoinRequest, Refusal, Report, ReportReply, Stage, Version,
    Worker, capability,
};
use tokio::time::{Instant, sleep, timeout};

use crate::host::{self, Host};
use crate::metadata::Metadata;
use crate::pre_pull::PrePull;
use crate::scaler::Scaler;
use crate::state::State;
use crate::stopwatch::Stopwatch;
use crate::{network, one_line, unit};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// A report is a courtesy, and must not hold up the join for long.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// After this the unit's log is worth sending, though a unit that imports images may well need longer.
const SLOW_REGISTRATION: Duration = Duration::from_secs(30);
const OVERDUE_REGISTRATION: Duration = Duration::from_secs(300);
/// A token lasts minutes, and a slow unit or an outage of the API server can last longer.
const TOKEN_RENEWAL: Duration = Duration::from_secs(120);

pub async fn run(host: &Host, metadata_url: Option<String>) -> Result<()> {
    let saved = State::load(host)?;
    if let Some(state) =
        saved.as_ref().filter(|state| state.stage == Stage::Joined || state.has_identity(host))
    {
        eprintln!("{} has its place in the cluster; nothing to do", state.machine);
        return Ok(());
    }
    let boot = host.boot_file()?;
    let mut state =
        saved.filter(|state| state.machine == boot.machine).map_or_else(|| State::new(&boot.machine), Ok)?;
    state.metadata_url = metadata_url.or(state.metadata_url);
    state.enter(Stage::ReadingMetadata);
    state.save(host)?;
    let mut join = Join {
        host,
        scaler: Scaler::new(&boot)?,
        deadline: Instant::now() + Duration::from_secs(boot.timeout_seconds).min(LONGEST_TIMEOUT),
        boot,
        state,
        stopwatch: Stopwatch::start(Stage::ReadingMetadata),
        instance_id: None,
        is_reported: true,
        needs_ipv6: false,
        ipv6: None,
        pre_pull: None,
    };
    let outcome = join.pass_all_stages().await;
    join.finish(outcome).await?;
    if let Some(pre_pull) = join.pre_pull {
        pre_pull.finish().await;
    }
    Ok(())
}

struct Join<'a> {
    host: &'a Host,
    boot: BootFile,
    scaler: Scaler,
    state: State,
    stopwatch: Stopwatch,
    deadline: Instant,
    instance_id: Option<String>,
    /// Whether the scaler has heard of the present problem.
    is_reported: bool,
    /// Only the scaler's reply tells.
    needs_ipv6: bool,
    ipv6: Option<Ipv6Addr>,
    pre_pull: Option<PrePull>,
}

impl Join<'_> {
    async fn pass_all_stages(&mut self) -> Result<()> {
        let metadata = Metadata::new(self.boot.cloud, self.state.metadata_url.as_deref())?;
        let (JoinReply { control_plane_version, worker }, addresses) = self.obtain_token(&metadata).await?;

        self.enter(Stage::CheckingVersion);
        let installed = unit::installed_version(worker.distribution).await?;
        let control_plane =
            Version::find(&control_plane_version).context("the control plane's version is malformed")?;
        worker.distribution.check_skew(installed, control_plane).map_err(anyhow::Error::msg)?;

        self.enter(Stage::WritingFiles);
        let installation = worker.installation_with_ipv6(installed, &addresses, self.ipv6)?;
        for file in &installation.files {
            self.host.write(&file.path, file.mode, file.content.expose())?;
        }

        self.enter(Stage::StartingUnit);
        let was_started_before = self.state.distribution.replace(worker.distribution).is_some();
        self.state.save(self.host)?;
        for command in &installation.commands {
            host::run(command).await?;
        }
        unit::start(worker.distribution, was_started_before).await?;
        self.pre_pull =
            Some(PrePull::start(self.host.path(worker.cri_socket()), worker.pre_pull_images.clone()));

        self.enter(Stage::Registering);
        self.state.save(self.host)?;
        self.await_registration(&worker).await
    }

    /// Tries until the scaler grants the join, refuses it for good, or time is up.
    async fn obtain_token(&mut self, metadata: &Metadata) -> Result<(JoinReply, Addresses)> {
        for pause in pauses(Duration::from_millis(100), Duration::from_secs(2)) {
            let error = match self.ask_for_token(metadata).await {
                Err(error) if !is_final(&error) => error,
                outcome => return outcome,
            };
            if Instant::now() >= self.deadline {
                return Err(error.context(format!("gave up after {} s", self.boot.timeout_seconds)));
            }
            self.note(Some(one_line(&error)))?;
            if self.state.stage == Stage::WaitingForNetwork && !self.is_reported {
                // The scaler may be reachable some other way, and then it can say what is missing.
                self.is_reported = match self.report().await {
                    Err(error) if is_final(&error) => return Err(error),
                    outcome => outcome.is_ok(),
                };
            }
            sleep(pause).await;
        }
        Err(anyhow!("ran out of attempts"))
    }

    async fn ask_for_token(&mut self, metadata: &Metadata) -> Result<(JoinReply, Addresses)> {
        if self.instance_id.is_none() {
            self.instance_id = Some(metadata.instance_id().await?);
        }
        let mut addresses = self.prepare_network(metadata).await?;
        self.attempt(Stage::RequestingToken);
        let reply = self.scaler.join(&self.request()?).await?;
        if reply.worker.needs_ipv6() && !self.needs_ipv6 {
            self.needs_ipv6 = true;
            addresses = self.prepare_network(metadata).await?;
        }
        if reply.worker.external_ip || (self.needs_ipv6 && addresses.private.is_none()) {
            addresses.public = metadata.public_ip().await?;
        }
        Ok((reply, addresses))
    }

    async fn prepare_network(&mut self, metadata: &Metadata) -> Result<Addresses> {
        self.attempt(Stage::WaitingForNetwork);
        let addresses = network::prepare(self.host, &self.boot, metadata, self.needs_ipv6).await?;
        if self.needs_ipv6 {
            self.ipv6 = Some(network::ipv6_address().await?);
        }
        Ok(addresses)
    }

    /// Watches the unit and tells the scaler of its troubles until the Node exists.
    async fn await_registration(&mut self, worker: &Worker) -> Result<()> {
        let started = Instant::now();
        let renewal = TOKEN_RENEWAL.min(Duration::from_secs(self.boot.timeout_seconds / 2));
        let mut renewed = started;
        for pause in pauses(Duration::from_millis(250), Duration::from_secs(5)) {
            // Asking again keeps the same token alive. If it fails, the report below fails too and says why.
            if renewed.elapsed() >= renewal && self.scaler.join(&self.request()?).await.is_ok() {
                renewed = Instant::now();
            }
            let health = unit::is_active(worker.distribution).await;
            let problem = match &health {
                Err(error) => Some(one_line(error)),
                Ok(_) if started.elapsed() < OVERDUE_REGISTRATION => None,
                Ok(_) => Some(format!("{} {}", worker.distribution.unit(), Report::NOT_REGISTERED)),
            };
            self.state.log = match problem.is_some() || started.elapsed() >= SLOW_REGISTRATION {
                true => unit::last_log_lines(worker.distribution, &worker.secrets()).await,
                false => Vec::new(),
            };
            self.note(problem)?;
            match self.report().await {
                Ok(ReportReply { registered: true }) => break,
                Err(error) if is_final(&error) => return Err(error),
                // A node that has joined must not depend on a scaler to say so.
                Err(_) if matches!(health, Ok(true)) && self.state.has_identity(self.host) => break,
                _ if Instant::now() >= self.deadline => {
                    let problem = self.state.problem.as_deref().unwrap_or("the Node has not registered");
                    return Err(anyhow!("gave up after {} s: {problem}", self.boot.timeout_seconds));
                }
                _ => sleep(pause).await,
            }
        }
        Ok(())
    }

    async fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        let refusal = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>());
        let (was_refused, has_joined) =
            (refusal.is_some(), refusal.is_some_and(|refusal| refusal.reason == Refusal::ALREADY_JOINED));
        match outcome {
            Err(error) if !has_joined => {
                (self.state.problem, self.state.failed) = (Some(one_line(&error)), true);
                // Either may fail for the very reason that the join did, which is the error to show.
                let _ = self.state.save(self.host);
                if !was_refused {
                    let _ = self.report().await;
                }
                Err(error.context(format!("the join failed at {}", self.state.stage)))
            }
            _ => {
                self.enter(Stage::Joined);
                self.state.save(self.host)
            }
        }
    }

    fn enter(&mut self, stage: Stage) {
        eprintln!("{stage}");
        self.state.enter(stage);
        self.stopwatch.switch_to(stage);
    }

    /// For a stage that is tried again and again: it logs nothing, and keeps the last problem.
    fn attempt(&mut self, stage: Stage) {
        self.state.stage = stage;
        self.stopwatch.switch_to(stage);
    }

    /// Logs and saves what holds the stage up, if that is news.
    fn note(&mut self, problem: Option<String>) -> Result<()> {
        if problem == self.state.problem {
            return Ok(());
        }
        if let Some(problem) = &problem {
            eprintln!("{}: {problem}", self.state.stage);
        }
        (self.state.problem, self.is_reported) = (problem, false);
        self.state.save(self.host)
    }

    async fn report(&self) -> Result<ReportReply> {
        let State { stage, problem, failed, log, .. } = &self.state;
        let report = Report {
            caller: self.caller()?,
            stage: stage.to_string(),
            problem: problem.clone(),
            failed: *failed,
            log: log.clone(),
            stage_millis: self.stopwatch.millis(),
        };
        timeout(REPORT_TIMEOUT, self.scaler.report(&report)).await?
    }

    fn request(&self) -> Result<JoinRequest> {
        Ok(JoinRequest {
            caller: self.caller()?,
            agent_version: env!("CARGO_PKG_VERSION").into(),
            capabilities: capability::ALL.map(String::from).into(),
        })
    }

    fn caller(&self) -> Result<Caller> {
        Ok(Caller {
            machine: self.boot.machine.clone(),
            ticket: self.boot.ticket.clone(),
            nonce: self.state.nonce.clone(),
            instance_id: self.instance_id.clone().context("the instance ID is not known")?,
        })
    }
}

/// Growing pauses without end. Jitter keeps servers that booted together from asking together.
fn pauses(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(longest)
        .with_jitter()
        .without_max_times()
        .build()
}

fn is_final(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| !refusal.retry)
}
