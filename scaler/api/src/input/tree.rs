//! Builds plain values from a parser's events, and decides what a repeated key means.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// A key that comes twice with different values is an error, unless the last one wins.
#[derive(Default)]
pub(super) struct Tree<const LAST_WINS: bool> {
    pub value: Value,
    /// The path of each key that lost a value to a later one.
    pub overridden: Vec<String>,
}

impl<const LAST_WINS: bool> Tree<LAST_WINS> {
    fn adopt(&mut self, step: impl fmt::Display, child: Self) -> Value {
        self.overridden.extend(child.overridden.iter().map(|path| format!("{step}.{path}")));
        self.overridden.truncate(MOST_OVERRIDDEN);
        child.value
    }
}

/// Enough to show what is wrong with a document.
const MOST_OVERRIDDEN: usize = 10;

impl<'de, const LAST_WINS: bool> Deserialize<'de> for Tree<LAST_WINS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default()).or_else(|error| match as_written(&error.to_string()) {
            Some(text) => Ok(Self { value: text.into(), ..Self::default() }),
            None => Err(error),
        })
    }
}

/// A commit's hash, such as `12e45678`, can look like too large a number. kubectl takes it for text, which the
/// library gives out only in its error.
fn as_written(error: &str) -> Option<&str> {
    Some(error.strip_prefix("non-finite float `")?.split_once('`')?.0)
}

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Self, E> {
            Ok(Self { value: value.into(), ..self })
        })*
    };
}

impl<'de, const LAST_WINS: bool> Visitor<'de> for Tree<LAST_WINS> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML or JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            list.push(self.adopt(list.len(), item));
        }
        Ok(Self { value: list.into(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let (mut map, mut written) = (Map::new(), BTreeSet::new());
        while let Some(key) = entries.next_key::<String>()? {
            let entry = match map.get(&key).filter(|_| !LAST_WINS) {
                Some(earlier) => {
                    Self { value: entries.next_value_seed(Again(&key, earlier))?, ..Self::default() }
                }
                None => entries.next_value()?,
            };
            let value = self.adopt(&key, entry);
            // In kubectl, unlike in the YAML standard, a merge wins over the keys above it.
            // The parser does not tell whether `<<` was in quotes, so what cannot be merged is an ordinary value.
            let is_merge = LAST_WINS && key == "<<" && can_merge(&value);
            for (key, value) in if is_merge { merged(value) } else { vec![(key, value)] } {
                if written.contains(&key) && map.get(&key) != Some(&value) {
                    self.overridden.push(key.clone());
                }
                written.extend((!is_merge).then(|| key.clone()));
                map.insert(key, value);
            }
        }
        Ok(Self { value: map.into(), ..self })
    }
}

/// A key and the value that it must have again. The parser adds the line to an error only from here.
struct Again<'a>(&'a str, &'a Value);

impl<'de> DeserializeSeed<'de> for Again<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let (Self(key, earlier), value) = (self, Tree::<false>::deserialize(deserializer)?.value);
        match value == *earlier {
            true => Ok(value),
            false => Err(D::Error::custom(format_args!("the key {key:?} has two different values"))),
        }
    }
}

fn can_merge(value: &Value) -> bool {
    value.is_object() || value.as_array().is_some_and(|items| items.iter().all(Value::is_object))
}

/// The entries that `<<` stands for. Of several maps, the first wins.
fn merged(sources: Value) -> Vec<(String, Value)> {
    match sources {
        Value::Object(map) => map.into_iter().collect(),
        Value::Array(maps) => maps.into_iter().rev().flat_map(merged).collect(),
        _ => Vec::new(),
    }
}
