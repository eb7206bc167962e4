//! TLS bootstrap: a token buys a node certificate from the real API server.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::*;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::Api;
use kube::api::PostParams;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::json;

use crate::ControlPlane;
use crate::control_plane::{connect, kubeconfig};

/// A node's certificate and key, as PEM.
pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    pub async fn client(&self, plane: &ControlPlane) -> Result<kube::Client> {
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(&self.certificate),
            "client-key-data": BASE64_STANDARD.encode(&self.key),
        });
        connect(kubeconfig(&plane.url(), plane.ca_pem(), user)).await
    }
}

pub async fn request_certificate(plane: &ControlPlane, token: &str, node: &str) -> Result<Credentials> {
    let key = KeyPair::generate()?;
    let mut subject = CertificateParams::default();
    subject.distinguished_name = DistinguishedName::new();
    subject.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    subject.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let request = serde_json::from_value(json!({
        "metadata": {"generateName": "node-csr-"},
        "spec": {
            "request": BASE64_STANDARD.encode(subject.serialize_request(&key)?.pem()?),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        },
    }))?;

    let requests = Api::<CertificateSigningRequest>::all(plane.api_as(token).await?.client);
    let created = requests.create(&PostParams::default(), &request).await;
    let name = created.context("cannot request a node certificate")?.metadata.name.unwrap_or_default();
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if let Some(issued) = requests.get(&name).await?.status.and_then(|status| status.certificate) {
            return Ok(Credentials { certificate: String::from_utf8(issued.0)?, key: key.serialize_pem() });
        }
    }
}
