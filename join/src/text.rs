//! Keeps text from nodes and users harmless in Events, terminals and configuration files.

use crate::Secret;
pub use crate::syntax::{is_interface_name, require_https_origin};

/// One line of at most `limit` bytes, with everything that could steer a terminal written out.
pub fn printable(text: &str, limit: usize) -> String {
    const CUT: &str = "...";
    let mut line = String::new();
    for character in text.trim().chars() {
        push_visibly(&mut line, character);
        if line.len() > limit {
            line.truncate(line.floor_char_boundary(limit.saturating_sub(CUT.len())));
            line.push_str(&CUT[..CUT.len().min(limit)]);
            break;
        }
    }
    line
}

/// Like [`printable`], for a whole file: it keeps its lines, its tabs and its length.
pub fn printable_lines(text: &str) -> String {
    let mut lines = String::new();
    for character in text.chars() {
        match character {
            '\n' | '\t' => lines.push(character),
            _ => push_visibly(&mut lines, character),
        }
    }
    lines
}

fn push_visibly(text: &mut String, character: char) {
    if character.is_control() || is_invisible_format(character) {
        text.extend(character.escape_default());
    } else {
        text.push(character);
    }
}

/// Line separators, and the marks that reorder or hide what follows them.
fn is_invisible_format(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Masks whatever is shaped like a bootstrap token, and each of the known secrets.
pub fn redact(text: &str, known: &[&Secret]) -> String {
    const ID: usize = 6;
    const TOKEN: usize = ID + 1 + 16;
    let known = known.iter().map(|secret| secret.expose().trim()).filter(|secret| !secret.is_empty());
    let mut text = known.fold(text.to_owned(), |text, secret| text.replace(secret, Secret::MASK));
    let is_token = |window: &[u8]| {
        let fits = |(at, byte): (usize, &u8)| match at {
            ID => *byte == b'.',
            _ => byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        };
        window.iter().enumerate().all(fits)
    };
    while let Some(start) = text.as_bytes().windows(TOKEN).position(is_token) {
        text.replace_range(start..start + TOKEN, Secret::MASK);
    }
    text
}

/// Says what is wrong with some JSON without quoting it, as serde would: it may hold a secret.
pub fn json_problem(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.split_once(" expected ") {
        Some((found, expected)) if error.is_data() && found.starts_with("invalid") => {
            format!("expected {}", expected.rsplit(" expected ").next().unwrap_or_default())
        }
        _ => printable(&message, 200),
    }
}
