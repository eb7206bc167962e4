//! Carries out one step of one Machine.

use std::sync::Arc;

use futures::future::BoxFuture;
use slipway_planner::{CloudError, CloudErrorKind, Effect, Outcome, Report, Step};

use super::executor::Message;
use super::hands::Hands;
use crate::api::Problem;
use crate::cloud::{Cloud, Launch, Order};
use crate::machines::KnownMachine;
use crate::pools::{self, ResolvedPool};
use crate::time;

pub(super) struct Turn<'a> {
    hands: &'a Hands,
    machine: Arc<KnownMachine>,
    pool: Option<Arc<ResolvedPool>>,
}

/// What is left of a launch when the step is over.
type Launching = Option<BoxFuture<'static, Result<(), CloudError>>>;

/// The outcome that ends a step early.
type Failure = Box<Outcome>;

fn write_failed(error: kube::Error) -> Failure {
    Box::new(Outcome::WriteFailed { message: error.to_string() })
}

impl<'a> Turn<'a> {
    pub fn new(hands: &'a Hands, machine: Arc<KnownMachine>, pool: Option<Arc<ResolvedPool>>) -> Self {
        Self { hands, machine, pool }
    }

    pub async fn take(mut self, step: Step) {
        let mut launching = None;
        if let Err(failure) = self.run(step, &mut launching).await {
            tracing::debug!(machine = &*self.machine.planned.name, "a step ended early: {failure:?}");
            self.report(*failure);
        }
        self.hands.send(Message::MachineIdle(self.machine.planned.name.clone()));
        if let Some(launching) = launching
            && let Err(error) = launching.await
        {
            self.report(Outcome::LaunchFailed(error));
        }
    }

    async fn run(&mut self, step: Step, launching: &mut Launching) -> Result<(), Failure> {
        if let Some(status) = &step.status {
            let written =
                self.hands.write_status(&self.machine.planned.name, status).await.map_err(write_failed)?;
            let written = Arc::new(KnownMachine::new(written));
            self.hands.metrics.observe_step(&self.machine.planned, &written.planned);
            self.machine = written;
        }
        for effect in step.effects {
            self.hands.await_mandate().await;
            self.perform(effect, launching).await?;
        }
        Ok(())
    }

    async fn perform(&self, effect: Effect, launching: &mut Launching) -> Result<(), Failure> {
        let hands = self.hands;
        match effect {
            Effect::Launch => {
                let launch = self.launch().await.map_err(Outcome::LaunchFailed)?;
                *launching = Some(launch.finished);
                self.report(Outcome::Launched(launch.server));
            }
            Effect::Find => {
                let found = async { self.cloud()?.find(&self.machine.object).await };
                let found = found.await.map_err(Outcome::FindFailed)?;
                self.report(Outcome::Found(found));
            }
            Effect::DeleteServer { provider_id } => {
                async { self.cloud()?.delete(&provider_id).await }.await.map_err(Outcome::DeleteFailed)?;
                self.report(Outcome::ServerDeleted);
            }
            Effect::LabelNode { node } => {
                hands.label_node(&node, self.own_labels()).await.map_err(write_failed)?
            }
            Effect::RevokeToken => {
                hands.write(hands.context.join.revoke(&self.machine.object)).await.map_err(write_failed)?
            }
            Effect::TaintNode { node } => hands.mark_leaving(&node, true).await.map_err(write_failed)?,
            Effect::UntaintNode { node } => hands.mark_leaving(&node, false).await.map_err(write_failed)?,
            Effect::Evict { pods } => {
                for pod in pods {
                    if let Some(message) = hands.evict(&pod).await.map_err(write_failed)? {
                        self.report(Outcome::EvictionRefused { pod, message });
                    }
                }
            }
            Effect::DeleteNode { node } => hands.delete_node(&node).await.map_err(write_failed)?,
            Effect::Release => {
                hands.release_machine(&self.machine.planned.name).await.map_err(write_failed)?
            }
        }
        Ok(())
    }

    async fn launch(&self) -> Result<Launch, CloudError> {
        let no_pool = || CloudError::new(CloudErrorKind::Misconfigured, "its pool is gone");
        let pool = &self.pool.as_ref().ok_or_else(no_pool)?.object;
        let machine = &self.machine.object;
        let user_data = pools::user_data(&self.hands.context, pool, machine).await;
        let kind = |problem: &Problem| {
            if problem.is_transient() { CloudErrorKind::Transient } else { CloudErrorKind::Misconfigured }
        };
        let user_data = user_data.map_err(|problem| CloudError::new(kind(&problem), problem.to_string()))?;
        self.cloud()?.launch(Order { pool, machine, user_data }).await
    }

    fn cloud(&self) -> Result<Arc<dyn Cloud>, CloudError> {
        self.hands.context.cloud(&self.machine.planned.spec.offering.cloud)
    }

    /// As recorded at purchase if the agent was told of them, else as the pool has them now.
    fn own_labels(&self) -> std::collections::BTreeMap<String, String> {
        match (&self.machine.object.spec.node.kubelet, &self.pool) {
            (Some(kubelet), _) => kubelet.labels.clone(),
            (None, Some(pool)) if self.machine.planned.spec.adopted.is_none() => {
                pool.own_labels(&self.machine.planned.spec.offering)
            }
            _ => Default::default(),
        }
    }

    fn report(&self, outcome: Outcome) {
        let machine = self.machine.planned.name.clone();
        self.hands.metrics.observe_outcome(&outcome);
        self.hands.send(Message::Report(Box::new(Report { machine, at: time::now(), outcome })));
    }
}
