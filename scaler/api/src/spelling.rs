//! Finds the name that someone probably meant.

const MAX_LISTED: usize = 12;
const MAX_SUGGESTED: usize = 3;
/// More edits than this make another word, not a slip.
const MAX_SLIP: usize = 2;

/// The likeliest replacement for a word that is known to be wrong.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    near_misses(word, &by_distance(word, known)).next().map(|(_, name)| name)
}

/// Like [`closest`] but stricter, for a word that may mean something to another program.
pub fn misspelling_of<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let of_like_length = known.into_iter().filter(|name| name.len().abs_diff(word.len()) <= MAX_SLIP);
    let nearest = near_misses(word, &by_distance(word, of_like_length)).next();
    nearest.filter(|(distance, _)| *distance <= MAX_SLIP).map(|(_, name)| name)
}

/// What to write instead of `word`: the nearest names, else some of all.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let ranked = by_distance(word, known);
    if ranked.is_empty() {
        return "there are none, so create it or remove this field".to_owned();
    }
    let near: Vec<_> = near_misses(word, &ranked).take(MAX_SUGGESTED).map(|(_, name)| name).collect();
    if !near.is_empty() {
        return format!("did you mean {}?", near.join(" or "));
    }
    let mut names: Vec<_> = ranked.iter().take(MAX_LISTED).map(|(_, name)| *name).collect();
    names.sort_unstable();
    let more = if ranked.len() > MAX_LISTED { ", ..." } else { "" };
    format!("choose from {}{more}", names.join(", "))
}

/// Each name with the number of edits that lead to it, fewest first. Letter case does not count.
fn by_distance<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<(usize, &'a str)> {
    let word = word.trim().to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&word, &name.to_lowercase());
    let mut ranked: Vec<_> = known.into_iter().map(|name| (distance(name), name)).collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked
}

/// The names that tie for nearest, if they differ in at most a third of the word.
fn near_misses<'a>(word: &str, ranked: &[(usize, &'a str)]) -> impl Iterator<Item = (usize, &'a str)> {
    let limit = (word.trim().len() / 3).max(1);
    ranked.iter().copied().take_while(move |(distance, _)| *distance == ranked[0].0 && *distance <= limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_gets_the_nearest_names_and_a_far_one_gets_the_choice() {
        assert_eq!(suggest("CX22", ["cx23", "cx33", "cax11"]), "did you mean cx23?");
        assert_eq!(suggest("berlin", ["nbg1", "fsn1"]), "choose from fsn1, nbg1");
    }

    #[test]
    fn a_word_that_may_be_right_is_corrected_only_for_a_slip() {
        let known = ["HCLOUD_NETWORK"];
        assert_eq!(misspelling_of("HCLOUD_NETWROK", known), Some("HCLOUD_NETWORK"));
        assert_eq!(misspelling_of("HCLOUD_NETWORK_ID", known), None);
        assert_eq!(closest("HCLOUD_NETWORK_ID", known), Some("HCLOUD_NETWORK"));
    }
}
