//! Something wrong with a pool, in words that name the field and the fix.

use serde::{Deserialize, Serialize};
use slipway_planner::ReasonCode;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Problem {
    /// One CamelCase word for the condition, such as `UnknownServerType`.
    pub reason: String,
    /// A path such as `spec.hetzner.serverTypes[1]`.
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn of(code: ReasonCode, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(code.as_str(), field, message)
    }

    pub fn is(&self, code: ReasonCode) -> bool {
        self.reason == code.as_str()
    }

    pub fn new(reason: &str, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), field: field.into(), message: message.into() }
    }

    /// The pool may be fine: the API server could not be asked.
    pub fn is_transient(&self) -> bool {
        self.is(ReasonCode::ApiUnavailable)
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::of(ReasonCode::InvalidSpec, field, message)
    }
}
