//! Hetzner's rules for labels, label selectors and host names.

use serde_json::Value;

use super::error::{Answer, ApiError};

pub fn validate(labels: &Value) -> Answer<()> {
    let valid = |(key, value): (&String, &Value)| is_key(key) && value.as_str().is_some_and(is_value);
    match labels {
        Value::Null => Ok(()),
        Value::Object(labels) if labels.iter().all(valid) => Ok(()),
        _ => Err(ApiError::invalid("labels", "Invalid label key or value.")),
    }
}

pub fn is_hostname(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|part| is_word(part, "-"))
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_hostname(prefix) && prefix != "hetzner.cloud" && is_word(name, "-_."),
        None => is_word(key, "-_."),
    }
}

fn is_value(value: &str) -> bool {
    value.is_empty() || is_word(value, "-_.")
}

fn is_word(word: &str, inner: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word.chars().all(|c| alphanumeric(c) || inner.contains(c))
}

pub struct Selector(Vec<Requirement>);

struct Requirement {
    key: String,
    /// None asks only that the key exists.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Answer<Self> {
        let mut in_list = false;
        let terms = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        let requirements = terms.filter(|_| !text.is_empty()).map(|term| Requirement::parse(term.trim()));
        let requirements = requirements.collect::<Option<_>>();
        requirements.map(Self).ok_or_else(|| ApiError::invalid("label_selector", "Invalid label selector."))
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let listed =
                |value: &str| values.as_ref().is_none_or(|values| values.iter().any(|known| known == value));
            labels[key].as_str().is_some_and(listed) != *negated
        })
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let operators = [(" notin ", true), (" in ", false), ("!=", true), ("==", false), ("=", false)];
        let split = |(operator, negated)| Some((term.split_once::<&str>(operator)?, operator, negated));
        let (key, values, negated) = match operators.into_iter().find_map(split) {
            Some(((key, list), " in " | " notin ", negated)) => {
                let list = list.trim().strip_prefix('(')?.strip_suffix(')')?;
                (key, Some(list.split(',').map(|value| value.trim().to_owned()).collect()), negated)
            }
            Some(((key, value), _, negated)) => (key, Some(vec![value.trim().to_owned()]), negated),
            None => (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!')),
        };
        let valid = is_key(key.trim()) && values.iter().flatten().all(|value| is_value(value));
        valid.then(|| Self { key: key.trim().to_owned(), values, negated })
    }
}
