//! Bound volumes that live on a node's own disk, and would be lost with its server.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Claim, HOSTNAME, Name, Node, NodeTemplate, PodKey, Reason, ReasonCode, Test, Volume};

/// How the topology keys of CSI drivers for local disks end, as in `topology.topolvm.io/node`.
const NODE_KEY_ENDINGS: [&str; 7] =
    ["node", "nodename", "node-name", "nodeid", "node-id", "host", "hostname"];

/// Bound volumes, by each value that their node affinity asks for.
pub(crate) struct LocalVolumes<'a>(FxHashMap<&'a str, Vec<Affinity<'a>>>);

struct Affinity<'a> {
    key: &'a Name,
    volume: &'a Volume,
    claim: &'a PodKey,
}

impl<'a> LocalVolumes<'a> {
    pub fn new(claims: &'a [Arc<Claim>], volumes: &'a [Arc<Volume>]) -> Self {
        let bound: FxHashMap<&Name, &PodKey> =
            claims.iter().filter_map(|claim| Some((claim.volume.as_ref()?, &claim.key))).collect();
        let mut by_value: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for volume in volumes {
            let Some(&claim) = bound.get(&volume.name) else { continue };
            for requirement in volume.nodes.iter().flat_map(|term| term.labels.0.iter().chain(&term.name.0)) {
                let Test::In(values) = &requirement.test else { continue };
                for value in values {
                    by_value.entry(&**value).or_default().push(Affinity {
                        key: &requirement.key,
                        volume,
                        claim,
                    });
                }
            }
        }
        Self(by_value)
    }

    /// Why the node stays, if a volume is tied to it in particular. `template` has the labels that its replacement
    /// would get too, such as its zone.
    pub fn keep(&self, node: &Node, template: &NodeTemplate) -> Option<Reason> {
        if self.0.is_empty() {
            return None;
        }
        let asking_for = |value: &Name| self.0.get(&**value).into_iter().flatten();
        let by_name =
            [Some(&node.name), node.labels.get(HOSTNAME)].into_iter().flatten().flat_map(asking_for);
        let own_labels = node.labels.iter().filter(|(key, _)| !template.labels.contains_key(*key));
        let by_label = own_labels.filter(|(key, _)| !names_a_place(key)).flat_map(|(key, value)| {
            asking_for(value)
                .filter(move |it| it.key == key && (it.volume.driver.is_none() || names_a_node(key)))
        });
        let Affinity { volume, claim, .. } = by_name.chain(by_label).next()?;
        let message = format!(
            "volume {} of claim {claim} lives on its disk; move the data and delete the claim, or set \
             disruption.keptByLocalVolumes to false if the pool's volumes may be lost",
            volume.name
        );
        Some(Reason::of(ReasonCode::LocalVolume, message))
    }
}

fn names_a_node(key: &str) -> bool {
    let ending = key.rsplit(['/', '.']).next().unwrap_or(key);
    NODE_KEY_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}

fn names_a_place(key: &str) -> bool {
    key.ends_with("/zone") || key.ends_with("/region")
}
