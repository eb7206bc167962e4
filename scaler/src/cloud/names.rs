//! Matching the names that people write against those a cloud has.

use wildmatch::WildMatch;

const MAX_LISTED: usize = 12;

/// Tests names against a name or a pattern such as `cpx*`, in any letter case.
pub fn matcher(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let pattern = WildMatch::new_case_insensitive(pattern.trim());
    move |name| pattern.matches(name)
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// What to write instead of `wanted`: the nearest names, else some of all.
pub fn suggest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wanted = wanted.trim().to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&wanted, &name.to_lowercase());
    let mut ranked: Vec<_> = known.into_iter().map(|name| (distance(name), name)).collect();
    ranked.sort_unstable();
    ranked.dedup();
    let Some(&(nearest, _)) = ranked.first() else {
        return "there are none, so create it or remove this field".to_owned();
    };
    if nearest <= (wanted.len() / 3).max(1) {
        let near = ranked.iter().take_while(|(distance, _)| *distance == nearest).take(3);
        return format!("did you mean {}?", near.map(|(_, name)| *name).collect::<Vec<_>>().join(" or "));
    }
    let mut names: Vec<_> = ranked.iter().take(MAX_LISTED).map(|(_, name)| *name).collect();
    names.sort_unstable();
    let more = if ranked.len() > MAX_LISTED { ", ..." } else { "" };
    format!("choose from {}{more}", names.join(", "))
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

    #[test]
    fn a_near_miss_gets_the_nearest_names_and_a_far_one_gets_the_choice() {
        assert_eq!(suggest("CX22", ["cx23", "cx33", "cax11"]), "did you mean cx23?");
        assert_eq!(suggest("berlin", ["nbg1", "fsn1"]), "choose from fsn1, nbg1");
    }
}
