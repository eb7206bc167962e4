//! Something wrong with a pool, in words that name the field and the fix.

use serde::{Deserialize, Serialize};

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
    pub fn new(reason: &str, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), field: field.into(), message: message.into() }
    }

    /// The pool may be fine: the API server could not be asked.
    pub fn is_transient(&self) -> bool {
        self.reason == "ApiUnavailable"
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new("InvalidSpec", field, message)
    }
}
