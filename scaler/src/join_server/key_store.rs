//! Keeps the scaler's Secret: made once, renewed in time, and never replaced without a word.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, Resource};
use rustls::ServerConfig;
use slipway_api::{Identity, Machine, Problem, SCALER_LABEL};
use slipway_planner::ReasonCode;
use slipway_providers::Cache;

use super::admission;
use super::agent_spec::AGENT;
use super::api_errors::{has_code, unavailable};
use super::keys::Keys;
use crate::support::events::Events;

/// A ticket signed with a key that has just been replaced would strand its server.
const FRESH_FOR: Duration = Duration::from_secs(1);
const REFRESH_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const NEW_CERTIFICATE_EVERY: SignedDuration = SignedDuration::from_hours(24);

pub struct KeyStore {
    secrets: Api<Secret>,
    machines: Api<Machine>,
    name: String,
    scaler: String,
    events: Events,
    /// Only a scaler that answers agents makes or renews the Secret; a dry run does not.
    may_write: AtomicBool,
    latest: Cache<Arc<Keys>, Problem>,
    serving: RwLock<Option<ServingKeys>>,
}

/// What a connection needs. It outlasts a deleted Secret, for the servers that are still booting.
#[derive(Clone)]
pub struct ServingKeys {
    pub keys: Arc<Keys>,
    pub tls: Arc<ServerConfig>,
    since: Timestamp,
}

impl KeyStore {
    pub fn new(client: Client, identity: &Identity, events: Events) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), &identity.namespace),
            machines: Api::all(client),
            name: format!("{}-join", identity.lease),
            scaler: identity.scaler.clone(),
            events,
            may_write: AtomicBool::new(false),
            latest: Cache::new(FRESH_FOR),
            serving: RwLock::default(),
        }
    }

    pub fn allow_writes(&self) {
        self.may_write.store(true, Ordering::Relaxed);
    }

    /// From memory: nothing that a caller without a ticket sends may cause a call.
    pub fn serving(&self) -> Option<ServingKeys> {
        self.serving.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The CA as it is stored, if it is.
    pub async fn stored_ca(&self) -> Result<Option<String>, Problem> {
        self.read().await?.map(|secret| Ok(self.parse(&secret)?.ca().to_owned())).transpose()
    }

    pub async fn fresh(&self) -> Result<Arc<Keys>, Problem> {
        self.latest.get("", self.load()).await
    }

    pub async fn keep_current(&self) {
        let (mut said, mut pause) = (None, RETRY_AFTER);
        loop {
            let problem = self.fresh().await.err();
            if let Some(news) = problem.as_ref().filter(|_| problem != said) {
                tracing::warn!("pools that use the agent cannot grow: {}", news.message);
            }
            tokio::time::sleep(if problem.is_some() { pause } else { REFRESH_EVERY }).await;
            pause = if problem.is_some() { REFRESH_EVERY.min(pause * 2) } else { RETRY_AFTER };
            said = problem;
        }
    }

    async fn load(&self) -> Result<Arc<Keys>, Problem> {
        let now = Timestamp::now();
        let secret = match self.read().await? {
            Some(secret) => secret,
            None if self.may_write.load(Ordering::Relaxed) => self.create(now).await?,
            // Stands in for the keys that a real run would make.
            None => self.generate(now)?,
        };
        let mut keys = self.parse(&secret)?;
        if let Some(renewed) = self.renew(&keys, secret, now).await {
            keys = self.parse(&renewed)?;
        }
        let keys = Arc::new(keys);
        let serving = match self.serving() {
            Some(old)
                if old.keys.ca() == keys.ca() && now.duration_since(old.since) < NEW_CERTIFICATE_EVERY =>
            {
                ServingKeys { keys: keys.clone(), ..old }
            }
            _ => ServingKeys {
                tls: keys.tls(now).map_err(|error| self.damaged(&error))?,
                keys: keys.clone(),
                since: now,
            },
        };
        *self.serving.write().unwrap_or_else(PoisonError::into_inner) = Some(serving);
        Ok(keys)
    }

    async fn read(&self) -> Result<Option<Secret>, Problem> {
        self.secrets
            .get_opt(&self.name)
            .await
            .map_err(|error| unavailable("read the scaler's Secret", &error))
    }

    /// Of replicas that start together one wins, and the others take its keys.
    async fn create(&self, now: Timestamp) -> Result<Secret, Problem> {
        let ours = ListParams::default().labels(&format!("{SCALER_LABEL}={}", self.scaler));
        let machines =
            self.machines.list(&ours).await.map_err(|error| unavailable("list Machines", &error))?;
        let ticket_holders: Vec<_> =
            machines.iter().filter(|machine| machine.spec.node.kubelet.is_some()).collect();
        if ticket_holders.iter().any(|machine| admission::is_expected(machine, now)) {
            return self.read().await?.ok_or_else(|| self.missing());
        }
        match self.secrets.create(&PostParams::default(), &self.generate(now)?).await {
            Ok(secret) => {
                let (was_lost, about) =
                    (!ticket_holders.is_empty() || self.serving().is_some(), secret.object_ref(&()));
                if was_lost {
                    let message = "the Secret was gone, so a new CA and ticket key were made; joined nodes are not affected";
                    self.events.publish(about, true, "JoinKeysReplaced", message);
                } else {
                    self.events.publish(
                        about,
                        false,
                        "JoinKeysCreated",
                        "made the join CA and the ticket key",
                    );
                }
                Ok(secret)
            }
            Err(error) if has_code(&error, 409) => self.read().await?.ok_or_else(|| self.missing()),
            Err(error) => Err(unavailable("create the scaler's Secret", &error)),
        }
    }

    /// There is a year to do it in, so a failure only means that it is tried again.
    async fn renew(&self, keys: &Keys, mut secret: Secret, now: Timestamp) -> Option<Secret> {
        if !self.may_write.load(Ordering::Relaxed) || !keys.renew(secret.data.as_mut()?, now).ok()? {
            return None;
        }
        let (about, outcome) =
            (secret.object_ref(&()), self.secrets.replace(&self.name, &PostParams::default(), &secret).await);
        match &outcome {
            Ok(_) => self.events.publish(about, false, "JoinCARenewed", "renewed the join CA's certificate"),
            Err(error) if has_code(error, 409) => {}
            Err(error) => {
                self.events.publish(about, true, "JoinCANotRenewed", &unavailable("renew it", error).message)
            }
        }
        outcome.ok()
    }

    fn generate(&self, now: Timestamp) -> Result<Secret, Problem> {
        Ok(Secret {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            type_: Some("Opaque".to_owned()),
            data: Some(Keys::generate(now).map_err(|error| self.damaged(&error))?),
            ..Secret::default()
        })
    }

    fn parse(&self, secret: &Secret) -> Result<Keys, Problem> {
        Keys::parse(&secret.data.clone().unwrap_or_default()).map_err(|error| self.damaged(&error))
    }

    fn damaged(&self, error: &anyhow::Error) -> Problem {
        let message =
            format!("the Secret {} is damaged: {error}; restore it, or delete it to get new keys", self.name);
        Problem::of(ReasonCode::JoinKeysDamaged, AGENT, message)
    }

    fn missing(&self) -> Problem {
        let message = format!(
            "the Secret {} is gone while servers that depend on it are booting; restore it, or wait until \
             they have joined or timed out, when new keys are made",
            self.name
        );
        Problem::of(ReasonCode::JoinKeysMissing, AGENT, message)
    }
}
