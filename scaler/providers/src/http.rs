//! What the clouds' clients share.

use std::error::Error;
use std::time::Duration;

use backon::ExponentialBuilder;
use reqwest::StatusCode;
use slipway_api::Problem;
use slipway_join::text::printable;
use slipway_planner::{CloudError, CloudErrorKind, ReasonCode};

const MAX_MESSAGE_LENGTH: usize = 400;

/// Rides out a blip in a few seconds. Longer trouble is the planner's to handle.
pub const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(3).with_jitter();

/// A failed call, with the cloud's code if it gave one.
#[derive(Debug)]
pub struct Failure {
    pub code: String,
    pub error: CloudError,
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        Self { code: String::new(), error }
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub fn kind_of_status(status: StatusCode) -> CloudErrorKind {
    match status.as_u16() {
        429 => CloudErrorKind::Throttled,
        408 | 500.. => CloudErrorKind::OutcomeUnknown,
        _ => CloudErrorKind::Misconfigured,
    }
}

pub fn client(field: &str) -> Result<reqwest::Client, Problem> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(30));
    builder.build().map_err(|error| {
        let fix = "install CA certificates or set SSL_CERT_FILE";
        Problem::of(ReasonCode::NoTrustedCertificates, field, format!("{}; {fix}", causes(&error)))
    })
}

/// A call that got no whole reply may have been carried out, unless it never connected.
pub fn no_reply(cloud: &str, error: reqwest::Error) -> CloudError {
    let kind = if error.is_connect() { CloudErrorKind::Transient } else { CloudErrorKind::OutcomeUnknown };
    CloudError::new(kind, format!("no reply from {cloud}: {}", causes(&error.without_url())))
}

pub fn is_worth_retrying(error: &CloudError) -> bool {
    use CloudErrorKind::{OutcomeUnknown, Throttled, Transient};
    matches!(error.kind, Throttled | Transient | OutcomeUnknown)
}

/// For calls that are safe to repeat, where it does not matter whether one got through.
pub fn unknown_as_transient(error: CloudError) -> CloudError {
    match error.kind {
        CloudErrorKind::OutcomeUnknown => CloudError { kind: CloudErrorKind::Transient, ..error },
        _ => error,
    }
}

/// A cloud's own words, made fit for an Event or a terminal.
pub fn quoted(message: &str) -> String {
    printable(&message.replace(['\n', '\r', '\t'], " "), MAX_MESSAGE_LENGTH)
}

pub fn causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
