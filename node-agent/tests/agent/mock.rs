//! A small HTTP server on loopback, with or without TLS, that remembers what it was asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Such as `POST /v1/join`.
    pub route: String,
    /// In lower case.
    pub headers: Vec<String>,
    pub body: Value,
}

pub struct Mock {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Mock {
    pub fn start(
        tls: Option<Arc<ServerConfig>>,
        mut answer: impl FnMut(&Call) -> (u16, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let log = calls.clone();
        let mut answer = move |call: &Call| {
            log.lock().unwrap().push(call.clone());
            answer(call)
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that distrusts the certificate hangs up.
                let _ = match tls.clone() {
                    Some(tls) => {
                        converse(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &mut answer)
                    }
                    None => converse(stream, &mut answer),
                };
            }
        });
        Self { url, calls }
    }

    pub fn calls(&self, route: &str) -> Vec<Call> {
        self.calls.lock().unwrap().iter().filter(|call| call.route.contains(route)).cloned().collect()
    }
}

fn converse(stream: impl Read + Write, answer: &mut impl FnMut(&Call) -> (u16, String)) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head = stream.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let (request, headers) = head.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers: Vec<_> = headers.iter().map(|header| header.to_lowercase()).collect();
    let length = headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let route = request.trim_end_matches(" HTTP/1.1").to_owned();
    let (status, body) =
        answer(&Call { route, headers, body: serde_json::from_slice(&body).unwrap_or_default() });
    let reply =
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(reply.as_bytes())?;
    stream.get_mut().flush()
}

/// A new authority's certificate, and the TLS settings of a scaler that it vouches for.
pub fn authority() -> (String, Arc<ServerConfig>) {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, "test CA");
    let ca = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["join.slipway.internal".to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    (
        ca.pem(),
        Arc::new(config.with_no_client_auth().with_single_cert(vec![certificate.into()], key).unwrap()),
    )
}
