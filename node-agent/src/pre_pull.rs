//! Pulls a pool's images while the node joins. It asks the container runtime as the kubelet does, through the
//! CRI, so that the pool's mirrors and logins apply on every distribution.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{HeaderMap, Request, header};
use prost::Message;
use tokio::net::UnixStream;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::one_line;

const PULL_IMAGE: &str = "http://localhost/runtime.v1.ImageService/PullImage";
const PULL_TIMEOUT: Duration = Duration::from_mins(30);
const SOCKET_PAUSE: Duration = Duration::from_millis(200);

pub struct PrePull {
    task: JoinHandle<()>,
    joining: oneshot::Sender<()>,
}

impl PrePull {
    /// Pulls one image after another once the runtime listens. A failure is only logged: the kubelet pulls
    /// whatever is missing.
    pub fn start(socket: PathBuf, images: Vec<String>) -> Self {
        let (joining, mut joined) = oneshot::channel();
        let task = tokio::spawn(async move {
            for image in &images {
                let outcome = loop {
                    let is_joining = joined.try_recv() == Err(TryRecvError::Empty);
                    match pull(&socket, image).await {
                        // The runtime is not up yet, or was restarted.
                        Err(_) if is_joining => sleep(SOCKET_PAUSE).await,
                        outcome => break outcome.flatten(),
                    }
                };
                match outcome {
                    Ok(()) => eprintln!("pulled {image}"),
                    Err(error) => eprintln!("cannot pull {image}: {}", one_line(&error)),
                }
            }
        });
        Self { task, joining }
    }

    /// For when the node has joined: a runtime that does not listen by then never will.
    pub async fn finish(self) {
        drop(self.joining);
        let _ = self.task.await;
    }
}

/// The outer error is the connection's, the inner one the runtime's own answer.
async fn pull(socket: &Path, image: &str) -> Result<Result<()>> {
    let stream = UnixStream::connect(socket).await;
    let stream = stream.with_context(|| format!("no container runtime listens at {}", socket.display()))?;
    let Ok(status) = timeout(PULL_TIMEOUT, call(stream, pull_request(image)?)).await else {
        return Ok(Err(anyhow::anyhow!("it did not finish in time")));
    };
    Ok(require_success(&status?))
}

/// A `PullImageRequest` in gRPC's frame. Its field 1 is an `ImageSpec`, whose field 1 is the name; prost encodes
/// a string or bytes as a message of just that field.
fn pull_request(image: &str) -> Result<Vec<u8>> {
    let message = image.to_owned().encode_to_vec().encode_to_vec();
    Ok([&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat())
}

/// Returns the fields that hold the call's status.
async fn call(stream: UnixStream, frame: Vec<u8>) -> Result<HeaderMap> {
    let (sender, connection) = h2::client::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::post(PULL_IMAGE)
        .header(header::CONTENT_TYPE, "application/grpc")
        .header(header::TE, "trailers");
    let (response, mut body) = sender.ready().await?.send_request(request.body(())?, false)?;
    body.send_data(frame.into(), true)?;
    let (head, mut body) = response.await?.into_parts();
    while body.data().await.transpose()?.is_some() {}
    // A call that fails at once has its status among the headers.
    Ok(body.trailers().await?.unwrap_or(head.headers))
}

fn require_success(status: &HeaderMap) -> Result<()> {
    let field = |name| status.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    ensure!(field("grpc-status") == "0", "{} (gRPC status {})", field("grpc-message"), field("grpc-status"));
    Ok(())
}
