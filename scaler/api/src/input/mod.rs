//! Reads YAML, JSON and base64 as people write them, within limits on size, nesting and aliases.
//!
//! These files often hold tokens, so an error names a place and never quotes the text around it.

mod lenient;
mod position;
mod syntax;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::engine::general_purpose::PAD_INDIFFERENT;
use base64::engine::{Engine, GeneralPurpose};
use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_join::encoding;

use self::syntax::MAX_BYTES;
pub use self::syntax::documents;

/// A value, and the paths of the keys that it has no place for.
#[derive(Debug)]
pub struct Decoded<T> {
    pub value: T,
    pub unknown_keys: Vec<String>,
}

/// A text file in UTF-8 or UTF-16, without its byte-order mark. `-` is standard input.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || match path == Path::new("-") {
        true => text(&bounded(std::io::stdin(), MAX_BYTES)?),
        false => text(&bounded(File::open(path)?, MAX_BYTES)?),
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The Kubernetes objects in a YAML or JSON file, with lists opened.
pub fn read_objects(path: &Path) -> Result<Vec<Value>> {
    let documents = documents(&read_text(path)?);
    Ok(documents
        .with_context(|| format!("cannot read {}", path.display()))?
        .into_iter()
        .flat_map(items)
        .collect())
}

fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match if is_list { document["items"].take() } else { document } {
        Value::Array(list) => list.into_iter().flat_map(items).collect(),
        Value::Null => Vec::new(),
        object => vec![object],
    }
}

/// The only document of a YAML or JSON text.
pub fn document(text: &str) -> Result<Value> {
    match <[Value; 1]>::try_from(documents(text)?) {
        Ok([document]) => Ok(document),
        Err(none) if none.is_empty() => bail!("it is empty"),
        Err(several) => bail!("it holds {} documents; keep one", several.len()),
    }
}

/// Field names match in any letter case, null and empty values count as unset, and numbers and booleans
/// may come with or without quotes. An error starts with the path of the value.
pub fn decode<T: DeserializeOwned>(value: Value) -> Result<Decoded<T>> {
    let mut position = position::Position::default();
    match T::deserialize(lenient::Lenient(value, &mut position)) {
        Ok(value) => Ok(Decoded { value, unknown_keys: position.unknown_keys }),
        Err(error) => bail!(position.locate(&error.to_string())),
    }
}

/// Standard or URL-safe base64, wrapped or not, padded or not.
pub fn base64(text: &str) -> Result<Vec<u8>> {
    const FORGIVING: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        PAD_INDIFFERENT.with_decode_allow_trailing_bits(true),
    );
    let joined: String = text.trim_start_matches('\u{feff}').split_whitespace().collect();
    FORGIVING.decode(joined.replace('-', "+").replace('_', "/")).context("it is not base64")
}

/// Undoes gzip, up to `limit` bytes. Other data comes back as it is.
pub fn gunzip(bytes: Vec<u8>, limit: usize) -> Result<Vec<u8>> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    bounded(flate2::read::GzDecoder::new(bytes.as_slice()), limit).context("cannot undo its gzip")
}

/// UTF-8, or the UTF-16 that Windows PowerShell writes, without the byte-order mark.
pub fn text(bytes: &[u8]) -> Result<String> {
    Ok(encoding::decode(bytes).strict()?)
}

/// All that a reader gives, or an error as soon as that is more than `limit` bytes.
pub fn bounded(reader: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it is larger than the limit of {} MiB", limit >> 20);
    Ok(bytes)
}
