use std::fmt;

use serde::{Deserialize, Serialize};

/// Text that travels in messages and files, but never shows in `Debug` output.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// What is printed in a secret's place.
    pub const MASK: &str = "REDACTED";

    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn masked() -> Self {
        Self::new(Self::MASK)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::MASK)
    }
}
