//! Matching the names that people write against those a cloud has.

use wildmatch::WildMatch;

/// Tests names against a name or a pattern such as `cpx*`, in any letter case.
pub fn matcher(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let pattern = WildMatch::new_case_insensitive(pattern.trim());
    move |name| pattern.matches(name)
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names_in_any_case() {
        assert!(matcher(" CPX* ")("cpx22"));
        assert!(matcher("c?x11")("cax11"));
        assert!(!matcher("cx2")("cx23"));
    }
}
