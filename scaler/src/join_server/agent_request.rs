//! Answers a caller whose ticket is genuine. Only from here on is Kubernetes asked anything.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource};
use serde_json::json;
use slipway_api::{BootStatus, Machine, NodePool, Problem};
use slipway_join::text::{printable, redact};
use slipway_join::{Caller, JoinReply, JoinRequest, Report, ReportReply, Stage, capability};

use super::admission::{self, Refused};
use super::agent_spec::invalid;
use super::api_errors::{has_code, unavailable};
use super::bootstrap_token::BootstrapToken;
use super::keys::Keys;
use super::server::JoinServer;
use super::worker_config::WorkerConfig;
use super::{progress, ticket};

const WRITE_ATTEMPTS: usize = 5;
const MIN_NONCE_BYTES: usize = 16;
const WORD_BYTES: usize = 63;
const PROBLEM_BYTES: usize = 600;
/// With the problem, this fits an Event.
const LOG_BYTES: usize = 1300;
const LOG_LINE_BYTES: usize = 300;

pub struct AgentRequest<'a> {
    join: &'a JoinServer,
    keys: &'a Keys,
    caller: &'a Caller,
    uid: &'a str,
    peer: IpAddr,
}

impl<'a> AgentRequest<'a> {
    pub fn begin(
        join: &'a JoinServer,
        keys: &'a Keys,
        caller: &'a Caller,
        peer: IpAddr,
    ) -> Result<Self, Refused> {
        let uid = ticket::verify(keys, caller).ok_or(Refused::BadTicket)?;
        if caller.nonce.expose().len() < MIN_NONCE_BYTES {
            return Err(Refused::Malformed(format!("the nonce is shorter than {MIN_NONCE_BYTES} bytes")));
        }
        if !join.requests.rate.allows(&uid.to_owned()) {
            return Err(Refused::TooManyRequests);
        }
        Ok(Self { join, keys, caller, uid, peer })
    }

    pub async fn join(&self, request: &JoinRequest) -> Result<JoinReply, Refused> {
        let _permit = self.join.requests.permits.acquire().await;
        let machine = self.machine().await?;
        let outcome = self.grant(&machine, request).await;
        outcome.inspect_err(|refused| self.announce(&machine, refused))
    }

    async fn grant(&self, machine: &Machine, request: &JoinRequest) -> Result<JoinReply, Refused> {
        admission::admit(machine, self.caller, Timestamp::now())?;
        let agent_version = Some(printable(&request.agent_version, WORD_BYTES));
        let config = self.worker_config(machine, request).await;
        let token = BootstrapToken::of(machine, self.keys, &self.caller.nonce);
        // The ticket is bound before any token exists, and also when the answer is no.
        self.record(machine, None, |boot| BootStatus {
            stage: Some(Stage::RequestingToken.to_string()),
            failure: config.as_ref().err().map(|refused| refused.body().message),
            token_id: config.is_ok().then(|| token.id.clone()).or(boot.token_id),
            agent_version: agent_version.clone(),
            renews_certificates: Some(
                request.capabilities.iter().any(|offered| offered == capability::FILES),
            ),
            ..boot
        })
        .await?;
        let config = config?;
        let mut worker = config.with_token(config.worker_for(&machine.spec.node), &token.text())?;
        worker = worker.for_agent(&config.boot, &request.capabilities).map_err(invalid)?;
        worker.node_name = machine.metadata.name.clone();
        worker.provider_id = machine.status.as_ref().and_then(|status| status.provider_id.clone());
        token
            .grant(&self.join.client, machine, worker.distribution, self.join.arguments.join_token_lifetime)
            .await?;
        Ok(JoinReply { control_plane_version: config.release.clone(), worker })
    }

    /// The pool's configuration, if this agent can follow all of it.
    async fn worker_config(
        &self,
        machine: &Machine,
        request: &JoinRequest,
    ) -> Result<Arc<WorkerConfig>, Refused> {
        let JoinServer { client, control_plane, worker_configs, .. } = self.join;
        let load = async {
            let pool = Api::<NodePool>::all(client.clone()).get(&machine.spec.pool).await;
            let pool = pool.map_err(|error| unavailable("read the pool", &error))?;
            WorkerConfig::resolve(self.join.secrets(), control_plane, &pool).await.map(Arc::new)
        };
        let config = worker_configs.get(&machine.spec.pool, load).await?;
        let missing = config.missing(&request.capabilities)?;
        if missing.is_empty() {
            return Ok(config);
        }
        Err(Refused::MissingCapability(format!(
            "the pool needs {}, which the image's agent ({}) lacks; build a new image",
            missing.join(", "),
            printable(&request.agent_version, WORD_BYTES)
        )))
    }

    pub async fn report(&self, report: &Report) -> Result<ReportReply, Refused> {
        let _permit = self.join.requests.permits.acquire().await;
        let machine = self.machine().await?;
        let judged =
            Report { problem: progress::problem(report, &machine, Timestamp::now()), ..report.clone() };
        let (stage, failure) = (printable(&report.stage, WORD_BYTES), describe(&judged));
        let update = |boot| BootStatus { stage: Some(stage.clone()), failure: failure.clone(), ..boot };
        match self.record(&machine, Some(report), update).await {
            Ok(()) => {
                if let Some(failure) = failure.filter(|_| report.failed) {
                    self.join.events.publish(
                        machine.object_ref(&()),
                        true,
                        "JoinFailed",
                        &format!("at {stage}: {failure}"),
                    );
                }
                Ok(ReportReply { registered: false })
            }
            Err(Refused::AlreadyJoined) => {
                if self.mark_joined(machine, report).await {
                    self.join.requests.stage_times.observe(&report.stage_millis);
                }
                Ok(ReportReply { registered: true })
            }
            Err(refused) => {
                self.announce(&machine, &refused);
                Err(refused)
            }
        }
    }

