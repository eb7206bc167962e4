//! From text to plain values.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Room for a dump of some ten thousand pods.
pub(super) const MAX_BYTES: usize = 64 << 20;

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 4_000_000;
/// How many values all aliases together may stand for.
const MAX_ALIASED_VALUES: usize = 100_000;

/// Every document of a YAML stream, or of JSON that may have comments and trailing commas.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    ensure!(text.len() <= MAX_BYTES, "it is larger than the limit of {} MiB", MAX_BYTES >> 20);
    let text = text.trim_start_matches('\u{feff}');
    let Some(json_text) = as_json(text) else { return yaml(text) };
    // YAML's flow style starts as JSON does, but leaves its keys unquoted.
    let quotes_first_key =
        json_text.trim_start_matches(|c: char| "{[".contains(c) || c.is_whitespace()).starts_with('"');
    json(&json_text).or_else(|error| match quotes_first_key && !text.contains("\n---") {
        true => Err(error),
        false => yaml(text),
    })
}

/// With comments and trailing commas blanked, so that positions in errors stay right.
fn as_json(text: &str) -> Option<String> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    if !first.starts_with(['{', '[', '/']) {
        return None;
    }
    let mut text = text.to_owned();
    // What it cannot strip is left for the parser, which says where.
    let _ = json_strip_comments::strip(&mut text);
    Some(text)
}

fn json(text: &str) -> Result<Vec<Value>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter::<Unambiguous>();
    let documents = stream.map(|document| Ok(document?.0)).collect::<Result<Vec<_>>>()?;
    ensure!(
        documents.iter().all(|value| depth(value) <= MAX_DEPTH),
        "it nests deeper than {MAX_DEPTH} levels"
    );
    Ok(documents)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn yaml(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        // `no`, `0755` and `1_000` stay as written; a field that wants a boolean or a number converts them.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| anyhow!("{}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}

/// A JSON value in which no key comes twice. serde_json alone would keep the last in silence.
struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Self)
    }
}

struct UnambiguousVisitor;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for UnambiguousVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Unambiguous>().transpose())
            .map(|item| Ok(item?.0))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((key, Unambiguous(value))) = entries.next_entry::<String, _>()? {
            if map.get(&key).is_some_and(|earlier| *earlier != value) {
                return Err(A::Error::custom(format_args!("the key {key:?} has two different values")));
            }
            map.insert(key, value);
        }
        Ok(map.into())
    }
}
