//! The syntax of labels, and which of them a kubelet may give itself.

use crate::syntax::consists_of;

const ALLOWED_DOMAINS: [&str; 2] = ["node.kubernetes.io", "kubelet.kubernetes.io"];
const RESTRICTED_DOMAINS: [&str; 2] = ["kubernetes.io", "k8s.io"];
const ALLOWED_KEYS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

/// A kubelet refuses to start with any other label, so the scaler puts those on the Node itself.
pub fn kubelet_may_set(key: &str) -> bool {
    let Some((prefix, _)) = key.split_once('/') else { return true };
    let is_under = |domain: &&str| {
        prefix.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    !RESTRICTED_DOMAINS.iter().any(is_under)
        || ALLOWED_DOMAINS.iter().any(is_under)
        || ALLOWED_KEYS.contains(&key)
}

/// Whether this can be the key of a label or a taint.
pub fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(key),
    }
}

/// Whether this can be the value of a label or a taint.
pub fn is_value(value: &str) -> bool {
    value.is_empty() || is_name(value)
}

/// Whether this can name a Node or a Secret.
pub fn is_dns_subdomain(name: &str) -> bool {
    let is_part = |part| consists_of(part, "-") && has_alphanumeric_ends(part);
    name.len() <= 253
        && !name.contains(|each: char| each.is_ascii_uppercase())
        && name.split('.').all(is_part)
}

fn is_name(name: &str) -> bool {
    name.len() <= 63 && consists_of(name, "-_.") && has_alphanumeric_ends(name)
}

fn has_alphanumeric_ends(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric) && text.ends_with(char::is_alphanumeric)
}
