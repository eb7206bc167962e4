//! Errors from the API server, as problems of a pool.

use slipway_api::Problem;
use slipway_planner::ReasonCode;

use super::agent_spec::AGENT;

/// The API server did not answer, or refused: nothing is known to be wrong with the pool.
pub(super) fn unavailable(what: &str, error: &kube::Error) -> Problem {
    let message = match error {
        kube::Error::Api(status) => format!("cannot {what}: {}", status.message),
        // A decoding error would quote what it could not decode, which may be a Secret.
        kube::Error::SerdeError(_) => format!("cannot {what}: the answer is malformed"),
        error => format!("cannot {what}: {error}"),
    };
    Problem::of(ReasonCode::ApiUnavailable, AGENT, message)
}

pub(super) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}
