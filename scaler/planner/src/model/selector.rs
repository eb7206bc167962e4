use std::fmt;

use serde::Serialize;

use super::name::{Labels, Name};

/// All requirements must hold, so an empty selector matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Requirement {
    pub key: Name,
    pub test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Test {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Selector {
    /// Matches whatever has all these labels.
    pub fn of(labels: &Labels) -> Self {
        let is = |(key, value): (&Name, &Name)| Requirement {
            key: key.clone(),
            test: Test::In(vec![value.clone()]),
        };
        Self(labels.iter().map(is).collect())
    }

    pub fn nothing() -> Self {
        Self(vec![Requirement { key: Name::default(), test: Test::In(Vec::new()) }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.first_unmet(|key| labels.get(key)).is_none()
    }

    pub(crate) fn first_unmet<'a>(&self, label: impl Fn(&str) -> Option<&'a Name>) -> Option<&Requirement> {
        self.0.iter().find(|requirement| !requirement.test.passes(label(&requirement.key)))
    }
}

impl Test {
    pub fn passes(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Test::In(values) => value.is_some_and(|value| values.contains(value)),
            Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Test::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl fmt::Display for Requirement {
    /// As `kubectl --selector` takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::DoesNotExist => write!(f, "!{key}"),
            Test::GreaterThan(bound) => write!(f, "{key}>{bound}"),
            Test::LessThan(bound) => write!(f, "{key}<{bound}"),
        }
    }
}
