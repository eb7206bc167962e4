//! What the agent's two HTTP clients have in common.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Certificate, ClientBuilder, Response, redirect};
use rustls::crypto::CryptoProvider;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

// Deprecated for lacking post-quantum key exchange, but the alternative needs a C toolchain for
// every target and doubles the agent's size.
#[allow(deprecated)]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A client that trusts these authorities alone and talks to nobody but the address it is given.
pub fn client(authorities: Vec<Certificate>) -> ClientBuilder {
    // Fails only once a provider is installed.
    let _ = crypto().install_default();
    reqwest::Client::builder()
        .tls_certs_only(authorities)
        .no_proxy()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
}

pub async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        ensure!(body.len() + chunk.len() <= limit, "the answer is over {limit} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
