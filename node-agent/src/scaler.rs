//! The agent's side of the join port.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use http::{Request, header};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::de::{DeserializeOwned, IgnoredAny};
use slipway_join::text::json_problem;
use slipway_join::{
    BootFile, JOIN_PATH, JoinReply, JoinRequest, MAX_REPLY_BYTES, PING_PATH, REPORT_PATH, Refusal, Report,
    ReportReply,
};
use tokio_rustls::TlsConnector;

use crate::client;

pub struct Scaler {
    urls: Vec<String>,
    tls: TlsConnector,
    /// The URL that answered last, which is tried first.
    preferred: Cell<usize>,
}

impl Scaler {
    pub fn new(boot: &BootFile) -> Result<Self> {
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(CertificateDer::pem_slice_iter(boot.ca.as_bytes()).flatten());
        ensure!(!authorities.is_empty(), "the boot file's ca holds no PEM certificate");
        let config = ClientConfig::builder_with_provider(client::crypto().into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(authorities)
            .with_no_client_auth();
        Ok(Self { urls: boot.scalers.clone(), tls: Arc::new(config).into(), preferred: Cell::new(0) })
    }

    pub async fn join(&self, request: &JoinRequest) -> Result<JoinReply> {
        self.post(JOIN_PATH, &serde_json::to_string(request)?).await
    }

    pub async fn report(&self, report: &Report) -> Result<ReportReply> {
        self.post(REPORT_PATH, &serde_json::to_string(report)?).await
    }

    pub async fn ping(&self, url: &str) -> Result<()> {
        self.exchange::<IgnoredAny>(url, PING_PATH, None).await.map(drop)
    }

    /// Tries each URL until a scaler answers. A [`Refusal`] is an answer.
    async fn post<T: DeserializeOwned>(&self, path: &str, body: &str) -> Result<T> {
        let mut failures = Vec::new();
        for (index, url) in
            self.urls.iter().enumerate().cycle().skip(self.preferred.get()).take(self.urls.len())
        {
            match self.exchange(url, path, Some(body)).await {
                Err(error) if !error.is::<Refusal>() => failures.push(format!("{url}: {error:#}")),
                answer => {
                    self.preferred.set(index);
                    return answer;
                }
            }
        }
        Err(anyhow!("cannot reach the scaler at {}", failures.join("; nor at ")))
    }

    async fn exchange<T: DeserializeOwned>(&self, url: &str, path: &str, body: Option<&str>) -> Result<T> {
        let request = match body {
            Some(body) => {
                Request::post(path).header(header::CONTENT_TYPE, "application/json").body(body.to_owned())
            }
            None => Request::get(path).body(String::new()),
        };
        let (status, body) = client::send(url, Some(&self.tls), request?, MAX_REPLY_BYTES).await?;
        if !status.is_success() {
            let refusal = serde_json::from_slice::<Refusal>(&body);
            return Err(refusal.map_or_else(|_| anyhow!("it answered {status}"), anyhow::Error::new));
        }
        serde_json::from_slice(&body)
            .map_err(|error| anyhow!("its answer is malformed: {}", json_problem(&error)))
    }
}
