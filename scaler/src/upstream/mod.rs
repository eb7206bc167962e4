//! Standing in for cluster-autoscaler: its flags, its variables and its status ConfigMap.

mod arguments;
mod events;
mod flags;
mod groups;
mod mirror;
mod options;
mod priorities;
mod status;
#[cfg(test)]
mod tests;
mod unused;
mod variables;

pub use arguments::normalise;
pub use events::{StatusEvent, status_events};
pub use flags::UpstreamArgs;
pub use groups::{Groups, spelled};
pub use mirror::Mirror;
pub use options::GroupOptions;
pub use priorities::weigh;
pub use status::keep_status;
pub use variables::{Environment, VARIABLES};

use crate::api::NodePoolSpec;

/// cluster-autoscaler's name for a pool.
pub fn group_of(pool: &NodePoolSpec) -> Option<&str> {
    let hetzner = pool.hetzner.as_ref().and_then(|hetzner| hetzner.node_group.as_deref());
    hetzner.or(pool.auto_scaling_group.as_ref().map(|group| group.name.as_str()))
}

pub fn go_bool(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

/// What someone who wrote `word` may have meant.
fn closest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &name.to_lowercase());
    let best = known.map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= 0.6).map(|(_, name)| name)
}
