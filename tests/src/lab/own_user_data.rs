//! User data that joins without the agent, as people write it for cluster-autoscaler.

use std::io::Write;

use anyhow::Result;
use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Lab;
use crate::host::programs;
use crate::{Distribution, Kubernetes};

impl Lab {
    /// Makes a bootstrap token that never expires, and a cloud-config that joins with it. `labels` is a
    /// list such as `a=b,c=d`.
    pub async fn own_user_data(&self, labels: &str) -> Result<String> {
        let (server, ca_pem) = (&self.plane.join_url(), self.plane.ca_pem());
        let join = ScriptedJoin { api: &self.api, distribution: self.distribution(), server, ca_pem };
        Ok(format!("#cloud-config\n{}\n", join.cloud_config(labels).await?))
    }
}

/// The cluster that such user data joins.
pub struct ScriptedJoin<'a> {
    pub api: &'a Kubernetes,
    pub distribution: Distribution,
    pub server: &'a str,
    pub ca_pem: &'a str,
}

impl ScriptedJoin<'_> {
    /// See [`Lab::own_user_data`].
    pub async fn cloud_config(&self, labels: &str) -> Result<Value> {
        let (id, secret) = (hex::encode(rand::random::<[u8; 3]>()), hex::encode(rand::random::<[u8; 8]>()));
        let token = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
            "stringData": {"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true"},
        });
        self.api.apply(token).await?;

        let (token, distribution) = (format!("{id}.{secret}"), self.distribution);
        let mut commands = Vec::new();
        let file = if distribution == Distribution::K0s {
            commands.push(format!("k0s install worker --token-file=/etc/k0s/token --labels={labels}"));
            commands.push("systemctl daemon-reload".into());
            json!({"path": "/etc/k0s/token", "content": self.k0s_token(&token)?})
        } else {
            let token = format!("K10{}::{token}", hex::encode(Sha256::digest(self.ca_pem)));
            let config = json!({"server": self.server, "token": token, "node-label": labels});
            json!({"path": format!("/etc/rancher/{distribution}/config.yaml"), "content": config.to_string()})
        };
        commands.extend(
            ["enable", "start --no-block"]
                .map(|verb| format!("systemctl {verb} {}", programs::unit(distribution))),
        );
        let commands: Vec<Vec<_>> = commands.iter().map(|command| command.split(' ').collect()).collect();
        Ok(json!({"write_files": [file], "runcmd": commands}))
    }

    fn k0s_token(&self, token: &str) -> Result<String> {
        let ca = BASE64_STANDARD.encode(self.ca_pem);
        let kubeconfig = json!({
            "clusters": [{"name": "k0s", "cluster": {"server": self.server, "certificate-authority-data": ca}}],
            "users": [{"name": "kubelet-bootstrap", "user": {"token": token}}],
            "contexts": [{"name": "k0s", "context": {"cluster": "k0s", "user": "kubelet-bootstrap"}}],
            "current-context": "k0s",
        });
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(kubeconfig.to_string().as_bytes())?;
        Ok(BASE64_STANDARD.encode(gzip.finish()?))
    }
}
