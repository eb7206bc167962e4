//! The agent's side of the join port.

use std::cell::Cell;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Certificate, Url};
use serde::de::{DeserializeOwned, IgnoredAny};
use slipway_join::text::json_problem;
use slipway_join::{
    BootFile, JOIN_PATH, JoinReply, JoinRequest, MAX_REPLY_BYTES, PING_PATH, REPORT_PATH, Refusal, Report,
    ReportReply, SERVER_NAME,
};

use crate::http;

pub struct Scaler {
    urls: Vec<String>,
    authorities: Vec<Certificate>,
    /// The URL that answered last, which is tried first.
    preferred: Cell<usize>,
}

impl Scaler {
    pub fn new(boot: &BootFile) -> Result<Self> {
        let authorities = Certificate::from_pem_bundle(boot.ca.as_bytes()).unwrap_or_default();
        ensure!(!authorities.is_empty(), "the boot file's ca holds no PEM certificate");
        Ok(Self { urls: boot.scalers.clone(), authorities, preferred: Cell::new(0) })
    }

    pub async fn join(&self, request: &JoinRequest) -> Result<JoinReply> {
        self.post(JOIN_PATH, &serde_json::to_vec(request)?).await
    }

    pub async fn report(&self, report: &Report) -> Result<ReportReply> {
        self.post(REPORT_PATH, &serde_json::to_vec(report)?).await
    }

    pub async fn ping(&self, url: &str) -> Result<()> {
        self.exchange::<IgnoredAny>(url, PING_PATH, None).await.map(drop)
    }

    /// Tries each URL until a scaler answers. A [`Refusal`] is an answer.
    async fn post<T: DeserializeOwned>(&self, path: &str, body: &[u8]) -> Result<T> {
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

    async fn exchange<T: DeserializeOwned>(&self, url: &str, path: &str, body: Option<&[u8]>) -> Result<T> {
        let mut url = Url::parse(url)?.join(path)?;
        // The URL says where to connect; the certificate must bear the fixed name. An address
        // needs no DNS.
        let addresses =
            url.socket_addrs(|| None).context("cannot look up the host; name the scaler by its address")?;
        url.set_host(Some(SERVER_NAME))?;
        let client =
            http::client(self.authorities.clone()).resolve_to_addrs(SERVER_NAME, &addresses).build()?;
        let request = match body {
            Some(body) => client.post(url).header("Content-Type", "application/json").body(body.to_vec()),
            None => client.get(url),
        };
        // The outer errors only repeat the fixed name, which would send a reader looking for it in DNS.
        let response = request.send().await.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
        let status = response.status();
        let body = http::body(response, MAX_REPLY_BYTES).await?;
        if !status.is_success() {
            let refusal = serde_json::from_slice::<Refusal>(&body);
            return Err(refusal.map_or_else(|_| anyhow!("it answered {status}"), anyhow::Error::new));
        }
        serde_json::from_slice(&body)
            .map_err(|error| anyhow!("its answer is malformed: {}", json_problem(&error)))
    }
}
