//! The form that EC2 and Auto Scaling take a call in.

use std::fmt::Display;

/// Not `Debug`: it may hold user data.
#[derive(Clone)]
pub struct Params {
    pub action: &'static str,
    pairs: Vec<(String, String)>,
    filters: usize,
}

impl Params {
    pub fn new(action: &'static str) -> Self {
        Self { action, pairs: Vec::new(), filters: 0 }
    }

    pub fn set(mut self, key: impl Into<String>, value: impl Display) -> Self {
        self.pairs.push((key.into(), value.to_string()));
        self
    }

    pub fn set_if(self, key: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |params, value| params.set(key, value))
    }

    /// As `prefix.1`, `prefix.2` and so on.
    pub fn list(self, prefix: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        values
            .into_iter()
            .zip(1..)
            .fold(self, |params, (value, n)| params.set(format!("{prefix}.{n}"), value))
    }

    /// EC2's way to narrow a listing. Any one of the values must match.
    pub fn filter(mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.filters += 1;
        let prefix = format!("Filter.{}", self.filters);
        self.set(format!("{prefix}.Name"), name).list(&format!("{prefix}.Value"), values)
    }

    pub fn encode(&self, version: &str) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", self.action), ("Version", version)])
            .extend_pairs(&self.pairs)
            .finish()
    }

    /// Tells one question from another in a cache.
    pub fn key(&self) -> String {
        self.encode("")
    }
}