    /// Binds the Machine to this caller and changes its boot status, by compare-and-swap: of two callers
    /// at two replicas, one wins and the other is refused when it looks again.
    async fn record(
        &self,
        machine: &Machine,
        report: Option<&Report>,
        update: impl Fn(BootStatus) -> BootStatus,
    ) -> Result<(), Refused> {
        let mut machine = machine.clone();
        for _ in 0..WRITE_ATTEMPTS {
            admission::admit(&machine, self.caller, Timestamp::now())?;
            let old = boot_of(&machine).unwrap_or_default();
            let mut new =
                BootStatus { nonce_hash: Some(admission::nonce_hash(self.caller)), ..update(old.clone()) };
            if new == old {
                return Ok(());
            }
            // Times alone cause no write: older CRDs drop them, and each report would write again.
            if let Some(report) = report {
                new = progress::with_times(new, &machine, report, Timestamp::now());
            }
            match self.write(machine.metadata.resource_version, new).await {
                Err(error) if has_code(&error, 409) => machine = self.machine().await?,
                outcome => return outcome.map_err(|error| unavailable("update the Machine", &error).into()),
            }
        }
        Err(Refused::Unavailable("the Machine keeps changing".to_owned()))
    }

    /// Only for the record: the join is complete whether or not this is written.
    /// True for the one call, at whichever replica, that writes it.
    async fn mark_joined(&self, mut machine: Machine, report: &Report) -> bool {
        let (stage, heard) = (Some(Stage::Joined.to_string()), Timestamp::now());
        for _ in 0..WRITE_ATTEMPTS {
            let Some(boot) = boot_of(&machine).filter(|boot| boot.stage != stage) else { break };
            let registered_at = self.registration_time(&machine).await;
            let joined = BootStatus { stage: stage.clone(), failure: None, registered_at, ..boot };
            let joined = progress::with_times(joined, &machine, report, heard);
            match self.write(machine.metadata.resource_version, joined).await {
                Err(error) if has_code(&error, 409) => {}
                outcome => return outcome.is_ok(),
            }
            let Ok(newer) = self.machine().await else { break };
            machine = newer;
        }
        false
    }

    async fn registration_time(&self, machine: &Machine) -> Option<Time> {
        let name = machine.status.as_ref()?.node_name.as_ref()?;
        Api::<Node>::all(self.join.client.clone()).get_metadata(name).await.ok()?.metadata.creation_timestamp
    }

    async fn write(&self, resource_version: Option<String>, boot: BootStatus) -> kube::Result<()> {
        let mut patch = json!({ "status": { "boot": BootStatus { updated_at: Some(Time(Timestamp::now())), ..boot.clone() } } });
        // A merge patch removes only what it sets to null.
        patch["status"]["boot"]["failure"] = json!(boot.failure);
        if let Some(version) = resource_version {
            patch["metadata"] = json!({ "resourceVersion": version });
        }
        self.machines()
            .patch_status(&self.caller.machine, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map(drop)
    }

    /// Read afresh: a watch may lag, and replicas that do not lead keep none.
    async fn machine(&self) -> Result<Machine, Refused> {
        let machine = self.machines().get_opt(&self.caller.machine).await;
        let machine = machine.map_err(|error| unavailable("read the Machine", &error))?;
        let is_the_one = |machine: &Machine| {
            machine.metadata.uid.as_deref() == Some(self.uid)
                && machine.spec.scaler == self.join.identity.scaler
        };
        machine.filter(is_the_one).ok_or(Refused::UnknownMachine)
    }

    fn machines(&self) -> Api<Machine> {
        Api::all(self.join.client.clone())
    }

    fn announce(&self, machine: &Machine, refused: &Refused) {
        if refused.is_noteworthy() {
            let message = format!("refused a caller from {}: {}", self.peer, refused.body());
            self.join.events.publish(machine.object_ref(&()), true, "JoinRefused", &message);
        }
    }
}

fn boot_of(machine: &Machine) -> Option<BootStatus> {
    machine.status.as_ref()?.boot.clone()
}

impl From<Problem> for Refused {
    fn from(problem: Problem) -> Self {
        Self::Unavailable(problem.to_string())
    }
}

/// The problem and as many of the last log lines as fit. The agent cleans them too, but it is not trusted to.
pub(super) fn describe(report: &Report) -> Option<String> {
    let clean =
        |text: &str, limit| printable(&redact(text, &[&report.caller.ticket, &report.caller.nonce]), limit);
    let mut lines = Vec::new();
    let mut room = LOG_BYTES;
    for line in report.log.iter().rev().map(|line| format!("  | {}", clean(line, LOG_LINE_BYTES))) {
        let Some(left) = room.checked_sub(line.len() + 1) else { break };
        room = left;
        lines.push(line);
    }
    lines.push(clean(report.problem.as_ref()?, PROBLEM_BYTES));
    lines.reverse();
    Some(lines.join("\n"))
}
