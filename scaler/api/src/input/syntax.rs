//! From text to plain values.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy};

use super::tree::Tree;

/// Room for a dump of some ten thousand pods.
pub(super) const MAX_BYTES: usize = 64 << 20;

const MAX_DEPTH: usize = 64;
/// Keys count too.
const MAX_VALUES: usize = 4_000_000;
/// How many values all aliases together may stand for.
const MAX_ALIASED_VALUES: usize = 100_000;

/// Every document of a YAML stream, or of JSON that may have comments and trailing commas.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    Ok(trees::<false>(text)?.into_iter().map(|tree| tree.value).collect())
}

/// The same for files that kubectl or cloud-init would read, which keep the last value of a repeated key.
/// Each document comes with the paths of the keys that lost a value so.
pub fn documents_where_last_wins(text: &str) -> Result<Vec<(Value, Vec<String>)>> {
    Ok(trees::<true>(text)?.into_iter().map(|tree| (tree.value, tree.overridden)).collect())
}

fn trees<const LAST_WINS: bool>(text: &str) -> Result<Vec<Tree<LAST_WINS>>> {
    ensure!(text.len() <= MAX_BYTES, "it is larger than the limit of {} MiB", MAX_BYTES >> 20);
    // Files that were joined with `cat` have a byte-order mark each.
    let text = &text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    let Some(json_text) = as_json(text) else { return yaml(text) };
    ensure!(count_values(&json_text) <= MAX_VALUES, "it holds more than the limit of {MAX_VALUES} values");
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

/// serde_json has no limit of its own, and a small map takes a hundred times its text in memory.
fn count_values(json: &str) -> usize {
    let is_delimiter = |byte: &u8| b"{}[],:\"".contains(byte) || byte.is_ascii_whitespace();
    let (mut bytes, mut count) = (json.bytes().peekable(), 0);
    while let Some(first) = bytes.next() {
        match first {
            b'"' => {
                while let Some(byte) = bytes.next().filter(|byte| *byte != b'"') {
                    bytes.next_if(|_| byte == b'\\');
                }
            }
            b'{' | b'[' => {}
            _ if is_delimiter(&first) => continue,
            _ => while bytes.next_if(|byte| !is_delimiter(byte)).is_some() {},
        }
        count += 1;
    }
    count
}

fn json<const LAST_WINS: bool>(text: &str) -> Result<Vec<Tree<LAST_WINS>>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    let trees: Vec<Tree<LAST_WINS>> = stream.collect::<Result<_, _>>()?;
    ensure!(
        trees.iter().all(|tree| depth(&tree.value) <= MAX_DEPTH),
        "it nests deeper than {MAX_DEPTH} levels"
    );
    Ok(trees)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn yaml<const LAST_WINS: bool>(text: &str) -> Result<Vec<Tree<LAST_WINS>>> {
    let parse = |binary| serde_saphyr::from_multiple_with_options(text, yaml_options(LAST_WINS, binary));
    let trees = match parse(Binary::Decoded) {
        Err(serde_saphyr::Error::BinaryNotUtf8 { .. }) if LAST_WINS => parse(Binary::InBase64),
        trees => trees,
    };
    trees.map_err(|error| {
        // Text from a web page has these, and they look like any other space.
        let line = text.lines().position(|line| line.contains('\u{a0}'));
        let hint = line
            .map(|line| format!("; line {} has a no-break space, which YAML reads as a letter", line + 1));
        let problem = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let problem = problem.replace(
            "cannot deserialize tagged scalar into string",
            "a tag such as !!timestamp cannot be read; remove it, and put its value in quotes",
        );
        anyhow!("{problem}{}", hint.unwrap_or_default())
    })
}

/// What becomes of a `!!binary` value. A plain value can hold only text.
#[derive(PartialEq)]
enum Binary {
    Decoded,
    InBase64,
}

fn yaml_options(last_wins: bool, binary: Binary) -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: if last_wins { MergeKeyPolicy::AsOrdinary } else { MergeKeyPolicy::Merge },
        // `no`, `0755` and `1_000` stay as written; a field that wants a boolean or a number converts them.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        // `Tree` makes text of these. `AsString` would spell each of them `.inf`.
        non_finite_float_policy: NonFiniteFloatPolicy::Reject,
        ignore_binary_tag_for_string: binary == Binary::InBase64,
        // Kept comments have a limit of their own, of a few dozen lines in a row.
        emit_comments: false,
        with_snippet: false,
    }
}
