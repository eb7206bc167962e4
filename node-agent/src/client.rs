//! One HTTP request on a connection of its own. There are no proxies, redirects or system roots, so the
//! agent talks to nobody but the address that it is given.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use slipway_join::SERVER_NAME;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

// Deprecated for lacking post-quantum key exchange, but the alternative needs CMake for every target.
#[allow(deprecated)]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Sends the request to `origin`, and returns the status and a body of at most `limit` bytes. With TLS,
/// the origin only says where to connect: the certificate must bear the scaler's fixed name.
pub async fn send(
    origin: &str,
    tls: Option<&TlsConnector>,
    mut request: Request<String>,
    limit: usize,
) -> Result<(StatusCode, Vec<u8>)> {
    let uri: Uri = origin.parse()?;
    let authority = uri.authority().context("the URL names no host")?;
    request.headers_mut().insert(header::HOST, authority.as_str().parse()?);
    let address = (
        authority.host().trim_matches(['[', ']']),
        uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 }),
    );
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address))
        .await
        .map_err(|_| anyhow!("connecting timed out"))??;
    stream.set_nodelay(true)?;
    let answer = async {
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(tls.connect(ServerName::try_from(SERVER_NAME)?, stream).await?),
            None => Box::new(stream),
        };
        converse(stream, request, limit).await
    };
    timeout(ANSWER_TIMEOUT, answer).await.map_err(|_| anyhow!("no answer came"))?
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn converse(
    stream: Box<dyn Stream>,
    request: Request<String>,
    limit: usize,
) -> Result<(StatusCode, Vec<u8>)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // It ends when the sender is dropped, and its errors reach the sender too.
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, limit)
        .collect()
        .await
        .map_err(|error| anyhow!("cannot read the answer: {error}"))?;
    Ok((head.status, body.to_bytes().into()))
}
