//! Which cluster and which scaler this is. Pools, Machines and servers carry both.

use anyhow::Context;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use sha2::{Digest, Sha256};

const MAX_LABEL_LENGTH: usize = 63;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    /// The UID of the `kube-system` namespace.
    pub cluster: String,
    /// Names the Lease, in a form that fits a label.
    pub scaler: String,
    pub namespace: String,
    pub lease: String,
}

impl Identity {
    pub fn new(cluster: String, namespace: &str, lease: &str) -> Self {
        let mut scaler = format!("{namespace}.{lease}");
        if scaler.len() > MAX_LABEL_LENGTH {
            let digest = hex::encode(&Sha256::digest(&scaler)[..4]);
            scaler.truncate(scaler.floor_char_boundary(MAX_LABEL_LENGTH - digest.len()));
            scaler.push_str(&digest);
        }
        Self { cluster, scaler, namespace: namespace.to_owned(), lease: lease.to_owned() }
    }

    pub async fn discover(client: &Client, namespace: &str, lease: &str) -> anyhow::Result<Self> {
        let system = Api::<Namespace>::all(client.clone()).get("kube-system").await;
        let system =
            system.context("cannot read the kube-system namespace, whose UID is the cluster's ID")?;
        let cluster = system.metadata.uid.context("the kube-system namespace has no UID")?;
        Ok(Self::new(cluster, namespace, lease))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lease_names_still_fit_a_label_and_stay_distinct() {
        let scaler = |suffix| {
            Identity::new(String::new(), "kube-system", &format!("{}{suffix}", "x".repeat(80))).scaler
        };
        assert_eq!(scaler("a").len(), 63);
        assert_ne!(scaler("a"), scaler("b"));
    }
}
