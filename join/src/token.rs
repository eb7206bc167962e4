//! Wraps a Kubernetes bootstrap token the way each distribution expects it.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use sha2::{Digest, Sha256};
use x509_parser::prelude::{ASN1Time, ParsedExtension, Pem, X509Certificate};

use crate::{Distribution, Invalid, Secret};

/// The cluster that a token leads to.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub distribution: Distribution,
    pub server: &'a str,
    /// The server CA's PEM file, byte for byte.
    pub ca: &'a str,
}

/// Encodes the bootstrap token `id.secret`. The time decides which certificates of a chain count.
pub fn encode(target: Target<'_>, bootstrap_token: &Secret, unix_time: i64) -> Result<Secret, Invalid> {
    let token = bootstrap_token.expose();
    Ok(Secret::new(match target.distribution {
        Distribution::K3s | Distribution::Rke2 => format!("K10{}::{token}", ca_hash(target.ca, unix_time)?),
        Distribution::K0s => {
            packed_kubeconfig(target, token).map_err(|error| Invalid::new("token", error.to_string()))?
        }
    }))
}

/// k0s looks its cluster, context and user up by these very names.
fn packed_kubeconfig(target: Target<'_>, token: &str) -> std::io::Result<String> {
    let cluster =
        json!({ "server": target.server, "certificate-authority-data": STANDARD.encode(target.ca) });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "k0s", "cluster": cluster }],
        "users": [{ "name": "kubelet-bootstrap", "user": { "token": token } }],
        "contexts": [{ "name": "k0s", "context": { "cluster": "k0s", "user": "kubelet-bootstrap" } }],
        "current-context": "k0s",
    });
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(kubeconfig.to_string().as_bytes())?;
    Ok(STANDARD.encode(packer.finish()?))
}

/// The hash that k3s pins: of the root's DER if the file holds a chain, else of the file itself.
fn ca_hash(ca: &str, unix_time: i64) -> Result<String, Invalid> {
    let unreadable = || Invalid::new("cluster CA", "is not a PEM file of certificates");
    let blocks: Vec<Pem> =
        Pem::iter_from_buffer(ca.as_bytes()).collect::<Result<_, _>>().map_err(|_| unreadable())?;
    let certificates = blocks.iter().filter(|block| block.label == "CERTIFICATE").map(Pem::parse_x509);
    let certificates: Vec<_> = certificates.collect::<Result<_, _>>().map_err(|_| unreadable())?;
    let (first, others) = certificates.split_first().ok_or_else(unreadable)?;
    let is_current = |certificate: &&X509Certificate<'_>| {
        ASN1Time::from_timestamp(unix_time).is_ok_and(|now| certificate.validity().is_valid_at(now))
    };
    let issuers = others.iter().filter(is_current).filter(|certificate| certificate.is_ca()).collect();
    let root = Some(first).filter(is_current).and_then(|first| root_above(first, issuers));
    Ok(hex::encode(Sha256::digest(root.map_or(ca.as_bytes(), X509Certificate::as_raw))))
}

fn root_above<'a, 'der>(
    certificate: &X509Certificate<'_>,
    candidates: Vec<&'a X509Certificate<'der>>,
) -> Option<&'a X509Certificate<'der>> {
    // Each candidate is tried once on a path, so certificates that sign each other end the search.
    let (issuers, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|candidate| {
        candidate.subject() == certificate.issuer()
            && certificate.verify_signature(Some(candidate.public_key())).is_ok()
    });
    let root = issuers.iter().copied().find(|issuer| is_root(issuer));
    root.or_else(|| issuers.iter().find_map(|issuer| root_above(issuer, rest.clone())))
}

fn is_root(certificate: &X509Certificate<'_>) -> bool {
    let (mut authority, mut subject) = (None, None);
    for extension in certificate.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::AuthorityKeyIdentifier(id) => authority = id.key_identifier.as_ref(),
            ParsedExtension::SubjectKeyIdentifier(id) => subject = Some(id),
            _ => {}
        }
    }
    authority.is_none() || authority == subject
}
