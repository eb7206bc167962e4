use std::fmt;

/// A Kubernetes release, as far as version skew cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    /// Finds the version in a tag (`v1.34.3+k3s1`), a label (`v1.34.3-k3s1`) or a program's
    /// `--version` output.
    pub fn find(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| {
            let release = word.strip_prefix('v').unwrap_or(word).split(['+', '-', '_']).next()?;
            let mut numbers = release.split('.').map(str::parse);
            let (major, minor) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
            Some(Self { major, minor, patch: numbers.next().unwrap_or(Ok(0)).ok()? })
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "v{}.{}.{}", self.major, self.minor, self.patch)
    }
}
