#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    pub kind: CloudErrorKind,
    pub message: String,
}

impl CloudError {
    pub fn new(kind: CloudErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// Errors are told apart by what the caller does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CloudErrorKind {
    /// Try another offering.
    SoldOut,
    /// The project or network is full: another offering is unlikely to help.
    OverQuota,
    /// Try again shortly.
    Throttled,
    /// Nothing happened; try again.
    Transient,
    /// It may have happened: look before trying again.
    OutcomeUnknown,
    Gone,
    /// Only a person can fix it.
    Misconfigured,
    /// Try again shortly, as a server that has just been deleted may still hold one. Other pools are not affected.
    NoFreeAddress,
}
