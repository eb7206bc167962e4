//! Where in a document the decoder is.
//!
//! Libraries do this by wrapping every visitor, which for Kubernetes's types comes to megabytes of code.

use std::fmt::Write;

pub(super) enum PathSegment {
    Key(String),
    Index(usize),
}

/// A step is taken back only on success, so after a failure the position leads to the value at fault.
#[derive(Default)]
pub(super) struct Position {
    pub steps: Vec<PathSegment>,
    pub unknown_keys: Vec<String>,
}

impl Position {
    /// Such as `taints.0.colour`.
    pub fn note_unknown(&mut self) {
        let steps = self.steps.iter().map(|step| match step {
            PathSegment::Key(key) => key.clone(),
            PathSegment::Index(index) => index.to_string(),
        });
        self.unknown_keys.push(steps.collect::<Vec<_>>().join("."));
    }

    /// Such as `taints[0].key: expected text`.
    pub fn locate(&self, problem: &str) -> String {
        let mut path = String::new();
        for step in &self.steps {
            let _ = match step {
                PathSegment::Key(key) if path.is_empty() => write!(path, "{key}"),
                PathSegment::Key(key) => write!(path, ".{key}"),
                PathSegment::Index(index) => write!(path, "[{index}]"),
            };
        }
        if path.is_empty() { problem.to_owned() } else { format!("{path}: {problem}") }
    }
}
