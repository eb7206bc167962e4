//! The scaler's half of the join: user data with a ticket goes out, and the agent that brings the
//! ticket back gets a bootstrap token and its node's settings.

mod admission;
mod boot_file;
mod bootstrap_token;
mod cache;
mod control_plane;
mod door;
mod exchange;
mod image_fit;
mod ip_families;
mod keyring;
mod keys;
mod listener;
mod node_secret;
mod progress;
mod rate;
mod recipe;
mod render;
mod scaler_urls;
mod stage_times;
mod standalone;
#[cfg(test)]
mod tests;
mod ticket;
mod user_data;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::{Client, ResourceExt};
use prometheus_client::registry::Registry;
use secrecy::SecretString;
use slipway_join::{BootFile, Secret};

pub use image_fit::{Checked, ImageFit};
pub use node_secret::{NODE_SECRET_LABEL, node_secret};
pub use render::{Rendered, Renderer};
pub use standalone::Standalone;
pub(crate) use user_data::Format;

use self::cache::Cache;
use self::control_plane::ControlPlane;
use self::keyring::Keyring;
use self::node_secret::Secrets;
use self::recipe::Recipe;
use self::scaler_urls::ScalerUrls;
use crate::api::{Machine, NodePool, Problem, parse_duration};
use crate::events::Events;
use crate::identity::Identity;

/// Long enough for a burst of joins to share one look at a pool and its Secrets.
const RECIPE_LIFETIME: Duration = Duration::from_secs(2);
/// An outage moves the Machine's deadline, so the agent must outlast it. The scaler deletes a late server itself.
const OUTAGE_ALLOWANCE: Duration = Duration::from_hours(12);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Joining")]
pub struct JoinArgs {
    /// Where to listen for agents
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "0.0.0.0:9443")]
    pub join_listen: SocketAddr,
    /// How long a node's bootstrap token lasts if its Node never registers
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = token_lifetime)]
    pub join_token_lifetime: Duration,
    #[command(flatten)]
    pub address: JoinAddress,
}

#[derive(Debug, Clone, clap::Args)]
pub struct JoinAddress {
    /// Where new servers reach the join port, as https://HOST:PORT; repeat it for several
    /// [default: the addresses of the Service]
    #[arg(long, value_name = "URL", value_parser = https_origin)]
    pub join_url: Vec<String>,
    /// The Service in front of the join port, in the scaler's namespace
    #[arg(long, value_name = "NAME", default_value = "slipway-join")]
    pub join_service: String,
}

fn https_origin(url: &str) -> Result<String, String> {
    slipway_join::text::require_https_origin("", url)
        .map(|()| url.to_owned())
        .map_err(|invalid| invalid.problem)
}

fn token_lifetime(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(10)..=Duration::from_hours(24);
    Some(parse_duration(text)?)
        .filter(|lifetime| allowed.contains(lifetime))
        .ok_or("must be from 10s to 24h".into())
}

pub struct Join {
    client: Client,
    identity: Identity,
    events: Events,
    arguments: JoinArgs,
    keyring: Keyring,
    control_plane: ControlPlane,
    scaler_urls: ScalerUrls,
    recipes: Cache<String, Arc<Recipe>>,
    gate: exchange::Gate,
}

impl Join {
    pub fn new(
        client: Client,
        identity: Identity,
        events: Events,
        arguments: &JoinArgs,
        metrics: &mut Registry,
    ) -> Arc<Self> {
        Arc::new(Self {
            keyring: Keyring::new(client.clone(), &identity, events.clone()),
            control_plane: ControlPlane::new(client.clone()),
            scaler_urls: ScalerUrls::new(client.clone(), &identity.namespace, &arguments.address),
            recipes: Cache::new(RECIPE_LIFETIME),
            gate: exchange::Gate::new(metrics),
            arguments: arguments.clone(),
            client,
            identity,
            events,
        })
    }

    /// Opens the join port. The future answers agents and keeps the keys current; it never ends.
    pub async fn listen(self: &Arc<Self>) -> anyhow::Result<impl Future<Output = ()> + use<>> {
        let address = self.arguments.join_listen;
        let socket = listener::bind(address)
            .with_context(|| format!("cannot listen on {address}; change --join-listen"))?;
        self.keyring.allow_writes();
        let join = self.clone();
        Ok(async move {
            tokio::join!(join.keyring.keep_current(), listener::serve(socket, join.clone()));
        })
    }

