//! A proxy in front of the API server that records calls, injects faults and slows or drops watches.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use futures::StreamExt;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::ControlPlane;
use crate::faults::Traffic;
use crate::http::{Call, Listener, Response, Task, json_reply};

pub struct ApiProxy {
    upstream: Arc<Upstream>,
    listener: Listener,
}

struct Upstream {
    url: String,
    client: reqwest::Client,
    traffic: Traffic,
    lags: Mutex<Vec<(&'static str, Duration)>>,
    hang_up: watch::Sender<()>,
    silenced: watch::Sender<&'static str>,
}

impl ApiProxy {
    /// It presents the API server's certificate and passes bearer tokens on.
    pub fn start(plane: &ControlPlane) -> Result<Self> {
        let upstream = Arc::new(Upstream {
            url: plane.url(),
            client: plane.http_client()?,
            traffic: Traffic::default(),
            lags: Mutex::default(),
            hang_up: watch::Sender::new(()),
            silenced: watch::Sender::new(""),
        });
        let chain = vec![CertificateDer::from_pem_file(plane.file("serving.crt"))?];
        let key = PrivateKeyDer::from_pem_file(plane.file("serving.key"))?;
        let provider = CryptoProvider::get_default().context("there is no TLS provider")?.clone();
        let tls =
            rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let tls = tls.with_no_client_auth().with_single_cert(chain, key)?;
        let shared = upstream.clone();
        let listener =
            Listener::start(0, Some(Arc::new(tls).into()), move |call| shared.clone().handle(call))?;
        Ok(Self { upstream, listener })
    }

    pub fn url(&self) -> &str {
        self.listener.url()
    }

    pub fn traffic(&self) -> &Traffic {
        &self.upstream.traffic
    }

    /// From now on, events of a resource such as `machines` arrive this much later, still in order.
    pub fn lag_watches(&self, resource: &'static str, lag: Duration) {
        self.upstream.lags.lock().unwrap().push((resource, lag));
    }

    /// The watches of a resource that are open now send nothing more and never end, as when an API server's machine dies.
    pub fn silence_watches(&self, resource: &'static str) {
        self.upstream.silenced.send_replace(resource);
    }

    /// Breaks every open watch.
    pub fn drop_watches(&self) {
        self.upstream.hang_up.send_replace(());
    }
}

impl Upstream {
    async fn handle(self: Arc<Self>, call: Call) -> Result<Response> {
        let refuse = |code, reason| {
            let status = json!({
                "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason,
            });
            json_reply(code, &status)
        };
        self.traffic.pass(&call, refuse, self.clone().forward(&call)).await
    }

    async fn forward(self: Arc<Self>, call: &Call) -> Result<Response> {
        let mut headers = call.headers.clone();
        headers.remove("host");
        let request =
            self.client.request(call.method.parse()?, format!("{}{}?{}", self.url, call.path, call.query));
        let answer = request.headers(headers).body(call.body.clone()).send().await?;
        let mut response = hyper::Response::builder().status(answer.status());
        for (name, value) in answer.headers().iter().filter(|(name, _)| *name != "transfer-encoding") {
            response = response.header(name, value);
        }
        let body = match call.parameter("watch") {
            Some(_) => self.relay(call.path.clone(), answer),
            None => Body::from_stream(answer.bytes_stream()),
        };
        Ok(response.body(body)?)
    }

    fn relay(self: Arc<Self>, path: String, answer: reqwest::Response) -> Body {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (mut hang_up, mut silenced) = (self.hang_up.subscribe(), self.silenced.subscribe());
        let reader = Task::spawn(async move {
            let mut chunks = answer.bytes_stream();
            loop {
                let chunk = tokio::select! {
                    _ = hang_up.changed() => Some(Err(anyhow::anyhow!("the watch is dropped"))),
                    _ = silenced.changed() => {
                        if path.ends_with(*silenced.borrow()) {
                            std::future::pending::<()>().await;
                        }
                        continue;
                    }
                    chunk = chunks.next() => chunk.map(|chunk| Ok(chunk?)),
                };
                let Some(chunk) = chunk else { break };
                let _ = sender.send((Instant::now() + self.lag(&path), chunk));
            }
        });
        Body::from_stream(futures::stream::unfold((receiver, reader), |(mut receiver, reader)| async move {
            let (due, chunk) = receiver.recv().await?;
            tokio::time::sleep_until(due).await;
            Some((chunk, (receiver, reader)))
        }))
    }

    fn lag(&self, path: &str) -> Duration {
        let lags = self.lags.lock().unwrap();
        lags.iter().rfind(|(resource, _)| path.ends_with(resource)).map_or(Duration::ZERO, |(_, lag)| *lag)
    }
}
