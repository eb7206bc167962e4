//! As much of a shell script as install scripts need: commands as words, and files from here-documents.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Default)]
pub(super) struct Script {
    /// Nothing is expanded: `$HOSTNAME` stays as written.
    pub commands: Vec<Vec<String>>,
    pub files: BTreeMap<String, String>,
}

impl Script {
    pub fn read(text: &str) -> Self {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<<-?\s*[\\'"]?(\w+)"#));
        static TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:>|\btee)\s*['"]?(/[^\s'"<]+)"#));
        let mut script = Self::default();
        let mut lines = text.lines();
        while let Some(first) = lines.next() {
            if let Some(marker) = MARKER.captures(first) {
                let body = lines
                    .by_ref()
                    .take_while(|line| line.trim() != &marker[1])
                    .flat_map(|line| [line, "\n"])
                    .collect();
                script.files.extend(TARGET.captures(first).map(|target| (target[1].to_owned(), body)));
                continue;
            }
            let mut line = first.to_owned();
            while line.ends_with('\\') {
                line.pop();
                line += lines.next().unwrap_or_default();
            }
            let words = shlex::split(&line).unwrap_or_default();
            let commands = words.split(|word| ["|", "||", "&&", ";"].contains(&word.as_str()));
            script.commands.extend(commands.filter(|command| !command.is_empty()).map(<[_]>::to_vec));
        }
        script
    }
}

fn pattern(constant: &str) -> Regex {
    Regex::new(constant).expect("the pattern is a constant")
}

/// `--name=value`, `--name value` and `--name`, as pairs. Other words are passed over.
pub(super) fn flags(words: &[String]) -> Vec<(String, String)> {
    let mut words = words.iter().peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").filter(|flag| !flag.is_empty()) else { continue };
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            let takes_anything = flag.starts_with("kubelet-");
            let is_value = |next: &&String| takes_anything || !(next.starts_with('-') || next.contains('>'));
            (flag, words.next_if(is_value).map_or("true", String::as_str))
        });
        flags.push((name.to_owned(), value.to_owned()));
    }
    flags
}
