//! Turns the bytes of a file into text. Every file that Slipway reads comes through here.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

/// UTF-8, or the UTF-16 that a byte-order mark announces, as Windows PowerShell writes it. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Text<'_> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    Text { text, encoding, is_malformed }
}

/// No `Debug`: files hold tokens.
pub struct Text<'a> {
    text: Cow<'a, str>,
    encoding: &'static Encoding,
    is_malformed: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not {encoding}; save the file as UTF-8")]
pub struct Malformed {
    line: usize,
    encoding: &'static str,
}

impl Text<'_> {
    pub fn strict(self) -> Result<String, Malformed> {
        if self.is_malformed {
            let well_formed = self.text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            return Err(Malformed { line: well_formed.split('\n').count(), encoding: self.encoding.name() });
        }
        Ok(self.lossy())
    }

    /// With U+FFFD for each malformed sequence, for data that need not be text at all.
    pub fn lossy(self) -> String {
        self.text.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        for bytes in [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"] {
            assert_eq!(decode(bytes).strict().as_deref(), Ok("é"), "{bytes:?}");
        }
    }

    #[test]
    fn malformed_bytes_are_refused_by_line() {
        let refusal = |bytes| decode(bytes).strict().unwrap_err().to_string();
        assert_eq!(refusal(b"a\nb\xe9\n"), "line 2 is not UTF-8; save the file as UTF-8");
        assert_eq!(refusal(b"\xff\xfea\0b"), "line 1 is not UTF-16LE; save the file as UTF-8");
    }
}
