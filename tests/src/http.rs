//! The small HTTP server under every stand-in. Unlike a framework's, it can hang up without a reply.

use std::net::TcpListener;
use std::time::Instant;

use anyhow::Result;
use axum::body::Body;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

pub type Response = hyper::Response<Body>;

/// A request, read whole.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    /// As sent, without the question mark.
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
}

impl Call {
    async fn read(request: Request<Incoming>) -> Result<Self> {
        let (head, body) = request.into_parts();
        Ok(Self {
            at: Instant::now(),
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers,
            body: axum::body::to_bytes(Body::new(body), usize::MAX).await?,
        })
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    /// Whether this call fits a pattern such as `POST /servers` or `* /machines/*/status`, which is
    /// compared with the end of the path. A `*` stands for any method or for one segment.
    pub fn is(&self, pattern: &str) -> bool {
        let (method, path) = pattern.split_once(' ').unwrap_or((pattern, ""));
        let fits = |wanted: &str, actual: &str| wanted == "*" || wanted == actual;
        let mut actual = self.path.rsplit('/');
        let mut wanted = path.rsplit('/').filter(|segment| !segment.is_empty());
        fits(method, &self.method)
            && wanted.all(|wanted| actual.next().is_some_and(|actual| fits(wanted, actual)))
    }

    /// The body as JSON, null if it is not.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Every value of a query parameter.
    pub fn parameters(&self, name: &str) -> Vec<String> {
        let pairs = form_urlencoded::parse(self.query.as_bytes());
        pairs.filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.parameters(name).pop()
    }
}

pub fn reply(status: u16, content_type: &str, body: impl Into<Body>) -> Response {
    let response = hyper::Response::builder().status(status).header("content-type", content_type);
    response.body(body.into()).expect("the lab's statuses and content types are valid")
}

pub fn json_reply(status: u16, body: &Value) -> Response {
    reply(status, "application/json", body.to_string())
}

/// A task that ends when this is dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Listens on loopback until dropped.
pub struct Listener {
    url: String,
    _accepting: Task,
}

impl Listener {
    /// Serves on `port`, or on any if it is 0. When `handle` fails, the connection closes with no reply.
    pub fn start<H, F>(port: u16, tls: Option<TlsAcceptor>, handle: H) -> Result<Self>
    where
        H: Fn(Call) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        let listener = TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let accepting = Task::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    connections.spawn(serve(stream, tls.clone(), handle.clone()));
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { url, _accepting: accepting })
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

async fn serve<F>(
    stream: tokio::net::TcpStream,
    tls: Option<TlsAcceptor>,
    handle: impl Fn(Call) -> F,
) -> Result<()>
where
    F: Future<Output = Result<Response>>,
{
    stream.set_nodelay(true)?;
    let service = service_fn(|request| async { handle(Call::read(request).await?).await });
    let http = http1::Builder::new();
    match tls {
        Some(tls) => http.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?,
        None => http.serve_connection(TokioIo::new(stream), service).await?,
    }
    Ok(())
}
