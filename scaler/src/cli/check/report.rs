//! The results of the checks.

use serde::Serialize;
use slipway_planner::ReasonCode;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CheckResult {
    pub severity: Severity,
    /// Such as `rbac` or `pool/workers`.
    pub subject: String,
    /// One CamelCase word.
    pub reason: String,
    /// What is so, and unless all is well, what to do about it.
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct CheckReport {
    pub findings: Vec<CheckResult>,
}

impl CheckReport {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether a server bought for this pool now would be money lost.
    pub fn stand_in_the_way_of(&self, pool: &str) -> bool {
        self.findings.iter().any(|finding| match finding.subject.split_once('/') {
            Some((kind, name)) => (kind, name) == ("pool", pool) && finding.severity == Severity::Error,
            None => finding.severity == Severity::Error || finding.reason == ReasonCode::NoLeader.as_str(),
        })
    }

    pub(super) fn ok(&mut self, subject: &str, reason: ReasonCode, message: impl Into<String>) {
        self.add(Severity::Ok, subject, reason.as_str(), message.into());
    }

    pub(super) fn warn(&mut self, subject: &str, reason: ReasonCode, message: impl Into<String>) {
        self.add(Severity::Warning, subject, reason.as_str(), message.into());
    }

    pub(super) fn error(&mut self, subject: &str, reason: ReasonCode, message: impl Into<String>) {
        self.add(Severity::Error, subject, reason.as_str(), message.into());
    }

    /// For a reason that arrives as text, perhaps from another release.
    pub(super) fn add(&mut self, severity: Severity, subject: &str, reason: &str, message: String) {
        if !self.findings.iter().any(|earlier| earlier.subject == subject && earlier.message == message) {
            self.findings.push(CheckResult {
                severity,
                subject: subject.to_owned(),
                reason: reason.to_owned(),
                message,
            });
        }
    }
}
