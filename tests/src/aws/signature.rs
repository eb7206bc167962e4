//! Signature Version 4, checked as AWS checks it. moto accepts any signature.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::{Credentials, REGION};
use crate::http::Call;

/// The service that the call is signed for, if it is signed correctly with these credentials.
pub fn verify<'a>(call: &'a Call, credentials: &Credentials) -> Option<&'a str> {
    let fields = call.header("authorization")?.strip_prefix("AWS4-HMAC-SHA256 ")?;
    let field = |name: &str| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
    let (key_id, scope) = field("Credential=")?.split_once('/')?;
    let [day, region, service, "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (signed, time) = (field("SignedHeaders=")?, call.header("x-amz-date")?);

    let line = |name| Some(format!("{name}:{}\n", call.header(name)?.trim()));
    let headers: String = signed.split(';').map(line).collect::<Option<_>>()?;
    let request = [&call.method, &call.path, &call.query, &headers, signed, &digest(&call.body)].join("\n");
    let to_sign = ["AWS4-HMAC-SHA256", time, scope, &digest(request.as_bytes())].join("\n");
    let secret = format!("AWS4{}", credentials.secret_key).into_bytes();
    let signature = scope.split('/').chain([to_sign.as_str()]).fold(secret, |key, part| mac(&key, part));

    let valid = key_id == credentials.key_id
        && call.header("x-amz-security-token") == Some(&credentials.session_token)
        && region == if service == "pricing" { "us-east-1" } else { REGION }
        && time.starts_with(day)
        && signed.split(';').any(|name| name == "host")
        && field("Signature=")? == hex::encode(signature);
    valid.then_some(service)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}
