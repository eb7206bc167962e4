//! The join port: TLS, then one small HTTP request a connection. It may face the internet.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use governor::clock::MonotonicClock;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde_json::json;
use slipway_join::text::json_problem;
use slipway_join::{Caller, JOIN_PATH, JoinRequest, MAX_REQUEST_BYTES, PING_PATH, REPORT_PATH, Report};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::admission::Refused;
use super::agent_request::AgentRequest;
use super::connection_limiter::{ConnectionLimiter, Slot};
use super::key_store::ServingKeys;
use super::server::JoinServer;

/// For the handshake, the header and the body together.
const TIME_TO_SHOW_A_TICKET: Duration = Duration::from_secs(10);
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);
/// The least that hyper allows.
const MAX_HEADER_BYTES: usize = 8192;
const BACKLOG: u32 = 1024;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn serve(socket: TcpListener, join: Arc<JoinServer>) {
    let limiter = ConnectionLimiter::new(MonotonicClock);
    loop {
        let Ok((stream, peer)) = socket.accept().await else {
            // Out of file descriptors, most likely, until a connection ends.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        match (join.key_store.serving(), limiter.admit(peer.ip())) {
            (Some(serving), Some(slot)) => {
                let connection = AgentConnection {
                    join: join.clone(),
                    serving,
                    slot,
                    peer: peer.ip(),
                    ticket_shown: Notify::new(),
                };
                tokio::spawn(connection.run(stream));
                // Lets the evicted close before more come in.
                tokio::task::yield_now().await;
            }
            _ => join.requests.count("TurnedAway"),
        }
    }
}

struct AgentConnection {
    join: Arc<JoinServer>,
    serving: ServingKeys,
    slot: Slot,
    peer: IpAddr,
    ticket_shown: Notify,
}

impl AgentConnection {
    async fn run(self, stream: TcpStream) {
        let out_of_time = async {
            if timeout(TIME_TO_SHOW_A_TICKET, self.ticket_shown.notified()).await.is_ok() {
                sleep(TIME_TO_ANSWER).await;
            }
        };
        tokio::select! {
            () = self.slot.evicted() => self.join.requests.count("Evicted"),
            () = out_of_time => self.join.requests.count("TimedOut"),
            served = self.serve_https(stream) => if served.is_none() { self.join.requests.count("Broken") },
        }
    }

    async fn serve_https(&self, stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let stream = TlsAcceptor::from(self.serving.tls.clone()).accept(stream).await.ok()?;
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
        http.serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<String> {
        let (status, body) = match self.route(request).await {
            Ok((outcome, body)) => {
                self.join.requests.count(outcome);
                (200, body)
            }
            Err(refused) => {
                let body = refused.body();
                self.join.requests.count(&body.reason);
                (refused.status(), json!(body))
            }
        };
        let mut response = Response::new(body.to_string());
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
        response
    }

    /// The answers are boxed, so that a connection without a ticket is not given the memory for one.
    async fn route(&self, request: Request<Incoming>) -> Result<(&'static str, serde_json::Value), Refused> {
        let (head, body) = request.into_parts();
        match (head.method, head.uri.path()) {
            (Method::GET, PING_PATH) => Ok(("Pinged", json!({}))),
            (Method::POST, JOIN_PATH) => {
                let request: JoinRequest = read(body).await?;
                Ok(("Granted", json!(Box::pin(self.authenticate(&request.caller)?.join(&request)).await?)))
            }
            (Method::POST, REPORT_PATH) => {
                let report: Report = read(body).await?;
                Ok(("Reported", json!(Box::pin(self.authenticate(&report.caller)?.report(&report)).await?)))
            }
            _ => Err(Refused::NotFound),
        }
    }

    fn authenticate<'a>(&'a self, caller: &'a Caller) -> Result<AgentRequest<'a>, Refused> {
        let request = AgentRequest::begin(&self.join, &self.serving.keys, caller, self.peer)?;
        self.slot.mark_authenticated();
        self.ticket_shown.notify_one();
        Ok(request)
    }
}

async fn read<T: DeserializeOwned>(body: Incoming) -> Result<T, Refused> {
    if body.size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(Refused::TooLarge);
    }
    // Copied piece by piece, as each piece would otherwise hold on to a whole buffer.
    let (mut body, mut bytes) = (Limited::new(body, MAX_REQUEST_BYTES), Vec::new());
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => return Err(Refused::TooLarge),
            Err(_) => return Err(Refused::Malformed("the body was cut short".to_owned())),
        }
    }
    serde_json::from_slice(&bytes).map_err(|error| Refused::Malformed(json_problem(&error)))
}

impl JoinServer {
    /// Opens the join port. The future answers agents and keeps the keys current; it never ends.
    pub async fn listen(self: &Arc<Self>) -> anyhow::Result<impl Future<Output = ()> + use<>> {
        let address = self.arguments.join_listen;
        let socket =
            bind(address).with_context(|| format!("cannot listen on {address}; change --join-listen"))?;
        self.key_store.allow_writes();
        let join = self.clone();
        Ok(async move {
            tokio::join!(join.key_store.keep_current(), serve(socket, join.clone()));
        })
    }
}
