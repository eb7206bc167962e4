//! Leader election on a Lease, by client-go's rules, so that cluster-autoscaler and Slipway exclude each other.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use slipway_api::{INSTALL_HINT, Identity, parse_duration};
use slipway_controller::LeaderGuard;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// A waiting replica looks this often, so that a change of leader takes well under two seconds.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Leader election")]
pub struct LeaseArgs {
    /// How long others wait for a silent leader
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    duration: Duration,
    /// How long a leader that cannot renew goes on acting
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    renew_deadline: Duration,
    /// How often the leader renews
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION", default_value = "2s", value_parser = parse_duration)]
    retry_period: Duration,
}

/// Who holds the Lease and still renews it, as an onlooker sees it.
pub(crate) async fn holder(client: &Client, identity: &Identity) -> kube::Result<Option<String>> {
    let lease =
        Api::<Lease>::namespaced(client.clone(), &identity.namespace).get_opt(&identity.lease).await?;
    Ok(lease.and_then(|lease| lease.spec).and_then(|spec| {
        let silence = Timestamp::now().duration_since(spec.renew_time?.0).as_secs();
        // Twice its duration, as this machine's clock may differ from the holder's.
        let is_renewed = silence < 2 * i64::from(spec.lease_duration_seconds.unwrap_or(15));
        spec.holder_identity.filter(|holder| !holder.is_empty() && is_renewed)
    }))
}

pub struct Election {
    leases: Api<Lease>,
    name: String,
    holder: String,
    timing: LeaseArgs,
    /// The Lease as this replica last wrote it.
    held: Option<Lease>,
    acts_until: watch::Sender<Instant>,
}

impl Election {
    pub fn new(client: Client, identity: &Identity, timing: LeaseArgs) -> anyhow::Result<Self> {
        anyhow::ensure!(
            !timing.retry_period.is_zero()
                && timing.retry_period < timing.renew_deadline
                && timing.renew_deadline < timing.duration,
            "two leaders could act at once; keep 0 < --leader-elect-retry-period < --leader-elect-renew-deadline \
             < --leader-elect-lease-duration"
        );
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "slipway".to_owned());
        Ok(Self {
            leases: Api::namespaced(client, &identity.namespace),
            name: identity.lease.clone(),
            holder: format!("{host}_{:08x}", rand::random::<u32>()),
            timing,
            held: None,
            acts_until: watch::Sender::new(Instant::now()),
        })
    }

    /// Good whenever this replica leads, and only then.
    pub(crate) fn leader_guard(&self) -> LeaderGuard {
        LeaderGuard::new(self.acts_until.subscribe()).with_holder(&self.holder)
    }

    /// Waits until this replica leads.
    pub async fn win(&mut self) -> LeaderGuard {
        let mut seen = None;
        let mut last_complaint = String::new();
        loop {
            let attempt = timeout(self.timing.renew_deadline, self.try_to_take(&mut seen)).await;
            let complaint = match attempt {
                Ok(Ok(None)) => return self.leader_guard(),
                Ok(Ok(Some(holder))) => format!("it is held by {holder}"),
                Ok(Err(kube::Error::Api(status))) if status.is_forbidden() => {
                    format!("not allowed; {INSTALL_HINT}")
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the API server does not answer".to_owned(),
            };
            if complaint != last_complaint {
                tracing::info!("waiting for the Lease {}: {complaint}", self.name);
                last_complaint = complaint;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Returns the holder that stands in the way, if any. Expiry is judged by this machine's clock alone:
    /// `seen` is the Lease's content and when it was first seen so.
    async fn try_to_take(&mut self, seen: &mut Option<(LeaseSpec, Instant)>) -> kube::Result<Option<String>> {
        let lease = self.leases.get_opt(&self.name).await?.unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            spec: None,
        });
        // Deleting the Lease does not stop its holder, so the last one seen still runs its course.
        if let Some(spec) = &lease.spec
            && seen.as_ref().is_none_or(|(earlier, _)| earlier != spec)
        {
            *seen = Some((spec.clone(), Instant::now()));
        }
        if let Some((spec, since)) = seen
            && let Some(holder) = spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())
            && *holder != self.holder
            && since.elapsed().as_secs_f64() < spec.lease_duration_seconds.unwrap_or_default().into()
        {
            return Ok(Some(holder.clone()));
        }
        self.write(lease).await.map(|()| None)
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&mut self) {
        loop {
            let deadline = *self.acts_until.borrow();
            let renewal = async {
                sleep(self.timing.retry_period).await;
                self.renew().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => tracing::warn!("cannot renew the Lease {}: {error}", self.name),
                Ok(Ok(false)) | Err(_) => break,
            }
        }
        self.acts_until.send_replace(Instant::now());
        self.held = None;
    }

    /// False if someone else has it now.
    async fn renew(&mut self) -> kube::Result<bool> {
        if let Some(lease) = self.held.take()
            && self.write(lease).await.is_ok()
        {
            return Ok(true);
        }
        match self.own_lease().await? {
            Some(lease) => self.write(lease).await.map(|()| true),
            None => Ok(false),
        }
    }

    async fn own_lease(&self) -> kube::Result<Option<Lease>> {
        let lease = self.leases.get_opt(&self.name).await?;
        Ok(lease.filter(|lease| lease.spec.as_ref().is_some_and(|spec| self.is_holder(spec))))
    }

    fn is_holder(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.holder)
    }

    async fn write(&mut self, mut lease: Lease) -> kube::Result<()> {
        let (began, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if !self.is_holder(spec) {
            spec.holder_identity = Some(self.holder.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.timing.duration.as_secs_f64().ceil() as i32);
        self.held = Some(match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        });
        self.acts_until.send_replace(began + self.timing.renew_deadline);
        Ok(())
    }

    /// Lets the next replica in at once. Call it only when all acting has stopped.
    pub async fn resign(&mut self) {
        if self.acts_until.send_replace(Instant::now()) <= Instant::now() {
            return;
        }
        let release = async {
            let Some(mut lease) = self.own_lease().await? else { return Ok(()) };
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            self.leases.replace(&self.name, &PostParams::default(), &lease).await.map(drop)
        };
        if !matches!(timeout(RELEASE_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!(
                "could not release the Lease {}; the next leader waits for it to expire",
                self.name
            );
        }
    }
}
