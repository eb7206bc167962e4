//! From plain values to typed ones, forgiving whatever has only one possible meaning.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Map, Number, Value};

pub(super) struct Lenient(pub Value);

impl IntoDeserializer<'_, Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Long text may be user data, with a token in it.
fn mismatch(expected: &str, found: &Value) -> Error {
    let found = match found {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        Value::String(text) if text.len() > 20 => "text".to_owned(),
        scalar => scalar.to_string(),
    };
    Error::custom(format_args!("expected {expected}, found {found}"))
}

/// Spells each key as its field is spelled, and drops those that are null.
fn as_fields(map: Map<String, Value>, fields: &[&str]) -> Result<Map<String, Value>, Error> {
    let mut spelled = Map::new();
    for (key, value) in map.into_iter().filter(|(_, value)| !value.is_null()) {
        let exact = fields.iter().find(|field| **field == key);
        let field = exact.or_else(|| fields.iter().find(|field| field.eq_ignore_ascii_case(&key)));
        let key = field.map_or(key, |field| (*field).to_owned());
        if spelled.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(Error::custom(format_args!("{key} is given twice, in different letter case")));
        }
        spelled.insert(key, value);
    }
    Ok(spelled)
}

macro_rules! numbers {
    ($($deserialize:ident)*) => {
        $(fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let number = match &self.0 {
                Value::Number(number) => Some(number.clone()),
                other => other.as_str().and_then(|text| text.trim().parse::<Number>().ok()),
            };
            number.ok_or_else(|| mismatch("a number", &self.0))?.deserialize_any(visitor)
        })*
    };
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(list) => SeqDeserializer::new(list.into_iter().map(Self)).deserialize_any(visitor),
            Value::Object(map) => {
                MapDeserializer::new(map.into_iter().map(|(key, value)| (key, Self(value))))
                    .deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    numbers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_f32);
    numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.as_str().map(|text| text.trim().to_ascii_lowercase()).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => visitor.visit_bool(self.0.as_bool().ok_or_else(|| mismatch("true or false", &self.0))?),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::String(text) => visitor.visit_string(text),
            Value::Null => visitor.visit_str(""),
            // 1.10 and 1.1 are one number but two texts.
            Value::Number(number) if number.is_f64() => {
                Err(Error::custom(format_args!("expected text, found the number {number}; put it in quotes")))
            }
            Value::Number(_) | Value::Bool(_) => visitor.visit_string(self.0.to_string()),
            other => Err(mismatch("text", &other)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if is_unset(&self.0) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Number(number) if name == "Quantity" => {
                visitor.visit_newtype_struct(Self(number.to_string().into()))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(_) => self.deserialize_any(visitor),
            unset if is_unset(&unset) => Self(Value::Array(Vec::new())).deserialize_any(visitor),
            other => Err(mismatch("a list", &other)),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(_) => self.deserialize_any(visitor),
            // Templates write an empty map as an empty list.
            unset if is_unset(&unset) || unset.as_array().is_some_and(Vec::is_empty) => {
                Self(Map::new().into()).deserialize_any(visitor)
            }
            other => Err(mismatch("a map", &other)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(map) => Self(as_fields(map, fields)?.into()).deserialize_any(visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let known = self
            .0
            .as_str()
            .and_then(|text| variants.iter().find(|known| known.eq_ignore_ascii_case(text.trim())));
        known.map_or(self.0, |known| Value::from(*known)).deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any!(char bytes byte_buf unit unit_struct tuple tuple_struct identifier);
}
