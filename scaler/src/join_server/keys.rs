//! What the scaler's Secret holds: a certificate authority, and the key that signs tickets.
//!
//! Renewal keeps the authority's key and name. Agents trust a key and a name, so one that booted with
//! the old certificate accepts the new, and replicas need not switch at the same moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use sha2::Sha256;
use slipway_join::SERVER_NAME;
use x509_parser::pem::parse_x509_pem;

const CA_CERTIFICATE: &str = "ca.crt";
const CA_KEY: &str = "ca.key";
const TICKET_KEY: &str = "ticket.key";
const TICKET_KEY_BYTES: usize = 32;
const CA_NAME: &str = "Slipway join CA";

const fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

/// How far behind a new server's clock may be.
const BACKDATING: SignedDuration = days(30);
const CA_LIFETIME: SignedDuration = days(3650);
const CA_RENEWAL_MARGIN: SignedDuration = days(365);
/// A replica makes itself a new one daily, so this is how far ahead a server's clock may be.
const SERVING_LIFETIME: SignedDuration = days(30);

pub type SecretData = BTreeMap<String, ByteString>;

pub struct Keys {
    ca: String,
    ca_key: KeyPair,
    /// When the certificate is to be renewed. Never, if someone else issued it.
    renew_at: Option<Timestamp>,
    signer: Hmac<Sha256>,
}

impl Keys {
    pub fn generate(now: Timestamp) -> Result<SecretData> {
        let ca_key = KeyPair::generate()?;
        let entries = [
            (CA_CERTIFICATE, ca_certificate(&ca_key, now)?),
            (CA_KEY, ca_key.serialize_pem()),
            (TICKET_KEY, hex::encode(rand::random::<[u8; TICKET_KEY_BYTES]>())),
        ];
        Ok(entries.into_iter().map(|(name, text)| (name.to_owned(), ByteString(text.into_bytes()))).collect())
    }

    pub fn parse(data: &SecretData) -> Result<Self> {
        let bytes = |name| {
            data.get(name).map(|value| value.0.as_slice()).with_context(|| format!("it has no {name}"))
        };
        let text = |name| str::from_utf8(bytes(name)?).with_context(|| format!("{name} is not text"));
        let (ca, ticket_key) = (text(CA_CERTIFICATE)?, bytes(TICKET_KEY)?);
        ensure!(
            ticket_key.len() >= TICKET_KEY_BYTES,
            "{TICKET_KEY} is shorter than {TICKET_KEY_BYTES} bytes"
        );
        let ca_key = KeyPair::from_pem(text(CA_KEY)?)
            .ok()
            .with_context(|| format!("{CA_KEY} is not a PKCS #8 key"))?;
        let not_a_certificate = || format!("{CA_CERTIFICATE} is not a PEM certificate");
        let (_, pem) = parse_x509_pem(ca.as_bytes()).ok().with_context(not_a_certificate)?;
        let certificate = pem.parse_x509().ok().with_context(not_a_certificate)?;
        let belong_together = certificate.public_key().raw == ca_key.subject_public_key_info();
        ensure!(belong_together, "{CA_KEY} is not the key of {CA_CERTIFICATE}");
        let is_ours = certificate.subject().to_string() == format!("CN={CA_NAME}");
        let expiry = Timestamp::from_second(certificate.validity().not_after.timestamp()).ok();
        Ok(Self {
            renew_at: expiry.filter(|_| is_ours).map(|expiry| expiry - CA_RENEWAL_MARGIN),
            ca: ca.to_owned(),
            ca_key,
            signer: Hmac::new_from_slice(ticket_key)?,
        })
    }

    pub fn ca(&self) -> &str {
        &self.ca
    }

    /// Puts a new certificate into the data if the present one nears its end, and says whether it did.
    pub fn renew(&self, data: &mut SecretData, now: Timestamp) -> Result<bool> {
        let is_due = self.renew_at.is_some_and(|time| time <= now);
        if is_due {
            data.insert(
                CA_CERTIFICATE.to_owned(),
                ByteString(ca_certificate(&self.ca_key, now)?.into_bytes()),
            );
        }
        Ok(is_due)
    }

    /// A keyed hash of the parts. The first says what it is for, so that no two uses can collide.
    pub fn mac(&self, parts: &[&str]) -> Hmac<Sha256> {
        parts.iter().fold(self.signer.clone(), |mac, part| {
            mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        })
    }

    /// A new serving certificate, whose key never leaves this process.
    pub fn tls(&self, now: Timestamp) -> Result<Arc<ServerConfig>> {
        let mut parameters = parameters(SERVER_NAME, vec![SERVER_NAME.to_owned()], now, SERVING_LIFETIME)?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &Issuer::from_ca_cert_pem(&self.ca, &self.ca_key)?)?;
        slipway_providers::install_tls_provider();
        let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        // Agents never resume a session.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

fn ca_certificate(key: &KeyPair, now: Timestamp) -> Result<String> {
    let mut parameters = parameters(CA_NAME, Vec::new(), now, CA_LIFETIME)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters.self_signed(key)?.pem())
}

fn parameters(
    name: &str,
    hosts: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams> {
    let day = |time: Timestamp| {
        let date = time.to_zoned(TimeZone::UTC);
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.serial_number = Some(rand::random::<u64>().into());
    (parameters.not_before, parameters.not_after) = (day(now - BACKDATING), day(now + lifetime));
    Ok(parameters)
}
