//! Kubernetes bootstrap tokens: one for each join, good for minutes.
//!
//! Both halves are derived, not drawn. The public one follows from the Machine, so it can be revoked
//! whatever a crash left unrecorded. The secret one follows from the scaler's key and the agent's nonce,
//! so two replicas that answer the same agent give the same token.
//!
//! Tokens are created and deleted, never read: the right to read them would be the right to read every
//! Secret in `kube-system`. The price is a chance of one in two billion that a Machine's ID is that of a
//! given other token, which is then replaced.

use std::collections::BTreeMap;
use std::time::Duration;

use hmac::Mac;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret as KubeSecret;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use sha2::{Digest, Sha256};
use slipway_api::{Machine, Problem};
use slipway_join::{Distribution, Secret};

use super::api_errors::{has_code, unavailable};
use super::keys::Keys;

const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

pub struct BootstrapToken {
    pub id: String,
    secret: Secret,
}

impl BootstrapToken {
    pub fn of(machine: &Machine, keys: &Keys, nonce: &Secret) -> Self {
        let mac = keys.mac(&["bootstrap token", &machine.uid().unwrap_or_default(), nonce.expose()]);
        Self { id: id_of(machine), secret: Secret::new(spell(&mac.finalize().into_bytes(), SECRET_LENGTH)) }
    }

    /// For workers that Slipway does not buy.
    pub fn random() -> Self {
        let draw = |length| spell(&rand::random::<[u8; 32]>(), length);
        Self { id: draw(ID_LENGTH), secret: Secret::new(draw(SECRET_LENGTH)) }
    }

    /// Makes the token valid until then. It belongs to no Machine, so nothing revokes it early.
    pub async fn publish(
        &self,
        client: &Client,
        distribution: Distribution,
        description: &str,
        expiry: Timestamp,
    ) -> Result<(), Problem> {
        let object = self.object(distribution, description, expiry);
        let created = secrets(client).create(&PostParams::default(), &object).await;
        created.map(drop).map_err(|error| unavailable("make a bootstrap token", &error))
    }

    /// `id.secret`.
    pub fn text(&self) -> Secret {
        Secret::new(format!("{}.{}", self.id, self.secret.expose()))
    }

    /// Makes the token valid for its whole lifetime from now, also if the agent has asked before.
    pub async fn grant(
        &self,
        client: &Client,
        machine: &Machine,
        distribution: Distribution,
        lifetime: Duration,
    ) -> Result<(), Problem> {
        let (secrets, now) = (secrets(client), Timestamp::now());
        let mut wanted =
            self.object(distribution, &format!("Slipway: joins {}", machine.name_any()), now + lifetime);
        wanted.metadata.owner_references = machine.owner_ref(&()).map(|owner| vec![owner]);
        let failed = |error| unavailable("make a bootstrap token", &error);
        match secrets.create(&PostParams::default(), &wanted).await {
            Err(error) if has_code(&error, 409) => {}
            outcome => return outcome.map(drop).map_err(failed),
        }
        delete(&secrets, &self.id).await.map_err(failed)?;
        secrets.create(&PostParams::default(), &wanted).await.map(drop).map_err(failed)
    }

    fn object(&self, distribution: Distribution, description: &str, expiry: Timestamp) -> KubeSecret {
        let mut data = BTreeMap::from([
            ("token-id", self.id.clone()),
            ("token-secret", self.secret.expose().to_owned()),
            ("description", description.to_owned()),
            ("expiration", format!("{expiry:.0}")),
            ("usage-bootstrap-authentication", "true".to_owned()),
        ]);
        if distribution != Distribution::K0s {
            data.insert(
                "auth-extra-groups",
                format!("system:bootstrappers:{distribution}:default-node-token"),
            );
        }
        KubeSecret {
            metadata: ObjectMeta { name: Some(object_name(&self.id)), ..ObjectMeta::default() },
            type_: Some("bootstrap.kubernetes.io/token".to_owned()),
            string_data: Some(data.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()),
            ..KubeSecret::default()
        }
    }
}

pub async fn revoke(client: &Client, machine: &Machine) -> kube::Result<()> {
    if machine.spec.node.kubelet.is_none() {
        return Ok(());
    }
    delete(&secrets(client), &id_of(machine)).await
}

async fn delete(secrets: &Api<KubeSecret>, id: &str) -> kube::Result<()> {
    match secrets.delete(&object_name(id), &DeleteParams::default()).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}

/// The API server looks for bootstrap tokens here, wherever the scaler runs.
fn secrets(client: &Client) -> Api<KubeSecret> {
    Api::namespaced(client.clone(), "kube-system")
}

pub fn object_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

fn id_of(machine: &Machine) -> String {
    spell(&Sha256::digest(machine.uid().unwrap_or_default()), ID_LENGTH)
}

/// Two bytes a character keep the bias of the remainder negligible.
fn spell(digest: &[u8], length: usize) -> String {
    let letter =
        |pair: &[u8; 2]| char::from(ALPHABET[usize::from(u16::from_be_bytes(*pair)) % ALPHABET.len()]);
    digest.as_chunks().0.iter().take(length).map(letter).collect()
}
