//! A caller at the join port that is not the agent.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Lab, Scaler, merge};
use crate::hetzner::Server;
use crate::{Object, tools};

const SERVER_NAME: &str = "join.slipway.internal";

/// Someone who has read a server's user data, as any pod on it can.
pub struct JoinClient {
    /// Trusts the CA in the user data.
    pub client: reqwest::Client,
    origin: String,
    pub request: Value,
}

impl JoinClient {
    pub async fn of(lab: &Lab, scaler: &Scaler, server: &Server) -> Result<Self> {
        let recorded = |machine: &Object| machine.text("/status/providerID") == server.provider_id();
        lab.await_object("Machine", &server.name, "records its server", recorded).await?;
        let user_data: Value = serde_saphyr::from_str(&server.user_data)?;
        let boot: Value =
            serde_json::from_str(user_data["write_files"][0]["content"].as_str().context("no file")?)?;
        let ca = reqwest::Certificate::from_pem_bundle(boot["ca"].as_str().context("no CA")?.as_bytes())?;
        let address = SocketAddr::from(([127, 0, 0, 1], scaler.join_port()));
        let client = tools::http_client().tls_certs_only(ca).resolve(SERVER_NAME, address).build()?;
        let caller = json!({
            "machine": boot["machine"], "ticket": boot["ticket"], "nonce": "1".repeat(64), "instanceId": server.id.to_string(),
        });
        let capabilities = [lab.distribution().to_string(), "private-network".into()];
        let request = json!({"caller": caller, "agentVersion": "0.1.0", "capabilities": capabilities});
        Ok(Self { client, origin: format!("https://{SERVER_NAME}:{}", address.port()), request })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// Asks to join, with `changes` to the caller. Returns `Granted` or the reason of the refusal.
    pub async fn ask(&self, changes: Value) -> Result<String> {
        let reply = self.post("/v1/join", json!({"caller": changes})).await?;
        let granted = reply["worker"]["token"].is_string().then_some("Granted");
        Ok(granted.or(reply["reason"].as_str()).context("neither a token nor a reason")?.to_owned())
    }

    /// Sends the request with `changes` merged into it, and returns the answer.
    pub async fn post(&self, path: &str, changes: Value) -> Result<Value> {
        let request = merge(self.request.clone(), changes);
        Ok(self.client.post(self.url(path)).json(&request).send().await?.json().await?)
    }
}
