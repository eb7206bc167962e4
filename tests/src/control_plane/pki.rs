use std::fs;
use std::path::Path;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

/// Writes the cluster's CA, the API server's certificate and the service account key. Returns the CA's PEM.
pub fn generate(directory: &Path) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "lab-ca");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut serving =
        CertificateParams::new(["127.0.0.1", "localhost", crate::guest::HOST].map(String::from))?;
    serving.distinguished_name.push(DnType::CommonName, "kube-apiserver");
    serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let serving_key = KeyPair::generate()?;
    let accounts_key = KeyPair::generate()?;

    for (file, pem) in [
        ("ca.crt", authority.pem()),
        ("ca.key", authority.key().serialize_pem()),
        ("serving.crt", serving.signed_by(&serving_key, &authority)?.pem()),
        ("serving.key", serving_key.serialize_pem()),
        ("accounts.pub", accounts_key.public_key_pem()),
        ("accounts.key", accounts_key.serialize_pem()),
    ] {
        fs::write(directory.join(file), pem)?;
    }
    Ok(authority.pem())
}
