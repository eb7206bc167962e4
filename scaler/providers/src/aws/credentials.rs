//! Where credentials come from, and what reqsign needs of its host for that.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use reqsign::aws::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider,
};
use reqsign::crypto::CryptoProvider;
use reqsign::{
    CommandExecute, CommandOutput, Context, Env, Error, ErrorKind, FileRead, HttpSend, OsEnv,
    ProvideCredential, ProvideCredentialDyn, Result,
};
use sha2::{Digest, Sha256};
use slipway_api::input;

/// Outside AWS, nothing answers at the metadata address.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_FILE_BYTES: usize = 1 << 20;

/// The first source that is set up is the only one asked. reqsign's own chain goes on after a failure, and
/// would end up with the role of the node that the scaler runs on.
#[derive(Debug, Clone)]
pub struct CredentialSources(Arc<Chain>);

#[derive(Debug)]
struct Chain {
    configured: Vec<Box<dyn ProvideCredentialDyn<Credential = Credential>>>,
    instance: IMDSv2CredentialProvider,
    instance_has_answered: AtomicBool,
}

impl CredentialSources {
    /// `sts_region` is for partitions that have no global endpoint.
    pub fn new(sts_region: Option<&str>) -> Self {
        let keys =
            DefaultCredentialProvider::builder().no_web_identity().no_process().no_ecs().no_imds().build();
        let mut web_identity = AssumeRoleWithWebIdentityCredentialProvider::default();
        if let Some(region) = sts_region {
            web_identity = web_identity.with_region(region.to_owned()).with_regional_sts_endpoint();
        }
        Self(Arc::new(Chain {
            configured: vec![
                Box::new(keys),
                Box::new(web_identity),
                Box::new(ProcessCredentialProvider::default()),
                Box::new(ECSCredentialProvider::default()),
            ],
            instance: IMDSv2CredentialProvider::default(),
            instance_has_answered: AtomicBool::new(false),
        }))
    }
}

impl ProvideCredential for CredentialSources {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        for source in &self.0.configured {
            if let Some(credential) = source.provide_credential_dyn(context).await? {
                return Ok(Some(credential));
            }
        }
        match self.0.instance.provide_credential(context).await {
            // Nothing sets this source up, so silence means at first that there is none.
            Err(_) if !self.0.instance_has_answered.load(Relaxed) => Ok(None),
            outcome => {
                outcome.inspect(|found| _ = self.0.instance_has_answered.fetch_or(found.is_some(), Relaxed))
            }
        }
    }
}

/// Whether the source was silent or overloaded, as opposed to saying no.
pub fn is_transient(error: &Error) -> bool {
    error.is_retryable()
        || error.kind() == ErrorKind::Unexpected
        || error.to_string().contains("IDPCommunicationError")
}

pub fn context(http: reqwest::Client) -> Context {
    let host = ReqsignHost { http };
    Context::new()
        .with_file_read(host.clone())
        .with_http_send(host.clone())
        .with_env(host.clone())
        .with_command_execute(host.clone())
        .with_crypto(host)
}

#[derive(Debug, Clone)]
struct ReqsignHost {
    http: reqwest::Client,
}

impl FileRead for ReqsignHost {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let path = path.to_owned();
        let read = tokio::task::spawn_blocking(move || read_file(&path)).await;
        read.map_err(|error| Error::unexpected("cannot read a file").with_source(error))?
    }
}

fn read_file(path: &str) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path)
        .map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))?;
    let text = input::bounded(file, MAX_FILE_BYTES).and_then(|bytes| input::text(&bytes));
    text.map(String::into_bytes).map_err(|error| {
        let message = format!("cannot read {path}: {error}");
        // The chain goes on to its next source without a word.
        tracing::warn!("{message}");
        Error::unexpected(message)
    })
}

impl HttpSend for ReqsignHost {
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

impl Env for ReqsignHost {
    fn var(&self, name: &str) -> Option<String> {
        super::environment::variable(name)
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
impl CommandExecute for ReqsignHost {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let output = tokio::process::Command::new(program).args(args).kill_on_drop(true).output().await;
        let output = output
            .map_err(|error| Error::config_invalid(format!("cannot run {program}")).with_source(error))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

impl CryptoProvider for ReqsignHost {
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

    /// Stands in for the network. Only the metadata service has credentials.
    #[derive(Debug, Clone, Default)]
    struct Network {
        asked: Arc<std::sync::Mutex<Vec<String>>>,
        /// The status with which all but the metadata service answer; 0 for silence.
        status: u16,
        instance_is_silent: Arc<AtomicBool>,
    }

    impl HttpSend for Network {
        async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
            let host = request.uri().host().unwrap().to_owned();
            self.asked.lock().unwrap().push(host.clone());
            let role = r#"{"Code": "Success", "AccessKeyId": "node", "SecretAccessKey": "s", "Token": "t",
                           "Expiration": "2999-01-01T00:00:00Z"}"#;
            let (status, body) = match (host.as_str(), self.instance_is_silent.load(Relaxed)) {
                ("instance.invalid", true) => (0, ""),
                ("instance.invalid", _) if request.uri().path().ends_with("/role") => (200, role),
                ("instance.invalid", _) => (200, "role"),
                _ => (self.status, ""),
            };
            http::Response::builder()
                .status(status)
                .body(body.into())
                .map_err(|_| Error::unexpected("no reply"))
        }
    }

    fn context_with(network: &Network, variables: &[(&str, &str)]) -> Context {
        let variables =
            variables.iter().chain(&[("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://instance.invalid")]);
        let envs = variables.map(|(name, value)| (name.to_string(), value.to_string())).collect();
        crate::tls::install_tls_provider();
        context(reqwest::Client::new())
            .with_http_send(network.clone())
            .with_env(reqsign::StaticEnv { home_dir: None, envs })
    }

    #[tokio::test]
    async fn a_source_that_fails_is_not_replaced_by_the_nodes_role_and_only_a_refusal_is_final() {
        let token = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&token, "token").unwrap();
        let role = ("AWS_ROLE_ARN", "arn:aws-eusc:iam::123456789012:role/slipway");
        let web_identity = [role, ("AWS_WEB_IDENTITY_TOKEN_FILE", token.path().to_str().unwrap())];
        let pod_identity = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1/credentials")];
        for (variables, host) in
            [(&web_identity[..], "sts.eusc-de-east-1.amazonaws.eu"), (&pod_identity, "127.0.0.1")]
        {
            for (status, passes) in [(0, true), (429, true), (503, true), (403, false)] {
                let network = Network { status, ..Network::default() };
                let context = context_with(&network, variables);
                let error = CredentialSources::new(Some("eusc-de-east-1"))
                    .provide_credential(&context)
                    .await
                    .unwrap_err();
                assert_eq!(is_transient(&error), passes, "{host} {status}: {error}");
                assert!(network.asked.lock().unwrap().iter().eq([host]), "{network:?}");
            }
        }
    }

    #[tokio::test]
    async fn a_silent_metadata_service_means_no_credentials_until_it_has_once_given_some() {
        let (network, sources) = (Network::default(), CredentialSources::new(None));
        let context = context_with(&network, &[]);
        let ask = async |is_silent| {
            network.instance_is_silent.store(is_silent, Relaxed);
            sources.provide_credential(&context).await
        };
        assert!(ask(true).await.unwrap().is_none());
        assert_eq!(ask(false).await.unwrap().unwrap().access_key_id, "node");
        assert!(is_transient(&ask(true).await.unwrap_err()));
    }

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
