//! A digest of what the user wrote about a pool's nodes. Nodes made under another one have drifted.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use slipway_api::{CloudSpec, NodePoolSpec};

/// Raise it whenever the same spec would hash differently, or an upgrade rolls every pool.
const VERSION: &str = "v1";

/// Fields that choose among offerings, or only time things, change no existing node. Whether a node's
/// image is still wanted is judged against the offerings themselves.
const IGNORED: [&str; 14] = [
    "joinTimeout",
    "scalerURLs",
    "version",
    "ipFamilies",
    "prePullImages",
    "serverTypes",
    "locations",
    "image",
    "nodeGroup",
    "instanceTypes",
    "subnets",
    "capacityTypes",
    "hourlyPrices",
    "region",
];

pub(super) fn of(spec: &NodePoolSpec) -> String {
    let mut boot = json!(spec.boot);
    let mut cloud = match spec.cloud() {
        Ok(CloudSpec::Hetzner(hetzner)) => json!(hetzner),
        Ok(CloudSpec::Ec2(ec2)) => json!(ec2),
        // A group's launch template decides what its instances are.
        Ok(CloudSpec::AutoScalingGroup(_)) | Err(_) => Value::Null,
    };
    remove_ignored(&mut cloud);
    remove_ignored(&mut boot);
    boot.get_mut("agent").map(remove_ignored);
    let mut written = json!({ "node": spec.node, "boot": boot, "cloud": cloud });
    remove_unset(&mut written);
    written.sort_all_objects();
    format!("{VERSION}:{}", hex::encode(&Sha256::digest(written.to_string())[..8]))
}

fn remove_ignored(section: &mut Value) {
    if let Some(fields) = section.as_object_mut() {
        fields.retain(|name, _| !IGNORED.contains(&name.as_str()));
    }
}

/// So that a field added by a later release, and left unset, changes nothing. Tells whether anything is left.
fn remove_unset(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::Object(fields) => {
            fields.retain(|_, field| remove_unset(field));
            !fields.is_empty()
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| _ = remove_unset(item));
            !items.is_empty()
        }
        _ => true,
    }
}
