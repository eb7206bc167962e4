//! What reqsign's credential chain needs of its host: files, variables, HTTP, commands and hashes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use axum::body::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use reqsign::crypto::CryptoProvider;
use reqsign::{CommandExecute, CommandOutput, Context, Env, Error, FileRead, HttpSend, OsEnv, Result};
use sha2::{Digest, Sha256};

use crate::input;

/// Outside AWS, nothing answers at the metadata address.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_FILE_BYTES: usize = 1 << 20;

pub fn context(http: reqwest::Client) -> Context {
    let host = Host { http };
    Context::new()
        .with_file_read(host.clone())
        .with_http_send(host.clone())
        .with_env(host.clone())
        .with_command_execute(host.clone())
        .with_crypto(host)
}

#[derive(Debug, Clone)]
struct Host {
    http: reqwest::Client,
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let path = path.to_owned();
        let read = tokio::task::spawn_blocking(move || read_file(&path)).await;
        read.map_err(|error| Error::unexpected("cannot read a file").with_source(error))?
    }
}

fn read_file(path: &str) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path)
        .map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))?;
    input::bounded(file, MAX_FILE_BYTES).map_err(|error| {
        let message = format!("cannot read {path}: {error}");
        // The chain goes on to its next source without a word.
        tracing::warn!("{message}");
        Error::unexpected(message)
    })
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        // The URL may hold a web identity token.
        let failed = |error: reqwest::Error| Error::unexpected("no reply").with_source(error.without_url());
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let reply = self.http.execute(request).await.map_err(failed)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let mut reply = http::Response::new(reply.bytes().await.map_err(failed)?);
        (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
        Ok(reply)
    }
}

impl Env for Host {
    fn var(&self, name: &str) -> Option<String> {
        super::variable(name)
    }

    fn vars(&self) -> HashMap<String, String> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names.filter_map(|name| self.var(&name).map(|value| (name, value))).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        OsEnv.home_dir()
    }
}

/// For a profile's `credential_process`, which is how IAM Roles Anywhere serves machines outside AWS.
impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let output = tokio::process::Command::new(program).args(args).kill_on_drop(true).output().await;
        let output =
            output.map_err(|error| Error::unexpected(format!("cannot run {program}")).with_source(error))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

impl CryptoProvider for Host {
    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(Sha256::digest(input).into())
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        let mac =
            Hmac::<Sha256>::new_from_slice(key).map_err(|_| Error::unexpected("unusable signing key"))?;
        Ok(mac.chain_update(input).finalize().into_bytes().into())
    }

    fn sha1(&self, _: &[u8]) -> Result<[u8; 20]> {
        Err(no_single_sign_on())
    }

    fn hmac_sha1(&self, _: &[u8], _: &[u8]) -> Result<[u8; 20]> {
        Err(no_single_sign_on())
    }
}

/// Only the cache of interactive logins is named by SHA-1.
fn no_single_sign_on() -> Error {
    Error::config_invalid("SSO profiles are not supported; use `aws configure export-credentials`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_credentials_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        file.as_file().set_len(MAX_FILE_BYTES as u64).unwrap();
        assert_eq!(read_file(path).unwrap().len(), MAX_FILE_BYTES);
        file.as_file().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
        assert!(read_file(path).unwrap_err().to_string().contains("larger than the limit of 1 MiB"));
    }
}
