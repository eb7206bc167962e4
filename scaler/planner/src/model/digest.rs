//! Digests that are stored, and so must come out the same in every release.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// Raise it whenever the same pod would get another digest, and migrate what is stored.
const VERSION: &str = "v2:";

pub(crate) fn of(value: impl Serialize) -> String {
    let json = serde_json::to_vec(&value).unwrap_or_default();
    format!("{VERSION}{}", hex::encode(&Sha256::digest(json)[..8]))
}

pub(crate) fn is_current(digest: &str) -> bool {
    digest.starts_with(VERSION)
}