    /// Finds out whether servers of this agent pool could join, before any is bought.
    pub async fn check(&self, pool: &NodePool, max_user_data: usize) -> Result<Checked, Problem> {
        self.check_with_keys(pool, max_user_data, &[]).await
    }

    pub(crate) async fn check_with_keys(
        &self,
        pool: &NodePool,
        max_user_data: usize,
        ssh_keys: &[String],
    ) -> Result<Checked, Problem> {
        let recipe = Recipe::gather(self.secrets(), &self.control_plane, pool).await?;
        let boot = BootFile {
            machine: "m".repeat(63),
            ticket: Secret::new("t".repeat(ticket::LENGTH)),
            scalers: self.scaler_urls.of(pool).await?,
            ca: self.keyring.fresh().await?.ca().to_owned(),
            timeout_seconds: u32::MAX.into(),
            ..boot_file::template(pool)?
        };
        user_data::require_size(&user_data::with_boot_file(pool, &boot, ssh_keys)?, max_user_data)?;
        Checked::new(pool, &recipe)
    }

    /// The pool with `ipFamilies` filled in if its servers need IPv6, and emptied if not, for its cloud to follow.
    pub(crate) async fn with_ip_families(&self, pool: &NodePool) -> Result<NodePool, Problem> {
        let mut pool = pool.clone();
        if pool.spec.agent().is_some() {
            let families = recipe::families(&self.control_plane, &pool).await?;
            ip_families::fill_in(&mut pool, &families);
        }
        Ok(pool)
    }

    pub fn address(&self) -> &JoinAddress {
        &self.arguments.address
    }

    /// Where the pool's servers would look for the scaler, and for the control plane.
    pub async fn destinations(&self, pool: &NodePool) -> Result<(Vec<String>, String), Problem> {
        let recipe = Recipe::gather(self.secrets(), &self.control_plane, pool).await?;
        Ok((self.scaler_urls.of(pool).await?, recipe.worker.server))
    }

    /// The same bytes every time for one Machine, from any replica, as a retried order needs.
    pub async fn user_data(&self, pool: &NodePool, machine: &Machine) -> Result<SecretString, Problem> {
        self.user_data_with_keys(pool, machine, &[]).await
    }

    pub(crate) async fn user_data_with_keys(
        &self,
        pool: &NodePool,
        machine: &Machine,
        ssh_keys: &[String],
    ) -> Result<SecretString, Problem> {
        let keys = self.keyring.fresh().await?;
        let boot = BootFile {
            machine: machine.name_any(),
            ticket: ticket::issue(&keys, &machine.name_any(), &machine.uid().unwrap_or_default()),
            scalers: self.scaler_urls.of(pool).await?,
            ca: keys.ca().to_owned(),
            timeout_seconds: u64::from(machine.spec.join_timeout_seconds) + OUTAGE_ALLOWANCE.as_secs(),
            ..boot_file::template(pool)?
        };
        user_data::with_boot_file(pool, &boot, ssh_keys).map(SecretString::from)
    }

    /// Deletes the Machine's bootstrap token, if it has one.
    pub async fn revoke(&self, machine: &Machine) -> kube::Result<()> {
        bootstrap_token::revoke(&self.client, machine).await
    }

    fn secrets(&self) -> Secrets<'_> {
        Secrets::Read { client: &self.client, namespace: &self.identity.namespace }
    }
}

/// The API server did not answer, or refused: nothing is known to be wrong with the pool.
fn unavailable(what: &str, error: &kube::Error) -> Problem {
    let message = match error {
        kube::Error::Api(status) => format!("cannot {what}: {}", status.message),
        // A decoding error would quote what it could not decode, which may be a Secret.
        kube::Error::SerdeError(_) => format!("cannot {what}: the answer is malformed"),
        error => format!("cannot {what}: {error}"),
    };
    Problem::new("ApiUnavailable", recipe::AGENT, message)
}

fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
