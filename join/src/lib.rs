//! What the scaler and the node agent share: the boot file, the join messages, and what each
//! distribution needs to run a worker. Nothing here does I/O or reads a clock.
//!
//! Agents are baked into images and outlive many scaler releases, so every format only grows:
//! unknown fields are ignored, new fields are optional, and a setting that an agent must not
//! ignore comes with a [`capability`].

mod backport;
mod boot;
pub mod capability;
mod distribution;
pub mod encoding;
mod ip_family;
pub mod labels;
mod message;
mod secret;
mod stage;
mod syntax;
pub mod text;
#[cfg(feature = "tokens")]
pub mod token;
mod version;
mod worker;

pub use boot::{BOOT_FILE_PATH, BootFile, Cloud, DefaultRoute, PrivateNetwork};
pub use distribution::{Addresses, Distribution, Installation};
pub use ip_family::IpFamily;
pub use message::{
    Caller, JOIN_PATH, JoinReply, JoinRequest, MAX_REPLY_BYTES, MAX_REQUEST_BYTES, PING_PATH, REPORT_PATH,
    Refusal, Report, ReportReply, SERVER_NAME,
};
pub use secret::Secret;
pub use stage::Stage;
pub use version::Version;
pub use worker::{File, Login, Registry, Tailscale, Taint, Worker};

/// A setting that cannot work, with the field that holds it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

fn require(holds: bool, field: &str, problem: impl FnOnce() -> String) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, problem())) }
}
