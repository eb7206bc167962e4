//! Server labels: Slipway's own, which prove ownership, and the pool's.

use std::collections::BTreeMap;

use slipway_api::{CLUSTER_LABEL, HetznerSpec, MACHINE_LABEL, POOL_LABEL, Problem, SCALER_LABEL};
use slipway_planner::{Name, ServerOwner};

use super::spec::field;
use crate::ownership::OWNERSHIP_LABELS;

/// cluster-autoscaler takes any server with this label for its own, so only its former pools set it.
pub const NODE_GROUP_LABEL: &str = "hcloud/node-group";

const NAME_RULE: &str = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

pub fn owner(labels: &BTreeMap<String, Name>) -> ServerOwner {
    let label = |key| labels.get(key).cloned();
    ServerOwner {
        cluster: label(CLUSTER_LABEL),
        scaler: label(SCALER_LABEL),
        pool: label(POOL_LABEL),
        machine: label(MACHINE_LABEL),
        group: label(NODE_GROUP_LABEL),
    }
}

pub fn check(spec: &HetznerSpec) -> Result<(), Problem> {
    if let Some(group) = spec.node_group.as_ref().filter(|group| !is_name(group)) {
        return Err(Problem::invalid(
            field("nodeGroup"),
            format!("{group:?} cannot be a label; {NAME_RULE}"),
        ));
    }
    for (key, value) in &spec.server_labels {
        let fault = if OWNERSHIP_LABELS.contains(&key.as_str()) {
            "Slipway sets this label itself; remove it".to_owned()
        } else if key.starts_with("hetzner.cloud/") {
            "Hetzner reserves this prefix; choose another".to_owned()
        } else if !is_key(key) {
            format!("this is not a valid key; after an optional prefix such as example.com/, {NAME_RULE}")
        } else if !value.is_empty() && !is_name(value) {
            format!("{value:?} is not a valid value; {NAME_RULE}")
        } else {
            continue;
        };
        return Err(Problem::invalid(field(&format!("serverLabels[{key:?}]")), fault));
    }
    Ok(())
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253, "-.") && is_name(name),
        None => is_name(key),
    }
}

fn is_name(text: &str) -> bool {
    is_word(text, 63, "-_.")
}

fn is_word(text: &str, max_length: usize, inside: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= max_length
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inside.contains(c))
}
