//! How a scaler's process reaches the world, and the faults that its calls meet on the way.

use std::time::Duration;

use slipway_planner::{CloudError, CloudErrorKind, Name, Time};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::scaler::{FAILOVER, Pid};
use crate::{Call, Fault, START, Sim, seconds};

const LATENCY: Duration = Duration::from_millis(30);

pub(crate) type Request = Box<dyn FnOnce(&mut Sim) + Send>;

#[derive(Clone)]
pub(crate) struct Link {
    pub pid: Pid,
    pub requests: mpsc::UnboundedSender<Request>,
    pub origin: Instant,
}

impl Link {
    pub fn now(&self) -> Time {
        START + self.origin.elapsed()
    }

    /// Nothing happens if the process is dead by then.
    pub fn tell(&self, work: impl FnOnce(&mut Sim) + Send + 'static) {
        let pid = self.pid;
        let _ = self.requests.send(Box::new(move |sim| {
            if sim.processes.contains_key(&pid) {
                work(sim);
            }
        }));
    }

    /// Takes no time and meets no fault, like a look into the process's own memory.
    pub async fn ask<T: Send + 'static>(&self, work: impl FnOnce(&mut Sim) -> T + Send + 'static) -> T {
        let (pid, (reply, answer)) = (self.pid, oneshot::channel());
        self.tell(move |sim| {
            let answer = work(sim);
            sim.once_thawed(pid, move |_| _ = reply.send(answer));
        });
        unless_dead(answer).await
    }

    /// One call, to the named cloud or else to the API server.
    pub async fn call<T: Send + 'static>(
        &self,
        call: Call,
        cloud: Option<&Name>,
        work: impl FnOnce(&mut Sim) -> Result<T, CloudError> + Send + 'static,
    ) -> Result<T, CloudError> {
        let (pid, cloud, (reply, answer)) = (self.pid, cloud.cloned(), oneshot::channel());
        self.tell(move |sim| {
            sim.check_leads(pid, call);
            let latency = sim.roughly(LATENCY);
            sim.while_alive(pid, latency, move |sim| {
                if let Some(answer) = sim.serve(pid, call, cloud.as_ref(), work) {
                    sim.once_thawed(pid, move |_| _ = reply.send(answer));
                }
            });
        });
        unless_dead(answer).await
    }
}

async fn unless_dead<T>(answer: oneshot::Receiver<T>) -> T {
    match answer.await {
        Ok(answer) => answer,
        Err(_) => std::future::pending().await,
    }
}

impl Sim {
    /// Carries a call out with whatever fault it meets. `None` if its caller died.
    pub(crate) fn serve<T>(
        &mut self,
        pid: Pid,
        call: Call,
        cloud: Option<&Name>,
        work: impl FnOnce(&mut Sim) -> Result<T, CloudError> + 'static,
    ) -> Option<Result<T, CloudError>> {
        *self.stats.calls.entry(call).or_default() += 1;
        let outage = match cloud {
            Some(cloud) => self.clouds[cloud].outage,
            None => (self.now < self.faults.api_down_until).then_some(CloudErrorKind::Transient),
        };
        let timeout = || Some(Err(CloudError::new(CloudErrorKind::OutcomeUnknown, "timed out")));
        self.faults.striking = outage.map(Fault::Refuse).or_else(|| self.draw_fault(call));
        match self.faults.striking {
            None | Some(Fault::SkipSome | Fault::SkipAll | Fault::FailLater) => Some(work(self)),
            Some(Fault::Refuse(kind)) => Some(Err(CloudError::new(kind, format!("answered {kind:?}")))),
            Some(Fault::ArriveLate) if call == Call::Launch => {
                self.after(seconds(30), |sim| drop(work(sim)));
                timeout()
            }
            Some(Fault::LoseReply | Fault::ArriveLate) => {
                drop(work(self));
                timeout()
            }
            Some(Fault::Freeze(duration)) => {
                let answer = work(self);
                self.freeze(pid, duration);
                Some(answer)
            }
            Some(crash @ (Fault::CrashBefore | Fault::CrashAfter)) => {
                if crash == Fault::CrashAfter {
                    drop(work(self));
                }
                self.kill(pid, FAILOVER);
                None
            }
        }
    }
}
