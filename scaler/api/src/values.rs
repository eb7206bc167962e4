//! Small values that several parts of the API share.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use slipway_planner::Money;

use crate::problem::Problem;

/// A value that people write with or without quotes: an ID, a quantity, an amount, a share.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Scalar(pub String);

impl Scalar {
    pub fn money(&self, field: &str) -> Result<Money, Problem> {
        self.0.parse().map_err(|error| Problem::invalid(field, format!("{error}")))
    }
}

impl From<&str> for Scalar {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(text.trim().into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar, E> {
        Ok(Scalar(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar, E> {
        Ok(Scalar(number.to_string()))
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-int-or-string": true })
    }
}

/// Reads Go's durations (`90s`, `1h30m`), and days and weeks too (`30d`).
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.trim() == "0" {
        return Ok(Duration::ZERO);
    }
    let span = text.trim().parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| {
            format!("{text:?} is not a duration; write a number with its unit, such as 90s, 15m or 30d")
        })
}

/// Reads an optional duration field.
pub fn duration_field(text: &Option<String>, field: &str) -> Result<Option<Duration>, Problem> {
    text.as_deref().map(parse_duration).transpose().map_err(|message| Problem::invalid(field, message))
}

/// One value of a Secret in the scaler's namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    pub name: String,
    pub key: String,
}

/// The schema of an object that the API server stores without looking inside.
pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_writes_them_and_in_days() {
        for (text, seconds) in [("0", 0), ("0s", 0), ("1m30s", 90), ("1.5h", 5400), ("30d", 2_592_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_unit_of_fixed_length_and_no_sign() {
        for text in ["", "15", "-1m", "1mo", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn scalars_read_the_same_with_and_without_quotes() {
        let read: Vec<Scalar> = serde_json::from_str(r#"[150, "150", 49.9]"#).unwrap();
        assert_eq!(read, ["150".into(), "150".into(), "49.9".into()]);
    }
}
