//! Why something happens, as Events and conditions tell it.

use super::name::Name;
use super::pod::PodKey;
use super::reason_code::{ConditionType, ReasonCode};

/// Such as `a, b, and 5 more`.
pub(crate) fn name_at_most(most: usize, mut names: Vec<String>) -> String {
    if names.len() > most {
        let unnamed = names.split_off(most);
        names.push(format!("and {} more", unnamed.len()));
    }
    names.join(", ")
}

/// Such as `1 pod` or `2 pods`.
pub(crate) fn counted(count: impl ToString, noun: &str) -> String {
    match count.to_string().as_str() {
        "1" => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Reason {
    /// One CamelCase word, as in an Event or a condition.
    pub code: Name,
    pub message: String,
}

impl Reason {
    pub fn of(code: ReasonCode, message: impl Into<String>) -> Self {
        Self::new(code.as_str(), message)
    }

    /// For a code that was read from elsewhere, which may be another release's.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    pub fn is(&self, code: ReasonCode) -> bool {
        &*self.code == code.as_str()
    }

    pub fn known_code(&self) -> Option<ReasonCode> {
        self.code.parse().ok()
    }
}

/// Becomes an Event. Saying the same thing pass after pass makes only one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Notice {
    pub subject: Subject,
    pub reason: Reason,
    pub warning: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Pod(PodKey),
    Node(Name),
    Machine(Name),
    Pool(Name),
}

/// Something true of a pool, such as `Paused`. It stands on the NodePool while each pass repeats it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    pub pool: Name,
    pub kind: &'static str,
    pub reason: Reason,
}

impl Condition {
    pub fn is(&self, kind: ConditionType) -> bool {
        self.kind == kind.as_str()
    }
}
