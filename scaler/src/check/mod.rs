//! Finds what would stop a node from being bought or from joining, and says how to fix it.

mod access;
mod addresses;
mod hybrid;
mod installation;
mod pools;
mod probe;
mod worker_profile;

use serde::Serialize;

pub use access::{Access, require_manifest};
pub use installation::check_installation;
pub use pools::{check_pools, read_pools};
pub use probe::Probe;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Such as `rbac` or `pool/workers`.
    pub subject: String,
    /// One CamelCase word.
    pub reason: String,
    /// What is so, and unless all is well, what to do about it.
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub findings: Vec<Finding>,
}

impl Findings {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether a server bought for this pool now would be money lost.
    pub fn stand_in_the_way_of(&self, pool: &str) -> bool {
        self.findings.iter().any(|finding| match finding.subject.split_once('/') {
            Some((kind, name)) => (kind, name) == ("pool", pool) && finding.severity == Severity::Error,
            None => finding.severity == Severity::Error || finding.reason == "NoLeader",
        })
    }

    fn ok(&mut self, subject: &str, reason: &str, message: impl Into<String>) {
        self.add(Severity::Ok, subject, reason, message.into());
    }

    fn warn(&mut self, subject: &str, reason: &str, message: impl Into<String>) {
        self.add(Severity::Warning, subject, reason, message.into());
    }

    fn error(&mut self, subject: &str, reason: &str, message: impl Into<String>) {
        self.add(Severity::Error, subject, reason, message.into());
    }

    fn add(&mut self, severity: Severity, subject: &str, reason: &str, message: String) {
        if !self.findings.iter().any(|earlier| earlier.subject == subject && earlier.message == message) {
            self.findings.push(Finding {
                severity,
                subject: subject.to_owned(),
                reason: reason.to_owned(),
                message,
            });
        }
    }
}
