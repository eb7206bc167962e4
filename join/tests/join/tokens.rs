use std::io::Read;

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use serde_json::Value;
use sha2::{Digest, Sha256};
use slipway_join::token::{Target, encode};
use slipway_join::{Distribution, Invalid, Secret};

type Authority = CertifiedIssuer<'static, KeyPair>;

const BOOTSTRAP_TOKEN: &str = "abcdef.0123456789abcdef";
const IN_2027: i64 = 1_800_000_000;
const IN_2033: i64 = 2_000_000_000;

fn authority(name: &str, issuer: Option<&Authority>) -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.not_after = date_time_ymd(2030, 1, 1);
    parameters.use_authority_key_identifier_extension = issuer.is_some();
    let key = KeyPair::generate().unwrap();
    match issuer {
        Some(issuer) => CertifiedIssuer::signed_by(parameters, key, issuer).unwrap(),
        None => CertifiedIssuer::self_signed(parameters, key).unwrap(),
    }
}

fn token(distribution: Distribution, ca: &str, time: i64) -> Result<String, Invalid> {
    let target = Target { distribution, server: "https://10.0.0.2:6443", ca };
    encode(target, &Secret::new(BOOTSTRAP_TOKEN), time).map(|token| token.expose().to_owned())
}

fn assert_pins(ca: &str, time: i64, hashed: impl AsRef<[u8]>) {
    let expected = format!("K10{}::{BOOTSTRAP_TOKEN}", hex::encode(Sha256::digest(hashed)));
    assert_eq!(token(Distribution::K3s, ca, time).unwrap(), expected);
    assert_eq!(token(Distribution::Rke2, ca, time).unwrap(), expected);
}

#[test]
fn one_certificate_is_pinned_by_the_files_exact_bytes() {
    let file = authority("k3s-server-ca", None).pem();
    assert_pins(&file, IN_2027, &file);
    assert_pins(file.trim_end(), IN_2027, file.trim_end());
}

#[test]
fn a_chain_is_pinned_by_the_root_that_its_first_certificate_leads_to() {
    let (root, namesake) = (authority("root", None), authority("root", None));
    let intermediate = authority("intermediate", Some(&root));
    let server = authority("k3s-server-ca", Some(&intermediate));
    let file = [&server, &namesake, &root, &intermediate].map(|each| each.pem()).concat();
    assert_pins(&file, IN_2027, root.der());
}

#[test]
fn a_broken_or_expired_chain_is_pinned_by_the_whole_file() {
    let (root, stranger) = (authority("root", None), authority("stranger", None));
    let server = authority("k3s-server-ca", Some(&root));
    let (broken, whole) = (server.pem() + &stranger.pem(), server.pem() + &root.pem());
    assert_pins(&broken, IN_2027, &broken);
    assert_pins(&whole, IN_2033, &whole);
}

#[test]
fn a_file_without_certificates_is_refused() {
    for file in ["", "text", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"] {
        assert!(token(Distribution::K3s, file, IN_2027).is_err(), "{file:?}");
    }
}

#[test]
fn a_k0s_token_is_a_packed_kubeconfig_with_the_names_that_k0s_looks_for() {
    let packed = BASE64_STANDARD.decode(token(Distribution::K0s, "the CA", IN_2027).unwrap()).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
    let kubeconfig: Value = serde_saphyr::from_str(&text).unwrap();
    let expected = [
        ("/clusters/0/name", "k0s"),
        ("/clusters/0/cluster/server", "https://10.0.0.2:6443"),
        ("/clusters/0/cluster/certificate-authority-data", "dGhlIENB"),
        ("/users/0/name", "kubelet-bootstrap"),
        ("/users/0/user/token", BOOTSTRAP_TOKEN),
        ("/contexts/0/context/user", "kubelet-bootstrap"),
        ("/current-context", "k0s"),
    ];
    for (pointer, value) in expected {
        assert_eq!(kubeconfig.pointer(pointer).unwrap(), value);
    }
}
